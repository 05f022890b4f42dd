"""The conversion of results from bits, in which every algorithm computes, to nats."""

from dataclasses import replace
from functools import cache
from math import log
from typing import Any

import sympy
from sympy import Expr, Mul, S
lazy import numpy as np

from closedform.algebra.canonical import canonicalize
from closedform.algebra.factored_expressions import assemble_product, assemble_sum
from closedform.algebra.sympy_functions import BinaryEntropy, Log2, SumOverRoots
from closedform.errors import ModelError
from closedform.locking import lock_exact_work
from closedform.quantities.metadata import Unit
from closedform.quantities.quantity import Quantity
from closedform.results.formula import Formula, flatten_entries, reshape_like
from closedform.results.value import Value

UNITS = ("bits", "nats")
_FLOAT_PRECISION = 53


def validate_unit(unit: str) -> None:
    if unit not in UNITS:
        raise ModelError(f"unit must be bits or nats; got {unit!r}.")


def needs_conversion(quantity: Quantity, unit: str) -> bool:
    """Return whether `quantity` has another value in `unit` than in bits."""
    validate_unit(unit)
    return unit == "nats" and quantity.unit is Unit.BITS


def convert_formula(formula: Formula, quantity: Quantity, unit: str) -> Formula:
    """Return `formula`, the result of an algorithm for `quantity`, in `unit`."""
    return _convert_formula(formula) if needs_conversion(quantity, unit) else formula


def convert_value(value: Value, quantity: Quantity, unit: str) -> Value:
    """Return `value`, the result of an algorithm for `quantity`, in `unit`."""
    if not needs_conversion(quantity, unit):
        return value
    if value.method == "exact":
        return replace(value, value=_convert_expression(value.value))
    if not isinstance(value.value, sympy.Basic | sympy.MatrixBase):
        numbers, errors = convert_floats(value.value, value.errors)
        if not np.ndim(numbers):
            return replace(value, value=float(numbers), errors=errors if errors < 1e-300 else float(errors))
        return replace(value, value=numbers, errors=errors)
    entries = flatten_entries(value.value)
    rounding_error = max(
        (abs(x) * S(2) ** (2 - x._prec) for x in entries if isinstance(x, sympy.Float)), default=S.Zero
    )
    # The factor exceeds ln 2 by more than the rounding of the error itself.
    errors = [sympy.Float(0.695 * (x + rounding_error), 4) for x in flatten_entries(value.errors)]
    errors = [x if 0 < x < 1e-300 else float(x) for x in errors]
    shape = np.shape(value.errors)
    return replace(
        value,
        value=_convert_expression(value.value),
        errors=np.reshape(errors, shape) if shape else errors[0],
    )


def convert_floats(values: Any, errors: Any) -> tuple[Any, Any]:
    """Convert floats or arrays to nats. The errors also cover the rounding of the product."""
    magnitudes = np.where(np.isfinite(values), np.abs(values), 0.0)
    return values * log(2), errors * log(2) * (1 + 2.0**-50) + magnitudes * 2.0 ** (1 - _FLOAT_PRECISION)


@lock_exact_work()
def _convert_formula(formula: Formula) -> Formula:
    resolve = formula.resolve
    return replace(
        formula,
        body=reshape_like(formula.body, [*map(cache(_multiply_by_log_two), flatten_entries(formula.body))]),
        named_terms=tuple((multiple, _convert_formula(part)) for multiple, part in formula.named_terms),
        resolve=resolve and (lambda point: _convert_expression(resolve(point))),
    )


@lock_exact_work()
def _convert_expression(value: Any) -> Any:
    value = sympy.sympify(value, strict=True)
    return canonicalize(reshape_like(value, [*map(_multiply_by_log_two, flatten_entries(value))]))


def _multiply_by_log_two(node: Expr) -> Expr:
    """Return `node` times ln 2, with the factor cancelled against each base-2 logarithm that it reaches."""
    log_two = sympy.log(2)
    if node is S.Zero or node in (S.Infinity, S.NegativeInfinity):
        return node
    if isinstance(node, sympy.Float):
        return sympy.Float(node * log_two.evalf(node._prec // 3 + 10), precision=node._prec)
    if isinstance(node, Log2):
        return sympy.log(node.args[0], evaluate=False)
    if isinstance(node, BinaryEntropy):  # H(p) always denotes bits
        p = node.args[0]
        terms = (assemble_product([x, sympy.log(x, evaluate=False)]) for x in (p, sympy.factor_terms(1 - p)))
        return assemble_product([S.NegativeOne, assemble_sum(terms)])
    if isinstance(node, sympy.Piecewise):
        pairs = (type(pair)(_multiply_by_log_two(pair.expr), pair.cond) for pair in node.args)
        return sympy.Piecewise(*pairs, evaluate=False)
    if isinstance(node, sympy.Sum):
        return type(node)(_multiply_by_log_two(node.function), *node.limits)
    if isinstance(node, SumOverRoots):
        return SumOverRoots(_multiply_by_log_two(node.body), node.polynomial, evaluate=False)
    factors = [*Mul.make_args(node)]
    if 1 / log_two in factors:
        factors.remove(1 / log_two)
        return assemble_product(factors)
    in_bits = [i for i, x in enumerate(factors) if x.has(Log2, BinaryEntropy, 1 / log_two) and not x.is_Pow]
    if node.is_Add and in_bits:
        return assemble_sum(map(_multiply_by_log_two, node.args))
    if node.is_Mul and in_bits:
        factors[in_bits[0]] = _multiply_by_log_two(factors[in_bits[0]])
        return assemble_product(factors)
    return assemble_product([node, log_two])
