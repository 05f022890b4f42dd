"""Find the states whose information should stay a sum of products, without a common denominator."""

from collections.abc import Hashable
from math import prod
from typing import NamedTuple

from closedform.algebra.graphs import compute_class_period, compute_distances, find_strong_components
from closedform.algebra.rational_function import bound_product_terms
from closedform.mixed_states.presentation import Presentation

# Above this number of terms, one fraction is slower to compute and longer than its summands.
MAX_COMMON_DENOMINATOR_TERMS = 400
# All phases of cycles with equal eigenvalues share one generating function, which is not printed.
MAX_INTERMEDIATE_DENOMINATOR_TERMS = 2_000


class _Cycle(NamedTuple):
    state: int
    period: int
    eigenvalues: Hashable  # equal for two cycles with the same eigenvalues


def find_expression_swell_states(msp: Presentation) -> set[int]:
    """Return the transient states whose common denominator would have too many terms.

    The terms of two states are added in one coefficient if they have the same depth or phase in a cycle.
    """
    depth, cycles = compute_distances(msp.W, [0]), _find_upstream_cycles(msp)
    output_groups: dict[Hashable, list[int]] = {}
    intermediate_groups: dict[Hashable, list[int]] = {}
    for state in depth.keys() - msp.recurrent_states:
        if cycle := cycles.get(state):
            intermediate_groups.setdefault(cycle.eigenvalues, []).append(state)
        group_key = (cycle.state, depth[state] % cycle.period) if cycle else depth[state]
        output_groups.setdefault(group_key, []).append(state)
    return {
        state
        for groups, max_terms in (
            (output_groups, MAX_COMMON_DENOMINATOR_TERMS),
            (intermediate_groups, MAX_INTERMEDIATE_DENOMINATOR_TERMS),
        )
        for states in groups.values()
        if bound_product_terms(P.value for s in states for P in msp.probabilities[s].values()) > max_terms
        for state in states
    }


def _find_upstream_cycles(msp: Presentation) -> dict[int, _Cycle]:
    """Map each state that is reachable from a transient cycle to the first such cycle."""
    cycle_by_state: dict[int, _Cycle] = {}
    for block in find_strong_components(msp.W):
        first_state = block[0]
        if (
            first_state not in cycle_by_state
            and first_state not in msp.recurrent_states
            and (len(block) > 1 or first_state in msp.W[first_state])
        ):
            internal_edges = {state: msp.W[state].keys() & block for state in block}
            cycle_period = compute_class_period(internal_edges, block)
            weights = (msp.W[state][target] for state in block for target in internal_edges[state])
            cycle = _Cycle(
                first_state, cycle_period, prod(weights) if cycle_period == len(block) else (first_state,)
            )
            cycle_by_state = dict.fromkeys(compute_distances(msp.W, block), cycle) | cycle_by_state
    return cycle_by_state
