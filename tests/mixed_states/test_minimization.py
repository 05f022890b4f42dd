from fractions import Fraction
from itertools import product

from hypothesis import given
from hypothesis import strategies as st

import closedform as cf
from closedform.errors import Reason
from closedform.mixed_states.causal_states import build_minimal_machine
from closedform.mixed_states.minimization import partition_states


@st.composite
def draw_transition_table(draw):
    """Draw, for each state, P(0) and the targets of 0 and 1. P(0) has few values, so that states coincide."""
    state = st.integers(0, (size := draw(st.integers(1, 12))) - 1)
    probability = st.sampled_from([Fraction(1), Fraction(1, 2), Fraction(1, 2), Fraction(1, 3)])
    return draw(st.lists(st.tuples(probability, state, state), min_size=size, max_size=size))


def are_distinguishable(table, s, t, by_probability):
    """Return whether some word leads the two states to states with different next-symbol probabilities."""
    queue = [(s, t)]
    for a, b in queue:
        (P, *first_targets), (Q, *second_targets) = table[a], table[b]
        if (P != Q) if by_probability else ((P == 1) != (Q == 1)):
            return True
        queue += {*[*zip(first_targets, second_targets, strict=True)][: 1 if P == 1 else 2]} - {*queue}
    return False


@given(draw_transition_table(), st.booleans())
def test_states_share_a_block_iff_indistinguishable(table, by_probability):
    edges = [
        (f"s{s}", symbol, f"s{target}", str(P))
        for s, (probability, *targets) in enumerate(table)
        for symbol, target, P in zip("01", targets, (probability, 1 - probability), strict=True)
        if P
    ]
    machine = cf.Model.from_edges(edges, start={"s0": 1}).machine
    block = dict(zip(machine.states, partition_states(machine, by_probability), strict=True))
    for s, t in product(range(len(table)), repeat=2):
        assert (block[f"s{s}"] != block[f"s{t}"]) == are_distinguishable(table, s, t, by_probability)


def test_a_work_limit_is_not_cached():
    edges = [("A", 0, "A", "p/2"), ("A", 0, "B", "p/2"), ("A", 1, "B", "1 - p")]
    machine = cf.Model.from_edges(
        [*edges, ("B", 0, "A", "q/2"), ("B", 0, "B", "q/2"), ("B", 1, "B", "1 - q")]
    ).machine
    with cf.allow(states=1):
        assert build_minimal_machine(machine).reason is Reason.WORK_LIMIT
    assert len(build_minimal_machine(machine).states) == 2
