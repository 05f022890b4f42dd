from functools import reduce
from itertools import product
from math import log, log2

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import closedform as cf
from closedform.cli.main import run
from tests.algorithms.geometry import machines
from tests.float_requests import estimate_geometric_quantity

BAKER = cf.Model.from_matrices(
    {0: [["p", 0], ["p (1 - 1/a)", "p/a"]], 1: [["(1 - p)/b", "(1 - p)(1 - 1/b)"], [0, "1 - p"]]}
)
CANTOR_COUNTS = np.array([[[3, 0], [2, 1]], [[1, 2], [0, 3]]])


def build_model_from_counts(counts, **options):
    totals = np.sum(counts, axis=(0, 2))
    rows = [[[sympy.Rational(n, t) for n in row] for row, t in zip(T, totals, strict=True)] for T in counts]
    return cf.Model.from_matrices(dict(enumerate(rows)), **options)


def draw_counts(seed, state_count):
    return np.random.default_rng(seed).integers(1, 1000, size=(2, state_count, state_count))


@pytest.mark.parametrize(
    ("model", "point", "reason"),
    [
        ("cantor", {"s": "6/5"}, "IID"),
        ("sierpinski", {"s": 2, "a": "1/6"}, "IID"),
        ("mess3", {"alpha": "1/3", "x": 0.1}, "IID"),
        ("mess3", {"alpha": 0.7, "x": "1/3"}, "IID"),
        ("mess3", {"alpha": 1, "x": 0.2}, "unifilar"),
        ("sns", {"p": 0.2, "q": 0.7}, "word 1 resets"),
        # Matrices that commute.
        (build_model_from_counts([[[2, 1], [1, 2]], [[1, 3], [3, 1]]]), {}, "IID"),
        # Each symbol has rank two, and only a pair resets.
        (
            build_model_from_counts([[[1, 2, 0], [2, 1, 0], [1, 5, 0]], [[0, 1, 2], [0, 2, 4], [3, 1, 1]]]),
            {},
            "word 0 1 resets",
        ),
        # In a product with a Cantor machine, a word has rank one only on the predictive subspace.
        (
            build_model_from_counts(
                machines.build_product(np.array([[[1, 1], [0, 1]], [[0, 0], [2, 0]]]), CANTOR_COUNTS)
            ),
            {},
            "resets",
        ),
    ],
)
def test_a_zero_dimension_is_proved(model, point, reason):
    result = cf.evaluate(model, "d_mu", point)
    assert (result.value, result.method) == (0, "exact") and reason in result.notes[0]


@pytest.mark.parametrize("model", ["cantor", "sierpinski", "sns", "even", "two-coins"])
def test_a_zero_dimension_is_derived_for_all_parameters(model):
    formula = cf.derive(model, "d_mu")
    assert (formula.expr, formula.conditions) == (0, ())


@pytest.mark.parametrize("quantity", ["d_mu", "d_information", "d_box", "lyapunov", "d_lyapunov", "area"])
def test_generic_maps_have_no_formula(quantity):
    with pytest.raises(cf.NoFormula, match="evaluate"):
        cf.derive("mess3", quantity)


@pytest.mark.parametrize("point", [{"alpha": 1 / 3, "x": 0.1}, {"alpha": 0.6, "x": 1 / 3}])
def test_point_within_rounding_of_a_rank_drop_is_not_treated_as_degenerate(point):
    result = cf.evaluate("mess3", "d_mu", point, steps=2**12)
    assert (result.value, result.method) == (2, "upper bound")
    with pytest.raises(cf.TooLarge, match="fraction"):
        cf.evaluate("mess3", "d_information", point, steps=2**12)


def test_exponents_are_minus_infinity_on_the_boundary_and_only_there():
    assert list(cf.evaluate("mess3", "lyapunov", {"alpha": 1, "x": 0.1}).value) == [-sympy.oo] * 2
    first, second = cf.evaluate("mess3", "lyapunov", {"alpha": 0, "x": 0.1}, steps=2**14).value
    assert -2 < first < -1 and second == -np.inf
    with pytest.raises(cf.TooLarge, match="fraction"):
        cf.evaluate("mess3", "lyapunov", {"alpha": 0.6, "x": 1 / 3}, steps=2**12)


