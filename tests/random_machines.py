"""Hypothesis strategies for parametrized machines and rational points."""

from fractions import Fraction
from typing import NamedTuple

from hypothesis import assume
from hypothesis import strategies as st

import closedform as cf

BRANCH_PROBABILITIES = ["p", "q", "p", "1/2", "1/3", "p*q", "p**2", "1/(2 + q)"]


class MachineCase(NamedTuple):
    edges: list
    start: dict | None
    point: dict

    @property
    def model(self):
        return cf.Model.from_edges(self.edges, start=self.start, parameters=list(self.point))


@st.composite
def machines(draw, max_states=5, unifilar=True, stationary=None):
    """Binary machines in p and q. With `stationary` left open, some start in a given state or mixture."""
    state_count = draw(st.integers(1, max_states))
    states = st.integers(0, state_count - 1).map("S{}".format)
    edges = []
    for state_index in range(state_count):
        source, successor, symbol = (
            f"S{state_index}",
            f"S{(state_index + 1) % state_count}",
            draw(st.integers(0, 1)),
        )
        if state_index and draw(st.booleans()):
            edges.append((source, symbol, draw(st.sampled_from([successor, successor, source])), "1"))
            continue
        P = draw(st.sampled_from(BRANCH_PROBABILITIES)) if state_index else "p"
        other = (source, 1 - symbol if unifilar else draw(st.integers(0, 1)), draw(states))
        assume(other != (source, symbol, successor))
        edges += [(source, symbol, successor, P), (*other, f"1 - ({P})")]
    starts = [{"S0": "1"}, {"S0": "q", f"S{state_count - 1}": "1 - q"}][: 1 + (state_count > 1)]
    start = None if stationary else draw(st.sampled_from([None, None] * (stationary is None) + starts))
    assume(start or sum(a == b and P == "1" for a, _, b, P in edges) <= 1)
    coordinate = st.fractions(Fraction(1, 10), Fraction(9, 10), max_denominator=12).map(str)
    case = MachineCase(edges, start, {"p": draw(coordinate), "q": draw(coordinate)})
    try:
        _ = case.model
    except cf.ModelError as error:
        assume("closed classes" not in str(error))
        raise
    return case


def has_finite_msp(model, max_states=60):
    try:
        with cf.allow(states=max_states):
            cf.msp(model)
    except cf.NoFormula:
        return False
    return True
