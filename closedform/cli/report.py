"""The `closedform report` subcommand."""

from enum import StrEnum
from typing import Annotated

import typer

from closedform.cli import options
lazy import closedform as cf
lazy from closedform.reports.api import DEFAULT_SECTION_TIMEOUT, EXTENSIONS


class Format(StrEnum):
    latex = "latex"
    markdown = "markdown"
    pdf = "pdf"


def report(
    model: options.ModelArgument,
    at: options.PointOption = None,
    settings: options.SetOption = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: latex]")
    ] = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: Annotated[
        float | None, typer.Option(help="Timeout in seconds for each section. [default: 4]")
    ] = None,
) -> None:
    """Write the worked derivation, with diagrams, a plot and a numerical cross-check."""
    format_name = options.select_format(output_format and output_format.value, output, EXTENSIONS)
    loaded_model, seconds = (
        options.load_model(model, settings),
        DEFAULT_SECTION_TIMEOUT if time_limit is None else time_limit,
    )
    with cf.allow(states=max_states):
        document = cf.report(loaded_model, options.parse_assignments(at), seconds=seconds)
    options.write_result(document.render(format_name), output)
