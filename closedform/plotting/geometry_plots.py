"""Plots of attractors (Jurgens and Crutchfield 2021, Figs. 3 and 5)."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from sympy import Expr, Rational

from closedform.algorithms.geometry.ifs import Orbit
from closedform.algorithms.geometry.random_streams import check_seed
from closedform.analysis.ifs import MixedStateMaps, ifs
from closedform.engine.arguments import ModelLike, resolve_model
from closedform.errors import ModelError, TooLarge
from closedform.limits import check_deadline
from closedform.model.model import Model
from closedform.model.points import convert_to_exact, parse_integer, parse_point_values
from closedform.plotting.axes import (
    GRID_FIGURE_SIZE,
    TEXT_OPTIONS,
    add_legend,
    format_name,
    format_number,
    format_title,
    get_colour,
    get_or_create_axes,
    label_axes,
)
from closedform.plotting.curves import MAX_SERIES, complete_point
from closedform.plotting.quantity_plots import PointLike
from closedform.plotting.simplex import (
    compute_images,
    compute_vertices,
    draw_image_polygon,
    draw_simplex_outline,
    format_state_names,
    format_symbol_label,
    label_simplex,
)
from closedform.progress import track_progress
from closedform.quantities.table import find_quantity
from closedform.representations.dense import FloatArray
from closedform.sweeps.grid import SweepPlan

_MAX_STEPS = 2_000_000
_BIN_COUNT = 400
_MAX_PANELS = 144


class _Sample(NamedTuple):
    system: MixedStateMaps
    orbit: Orbit


class _Failure(NamedTuple):
    """A grid point that has no attractor to plot."""

    label: str
    error: ModelError


def plot_attractor(
    model: ModelLike, at: PointLike = None, *, steps: int = 20_000, seed: int = 0, ax: Axes | None = None
) -> Axes:
    """Plot an orbit of mixed states, coloured by the last symbol, and each map's image of the simplex.

    With two hidden states the plot is a histogram, with the images as bars above it. With more than three,
    the simplex is projected onto a regular polygon.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    at : mapping, optional
        Parameter values. Omitted names take their values from ``model.example``.
    steps : int
        The length of the orbit, at most 2 million.
    seed : int
        The random seed of the orbit.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default pyplot creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = cf.plot_attractor("sns", steps=100, ax=Figure().add_subplot())
    >>> ax.get_ylabel()
    'fraction of the orbit'
    """
    model = resolve_model(model)
    point = complete_point(model, at)
    steps, system = _parse_steps(steps, 1), ifs(model, point)
    orbit, ax = system.orbit(steps, seed), get_or_create_axes(ax)
    _plot_orbit(ax, system, orbit)
    add_legend(ax, is_outside=True)
    names = format_state_names(system)
    if len(names) == 2:
        return label_axes(
            ax, format_title(model, point), f"belief in state {names[1]}", "fraction of the orbit"
        )
    return label_simplex(ax, names, format_title(model, point))


def plot_attractor_grid(
    model: ModelLike,
    grid: Mapping[Any, Any],
    at: PointLike = None,
    *,
    steps: int = 10_000,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot the attractor at each point of a grid of parameters (Jurgens and Crutchfield 2021, Fig. 5).

    Each panel is drawn as by `plot_attractor`. A panel is labelled instead if its point is outside the
    domain, or if the process is not ergodic there.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    grid : mapping
        The values of one or two parameters, as for `sweep`, with at most 144 points. The first parameter is
        horizontal.
    at : mapping, optional
        The values of the other parameters. Omitted names take their values from ``model.example``.
    steps : int
        The length of each orbit. The total over all panels is at most 2 million.
    seed : int
        The random seed of the orbits.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default pyplot creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot. Its ``child_axes`` are the panels, with the last parameter varying fastest.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> grid = {"x": "0.1,0.2", "alpha": "0.2:0.8:3"}
    >>> len(cf.plot_attractor_grid("mess3", grid, steps=100, ax=Figure().add_subplot()).child_axes)
    6
    """
    model, seed, quantity = resolve_model(model), check_seed(seed), find_quantity("d_mu")
    if not isinstance(grid, Mapping) or len(grid) not in (1, 2):
        raise ModelError(
            "A grid of attractors requires one or two parameters in `grid`.",
            "Write, for example, x=0.1:0.4:4.",
        )
    names = [str(name) for name in grid]
    fixed = {
        x: value
        for x, value in parse_point_values(model.example, model.symbols).items()
        if str(x) not in names
    }
    fixed |= parse_point_values({} if at is None else at, model.symbols)
    plan = SweepPlan.from_arguments(model, [quantity.name], grid, fixed, None, seed)
    if plan.size > _MAX_PANELS:
        raise TooLarge(
            f"A grid of attractors has at most {_MAX_PANELS} panels, but `grid` has {plan.size:,} points.",
            "Give fewer values.",
        )
    steps, (column_count, row_count) = _parse_steps(steps, plan.size), (*plan.shape, 1)[:2]
    points = [plan.get_point(index, quantity) for index in range(plan.size)]
    samples = []
    with track_progress("Sampling attractors", plan.size) as advance:
        for point in points:
            check_deadline()
            samples.append(_sample_panel(model, point, steps, seed))
            advance(1)
    if len(errors := [sample.error for sample in samples if isinstance(sample, _Failure)]) == plan.size:
        raise errors[0]
    ax = get_or_create_axes(ax, GRID_FIGURE_SIZE)
    legend_entries: dict[str, Artist] = {}
    for index, sample in enumerate(samples):
        column, row = divmod(index, row_count)
        panel = ax.inset_axes((column - 0.47, row - 0.47, 0.94, 0.94), transform=ax.transData)
        _plot_panel(panel, sample)
        handles, labels = panel.get_legend_handles_labels()
        legend_entries |= dict(zip(labels, handles, strict=True))
    ax.set(xlim=(-0.5, column_count - 0.5), ylim=(-0.5, row_count - 0.5), yticks=[], aspect=0.9)
    for axis, name, axis_points in zip(
        (ax.xaxis, ax.yaxis), names, (points[::row_count], points[:row_count]), strict=False
    ):
        labels = [_format_tick(convert_to_exact(point[name])) for point in axis_points]
        axis.set_ticks(range(len(labels)), labels, **TEXT_OPTIONS)
    x_label, y_label = (*map(format_name, names), "")[:2]
    label_axes(ax, format_title(model, fixed), x_label, y_label).tick_params(length=0)
    add_legend(ax, is_outside=True, handles=[*legend_entries.values()])
    return ax


