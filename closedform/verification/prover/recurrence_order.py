"""An upper bound on the order of a linear recurrence that an expression satisfies in a step variable.

If that many initial values are zero, all values are. This decides sums over roots and sums up to L.
"""

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from typing import NamedTuple

import sympy
from sympy import Expr, S

from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.algebra.sympy_functions import SumOverRoots, get_summand
from closedform.verification.prover.integer_cases import Unprovable


class _Mode(NamedTuple):
    """A product of base^(multiple * step), summed over the roots of a polynomial if there is one."""

    powers: frozenset[tuple[tuple[Expr, Expr], Expr]] = frozenset()
    polynomial: Expr | None = None


_Modes = dict[_Mode, int]  # maps each mode to the degree of its polynomial coefficient in the steps


def bound_recurrence_order(expression: Expr, step: Expr) -> int:
    return sum(
        (degree + 1)
        * (1 if mode.polynomial is None else int(sympy.degree(mode.polynomial, AUXILIARY_VARIABLE)))
        for mode, degree in _collect_modes(expression, (step,)).items()
    )


def _collect_modes(node: Expr, steps: tuple[Expr, ...]) -> _Modes:
    if not node.has(*steps):
        return {_Mode(): 0}
    if node in steps:
        return {_Mode(): 1}
    if node.is_Add:
        return _merge_modes(pair for term in node.args for pair in _collect_modes(term, steps).items())
    if node.is_Mul:
        return reduce(_multiply_modes, (_collect_modes(factor, steps) for factor in node.args))
    if node.is_Pow and node.exp.is_Integer and node.exp > 0:
        return reduce(_multiply_modes, [_collect_modes(node.base, steps)] * int(node.exp))
    if (node.is_Pow or isinstance(node, sympy.exp)) and not node.base.has(*steps):
        coefficients = _get_linear_coefficients(node.exp, steps)
        return {
            _build_mode(((node.base, step), coefficient) for step, coefficient in coefficients.items()): 0
        }
    if isinstance(node, SumOverRoots) and not node.polynomial.has(*steps):
        return _multiply_modes(_collect_modes(node.body, steps), {_Mode(polynomial=node.polynomial): 0})
    if isinstance(node, sympy.Sum) and node.limits[-1][2] is not S.Infinity:
        index, *limits = node.limits[-1]
        terms = _collect_modes(get_summand(node), (*steps, index)).items()
        return _merge_modes(
            (_substitute_limit(mode, index, _get_linear_coefficients(limit, steps)), degree + 1)
            for mode, degree in terms
            for limit in limits
        )
    raise Unprovable


def _get_linear_coefficients(linear: Expr, steps: tuple[Expr, ...]) -> dict[Expr, Expr]:
    coefficients = {step: linear.diff(step) for step in steps}
    if any(coefficient.has(*steps) for coefficient in coefficients.values()):
        raise Unprovable
    return coefficients


def _build_mode(powers: Iterable[tuple[tuple[Expr, Expr], Expr]], polynomial: Expr | None = None) -> _Mode:
    total: Counter[tuple[Expr, Expr]] = Counter()
    for key, multiple in powers:
        total[key] += multiple
    return _Mode(frozenset((key, multiple) for key, multiple in total.items() if multiple != 0), polynomial)


def _substitute_limit(mode: _Mode, index: Expr, coefficients: dict[Expr, Expr]) -> _Mode:
    """Return `mode` with the summation index replaced by a limit that has these linear `coefficients`."""
    powers = (
        ((base, new_step), multiple * coefficient)
        for (base, step), multiple in mode.powers
        for new_step, coefficient in (coefficients if step == index else {step: 1}).items()
    )
    return _build_mode(powers, mode.polynomial)


def _merge_modes(pairs: Iterable[tuple[_Mode, int]]) -> _Modes:
    modes: _Modes = {}
    for mode, degree in pairs:
        modes[mode] = max(degree, modes.get(mode, 0))
    return modes


def _multiply_modes(first: _Modes, second: _Modes) -> _Modes:
    if len(first) * len(second) > 10_000 or all(
        any(m.polynomial is not None for m in x) for x in (first, second)
    ):
        raise Unprovable
    return _merge_modes(
        (_build_mode([*a.powers, *b.powers], b.polynomial if a.polynomial is None else a.polynomial), m + n)
        for a, m in first.items()
        for b, n in second.items()
    )
