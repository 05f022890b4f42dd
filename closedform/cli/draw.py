"""The `closedform draw` subcommand."""

from enum import StrEnum
from typing import Annotated

import typer

from closedform.cli import options
lazy import closedform as cf
lazy from closedform.diagrams.api import EXTENSIONS


class Format(StrEnum):
    dot = "dot"
    tikz = "tikz"
    svg = "svg"
    pdf = "pdf"
    png = "png"


def draw(
    model: options.ModelArgument,
    what: Annotated[str, typer.Argument(help="What to draw: machine or msp.")] = "machine",
    states: Annotated[int | None, typer.Option(help="Maximum number of states to draw.")] = None,
    settings: options.SetOption = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: dot]")
    ] = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Draw the state diagram of the model, or of its estimation states."""
    format_name = options.select_format(output_format and output_format.value, output, EXTENSIONS)
    with cf.allow(states=max_states, seconds=time_limit):
        diagram = cf.draw(options.load_model(model, settings), what, states=states)
    options.write_result(diagram.render(format_name), output)
