"""Detection of the entries of a formula that are printed decimals, and of their last digit."""

import re
from contextlib import suppress
from dataclasses import replace

import sympy
from sympy import Expr

from closedform.errors import ClosedFormError
from closedform.parsing.api import Scope
from closedform.parsing.statements import Statements, parse_statements

DECIMAL_MARK = sympy.Function("place")  # takes a text offset, so that no two decimals combine
_DECIMAL_PATTERN = re.compile(r"\.\d|\d[eE][-+−]?\d")


def mark_decimals(statements: Statements, text: str, scope: Scope) -> Statements:
    """Reparse `text` with each decimal as DECIMAL_MARK times its last digit's unit, so 0.6 is not 3/5."""
    if _DECIMAL_PATTERN.search(text):
        with suppress(ClosedFormError):
            marked_equations = parse_statements(text, replace(scope, decimal_marker=DECIMAL_MARK)).equations
            pairs = zip(statements.equations, marked_equations, strict=True)
            return replace(
                statements, equations=tuple(replace(a, last_digit_units=b.right) for a, b in pairs)
            )
    return statements


def get_last_digit_unit(marked_value: Expr) -> Expr | None:
    """Return the unit of the last digit if the entry is one decimal times ±10^n, and otherwise None."""
    unit, remainder = marked_value.as_coeff_Mul(rational=True)
    magnitude = abs(unit.p) * unit.q
    return (
        abs(unit)
        if remainder.func == DECIMAL_MARK and magnitude == 10 ** sympy.multiplicity(10, magnitude)
        else None
    )