def _format_tick(value: Expr) -> str:
    """Format `value` as a decimal if four digits represent it exactly."""
    decimal = f"{float(value):.4g}"
    return decimal if value == Rational(decimal) else format_number(value)


def _sample_panel(model: Model, point: Mapping[Any, Any], steps: int, seed: int) -> _Sample | _Failure:
    try:
        exact_point = complete_point(model, point)
    except ModelError as error:
        return _Failure("outside\nthe domain", error)
    try:
        system = ifs(model, exact_point)
        return _Sample(system, system.orbit(steps, seed))
    except ModelError as error:
        return _Failure("no unique\nattractor", error)


def _plot_panel(panel: Axes, sample: _Sample | _Failure) -> None:
    panel.set_axis_off()
    if isinstance(sample, _Failure):
        panel.text(0.5, 0.5, sample.label, ha="center", va="center", size="x-small", **TEXT_OPTIONS)
        return
    system, steps = sample.system, len(sample.orbit.symbols)
    _plot_orbit(panel, system, sample.orbit)
    if len(system.states) == 2:
        panel.plot([0, 1], [0.5 / steps] * 2, color="black", linewidth=0.8, clip_on=False)
    else:
        draw_simplex_outline(panel, len(system.states), margin=0.02)


def _parse_steps(steps: int, panel_count: int) -> int:
    if (steps := parse_integer("steps", steps, 1)) > (max_steps := _MAX_STEPS // panel_count):
        raise TooLarge(
            f"This plot supports at most {max_steps:,} steps, but `steps` is {steps:,}.", "Reduce it."
        )
    return steps


def _plot_orbit(ax: Axes, system: MixedStateMaps, orbit: Orbit) -> None:
    steps, is_segment = len(orbit.symbols), len(system.states) == 2
    plot_beliefs = _plot_on_segment if is_segment else _plot_on_polygon
    for symbol_index, image in compute_images(system).items():
        beliefs = orbit.beliefs[orbit.symbols == symbol_index]
        plot_beliefs(ax, beliefs, image, symbol_index, steps, format_symbol_label(system, symbol_index))
    if is_segment:
        top = 1.3 ** (min(len(system.alphabet), MAX_SERIES) + 2)
        ax.set(xlim=(-0.02, 1.02), yscale="log", ylim=(0.5 / steps, top))


def _plot_on_segment(
    ax: Axes, beliefs: FloatArray, image: FloatArray, symbol_index: int, steps: int, label: str
) -> None:
    counts, edges = np.histogram(beliefs[:, 1].clip(0, 1), _BIN_COUNT, (0, 1))
    bin_centres, is_occupied = (edges[1:] + edges[:-1]) / 2, counts > 0
    ax.vlines(
        bin_centres[is_occupied],
        0.5 / steps,
        counts[is_occupied] / steps,
        color=get_colour(symbol_index),
        linewidth=1,
        label=label,
    )
    # Draw the image as a bar above the histogram, since overlapping bands would blend.
    endpoints, level = [image[:, 1].min(), image[:, 1].max()], 1.3 * 1.3 ** (symbol_index % MAX_SERIES)
    ax.plot(endpoints, [level, level], "|-", color=get_colour(symbol_index), linewidth=1.5, markersize=4)


def _plot_on_polygon(
    ax: Axes, beliefs: FloatArray, image: FloatArray, symbol_index: int, steps: int, label: str
) -> None:
    vertices = compute_vertices(image.shape[1])
    draw_image_polygon(ax, image, symbol_index, label)
    points = np.unique((beliefs @ vertices).round(4), axis=0)
    is_dense = len(points) > 100
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=0.5 if is_dense else 24,
        color=get_colour(symbol_index),
        linewidths=0,
        rasterized=is_dense,
        zorder=3,
    )
