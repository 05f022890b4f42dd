"""Rates and excesses of a unifilar model, for any number of estimation states.

The initial state and the symbols determine the state path. The information in L symbols is therefore that of
the initial state, plus that of each transition, minus that of the initial state given the symbols. This holds
for any measure that obeys the chain rule. The rate of any other measure is still the mean over the states,
provided that the observer synchronizes.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from closedform.algebra.logarithms import combine_linearly
from closedform.algebra.rational_function import RationalFunction
from closedform.algorithms.finite_msp.closed_forms import (
    compute_state_vector,
    create_formula_builder,
    create_oscillation_error,
)
from closedform.algorithms.finite_msp.myopic_sequence import MyopicSequence
from closedform.errors import NotApplicable, Reason
from closedform.mixed_states.genericity_conditions import build_nonvanishing_conditions
from closedform.mixed_states.minimization import (
    compute_state_occupation,
    find_unifilar_reversal,
    merge_equivalent_states,
)
from closedform.mixed_states.presentation import Presentation
from closedform.mixed_states.retrodiction import compute_initial_state_posteriors
from closedform.mixed_states.state_pairs import build_successor_table, find_nonsynchronizing_loci
from closedform.quantities.measures.measure import Measure, TermCoefficients
from closedform.quantities.metadata import LIMIT_AGGREGATIONS, Aggregation
from closedform.representations.linear import LinearRepresentation, cache_per_machine
from closedform.results.formula import Formula


class StatePaths:
    """A measure along the state paths of a unifilar machine in which no two states are equivalent."""

    def __init__(self, machine: LinearRepresentation, measure: Measure) -> None:
        self.machine, self.measure = machine, measure
        self.rows = [{symbol: P for symbol, _, P in edges} for edges in machine.edges]
        self._excess: TermCoefficients | None = None

    def _compute_term(self, distribution: Mapping[int, RationalFunction]) -> TermCoefficients:
        return self.measure.compute_exact_term(distribution.values(), self.machine)

    @cached_property
    def _conditioned_sequence(self) -> MyopicSequence:
        """The myopic sequence conditioned on the initial state, which an extra first symbol reveals."""
        machine = self.machine
        graph = [{s: s for s in machine.initial_vector}, *build_successor_table(machine)]
        msp = Presentation(
            machine,
            [{symbol: target + 1 for symbol, target in row.items()} for row in graph],
            [machine.initial_vector, *({state: machine.one} for state in range(len(self.rows)))],
            [machine.initial_vector, *self.rows],
            has_one_belief_each=False,
        )
        return MyopicSequence(msp, compute_state_vector(msp, self.measure))

    @cached_property
    def mean(self) -> TermCoefficients:
        """Riechers 2023, Eq. 9, with each closed class weighted by its absorption probability."""
        probabilities = compute_state_occupation(self.machine)
        return combine_linearly(
            (probability.value, self._compute_term(self.rows[state]))
            for state, probability in probabilities.items()
        )

    def require_limit(self) -> None:
        if not (self.machine.is_stationary or self._conditioned_sequence.converges):
            raise create_oscillation_error(self.measure)

    def compute_excess(self) -> TermCoefficients | NotApplicable:
        """Return the excess. Only a success is cached, because a higher state limit may succeed later."""
        assert self.measure.obeys_chain_rule
        if self._excess is None:
            self.require_limit()
            machine, one = self.machine, self.machine.field.one
            if isinstance(posteriors := compute_initial_state_posteriors(machine), NotApplicable):
                return posteriors
            terms = [(-probability, self._compute_term(posterior)) for probability, posterior in posteriors]
            if machine.is_stationary:
                self._excess = combine_linearly([(one, self._compute_term(machine.initial_vector)), *terms])
            else:
                # The symbol that reveals the initial state adds one step, so one extra mean was subtracted.
                self._excess = combine_linearly(
                    [(one, self._conditioned_sequence.excess), (one, self.mean), *terms]
                )
        return self._excess

    @property
    def distributions(self) -> list[list[Any]]:
        """The distributions whose binary entropy may shorten a formula."""
        return [
            [P.value for P in row.values()] for row in (*self.rows, compute_state_occupation(self.machine))
        ]


@cache_per_machine
def build_state_paths(machine: LinearRepresentation, measure: Measure) -> StatePaths | NotApplicable:
    """Return the state paths, or decline unless `machine` is unifilar after merging equivalent states.

    A measure that obeys the chain rule is invariant under time reversal, so the reversed machine is tried
    too.
    """
    if isinstance(forward_machine := merge_equivalent_states(machine), NotApplicable):
        return forward_machine
    if forward_machine.is_unifilar:
        return StatePaths(forward_machine, measure)
    reversed_machine = find_unifilar_reversal(machine) if measure.obeys_chain_rule else None
    if reversed_machine is None:
        return NotApplicable(Reason.PRECONDITION, "The model is not unifilar.")
    return (
        reversed_machine
        if isinstance(reversed_machine, NotApplicable)
        else StatePaths(reversed_machine, measure)
    )


def derive_formula(
    machine: LinearRepresentation, measure: Measure, aggregation: Aggregation
) -> Formula | NotApplicable:
    """Return the rate, its Cesàro mean or the excess."""
    assert aggregation in LIMIT_AGGREGATIONS
    if isinstance(state_paths := build_state_paths(machine, measure), NotApplicable):
        return state_paths
    is_excess = aggregation is Aggregation.EXCESS
    requires_synchronization = is_excess or measure.rate_requires_synchronization
    vanishing_sets = find_nonsynchronizing_loci(state_paths.machine) if requires_synchronization else []
    if not all(vanishing_sets):
        return NotApplicable(
            Reason.DEGENERATE_POINT,
            "Two states are equivalent at this point but not in its neighbourhood, so the observer never "
            "synchronizes, and the information of the state path differs from that of the symbols.",
        )
    if aggregation is not Aggregation.CESARO_MEAN:
        state_paths.require_limit()
    coefficients = state_paths.compute_excess() if is_excess else state_paths.mean
    if isinstance(coefficients, NotApplicable):
        return coefficients
    formula_builder = create_formula_builder(machine, measure, state_paths.distributions)
    limit = formula_builder.build_limit(measure.get_name(aggregation), coefficients)
    return replace(
        limit,
        find_conditions=lambda: [
            *limit.conditions,
            *build_nonvanishing_conditions(state_paths.machine, vanishing_sets),
        ],
    )
