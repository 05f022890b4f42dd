"""The laws of a coefficient ring, and representations over a ring that only this file defines."""

from dataclasses import replace

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.algebra.field import RationalFunctionField
from closedform.algebra.linear import sum_nonempty
from closedform.algebra.modular_points import ModularPoint
from closedform.algebra.pairs import Pair, PairRing
from closedform.algebra.rings import JetRing, RationalFunctionRing, ResidueRing
from closedform.mixed_states.belief_graph import apply_word
from closedform.mixed_states.presentation import explore_estimation_states

BASES = [RationalFunctionRing(RationalFunctionField()), ResidueRing(101)]
RINGS = [*BASES, *(JetRing(base, count) for base in BASES for count in (0, 2)), PairRing(BASES[0])]
INTEGERS = st.lists(st.integers(-3, 3), min_size=3, max_size=3)


@pytest.mark.parametrize("ring", RINGS, ids=lambda ring: f"{type(ring).__name__}-{ring.dimension}")
@settings(max_examples=15, derandomize=True, deadline=None)
@given(INTEGERS, INTEGERS)
def test_ring_obeys_the_protocol_laws(ring, left_integers, right_integers):
    left, right = (
        tuple(ring.base.one * n for n in x[: ring.dimension]) for x in (left_integers, right_integers)
    )
    x, y = ring.from_components(left), ring.from_components(right)
    assert ring.get_components(x) == left
    assert x * ring.one == x == x + ring.zero
    assert ring.get_components(x + y) == tuple(a + b for a, b in zip(left, right, strict=True))
    product = [ring.base.zero] * ring.dimension
    for (row, column), entry in ring.get_multiplication_matrix(x).items():
        product[row] += entry * right[column]
    assert ring.get_components(x * y) == tuple(product)
    assert product[0] == left[0] * right[0]


def compute_word_probability(machine, word):
    return sum_nonempty(apply_word(machine, machine.initial_vector, word).values())


def test_modular_image_of_jets_commutes_with_word_probabilities():
    model = cf.load("even")
    jets = model.machine.substitute_point({model.symbols["p"]: sympy.Rational(1, 3)}, gradients=True)
    point = ModularPoint(jets.field)
    image = jets.change_base(point, point.ring)
    expected = compute_word_probability(jets, (1, 1, 0))
    assert compute_word_probability(image, (1, 1, 0)) == expected.map(point)
    assert compute_word_probability(jets.project_to_values(), (1, 1, 0)) == expected.value


def test_pair_ring_gives_the_joint_estimation_states():
    # The first component is a fair coin, with one estimation state. The second is a Markov chain, with three.
    model = cf.Model.from_edges(
        [("A", 0, "A", "p"), ("A", 1, "B", "1-p"), ("B", 0, "A", "1/4"), ("B", 1, "B", "3/4")]
    )
    machine = model.machine
    half = machine.field.from_integers(1, 2)
    pairs = machine.map(lambda P: Pair(half, P), PairRing(machine.ring))
    graph, _ = explore_estimation_states(pairs, 100)
    assert len(graph) == 3
    assert len(explore_estimation_states(pairs.project_to_values(), 100)[0]) == 1
    expected = Pair(half**3, compute_word_probability(machine, (0, 1, 1)))
    assert compute_word_probability(pairs, (0, 1, 1)) == expected


def test_signed_representation_has_no_closed_classes():
    signed = replace(cf.load("even").machine, is_nonnegative=False)
    with pytest.raises(ValueError, match="is_nonnegative"):
        _ = signed.project_to_values().initial_vector