@pytest.mark.parametrize("quantity", ["d_lyapunov", "d_information", "d_box"])
def test_the_cantor_set_and_the_triangle_have_their_known_dimensions(quantity):
    s = sympy.Symbol("s")
    cantor, triangle = cf.derive("cantor", quantity), cf.derive("sierpinski", quantity)
    assert cantor.expr == sympy.log(2) / sympy.log(s)
    assert cantor.conditions == triangle.conditions == (s >= 2,)
    assert float(triangle.at(s=2, a="1/6")) == approx(log2(3))
    assert float(triangle.at(s=5, a="1/15")) == approx(log(3) / log(5))


def test_formula_is_not_used_outside_its_conditions():
    assert cf.derive("cantor", "d_lyapunov").at(s="3/2") == 1
    assert cf.evaluate("cantor", "d_information", {"s": "3/2"}, steps=2**14).method == "estimated"


@pytest.mark.parametrize("x", ["1/10", "1/5", "2/5"])
def test_lyapunov_dimension_of_equal_maps_is_at_most_the_simplex_dimension(x):
    iid_model, rate = cf.load("mess3", alpha="1/3"), -log2(abs(1 - 3 * sympy.Rational(x)))
    assert float(cf.derive(iid_model, "d_lyapunov").at(x=x)) == approx(min(log2(3) / rate, 2))
    assert float(cf.derive(iid_model, "lyapunov").expr[0].subs("x", sympy.Rational(x))) == approx(-rate)


@pytest.mark.parametrize(
    ("p", "a", "b", "are_images_disjoint"), [(0.3, 2.5, 4, True), (0.8, 1.5, 5, True), (0.5, 1.5, 2, False)]
)
def test_the_bakers_formulas_agree_with_orbits(p, a, b, are_images_disjoint):
    point = {"p": p, "a": a, "b": b}
    for quantity in ("lyapunov", "d_lyapunov"):
        sampled = estimate_geometric_quantity(
            machines.build_arrays(machines.build_baker(p, a, b)), quantity, steps=2**18
        )
        assert cf.derive(BAKER, quantity).at(point) == approx(sampled.value, abs=4 * sampled.error + 1e-12)
    (condition,) = cf.derive(BAKER, "d_information").conditions
    assert bool(condition.subs(point)) == are_images_disjoint


@pytest.mark.parametrize(
    ("model", "point", "rank", "one_symbol"),
    [
        ("alpha", {}, 3, True),
        ("beta", {}, 3, True),
        ("mess3", {"alpha": 1 / 3, "x": 0.1}, 3, True),
        ("mess3", {"alpha": "1/3", "x": 0.1}, 1, False),
        ("mess3", {"alpha": 0.6, "x": "1/3"}, 1, False),
        ("cantor", {"s": 3}, 1, False),
        (build_model_from_counts(draw_counts(0, 5)), {}, 5, False),
    ],
)
def test_the_rank_of_the_futures(model, point, rank, one_symbol):
    system = cf.ifs(model, point)
    minimality = system.minimality
    assert (minimality.rank, minimality.one_symbol, minimality.minimal) == (
        rank,
        one_symbol,
        rank == len(system.states),
    )


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(1, 4))
def test_projection_preserves_word_probabilities_with_minimum_rank(seed, state_count):
    system = cf.ifs(
        build_model_from_counts(machines.build_product(draw_counts(seed, state_count), CANTOR_COUNTS))
    )
    belief = np.random.default_rng(seed).dirichlet(np.ones(2 * state_count))
    reconstructed = system.minimality.future_basis @ system.minimality.project(belief)
    assert system.minimality.rank == state_count
    for word in product(system.matrices, repeat=3):
        assert reduce(np.dot, word, reconstructed).sum() == approx(reduce(np.dot, word, belief).sum())


def test_symbol_is_accepted_by_name_or_index():
    system = cf.ifs("cantor", {"s": 3})
    assert system.map("1", [1, 0]) == approx([1 / 3, 2 / 3]) == system.map(1, [1, 0])
    with pytest.raises(cf.ModelError, match="alphabet"):
        system.map(2, [1, 0])


def test_the_command_line_shows_minimality_and_the_open_set_condition(capsys):
    assert run(["ifs", "cantor", "--at", "s=2"]) == run(["ifs", "cantor", "--at", "s=3/2"]) == 0
    output = capsys.readouterr().out
    assert "not minimal" in output and output.index("holds") < output.index("fails")
