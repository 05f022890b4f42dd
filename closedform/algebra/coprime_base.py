"""Factorization of several expressions over one base of coprime integers and irreducible polynomials."""

from collections.abc import Iterable
from math import gcd

import sympy
from sympy import Expr

from closedform.algebra.field import RationalFunctionField
from closedform.algebra.rational_function import factor_polynomial
from closedform.limits import check_deadline

Factors = tuple[int, dict[Expr, int]]  # a sign, and the power of each member of the base


def compute_coprime_base(numbers: Iterable[int]) -> list[int]:
    """Return pairwise coprime integers such that each of `numbers` is a product of their powers."""
    base: list[int] = []
    pending = sorted(set(numbers), reverse=True)
    while pending:
        check_deadline()
        if (number := pending.pop()) > 1:
            if (other := next((b for b in base if gcd(b, number) > 1), None)) is None:
                base.append(number)
            else:
                base.remove(other)
                common_divisor = gcd(other, number)
                pending += [number // common_divisor, other // common_divisor, common_divisor]
    return base


def factor_over_common_base(expressions: Iterable[Expr]) -> dict[Expr, Factors]:
    """Factor each of `expressions` over one base of coprime integers and irreducible polynomials."""
    expressions = list(dict.fromkeys(expressions))
    field, parts = RationalFunctionField(expressions), {}
    for expression in expressions:
        if not (element := field.convert(expression)):
            raise ZeroDivisionError
        parts[expression] = {1: factor_polynomial(element.num), -1: factor_polynomial(element.den)}
    base = compute_coprime_base(
        abs(int(content)) for sides in parts.values() for content, _ in sides.values()
    )
    result = {}
    for expression, sides in parts.items():
        powers: dict[Expr, int] = {}
        for side, (content, factors) in sides.items():
            powers |= {field.to_sympy(field.from_polynomial(f)): side * int(power) for f, power in factors}
            magnitude = abs(int(content))
            powers |= {
                sympy.Integer(b): side * sympy.multiplicity(b, magnitude) for b in base if magnitude % b == 0
            }
        result[expression] = 1 if sides[1][0] * sides[-1][0] > 0 else -1, powers
    return result
