"""The `closedform plan` subcommand."""

from typing import Annotated

import typer

from closedform.cli import estimation_options, options
lazy import closedform as cf
lazy from closedform.cli.value_output import format_values


def plan(
    model: options.ModelArgument,
    parameter: Annotated[str, typer.Argument(help="The parameter to estimate.")],
    sd: Annotated[str, typer.Option(help="The target standard deviation.")],
    at: options.PointOption = None,
    samples: estimation_options.SamplesOption = "1",
    settings: options.SetOption = None,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Find the minimum length at which a parameter's Cramér–Rao bound meets a target standard deviation."""
    output_format = options.select_format(output_format, output, options.EXTENSIONS)
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    with cf.allow(states=max_states, seconds=time_limit):
        length = cf.least_length(loaded_model, parameter, sd, point, samples)
    options.write_result(format_values(loaded_model, point, {"L": length}, output_format, None), output)
