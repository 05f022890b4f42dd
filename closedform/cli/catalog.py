"""The `closedform catalog` subcommand."""

from typing import Annotated

import typer

from closedform.cli import options
from closedform.errors import ModelError, format_suggestion
lazy from closedform.model.catalog import find_catalog_paths, list_models
lazy from closedform.printing.latex_names import escape_latex
lazy from closedform.quantities.table import QUANTITIES


def catalog(
    model: Annotated[str | None, typer.Argument(metavar="[MODEL]", help="Print this model's file.")] = None,
    quantities: Annotated[bool, typer.Option("--quantities", help="List the quantities instead.")] = False,
    output_format: options.FormatOption = None,
    output: options.OutputOption = None,
) -> None:
    """List the catalog's models, or print one model's file as a template."""
    if model is not None:
        if model not in (paths := find_catalog_paths()):
            raise ModelError(f"The catalog has no model {model}.{format_suggestion(model, paths)}")
        return options.write_result(paths[model].read_text(encoding="utf-8"), output)
    table = (
        {name: quantity.description for name, quantity in QUANTITIES.items()} if quantities else list_models()
    )
    return options.write_result(
        _format_table(table, options.select_format(output_format, output, options.EXTENSIONS)), output
    )


def _format_table(table: dict[str, str], output_format: options.OutputFormat) -> str:
    if output_format is options.OutputFormat.latex:
        rows = (
            rf"\texttt{{{escape_latex(name)}}} & {escape_latex(title)} \\" for name, title in table.items()
        )
        return "\n".join([r"\begin{tabular}{ll}", *rows, r"\end{tabular}"])
    if output_format is options.OutputFormat.text:
        width = max(map(len, table))
        return "\n".join(f"{name:{width}}  {title}" for name, title in table.items())
    return options.format_json(table)  # also valid Python, for the sympy format
