"""The options that the estimation subcommands share."""

from enum import StrEnum
from typing import Annotated

import typer


class ReportFormat(StrEnum):
    text = "text"
    json = "json"


EXTENSIONS = {".txt": ReportFormat.text, ".json": ReportFormat.json}

ReportFormatOption = Annotated[
    ReportFormat | None, typer.Option("--format", "-f", case_sensitive=False, help="[default: text]")
]
LengthOption = Annotated[str, typer.Option("--length", "-L", help="The number of symbols in each sequence.")]
SamplesOption = Annotated[str, typer.Option("--samples", "-N", help="The number of independent sequences.")]
