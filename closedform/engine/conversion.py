"""Conversions from an algorithm's result to the requested result type and length."""

from dataclasses import replace
from math import log10
from typing import Any

import sympy

from closedform.algebra.balls import to_float
from closedform.algebra.sympy_functions import L
from closedform.errors import NoFormula, NotApplicable, Reason, require_applicable
from closedform.quantities.algorithm import Solver
from closedform.quantities.request import Request
from closedform.representations.domain import Point
from closedform.results.enclosures import FLOAT_DIGITS, evaluate_closed_form
from closedform.results.formula import Formula, flatten_entries, substitute_exactly
from closedform.results.value import Value

# A number with a larger relative error is an estimate, and cannot replace a formula's value.
_MAX_RELATIVE_ERROR = 1e-10


def evaluate_formula(formula: Formula, request: Request) -> Value | NotApplicable:
    """Return the value of a closed form at the request's point."""
    value = evaluate_closed_form(formula, request.point, request.digits)
    if value is None:
        return NotApplicable(Reason.DEGENERATE_POINT, f"No closed form gives {formula.name} at this point.")
    return value


def substitute_length(formula: Formula, request: Request) -> Formula:
    """Return `formula` at the request's length, or unchanged if the request leaves L symbolic."""
    if request.length is None or formula.length is not None:
        return formula
    length = {L: request.point[L]}
    changes: dict[str, Any]
    if formula.kind == "closed form":
        changes = {
            "body": substitute_exactly(formula.assembled_expr, length),
            "named_terms": (),
            "abbreviations": {},
        }
    else:
        named = tuple((multiple.xreplace(length), part) for multiple, part in formula.named_terms)
        changes = {"body": formula.body.xreplace(length), "named_terms": named}
    return replace(
        formula, **changes, length=request.length, find_conditions=lambda: formula.assembled_conditions
    )


def compute_fallback_value(request: Request, solve: Solver, point: Point) -> Any:
    """Return the quantity at a `point` where its generic formula does not hold.

    The result is exact, or consists of SymPy floats whose precision matches their error.
    """
    quantity, domain = request.quantity, request.model.domain
    point = {**point, **request.point}
    request = replace(request, point=point, representation=None)
    required = [*domain.symbols.values(), *([L] if L in quantity.variables else [])]
    if domain.undefined_functions or any(
        symbol not in point or point[symbol].free_symbols for symbol in required
    ):
        formula = solve(request.create_formula_request(quantity))
        if isinstance(formula, NotApplicable):
            raise NoFormula(
                f"The formula for {quantity.name} does not hold at "
                f"{domain.format_point(point)}, and no other "
                f"formula applies. {formula}",
                "Give a number for every name.",
                reasons=formula.attempts,
            )
        return formula.expr
    return convert_fallback_value(require_applicable(solve(request.create_value_request(quantity))), request)


def convert_fallback_value(result: Value, request: Request) -> Any:
    """Return `result` as SymPy numbers, or raise NoFormula if it is too imprecise to replace a formula."""
    quantity, domain, point = request.quantity, request.model.domain, request.point
    if result.method == "exact":
        return result.value
    numbers = [to_float(x) for x in flatten_entries(result.value)]
    magnitude = max(map(abs, numbers))
    is_zero = magnitude <= result.error <= _MAX_RELATIVE_ERROR
    if result.method == "upper bound" or not (is_zero or result.error <= _MAX_RELATIVE_ERROR * magnitude):
        raise NoFormula(
            f"The formula for {quantity.name} does not give its value at "
            f"{domain.format_point(point)}, and there "
            "is only a low-precision estimate.",
            "Use cf.evaluate, which returns the estimate with its error.",
        )
    errors = (
        flatten_entries(result.errors) if hasattr(result.errors, "flat") else [result.errors] * len(numbers)
    )
    floats = [*map(_round_to_error, numbers, map(float, errors), strict=True)]
    shape = getattr(result.value, "shape", ())
    return sympy.ImmutableMatrix(*(1, *shape)[-2:], floats) if shape else floats[0]


def _round_to_error(number: float, error: float) -> sympy.Float:
    if abs(number) <= error:
        return sympy.Float(0)
    digits = FLOAT_DIGITS if error <= abs(number) * 1e-15 else max(1, int(log10(abs(number) / error)))
    return sympy.Float(number, digits)
