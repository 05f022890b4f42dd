"""The conditions under which a generic spectral decomposition is valid at a point."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import sympy

from closedform.algebra import univariate as poly
from closedform.algebra.eigenspaces import Eigenspace
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.roots import clear_denominators, is_binomial
from closedform.algebra.sympy_functions import ProductOverRoots
from closedform.algebra.univariate import Poly
from closedform.representations.domain import Domain

# Above this degree an expanded resultant is too long to read, so it remains a product over roots.
MAX_EXPANDED_DEGREE = 3


class SpectrumConditionBuilder:
    """`modes` must include the zero mode. If `is_stochastic`, the entries are positive on the domain."""

    def __init__(self, modes: Sequence[Eigenspace], domain: Domain, is_stochastic: bool) -> None:
        self._modes, self._domain, self._is_stochastic = modes, domain, is_stochastic
        self._entries = {x for row in modes[0].resolvent.matrix.values() for x in row.values()}

    def build_operator_conditions(self) -> tuple[Any, ...]:
        """Require finite entries, eigenvalues that stay distinct and nonzero, and constant indices."""
        field = self._domain.field
        conditions = self._build_nonzero_conditions(field.from_polynomial(x.den) for x in self._entries)
        # The multiplicity of the eigenvalue 1 is the number of closed classes, which is constant.
        varying_modes = [mode for mode in self._modes if not (self._is_stochastic and mode.factor == [-1, 1])]
        for pair in combinations(varying_modes, 2):
            lower_degree_mode, higher_degree_mode = sorted(pair, key=lambda mode: mode.degree)
            conditions += self._build_resultant_conditions(higher_degree_mode.factor, lower_degree_mode)
        for mode in self._modes:
            if mode.degree > 1:
                conditions += self._build_resultant_conditions(poly.differentiate(mode.factor), mode)
            if mode.index > 1:
                conditions += self._build_index_conditions(mode, {*conditions})
        return tuple(dict.fromkeys(conditions))

    def build_chain_conditions(self) -> tuple[Any, ...]:
        """Require each Jordan chain to be finite.

        Its eigenvectors are in echelon form, so they are then independent.
        """
        conditions = []
        for mode in self._modes:
            vectors = (vector for chain in (*mode.right_chains, *mode.left_chains) for vector in chain)
            divisors = {mode.field.from_polynomial(x.den) for vector in vectors for x in vector.values()}
            factors = {
                f: None for x in divisors for f in self._domain.expression_builder.factor_element(x).powers
            }
            for factor in factors:
                conditions += self._build_resultant_conditions(
                    poly.to_coefficients(mode.field.from_polynomial(factor.polynomial)), mode
                )
        return tuple(sorted({*conditions}, key=str))

    def _build_index_conditions(self, mode: Eigenspace, assumed: set[Any]) -> list[Any]:
        """Return the fewest conditions, beyond `assumed`, under which the index of `mode` is constant."""
        options = []
        for witness in sorted(mode.find_index_witnesses(), key=RationalFunction.count_terms):
            options.append(
                [
                    c
                    for c in self._build_resultant_conditions(poly.to_coefficients(witness), mode)
                    if c not in assumed
                ]
            )
            if not options[-1]:
                break
        return min(options, key=len)

    def _build_resultant_conditions(self, polynomial: Poly, mode: Eigenspace) -> list[Any]:
        """Return the conditions under which `polynomial` is nonzero at every eigenvalue of `mode`."""
        expression_builder = self._domain.expression_builder
        if len(polynomial) == 1:
            return self._build_nonzero_conditions(polynomial)
        if all(c.is_number() for c in (*polynomial, *mode.factor)):
            return []
        if mode.degree <= MAX_EXPANDED_DEGREE or (
            is_binomial(mode.factor) and sum(map(bool, polynomial)) < 3
        ):
            return self._build_nonzero_conditions([poly.compute_norm(polynomial, mode.factor)])
        product = ProductOverRoots(
            clear_denominators(polynomial, expression_builder),
            clear_denominators(mode.factor, expression_builder),
            evaluate=False,
        )
        return [sympy.Ne(product, 0, evaluate=False)] if product.free_symbols else []

    def _build_nonzero_conditions(self, elements: Iterable[RationalFunction]) -> list[Any]:
        varying = [x for x in elements if not x.is_number()]
        if self._domain.field.radicals:
            # A formula divides by the product of an element's conjugates.
            varying += [x.invert() for x in varying]
        return [*self._domain.build_nonzero_conditions(varying, self._entries if self._is_stochastic else ())]
