"""Conditions that exclude the parameter values at which a generic structure degenerates."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import Any

import sympy

from closedform.algebra.ideals import simplify_ideal_basis
from closedform.algebra.rational_function import RationalFunction
from closedform.representations.linear import LinearRepresentation


def build_nonvanishing_conditions(
    machine: LinearRepresentation, element_lists: Iterable[Sequence[RationalFunction]]
) -> list[Any]:
    """Return conditions under which each of `element_lists` has a nonzero element.

    Conditions that are proved on the entire domain are omitted.
    """
    field, domain = machine.field, machine.domain
    nonzero_elements = list({P.value for edges in machine.edges for _, _, P in edges})
    may_vanish: dict[RationalFunction, bool] = {}

    def find_vanishing_factors(element: RationalFunction) -> tuple[RationalFunction, ...]:
        powers = machine.expression_builder.factor_element(field.from_polynomial(element.num)).powers
        factors = [field.from_polynomial(factor.polynomial) for factor in powers]
        may_vanish.update(
            {
                f: bool(domain.build_nonzero_conditions([f], nonzero_elements))
                for f in factors
                if f not in may_vanish
            }
        )
        return tuple(factor for factor in factors if may_vanish[factor])

    hypersurfaces: dict[RationalFunction, None] = {}
    intersections: dict[frozenset[RationalFunction], list[RationalFunction]] = {}
    for elements in element_lists:
        factors = list(dict.fromkeys(map(find_vanishing_factors, elements)))
        common = [
            factor for factor in factors[0] if all(factor in element_factors for element_factors in factors)
        ]
        hypersurfaces.update(dict.fromkeys(common))
        cofactors = list(
            dict.fromkeys(
                prod((f for f in element_factors if f not in common), start=field.one)
                for element_factors in factors
            )
        )
        if field.one not in cofactors and all(
            map(find_vanishing_factors, basis := simplify_ideal_basis(cofactors))
        ):
            simplest = min(cofactors, basis, key=lambda option: sum(x.count_terms() for x in option))
            intersections[frozenset(basis)] = [
                prod(find_vanishing_factors(x), start=field.one) for x in simplest
            ]
    sums_of_squares = (
        sympy.Add(*(machine.expression_builder.build_expression(x) ** 2 for x in intersection))
        for key, intersection in intersections.items()
        if not any(set(find_vanishing_factors(x)) <= hypersurfaces.keys() for x in intersection)
        and not any(other < key for other in intersections)
    )
    return [
        *domain.build_nonzero_conditions(hypersurfaces, nonzero_elements),
        *(sympy.Ne(x, 0, evaluate=False) for x in sums_of_squares),
    ]
