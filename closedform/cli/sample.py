"""The `closedform sample` subcommand."""

from typing import Annotated

import typer

from closedform.cli import estimation_options, options
lazy import closedform as cf
lazy from closedform.estimation.sequences import ROWS_DIRECTIVE


def sample(
    model: options.ModelArgument,
    length: estimation_options.LengthOption,
    at: options.PointOption = None,
    count: Annotated[str, typer.Option("--count", "--samples", "-N", help="The number of sequences.")] = "1",
    seed: options.SeedOption = 0,
    settings: options.SetOption = None,
    output_format: estimation_options.ReportFormatOption = None,
    output: options.OutputOption = None,
) -> None:
    """Sample random sequences, one on each line, in the format that `closedform fit` reads."""
    output_format = options.select_format(output_format, output, estimation_options.EXTENSIONS)
    loaded_model, point = options.load_model(model, settings), options.parse_assignments(at)
    sequences = cf.sample(loaded_model, point, length, count, seed)
    if output_format is estimation_options.ReportFormat.json:
        data = {"model": loaded_model.name, "at": point, "seed": seed, "sequences": sequences.tolist()}
        options.write_result(options.format_json(data), output)
    else:
        separator = " " * any(len(symbol) > 1 for symbol in loaded_model.alphabet)
        row_count, column_count = sequences.shape
        # A tall table, or a short first row such as 0 1 2, would be ambiguous for `fit`.
        is_narrow = column_count < row_count or column_count <= len(loaded_model.alphabet)
        is_ambiguous = row_count > 1 and (column_count == 1 or (bool(separator) and is_narrow))
        lines = [ROWS_DIRECTIVE] * is_ambiguous + [separator.join(row) for row in sequences.tolist()]
        options.write_result("\n".join(lines), output)
