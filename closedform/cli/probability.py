"""The `closedform probability` subcommand."""

from typing import Annotated

import typer

from closedform.cli import options
lazy import closedform as cf
lazy from closedform.cli import formula_output, value_output


def probability(
    model: options.ModelArgument,
    word: Annotated[
        list[str],
        typer.Argument(help="Symbols, concatenated or separated by spaces or commas. '0|10' is 0 given 10."),
    ],
    at: options.PointOption = None,
    settings: options.SetOption = None,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Compute the probability of a word, as a formula or as an exact value at a point."""
    output_format = options.select_format(output_format, output, options.EXTENSIONS)
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    with cf.allow(seconds=time_limit):
        result = cf.probability(loaded_model, " ".join(word), point or None)
    if isinstance(result, cf.Value):
        options.write_result(
            value_output.format_values(loaded_model, point, {"P": result}, output_format, None), output
        )
    else:
        options.write_result(formula_output.format_formulas(loaded_model, [result], output_format), output)
