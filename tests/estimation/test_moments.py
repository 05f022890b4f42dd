from itertools import product

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import closedform as cf
from tests.random_machines import machines

HALF = {"p": "1/2"}


@pytest.mark.parametrize(
    ("length", "bias", "variance"),
    [
        (2, (2**0.5 - 1) / 3, 0.150056),
        (3, 0.069703, 0.110932),
        (5, 0.046404, 0.070997),
        (10, 0.024348, 0.037258),
    ],
)
def test_even_has_the_reference_values(length, bias, variance):
    moments = cf.mle_moments("even", HALF, length)
    assert [moments.bias.value, moments.variance.value] == pytest.approx([bias, variance], abs=5e-7)
    assert moments.bias.method == "bounded" and moments.bias.error < 1e-15


@pytest.mark.parametrize(("length", "samples"), [(60, 1), (10, 4)])
def test_variance_approaches_cramer_rao_bound(length, samples):
    bound = float(cf.evaluate("even", "crb_L", {**HALF, "L": length}, samples=samples))
    assert cf.mle_moments("even", HALF, length, samples).variance.value == pytest.approx(bound, rel=0.06)


@settings(max_examples=12)
@given(machines(max_states=3, unifilar=False), st.integers(1, 3), st.integers(1, 2))
def test_moments_match_brute_force_grid_search(case, length, samples):
    assume(not any("*" in P for *_, P in case.edges))  # so that the domain is 0 < p < 1
    model, p = case.model.set(q=case.point["q"]), sympy.Symbol("p")
    true_value, grid = sympy.Rational(case.point["p"]), np.linspace(1e-9, 1 - 1e-9, 20_001)
    probabilities = [cf.probability(model, word).expr for word in product(model.alphabet, repeat=length)]
    curves = [
        (float(P.subs(p, true_value)), sympy.lambdify(p, P)(grid) + 0 * grid) for P in probabilities if P != 0
    ]
    first_moment = second_moment = 0
    for draw in product(curves, repeat=samples):
        curve = np.prod([curve for _, curve in draw], axis=0)
        tied = grid[curve >= curve.max() * (1 - 1e-13)]
        deviation = tied[np.argmin(np.round(abs(tied - float(model.example["p"])), 9))] - float(true_value)
        probability = np.prod([probability for probability, _ in draw])
        first_moment, second_moment = (
            first_moment + probability * deviation,
            second_moment + probability * deviation**2,
        )
    moments = cf.mle_moments(model, {"p": true_value}, length, samples)
    assert [moments.bias.value, moments.variance.value] == pytest.approx(
        [first_moment, second_moment - first_moment**2], abs=2e-4
    )


@pytest.mark.parametrize("name", ["sns", "perturbed-coin"])
def test_two_parameter_bias_matches_grid_search(name):
    """Both have ridges of maximizers along the boundary, and no value at the corner p = q = 0."""
    model, true_value = cf.load(name), np.array([0.5, 0.25])
    grid = np.stack(np.meshgrid(*2 * [np.linspace(1e-12, 1, 601)]), axis=-1).reshape(-1, 2)
    distance = ((grid - np.array([*model.example.values()], dtype=float)) ** 2).sum(axis=1)
    bias = 0
    for word in product("01", repeat=4):
        P = sympy.lambdify(sympy.symbols("p q"), cf.probability(model, word).expr)
        bias += P(*true_value) * (grid[np.argmax(P(*grid.T) - 1e-9 * distance)] - true_value)
    assert cf.mle_moments(model, {"p": 0.5, "q": 0.25}, 4).bias.value == pytest.approx(bias, abs=2e-3)


def test_a_die_has_the_multinomial_covariance():
    die = cf.Model.from_edges([("A", 0, "A", "p"), ("A", 1, "A", "q"), ("A", 2, "A", "1 - p - q")])
    moments = cf.mle_moments(die, {"p": "1/2", "q": "1/3"}, 2, 2)
    expected = np.array([[1 / 4, -1 / 6], [-1 / 6, 2 / 9]]) / 4
    assert (abs(moments.bias.value) <= moments.bias.errors).all()
    assert (
        abs(moments.variance.value - expected) <= moments.variance.errors
    ).all() and moments.variance.error < 1e-4


def test_unidentified_parameter_is_estimated_as_example_value():
    edges = [("A", 0, "B", "1 - p"), ("A", 1, "B", "p"), ("B", 0, "A", "1 - q"), ("B", 1, "A", "q")]
    model = cf.Model.from_edges(edges, start="A", example={"p": "1/2", "q": "1/4"})
    moments = cf.mle_moments(model, {"p": "1/3", "q": "3/4"}, 1)
    assert moments.bias.value == pytest.approx([0, -1 / 2], abs=1e-5)


@pytest.mark.parametrize("probability", ["1/(1 + t)", "exp(-t)"])
def test_an_estimate_at_infinity_has_no_mean(probability):
    model = cf.Model.from_edges([("A", 0, "A", probability), ("A", 1, "A", f"1 - {probability}")])
    with pytest.raises(cf.NoLimit, match="infinity"):
        cf.mle_moments(model, {"t": 1}, 2)


def test_excessive_length_is_rejected():
    with pytest.raises(cf.TooLarge, match="at most"):
        cf.mle_moments("even", HALF, 10**6)


def test_the_variance_scales_with_the_unit_of_each_parameter(tmp_path):
    (path := tmp_path / "die.toml").write_text(
        'format = 1\nexample = { a = "300", b = "1/3000" }\n[edges]\n'
        'A.0.A = "1 - a/1000 - 1000 b"\nA.1.A = "a/1000"\nA.2.A = "1000 b"\n'
    )
    variance = cf.mle_moments(path, {"a": 500, "b": "1/4000"}, 2).variance.value
    assert [*variance.flat] == pytest.approx([1e6 / 8, -1 / 16, -1 / 16, 3e-6 / 32], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "constants", "point"),
    [("random-telegraph", {"tau": 100}, {"k": 0.002}), ("ising", {"J": 1, "B": "1/3"}, {"beta": 0.5})],
)
def test_supremum_at_infinity_is_detected_despite_vanishing_gradient_and_cancellation(name, constants, point):
    with pytest.raises(cf.NoLimit):
        cf.mle_moments(cf.load(name, **constants), point, 2)
