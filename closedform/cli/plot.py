"""The `closedform plot` subcommand."""

import sys
from collections.abc import Callable
from enum import StrEnum
from functools import partial
from inspect import signature
from typing import Annotated, Any

import typer

from closedform.cli import options
from closedform.errors import ModelError
lazy import closedform as cf
lazy from closedform.plotting.axes import EXTENSIONS, FIGURE_SIZE, GRID_FIGURE_SIZE, render_plot


class Kind(StrEnum):
    convergence = "convergence"
    quantity = "quantity"
    eigenvalues = "eigenvalues"
    estimator = "estimator"
    bias = "bias"
    tree = "tree"
    maps = "maps"
    attractor = "attractor"
    grid = "grid"
    scaling = "scaling"
    sweep = "sweep"


class Format(StrEnum):
    svg = "svg"
    pdf = "pdf"
    png = "png"


def plot(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="A catalog name, a model file or a sweep file.")
    ],
    kind: Annotated[
        Kind | None,
        typer.Argument(case_sensitive=False, help="[default: convergence, or sweep for a sweep file]"),
    ] = None,
    quantity: Annotated[
        str | None, typer.Argument(help="The quantity of a convergence, quantity, scaling or sweep plot.")
    ] = None,
    at: options.PointOption = None,
    against: Annotated[
        str | None, typer.Option(metavar="p[=0.1:0.9:17]", help="The horizontal axis, and its values.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="x=0.1:0.4:4", help="One axis of a grid of attractors. Repeat it for two."),
    ] = None,
    threshold: Annotated[
        str | None, typer.Option(metavar="NUMBER", help="Show only where a sweep's values exceed this.")
    ] = None,
    length: Annotated[int | None, typer.Option("--length", "-L", help="The maximum length.")] = None,
    entry: Annotated[
        str | None, typer.Option(metavar="p,q", help="One entry of a matrix or a vector.")
    ] = None,
    samples: Annotated[
        str | None, typer.Option(metavar="1,2,4", help="The estimator's sample sizes.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The number of points on an attractor.")] = None,
    seed: Annotated[int | None, typer.Option(help="The seed of any simulation. [default: 0]")] = None,
    settings: options.SetOption = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: svg]")
    ] = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Plot convergence, a quantity, eigenvalues, the estimator, mixed states or a sweep."""
    format_name = options.select_format(output_format and output_format.value, output, EXTENSIONS)
    if output is None and output_format is None and sys.stdout.isatty():
        raise ModelError("A plot needs a file. Give one, as in --output plot.pdf.")
    kind = kind or (Kind.sweep if model.lower().endswith((".npz", ".csv")) else Kind.convergence)
    functions: dict[Kind, Callable[..., Any]] = {
        Kind.convergence: cf.plot_convergence,
        Kind.quantity: cf.plot_quantity,
        Kind.eigenvalues: cf.plot_eigenvalues,
        Kind.estimator: cf.plot_estimator,
        Kind.bias: cf.plot_bias,
        Kind.tree: cf.plot_tree,
        Kind.maps: cf.plot_maps,
        Kind.attractor: cf.plot_attractor,
        Kind.grid: cf.plot_attractor_grid,
        Kind.scaling: cf.plot_scaling,
        Kind.sweep: cf.plot_sweep,
    }
    function = functions[kind]
    arguments: dict[str, Any] = {"quantity": quantity, "against": against, "length": length, "entry": entry}
    arguments |= {"samples": samples and samples.split(","), "steps": steps, "seed": seed}
    arguments |= {
        "grid": options.parse_assignments(grid) if grid or kind is Kind.grid else None,
        "threshold": threshold,
    }
    plot_options = {name: value for name, value in arguments.items() if value is not None}
    if unsupported_names := [name for name in plot_options if name not in signature(function).parameters]:
        raise ModelError(f"A plot of the {kind} takes no {unsupported_names[0]}. Leave it out.")
    if against and "=" in against:
        plot_options["against"], _, plot_options["values"] = (part.strip() for part in against.partition("="))
    source = model if kind is Kind.sweep else options.load_model(model, settings)
    draw = partial(function, source, at=options.parse_assignments(at), **plot_options)
    size = GRID_FIGURE_SIZE if kind is Kind.grid else FIGURE_SIZE
    with cf.allow(states=max_states, seconds=time_limit):
        options.write_result(render_plot(lambda ax: draw(ax=ax), format_name, size=size), output)
