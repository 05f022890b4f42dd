"""The options that adapt LaTeX output to a paper."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from closedform.cli.options import parse_assignments
from closedform.errors import ModelError
lazy from closedform.printing.column_layout import LatexOptions

WidthOption = Annotated[
    float | None, typer.Option(help="LaTeX: the width of the column in points, such as 246.")
]
NamesOption = Annotated[
    list[str] | None,
    typer.Option(
        "--names",
        metavar="f=I,L=n",
        help="LaTeX: the symbols of quantities, parameters, L and abbreviations.",
    ),
]
LabelOption = Annotated[str | None, typer.Option(help="LaTeX: number the result, with this label.")]
DocumentOption = Annotated[
    list[Path] | None, typer.Option(help="LaTeX: a file whose symbols no abbreviation may reuse.")
]


def parse_latex_options(
    output_format: str,
    width: float | None,
    names: Iterable[str] | None,
    label: str | None,
    documents: Iterable[Path] | None = None,
) -> LatexOptions | None:
    """Return the options, or None if none is given. They require `output_format` to be latex."""
    if width is None and label is None and not names and not documents:
        return None
    if output_format != "latex":
        raise ModelError(
            f"--width, --names, --label and --document apply to LaTeX, but the format is {output_format}.",
            "Add --format latex.",
        )
    try:
        document = "\n".join(path.read_text(encoding="latin-1") for path in documents or ())
    except OSError as error:
        raise ModelError(f"Cannot read {error.filename}: {error.strerror}.", "Check --document.") from None
    return LatexOptions(width, parse_assignments(names), label, document)
