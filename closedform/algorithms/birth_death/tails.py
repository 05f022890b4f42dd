"""Find the homogeneous tail of an infinite machine: the indices from which its rules are all the same."""

import re
from collections.abc import Iterable
from dataclasses import replace

import sympy

from closedform.algebra.graphs import compute_distances
from closedform.algebra.linear import add_to_entry
from closedform.algebra.rational_function import RationalFunction
from closedform.errors import NotApplicable, Reason
from closedform.limits import MAX_HIDDEN_STATES
from closedform.model.rules import Rule, RuleSet
from closedform.representations.linear import LinearRepresentation

_INHOMOGENEOUS_MESSAGE = (
    "The limits of an infinite machine need rules for one indexed state that, past some index, have fixed "
    "probabilities and either move by -1, 0 or 1, or never move down except to a fixed state. Rules that "
    "reset with probability s/(n + b) have only pi, the rates and the excesses."
)


def decline_rules(detail: str = "") -> NotApplicable:
    """Return the reason for rules without a homogeneous tail. `detail` is an optional further sentence."""
    return NotApplicable(Reason.INFINITE_STATES, f"{_INHOMOGENEOUS_MESSAGE} {detail}".strip())


def find_tail(rules: RuleSet, start_states: Iterable[str]) -> tuple[str, int, int] | NotApplicable:
    """Return the name of the indexed states, a level in the homogeneous tail, and the depth to unfold to."""
    states = [
        *map(rules.parse_state, start_states),
        *(state for rule in rules.rules for state in (rule.source, rule.target)),
    ]
    indexed_states = [state for state in states if state.index]
    if {len(state.index) for state in indexed_states} != {1} or len(
        {state.stem for state in indexed_states}
    ) > 1:
        return decline_rules()
    breakpoints = [0, *(int(state.index[0]) for state in indexed_states if state.index[0].is_Integer)]
    for rule in rules.rules:
        if rule.source.index and not rule.source.index[0].is_Integer:
            if isinstance(rule_breakpoints := _find_breakpoints(rule), NotApplicable):
                return rule_breakpoints
            breakpoints += rule_breakpoints
    # C_mu requires that no lower state is further than the tail level from the inhomogeneous states.
    tail_level = (
        2 * max(breakpoints) - min(breakpoints) + len({state for state in states if not state.index}) + 1
    )
    # The level below the tail level must not be a reset target: a reset would look like a step of -1.
    tail_level = max(tail_level, max(breakpoints) + 2)
    return indexed_states[0].stem, tail_level, 2 * (tail_level - min(breakpoints)) + 2


def _find_breakpoints(rule: Rule) -> list[int] | NotApplicable:
    """Return the indices at which `rule` starts or stops applying, and the fixed indices that it targets."""
    n, breakpoints = rule.source.index[0], [0]
    for relation in rule.condition.atoms(sympy.core.relational.Relational):
        difference = sympy.expand_mul(relation.lhs - relation.rhs)
        intercept, linear_term = difference.as_independent(n, as_Add=True)
        if not ((coefficient := linear_term / n).is_Rational and coefficient and intercept.is_Rational):
            return decline_rules(f"The condition {relation} is not linear in {n}.")
        breakpoints.append(int(sympy.ceiling(-intercept / coefficient)))
    if max(breakpoints) - min(breakpoints) > MAX_HIDDEN_STATES:
        return NotApplicable(
            Reason.WORK_LIMIT,
            f"The condition {rule.condition} spans more than {MAX_HIDDEN_STATES:,} indices.",
        )
    if not rule.condition.subs(n, max(breakpoints) + 1):
        active_indices = (
            k for k in range(min(breakpoints) - 1, max(breakpoints) + 1) if rule.condition.subs(n, k)
        )
        targets = (index.subs(n, k) for k in active_indices for index in rule.target.index)
        return breakpoints + [int(target) for target in targets if target.is_Integer]
    if rule.probability.has(n) or any(x.has(n) and x - n not in (-1, 0, 1) for x in rule.target.index):
        return decline_rules()
    return breakpoints


def find_level_states(machine: LinearRepresentation, stem: str, tail_level: int) -> list[int] | NotApplicable:
    """Return the states at the levels `tail_level` - 1, `tail_level` and `tail_level` + 1.

    Decline unless the step up from `tail_level` is the only transition into the higher levels.
    """
    names = [f"{stem}[{tail_level + step}]" for step in (-1, 0, 1)]
    if not {*names} <= {*machine.states}:
        return NotApplicable(
            Reason.INFINITE_STATES,
            f"The index of {stem} is bounded above from this start state.",
            "If it is unbounded below, negate it. Otherwise remove `infinite` from the model.",
        )
    lower_state, tail_state, upper_state = map(machine.states.index, names)
    graph = {
        **machine.transition_matrix,
        tail_state: machine.transition_matrix[tail_state].keys() - {upper_state},
    }
    for state in compute_distances(graph, [*machine.initial_weights, tail_state]):
        if (index := parse_index(machine.states[state], stem)) is not None and index > tail_level:
            return decline_rules(f"A rule jumps past {stem}[{tail_level}] to {machine.states[state]}.")
    return [lower_state, tail_state, upper_state]


def parse_index(state_name: str, stem: str) -> int | None:
    """Return the index of the state `stem[index]`, or None for a state without an index."""
    match = re.fullmatch(rf"{re.escape(stem)}\[(-?\d+)\]", state_name)
    return int(match[1]) if match else None


def fold_tail(
    machine: LinearRepresentation, stem: str, tail_level: int, depth: int
) -> LinearRepresentation | NotApplicable | None:
    """Return an equivalent finite machine if the tail is unreachable or never steps down, else None.

    The states of such a tail have equal futures, so the state at `tail_level` represents all of them.
    """
    distance_by_state = compute_distances(machine.transition_matrix, machine.initial_weights)
    kept_states, representatives = sorted(distance_by_state), {}
    if max(distance_by_state.values()) >= depth:
        if isinstance(level_states := find_level_states(machine, stem, tail_level), NotApplicable):
            return level_states
        lower_state, tail_state, upper_state = level_states
        if lower_state in machine.transition_matrix[tail_state]:
            return None
        graph = {state: row.keys() - {upper_state} for state, row in machine.transition_matrix.items()}
        kept_states, representatives = (
            sorted(compute_distances(graph, machine.initial_weights)),
            {upper_state: tail_state},
        )
        # A state at the maximum depth of the unfolding has a self-loop instead of its edges.
        if tail_state not in kept_states or max(distance_by_state[state] for state in kept_states) >= depth:
            return decline_rules()
    index_by_state = {state: index for index, state in enumerate(kept_states)}
    index_by_state |= {
        state: index_by_state[representative] for state, representative in representatives.items()
    }
    edges = []
    for state in kept_states:
        row: dict[tuple[int, int], RationalFunction] = {}
        for symbol, target, P in machine.edges[state]:
            add_to_entry(row, (symbol, index_by_state[target]), P)
        edges.append(tuple((*key, row[key]) for key in sorted(row)))
    return replace(
        machine,
        states=tuple(machine.states[state] for state in kept_states),
        edges=tuple(edges),
        explicit_initial_vector={index_by_state[state]: P for state, P in machine.initial_vector.items()},
    )
