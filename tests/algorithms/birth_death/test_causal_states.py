"""The orders of rule-based machines, against worked examples and against truncated chains."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sympy import oo

import closedform as cf
from tests.algorithms.birth_death.test_chain import PARENTHESES, build_rule_model

TAIL_EDGES = [("S[n]", "u", "S[n+1]", "1/3 when n >= 1"), ("S[n]", "d", "S[n-1]", "2/3 when n >= 1")]
UP_EDGE = ("S[0]", "u", "S[1]", "1/3")


def derive_orders(model):
    return tuple(cf.derive(model, name).expr for name in ("markov_order", "cryptic_order", "S"))


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        # The brackets up to the first ! give the depth, so the future alone fixes the state.
        (PARENTHESES, (oo, 0, 0)),
        # Any number of d's may have begun at depth 0 or at depth 1.
        (
            build_rule_model([*TAIL_EDGES, ("S[0]", "u", "S[1]", "1/2"), ("S[0]", "d", "S[0]", "1/2")]),
            (oo, oo, 0),
        ),
        # The future determines every state except the one before an initial `a`.
        (
            build_rule_model(
                [
                    *TAIL_EDGES,
                    UP_EDGE,
                    ("S[0]", "a", "S[0]", "1/3"),
                    ("S[0]", "b", "R", "1/3"),
                    ("R", "a", "S[0]", 1),
                ]
            ),
            (oo, 1, 0),
        ),
        # All states are equivalent, so the process is IID.
        (build_rule_model([*TAIL_EDGES, UP_EDGE, ("S[0]", "d", "S[0]", "2/3")]), (0, 0, 0)),
        # A tail that never steps down: the Golden Mean.
        (
            build_rule_model(
                [
                    ("S[0]", 1, "S[1]", 1),
                    ("S[n]", 1, "S[n+1]", "p when n >= 1"),
                    ("S[n]", 0, "S[0]", "1 - p when n >= 1"),
                ]
            ),
            (1, 1, 0),
        ),
    ],
)
def test_orders_match_worked_examples(model, expected):
    assert derive_orders(model) == expected


def test_markov_order_is_zero_where_boundary_and_tail_are_equivalent():
    model = build_rule_model([*TAIL_EDGES, ("S[0]", "u", "S[1]", "p"), ("S[0]", "d", "S[0]", "1 - p")])
    order = cf.derive(model, "markov_order")
    assert (order.at(p="1/2"), order.at(p="1/3")) == (oo, 0)


def test_transient_start_is_rejected():
    model = build_rule_model([*TAIL_EDGES, ("S[0]", "u", "S[1]", 1), ("R", "a", "S[0]", 1)], start="R")
    with pytest.raises(cf.ModelError, match="never returns"):
        cf.derive(model, "S")


@st.composite
def draw_boundary(draw):
    """Draw a cycle through S[0] and three other states, each of which has one further edge."""
    edges = [("S[0]", "u", "S[1]", "1/2"), ("S[0]", draw(st.sampled_from("abd")), "A", "1/2")]
    for state, next_state in (("A", "B"), ("B", "C"), ("C", "S[0]")):
        x, y, *_ = draw(st.permutations("abcdu"))
        other_state = draw(st.sampled_from(["A", "B", "C", "S[0]", "S[1]"]))
        edges += [(state, x, next_state, "2/3"), (state, y, other_state, "1/3")]
    return edges


def derive_truncated_cryptic_order(boundary, max_level):
    tail = [(f"S[{n}]", "u", f"S[{n + 1}]", "1/3") for n in range(1, max_level)]
    tail += [(f"S[{n}]", "d", f"S[{n - 1}]", "2/3" if n < max_level else 1) for n in range(1, max_level + 1)]
    return cf.derive(cf.Model.from_edges(boundary + tail), "cryptic_order").expr


@given(draw_boundary())
def test_cryptic_order_matches_truncation_or_is_infinite(boundary):
    shallow_order, deep_order = (
        derive_truncated_cryptic_order(boundary, 12),
        derive_truncated_cryptic_order(boundary, 24),
    )
    assert cf.derive(build_rule_model(TAIL_EDGES + boundary), "cryptic_order").expr == (
        shallow_order if shallow_order == deep_order else oo
    )
