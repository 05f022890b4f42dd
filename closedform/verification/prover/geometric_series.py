"""Closed forms of infinite sums of polynomials times powers, where they are proved to converge."""

from functools import reduce
from typing import NamedTuple

import sympy
from sympy import Expr, S

from closedform.verification.prover.signs import SignProver

_MAX_TERMS, _MAX_DEGREE = 200, 8


class _Term(NamedTuple):
    """The term scale * step^degree * ratio^step."""

    scale: Expr
    ratio: Expr = S.One
    degree: int = 0


class _NotGeometric(Exception):
    pass


def sum_geometric_series(body: Expr, step: Expr, signs: SignProver) -> Expr | None:
    """Return the sum of `body` over step >= 0, or None unless every ratio is proved to be in (-1, 1)."""
    try:
        terms = _expand_terms(body, step)
    except _NotGeometric:
        return None
    scales: dict[tuple[Expr, int], Expr] = {}
    for scale, ratio, degree in terms:
        scales[ratio, degree] = scales.get((ratio, degree), S.Zero) + scale
    x, parts = sympy.Dummy(), []
    for (ratio, degree), scale in scales.items():
        if signs.prove_sign(1 - ratio) == signs.prove_sign(1 + ratio) == 1 and degree <= _MAX_DEGREE:
            total = reduce(lambda series, _: x * series.diff(x), range(degree), 1 / (1 - x))
            parts.append(scale * total.xreplace({x: ratio}))
        elif signs.prove_sign(scale) != 0:
            return None
    return sympy.Add(*parts)


def _expand_terms(node: Expr, step: Expr) -> list[_Term]:
    if not node.has(step):
        return [_Term(node)]
    if node == step:
        return [_Term(S.One, degree=1)]
    if node.is_Add:
        return [term for part in node.args for term in _expand_terms(part, step)]
    if node.is_Mul:
        return reduce(_multiply_terms, (_expand_terms(factor, step) for factor in node.args))
    if node.is_Pow and node.exp.is_Integer and 0 < node.exp <= _MAX_DEGREE:
        return reduce(_multiply_terms, [_expand_terms(node.base, step)] * int(node.exp))
    if node.is_Pow and node.exp.is_Integer and len(base_terms := _expand_terms(node.base, step)) == 1:
        if not base_terms[0].degree:
            return [_Term(base_terms[0].scale ** node.exp, base_terms[0].ratio ** node.exp)]
    elif (node.is_Pow or isinstance(node, sympy.exp)) and not node.base.has(step):
        exponent_polynomial = node.exp.as_poly(step)
        if exponent_polynomial is not None and exponent_polynomial.degree() == 1:
            return [_Term(node.base ** exponent_polynomial.TC(), node.base ** exponent_polynomial.LC())]
    raise _NotGeometric


def _multiply_terms(first: list[_Term], second: list[_Term]) -> list[_Term]:
    if len(first) * len(second) > _MAX_TERMS:
        raise _NotGeometric
    return [_Term(a.scale * b.scale, a.ratio * b.ratio, a.degree + b.degree) for a in first for b in second]
