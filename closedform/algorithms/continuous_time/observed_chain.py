"""The Fisher information of a jump process whose state is known at all times.

With v_j = Σ ∂q ∂q / q over the rates q out of state j, F_t = I(start) + ∫ start · e^(Qs) · v ds.
"""

from collections.abc import Sequence

import sympy
from sympy import Expr

from closedform.algebra.laplace import invert_transform, transform_propagated_vector
from closedform.algebra.linear import SparseVector
from closedform.algebra.rational_function import RationalFunction
from closedform.algorithms.continuous_time.formulas import (
    Entry,
    build_formula,
    build_rational_formula,
    list_entries,
)
from closedform.algorithms.continuous_time.linearization import Linearization, VectorJet
from closedform.representations.continuous import ContinuousRepresentation
from closedform.results.formula import Formula


def is_state_observed(representation: ContinuousRepresentation) -> bool:
    """Return whether the record determines the initial state, and the time and target of every transition."""
    if not representation.is_nonnegative or any(row.keys() - {j} for j, row in representation.drift.items()):
        return False
    outputs = representation.outputs or ("",) * len(representation.states)
    support = representation.explicit_initial_vector or range(len(outputs))
    is_unifilar = all(len(row) <= 1 for jump in representation.jumps for row in jump.values())
    return is_unifilar and len({outputs[state] for state in support}) == len(support)


class ObservedChain:
    def __init__(self, linearization: Linearization) -> None:
        self._linearization, self._representation = linearization, linearization.representation
        self._entries = list_entries(linearization.parameter_count)
        self._state_information = [
            self._sum_information(
                [
                    VectorJet({**x.value[j]}, [{**d[j]} for d in x.gradient])
                    for x in linearization.jumps
                    if j in x.value
                ]
            )
            for j in range(len(self._representation.states))
        ]

    def _sum_information(self, vectors: Sequence[VectorJet]) -> dict[Entry, RationalFunction]:
        return {
            (m, n): self._linearization.field.sum(
                gradient[m][k] * gradient[n][k] / value[k]
                for value, gradient in vectors
                for k in gradient[m].keys() & gradient[n].keys()
            )
            for m, n in self._entries
        }

    def _average_information(self, weights: SparseVector) -> dict[Entry, RationalFunction]:
        return {
            entry: self._linearization.field.sum(
                x * self._state_information[j][entry] for j, x in weights.items()
            )
            for entry in self._entries
        }

    def _build_limit(self, name: str, entries: dict[Entry, RationalFunction]) -> Formula:
        return build_rational_formula(
            name, entries, self._linearization.generic.parameters, self._representation.domain
        )

    def derive_rate(self) -> Formula:
        return self._build_limit("f", self._average_information(self._representation.stationary_vector))

    def derive_excess(self) -> Formula:
        start = self._linearization.initial_vector
        initial = self._sum_information([start])
        transient = self._average_information(self._representation.apply_drazin_inverse(start.value))
        return self._build_limit("eps", {entry: initial[entry] + transient[entry] for entry in self._entries})

    def derive_total(self, time: Expr) -> Formula:
        representation, start = self._representation, self._linearization.initial_vector
        domain, initial = representation.domain, self._sum_information([start])
        occupations = (
            {state: x / domain.field.z for state, x in start.value.items()}
            if representation.explicit_initial_vector is None
            else transform_propagated_vector(start.value, representation.generator)
        )
        modes = {
            entry: invert_transform((initial[entry] + transform) / domain.field.z)
            for entry, transform in self._average_information(occupations).items()
        }
        entries = {
            entry: sympy.Add(
                *(mode.build_expression(domain.expression_builder, time) for mode in entry_modes)
            )
            for entry, entry_modes in modes.items()
        }
        coefficients = [mode.coefficient for entry_modes in modes.values() for mode in entry_modes]
        return build_formula("F_t", entries, self._linearization.generic.parameters, domain, coefficients)
