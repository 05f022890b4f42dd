"""`pi` of a model with indexed states: explicit probabilities up to some index, then a geometric tail."""

from collections.abc import Sequence
from typing import Any

import sympy

from closedform.algebra.linear import SparseVector
from closedform.algebra.rational_function import RationalFunction
from closedform.algorithms.birth_death.tails import parse_index
from closedform.errors import NoLimit, NotApplicable, Reason
from closedform.mixed_states.minimization import compute_state_occupation
from closedform.representations.linear import LinearRepresentation
from closedform.results.formula import Formula


def create_escape_error(stem: str, quantity_name: str) -> NoLimit:
    """Return the error for an index that is transient or null recurrent."""
    return NoLimit(
        f"The index of {stem} has non-negative drift at this point, so the states have no "
        f"stationary distribution, and {quantity_name} does not exist.",
        "Choose a point where the index is more likely to decrease than to increase.",
    )


def compute_folded_distribution(
    machine: LinearRepresentation, folded_machine: LinearRepresentation, stem: str, tail_level: int
) -> Formula | NotApplicable:
    """Return `pi` for a tail that is unreachable, or that only steps up, stays or resets.

    `folded_machine` lumps the levels from `tail_level` on into one state. A higher level is entered only from
    itself and from the level below, so its probability is up / (1 - stay) times that of the level below.
    """
    probabilities, ratio = dict(compute_state_occupation(folded_machine)), machine.field.zero
    tail_state_name = f"{stem}[{tail_level}]"
    lumped_state = next(
        (state for state in probabilities if folded_machine.states[state] == tail_state_name), None
    )
    if lumped_state is not None:
        row = {
            machine.states[t]: P
            for t, P in machine.transition_matrix[machine.states.index(tail_state_name)].items()
        }
        if up_probability := row.get(f"{stem}[{tail_level + 1}]"):
            ratio = up_probability / (1 - row.get(tail_state_name, machine.field.zero))
            if ratio == 1:
                raise create_escape_error(stem, "pi")
            probabilities[lumped_state] *= 1 - ratio
    # Only a denominator that was cleared of radicals can vanish.
    divisors = [machine.field.from_polynomial(P.den) for P in (*probabilities.values(), ratio)]
    conditions = machine.domain.build_nonzero_conditions(divisors) if machine.has_radicals else ()
    return build_index_distribution(folded_machine, stem, probabilities, tail_level, ratio, conditions)


def build_index_distribution(
    machine: LinearRepresentation,
    stem: str,
    probabilities: SparseVector,
    tail_level: int,
    ratio: RationalFunction,
    conditions: Sequence[Any],
) -> Formula | NotApplicable:
    """Return `pi` as a piecewise function of the index, geometric with `ratio` above `tail_level`."""
    by_index = {}
    for state, probability in probabilities.items():
        if (index := parse_index(machine.states[state], stem)) is None:
            return NotApplicable(
                Reason.NO_CLOSED_FORM,
                f"pi is a function of the index, and the state {machine.states[state]} has none.",
                f"Give it an unused index, such as {stem}[-1].",
            )
        by_index[index] = probability
    name = next(name for name in ("n", "k", "m", "j", "index") if name not in machine.domain.symbols)
    n, to_expression = sympy.Symbol(name, integer=True), machine.expression_builder.build_expression
    tail = []
    if ratio:
        first_index = tail_level
        while first_index - 1 in by_index and by_index[first_index - 1] * ratio == by_index[first_index]:
            first_index -= 1
        tail.append(
            (
                to_expression(by_index[first_index]) * to_expression(ratio) ** (n - first_index),
                n >= first_index,
            )
        )
        by_index = {index: probability for index, probability in by_index.items() if index < first_index}
    cases = [(to_expression(by_index[index]), sympy.Eq(n, index)) for index in sorted(by_index)]
    body = sympy.Piecewise(*cases, *tail, (0, True))
    note = f"The long-run probability of the state {stem}[{n}]."
    return Formula(
        "pi", body, machine.domain, notes=(note,), find_conditions=lambda: conditions, state_index=n
    )
