"""Sample points for comparing two formulas, with small rationals first."""

import random
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import sympy
from sympy import Expr, Rational

from closedform.algebra import balls
from closedform.algebra.sympy_functions import OMEGA
from closedform.errors import ModelError
from closedform.parsing.bounded_arithmetic import estimate_size
from closedform.representations.domain import Domain, Point

_UNIT_INTERVAL_VALUES = [
    Rational(a, b) for b in (3, 4, 5, 7, 10) for a in range(1, b) if sympy.igcd(a, b) == 1
]
_WIDE_RANGE_VALUES = [Rational(x) for x in (2, 3, -1, "-1/2", "1/10", "1/20", "9/10", "19/20")]
_MAX_DEGREE = 20
BOUNDARY_OFFSETS = [Rational(sign, 10**power) for power in (1, 2, 4, 8, 60) for sign in (1, -1)]


def solve_linear_boundary(boundary: Expr, symbols: Iterable[Expr]) -> dict[Expr, Expr] | None:
    """Solve `boundary` = 0 for one of `symbols` in which it is linear, or return None."""
    numerator = sympy.numer(sympy.together(boundary))
    for symbol in reversed([*symbols]):
        polynomial = numerator.as_poly(symbol) if numerator.has(symbol) else None
        if (
            polynomial is not None
            and polynomial.degree() == 1
            and (polynomial.LC().is_number or polynomial.TC().is_number)
        ):
            return {symbol: sympy.expand(-polynomial.TC() / polynomial.LC())}
    return None


def _generate_boundary_zeros(
    boundary: Expr, example: Point, symbols: list[Expr]
) -> Iterator[tuple[Expr, Expr]]:
    """Yield (symbol, value) at exact or approximate zeros of `boundary`, with other symbols at `example`."""
    for symbol, value in (solution := solve_linear_boundary(boundary, symbols) or {}).items():
        if (zero := value.xreplace(example)).is_real:
            yield symbol, zero
    for symbol in (
        () if solution or estimate_size(boundary).degree > _MAX_DEGREE else filter(boundary.has, symbols)
    ):
        univariate = boundary.xreplace({other: x for other, x in example.items() if other != symbol})
        polynomial = sympy.numer(sympy.together(univariate)).as_poly(symbol)
        if polynomial is not None and (polynomial.domain.is_ZZ or polynomial.domain.is_QQ):
            yield from ((symbol, low) for (low, _), _ in polynomial.intervals(eps=Rational(1, 10**10)))


def compose_points(point: Point, substitutions: Point) -> dict[Expr, Expr]:
    """Return `point` with `substitutions` applied to its values and added to it."""
    return {**{symbol: value.xreplace(substitutions) for symbol, value in point.items()}, **substitutions}


def list_case_boundaries(expression: Any, domain: Domain) -> list[Expr]:
    """Return the functions of the parameters at whose zeros `expression` changes branch."""
    nodes = expression.atoms(sympy.core.relational.Relational, sympy.KroneckerDelta)
    boundaries = {node.args[0] - node.args[1] for node in nodes}
    return [
        *sympy.ordered(
            boundary for boundary in boundaries if boundary.free_symbols & {*domain.symbols.values(), OMEGA}
        )
    ]


def generate_domain_points(
    domain: Domain, fixed_values: Point, boundaries: Iterable[Expr], with_frequency: bool
) -> Iterator[dict[Expr, Expr]]:
    """Yield distinct points of `domain` that extend `fixed_values`, some on each side of each boundary."""
    rng, example = random.Random(0), {**domain.example, **({OMEGA: sympy.S.One} if with_frequency else {})}
    free_symbols = [symbol for symbol in example if symbol not in fixed_values]
    boundary_points = (
        {**example, symbol: zero + offset}
        for boundary in boundaries
        for symbol, zero in _generate_boundary_zeros(boundary, example, free_symbols)
        for offset in BOUNDARY_OFFSETS
    )
    random_points = (
        {
            symbol: rng.choice(_UNIT_INTERVAL_VALUES + _WIDE_RANGE_VALUES * (i % 2))
            / (1 + i // 20 * len(free_symbols))
            for symbol in free_symbols
        }
        for i in range(60)
    )
    domain_points = ({**example, **point} for point in islice(domain.generate_points(), 20))
    vanishing_count = len(domain.find_zero_probabilities(fixed_values))
    seen = []
    for candidate in (
        chain([example], boundary_points, random_points, domain_points) if free_symbols else [example]
    ):
        point = compose_points(fixed_values, {symbol: candidate[symbol] for symbol in free_symbols})
        if point not in seen:
            seen.append(point)
            with suppress(ModelError):
                if len(
                    domain.find_zero_probabilities(point)
                ) == vanishing_count and _satisfies_function_constraints(domain, point):
                    yield point


def _satisfies_function_constraints(domain: Domain, point: Point) -> bool:
    """Return whether the values that `point` gives to undefined functions satisfy the constraints."""
    return not domain.undefined_functions or all(
        balls.decide_at(relation, point) for relation in domain.inequalities
    )
