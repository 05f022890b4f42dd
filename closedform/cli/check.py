"""The `closedform check` subcommand."""

from enum import StrEnum
from typing import Annotated

import typer

from closedform.cli import options
from closedform.cli.file_arguments import check_outputs
from closedform.errors import ModelError
lazy import closedform as cf


class Format(StrEnum):
    text = "text"
    json = "json"
    junit = "junit"


def check(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[MODEL_OR_MANUSCRIPT_OR_DIRECTORY]...", help="[default: every catalog model]"
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="The model of each manuscript, until a comment selects another.")
    ] = None,
    output_format: Annotated[
        Format | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: text]")
    ] = None,
    output: options.OutputOption = None,
    max_states: options.MaxStatesOption = None,
    time_limit: options.TimeoutOption = None,
) -> None:
    """Run the claims in model files, and in LaTeX or Markdown manuscripts.

    Exit status: 1 for an unexpected verdict; else 2 if a claim is invalid; else 3 if one has no result.
    """
    output_format = options.select_format(
        output_format, output, {".txt": Format.text, ".json": Format.json, ".xml": Format.junit}
    )
    with cf.allow(states=max_states, seconds=time_limit):
        report = cf.check(*targets or (), model=model)
    check_outputs({"output": output, "data": report.input_paths})
    # After an error, the files that the remainder of a manuscript includes are unknown.
    if (
        output
        and report.input_paths
        and output.suffix.lower() in (".tex", ".sty", ".cls")
        and output.is_file()
    ):
        raise ModelError(f"The output {output} is an existing LaTeX file.", "Choose another output path.")
    if output_format is Format.text:
        options.write_result(str(report), output)
    else:
        options.write_result(
            report.to_junit_xml() if output_format is Format.junit else options.format_json(report.to_dict()),
            output,
        )
    errors = [outcome.error for outcome in report.failures]
    if any(error is None for error in errors):
        raise typer.Exit(1)
    if errors:
        raise typer.Exit(2 if any(isinstance(error, ModelError) for error in errors) else 3)
