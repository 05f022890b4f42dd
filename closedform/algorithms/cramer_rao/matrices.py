"""Conversions of Fisher matrices between SymPy matrices or values, and rows of field elements or balls."""

from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from typing import Any

import flint
import sympy
lazy import numpy as np

from closedform.algebra import balls
from closedform.algebra.factored_expressions import ExpressionBuilder
from closedform.algebra.field import RationalFunctionField
from closedform.algebra.precision import use_digits
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.semidefinite import DenseMatrix
from closedform.errors import NotApplicable, Reason
from closedform.locking import lock_exact_work
from closedform.results.enclosures import FLOAT_DIGITS, build_bounded_value
from closedform.results.formula import flatten_entries
from closedform.results.value import Value


def _reshape_to_square[T](flat: list[T]) -> DenseMatrix[T]:
    size = isqrt(len(flat))
    return [flat[row_start : row_start + size] for row_start in range(0, len(flat), size)]


def convert_to_exact_rows(matrix: Any) -> tuple[DenseMatrix, ExpressionBuilder]:
    """Return the rows of `matrix`, which may be a scalar, and an expression builder for their field."""
    field = RationalFunctionField(flat := flatten_entries(matrix))
    return _reshape_to_square([field.convert(entry) for entry in flat]), ExpressionBuilder(field, list)


def convert_to_sympy(rows: Sequence[Sequence[RationalFunction | None]], builder: ExpressionBuilder) -> Any:
    """Return `rows` as a SymPy matrix, with ∞ for None."""
    return sympy.ImmutableMatrix(
        [[sympy.oo if x is None else builder.build_expression(x) for x in row] for row in rows]
    )


def unwrap_scalar(matrix: Any) -> Any:
    return matrix[0, 0] if matrix.shape == (1, 1) else matrix


def use_working_precision(digits: int | None = None) -> Any:
    """Return the precision context for arithmetic on the result of `convert_to_ball_rows`."""
    return use_digits(digits or FLOAT_DIGITS)


def convert_to_ball_rows(value: Value, error_multiplier: int = 1) -> DenseMatrix[balls.Ball] | NotApplicable:
    """Return a ball for each entry of `value`, with `error_multiplier` times the entry's error as radius."""
    numbers, errors = flatten_entries(value.value), flatten_entries(value.errors)
    errors *= len(numbers) // len(errors)
    midpoints = [balls.evaluate_ball(sympy.sympify(x, strict=True), {}) for x in numbers]
    radii = [balls.evaluate_ball(sympy.Float(error), {}) * error_multiplier for error in errors]
    if not all(ball.is_finite() for ball in (*midpoints, *radii)):
        return NotApplicable(
            Reason.DEGENERATE_POINT, "The Fisher information is not finite here.", "Choose another point."
        )
    return _reshape_to_square([x + flint.arb(0, radius) for x, radius in zip(midpoints, radii, strict=True)])


@lock_exact_work()
def convert_to_value(
    flat: list[Any], shape: tuple[int, ...], source: Value, digits: int | None = None
) -> Value:
    """Return the balls `flat` as a value, with ∞ for None. It is estimated if `source` is."""
    result = build_bounded_value(
        [flint.arb(0) if x is None else x for x in flat], shape, digits, source.notes
    )
    result = replace(result, method="estimated" if source.method == "estimated" else "bounded")
    if not any(is_infinite := [x is None for x in flat]):
        return result
    if not shape:
        return Value(sympy.oo)
    numbers = np.where(is_infinite, np.inf, flatten_entries(result.value)).reshape(shape)
    return replace(
        result,
        value=sympy.ImmutableMatrix(numbers) if numbers.dtype == object else numbers,
        errors=np.where(np.reshape(is_infinite, shape), 0.0, result.errors),
    )
