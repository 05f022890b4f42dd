"""Transformations of a machine: merging equivalent states, and time reversal."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

from closedform.algebra import balls
from closedform.algebra.elements import FieldElement, RingElement
from closedform.algebra.graphs import compute_distances
from closedform.algebra.linear import (
    SparseVector,
    add_to_entry,
    compute_limiting_distribution,
    multiply_vector_matrix,
)
from closedform.algebra.rational_function import RationalFunction
from closedform.errors import NotApplicable, Reason
from closedform.limits import check_deadline
from closedform.mixed_states.presentation import are_orthogonal_to_futures, subtract_scaled
from closedform.representations.linear import LinearRepresentation, cache_per_machine


def partition_states(machine: LinearRepresentation, by_probability: bool = True) -> list[int]:
    """Return the block index of each state in the coarsest bisimulation, by partition refinement.

    Edge probabilities are ignored unless `by_probability`.
    """
    block, sizes = [0] * len(machine.states), [len(machine.states)]
    incoming_edges = transpose_machine(machine).edges
    pending_states = set(range(len(block)))
    while pending_states:
        check_deadline()
        groups: dict[Hashable, list[int]] = {}
        for state in pending_states:
            row = _sum_edges_by_block(machine, state, block)
            key = block[state], frozenset(row.items() if by_probability else row)
            groups.setdefault(key, []).append(state)
        pending_states = set()
        # The largest group of a block keeps its index, so each split of a long chain is cheap.
        for group in sorted(groups.values(), key=len):
            if len(group) < sizes[block[group[0]]]:
                sizes[block[group[0]]] -= len(group)
                for state in group:
                    block[state] = len(sizes)
                    pending_states.update(source for _, source, _ in incoming_edges[state])
                sizes.append(len(group))
    renumbering = {old: new for new, old in enumerate(dict.fromkeys(block))}
    return [renumbering[block_index] for block_index in block]


def _sum_edges_by_block(
    machine: LinearRepresentation, state: int, block: Sequence[int] | Mapping[int, int]
) -> dict[tuple[int, int], RationalFunction]:
    row: dict[tuple[int, int], RationalFunction] = {}
    for symbol, target, P in machine.edges[state]:
        add_to_entry(row, (symbol, block[target]), P)
    return row


def build_quotient(machine: LinearRepresentation, block: dict[int, int]) -> LinearRepresentation:
    """Merge the states of each block, under the name of its first state. Drop states not in `block`."""
    representatives = dict(
        sorted({block_index: state for state, block_index in reversed(block.items())}.items())
    )
    if len(representatives) == len(machine.states):
        return machine
    start: SparseVector = {}
    for state, P in (machine.explicit_initial_vector or {}).items():
        add_to_entry(start, block[state], P)
    rows = (_sum_edges_by_block(machine, state, block) for state in representatives.values())
    return replace(
        machine,
        states=tuple(machine.states[state] for state in representatives.values()),
        edges=tuple(tuple((*transition, P) for transition, P in row.items()) for row in rows),
        explicit_initial_vector=start or None,
    )


def restrict_to_reachable(machine: LinearRepresentation) -> LinearRepresentation:
    """Return `machine` without the states that are unreachable from its initial distribution."""
    reachable = compute_distances(
        machine.transition_matrix, machine.explicit_initial_vector or machine.closed_classes[0]
    )
    return build_quotient(
        machine, {state: block_index for block_index, state in enumerate(sorted(reachable))}
    )


@cache_per_machine
def compute_state_occupation(machine: LinearRepresentation) -> SparseVector:
    """Return <start| W_1, the limiting fraction of time in each hidden state (Riechers 2023, Eq. 23)."""
    if machine.is_stationary:
        return machine.initial_vector
    return compute_limiting_distribution(machine.initial_vector, machine.transition_matrix, machine.one)


def normalize_start(machine: LinearRepresentation) -> LinearRepresentation:
    """Drop unreachable states, and use the stationary start if that gives the same process."""
    machine = restrict_to_reachable(machine)
    if not machine.is_stationary:
        drift = subtract_scaled(
            machine.initial_vector,
            multiply_vector_matrix(machine.initial_vector, machine.transition_matrix),
            machine.one,
        )
        if not are_orthogonal_to_futures(machine, [drift]):
            return machine
    start = None if len(machine.closed_classes) == 1 else compute_state_occupation(machine)
    return (
        machine
        if start is machine.explicit_initial_vector
        else restrict_to_reachable(replace(machine, explicit_initial_vector=start))
    )


@cache_per_machine
def merge_equivalent_states(machine: LinearRepresentation) -> LinearRepresentation | NotApplicable:
    """Merge equivalent states. If the result is unifilar, no two of its states predict the same future."""
    machine = restrict_to_reachable(machine)
    if unproved := find_unproved_equality(machine):
        return unproved
    return normalize_start(build_quotient(machine, dict(enumerate(partition_states(machine)))))


def find_unproved_equality(machine: LinearRepresentation) -> NotApplicable | None:
    """Decline if two probabilities are numerically equal but distinct in the field.

    The field does not recognize identities such as log(4) = 2 log(2), so equivalent states would not merge.
    """
    if machine.field.has_only_symbols or len(machine.states) == 1:
        return None
    values = dict.fromkeys(P.value for edges in machine.edges for *_, P in edges)
    if pair := balls.find_equal_pair([*map(machine.field.to_sympy, values)]):
        return NotApplicable(
            Reason.NO_CLOSED_FORM,
            f"The probabilities {pair[0]} and {pair[1]} seem equal, but that is not proved, so the "
            "equivalence of states cannot be decided.",
            "Write both probabilities in the same form.",
        )
    return None


def transpose_machine[T: RingElement, S: FieldElement](
    machine: LinearRepresentation[T, S], scale: Mapping[int, T] | None = None
) -> LinearRepresentation[T, S]:
    """Reverse every edge. If `scale` is given, multiply each by scale[source] / scale[target]."""
    edges: list[list[tuple[int, int, T]]] = [[] for _ in machine.states]
    for source, row in enumerate(machine.edges):
        for symbol, target, P in row:
            edges[target].append((symbol, source, P * scale[source] / scale[target] if scale else P))
    return replace(machine, edges=tuple(map(tuple, edges)))


def reverse_machine_in_time(machine: LinearRepresentation) -> LinearRepresentation:
    """Return the time reversal of `machine`, which must be stationary with every state reachable."""
    return transpose_machine(machine, machine.initial_weights)


def find_unifilar_reversal(machine: LinearRepresentation) -> LinearRepresentation | NotApplicable | None:
    """Return a unifilar machine of the reversed stationary process if transposing gives one, or None."""
    if isinstance(forward_machine := merge_equivalent_states(machine), NotApplicable):
        return forward_machine
    for candidate in (forward_machine, restrict_to_reachable(machine)):
        if candidate.is_stationary and transpose_machine(candidate).is_unifilar:
            return merge_equivalent_states(reverse_machine_in_time(candidate))
    return None


def build_limiting_process(machine: LinearRepresentation) -> LinearRepresentation:
    """Return the stationary process that starts in the limiting distribution of `machine`."""
    return (
        machine
        if machine.is_stationary
        else normalize_start(replace(machine, explicit_initial_vector=compute_state_occupation(machine)))
    )
