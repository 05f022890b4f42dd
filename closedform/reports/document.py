"""The blocks of a report, independent of the output format."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from closedform.diagrams.api import Diagram
from closedform.plotting.curves import ConvergenceData
from closedform.printing.latex_names import format_latex_quantity


class Math(NamedTuple):
    latex: str


Text = tuple[str | Math, ...]  # strings are plain text, which the renderer escapes


def parse_template(template: str, *values: object) -> Text:
    """Parse a trusted `template`, in which $...$ is math and each @ is replaced by the next of `values`."""
    segments: list[str | Math] = []
    remaining_values = iter(values)
    for index, part in enumerate(template.split("$")):
        if index % 2:
            segments.append(Math(part))
            continue
        first, *remainder = part.split("@")
        segments.append(first)
        for literal in remainder:
            value = next(remaining_values)
            segments += [value if isinstance(value, Math) else str(value), literal]
    return tuple(segments)


def parse_message(text: str) -> Text:
    """Parse a note or an error summary, marking quantity names such as g_n as math."""
    parts = re.split(r"\b(eps(?:_L)?|[A-Za-z]_[nL]|[fhE](?=,| and | do)|L(?= = ))\b", text)
    return tuple(Math(format_latex_quantity(part)) if index % 2 else part for index, part in enumerate(parts))


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: Text


@dataclass(frozen=True)
class Display:
    rows: Sequence[str]  # of an aligned environment


@dataclass(frozen=True)
class Table:
    """The first row is the header."""

    rows: Sequence[Sequence[Text]]
    alignment: str  # l or r for each column


@dataclass(frozen=True)
class Figure:
    content: Diagram | ConvergenceData
    caption: Text


Block = Heading | Paragraph | Display | Table | Figure


def build_paragraph(template: str, *values: object) -> Paragraph:
    return Paragraph(parse_template(template, *values))
