"""Format one expression as plain text or LaTeX. The parser accepts both outputs."""

from collections.abc import Sequence
from typing import Any

from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.printing.latex_printer import LatexPrinter
from closedform.printing.text_printer import TextPrinter


def format_text(expression: Any) -> str:
    """Format an expression or matrix as plain text, without line breaking or abbreviations."""
    return TextPrinter(_get_symbol_names(expression))(expression).text


def format_latex(expression: Any) -> str:
    """Format an expression or matrix for LaTeX math mode, without line breaking or abbreviations."""
    return LatexPrinter(_get_symbol_names(expression))(expression).text


def format_condition(relation: Any) -> str:
    """Format the condition `relation` as plain text."""
    return TextPrinter(_get_symbol_names(relation)).format_condition(relation).text


def format_table(rows: Sequence[Sequence[str]], max_column_width: int | None = None) -> str:
    """Format `rows` as a plain-text table. A cell longer than `max_column_width` shifts the later cells."""
    widths = [max(len(cell[:max_column_width]) for cell in column) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def _get_symbol_names(expression: Any) -> list[str]:
    return [symbol.name for symbol in expression.free_symbols - {AUXILIARY_VARIABLE}]
