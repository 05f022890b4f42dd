"""Typeset a report's equations, omitting those that exceed the size limits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import sympy

from closedform.diagrams.automaton import exceeds_node_count
from closedform.printing.api import format_latex
from closedform.printing.equation import Equation, Layout
from closedform.printing.latex_names import format_latex_name
from closedform.reports.document import Display, Math, Text
from closedform.representations.domain import Domain, Point

LINE_WIDTH = 84  # in digit widths, for a line of 6.5 inches
MAX_ROWS = 36
_MAX_NODES = 2_500
_MAX_LISTED_ITEMS = 12


class Typesetter:
    """Shares abbreviations between equations, so that each has one definition in the report."""

    def __init__(self, domain: Domain) -> None:
        self._domain, self._displayed_equations = domain, list[Equation]()
        self._rebuild_layout()

    def _rebuild_layout(self) -> None:
        self.layout = Layout.create_for_latex([*self._domain.symbols.values()], LINE_WIDTH)
        for equation in self._displayed_equations:
            self.layout.build_rows(equation)

    def typeset_equations(self, *equations: Equation, max_rows: int = MAX_ROWS) -> Display | None:
        """Return the typeset `equations`, or None if they exceed `max_rows` or the expression size limit."""
        if exceeds_node_count(
            sympy.Tuple(*(x for equation in equations for x in _iterate_expressions(equation))), _MAX_NODES
        ):
            return None
        with_definitions = [replace(equation, definitions=self._domain.definitions) for equation in equations]
        rows = [row for equation in with_definitions for row in self.layout.format_latex_lines(equation)]
        if count_lines(rows) <= max_rows:
            self._displayed_equations += with_definitions
            return Display(rows)
        # Discard the abbreviations that the omitted equations defined.
        self._rebuild_layout()
        return None


def _iterate_expressions(equation: Equation) -> Iterator[Any]:
    yield from equation.body.flat() if equation.body.is_Matrix else [equation.body]
    yield from equation.abbreviations.values()
    for _, part in equation.named:
        yield from _iterate_expressions(part)


def count_lines(rows: Sequence[str]) -> int:
    """Return the number of lines in `rows`, including those within matrices and cases."""
    return sum(1 + row.count(r"\\") for row in rows)


def build_equation(symbol: str, body: Any, axis: Sequence[str] = ()) -> Equation:
    return Equation(symbol, body, tuple(axis), latex_symbol=symbol)


def format_list(items: Sequence[str | Math]) -> Text:
    """Join `items` as "a, b and c". A long list is truncated, and ends with the number omitted."""
    shown_items = [
        *items[:_MAX_LISTED_ITEMS],
        *[f"{len(items) - _MAX_LISTED_ITEMS} more"] * (len(items) > _MAX_LISTED_ITEMS),
    ]
    separators = [*[", "] * (len(shown_items) - 2), " and ", ""][-len(shown_items) :]
    return tuple(segment for pair in zip(shown_items, separators, strict=False) for segment in pair)


def format_assignments(point: Point) -> Text:
    values = {
        name: f"{x.p}/{x.q}" if x.is_Rational and x.q > 1 else format_latex(x) for name, x in point.items()
    }
    return format_list([Math(f"{format_latex_name(name.name)} = {value}") for name, value in values.items()])


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
