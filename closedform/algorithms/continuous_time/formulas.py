"""Assemble the formula of a scalar or of a symmetric matrix over the parameters."""

from collections.abc import Iterable, Mapping
from itertools import combinations_with_replacement

import sympy
from sympy import Expr

from closedform.algebra.rational_function import RationalFunction
from closedform.representations.domain import Domain
from closedform.results.formula import Formula

type Entry = tuple[int, int]


def list_entries(size: int) -> list[Entry]:
    """Return the indices on and above the diagonal."""
    return [*combinations_with_replacement(range(size), 2)]


def build_formula(
    name: str,
    entries: Mapping[Entry, Expr],
    axis: tuple[str, ...],
    domain: Domain,
    coefficients: Iterable[RationalFunction],
    nonzero: Iterable[RationalFunction] = (),
) -> Formula:
    """Build a formula from `entries`. It requires finite `coefficients`, and that `nonzero` do not vanish."""
    rows = [[entries[min(m, n), max(m, n)] for n in range(len(axis))] for m in range(len(axis))]
    divisors = dict.fromkeys([*(domain.field.from_polynomial(x.den) for x in coefficients), *nonzero])
    return Formula(
        name,
        sympy.ImmutableMatrix(rows) if len(axis) > 1 else entries[0, 0],
        domain,
        axis if len(axis) > 1 else (),
        find_conditions=lambda: domain.build_nonzero_conditions(divisors),
    )


def build_rational_formula(
    name: str,
    entries: Mapping[Entry, RationalFunction],
    axis: tuple[str, ...],
    domain: Domain,
    nonzero: Iterable[RationalFunction] = (),
) -> Formula:
    expressions = {entry: domain.expression_builder.build_expression(x) for entry, x in entries.items()}
    return build_formula(name, expressions, axis, domain, entries.values(), nonzero)
