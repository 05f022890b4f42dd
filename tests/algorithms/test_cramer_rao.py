"""The Cramér–Rao bounds, against the inverse of a sum over words."""

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sympy import Rational, oo

import closedform as cf
from closedform.algebra.sympy_functions import L
from closedform.algorithms.cramer_rao.rank_profiles import compute_rank_profiles, get_final_profile
from closedform.algorithms.cramer_rao.values import evaluate_bound
from closedform.errors import Reason
from tests.brute_force import compute_fisher_information
from tests.random_machines import has_finite_msp, machines
from tests.sample_models import convert_to_matrix, load_sample_model, read_edges

p, q = sympy.symbols("p q")
SNS = {"p": "1/2", "q": "1/3"}


def true_bound(F):
    """A parameter is identifiable if no null vector moves it."""
    known = [all(vector[m] == 0 for vector in F.nullspace()) for m in range(F.rows)]
    pseudo = F.pinv()
    return sympy.Matrix(*F.shape, lambda m, n: pseudo[m, n] if known[m] and known[n] else oo)


def floats(matrix):
    return np.array(convert_to_matrix(matrix), dtype=float)


def test_even_is_eq_b23():
    bound = cf.derive("even", "crb_L")
    for length in range(1, 7):
        ends = p ** Rational(length, 2) * (1 - length % 2)
        paper = p * (1 + p) * (1 - p) / (length + (1 - p) / (1 + p) * (1 - ends))
        assert sympy.factor(sympy.together(bound.expr.subs(L, length) - paper)) == 0
    assert "F_L" not in str(bound)


@settings(max_examples=15)
@given(machines(max_states=3), st.integers(1, 5))
def test_formulas_invert_the_sum_over_words(case, length):
    model = case.model
    assume(has_finite_msp(model, 12))
    F = compute_fisher_information(case.edges, case.point, length, case.start)
    exact = {p: Rational(case.point["p"]), q: Rational(case.point["q"]), L: length}
    for name, expected in (("crb_L", true_bound(F)), ("crb_pseudo_L", F.pinv())):
        formula = cf.derive(model, name)
        assert formula.at(case.point, L=length) == expected
        assert formula.at(case.point).subs(L, length).doit() == expected
        if all(condition.subs(L, length).subs(exact).doit() for condition in formula.conditions):
            assert formula.expr.subs(L, length).subs(exact).doit() == expected
        if all(Rational(str(float(x))) == x for x in exact.values()) or F.rank() == 2:
            result = formula.function()(*map(float, exact.values()))
            np.testing.assert_allclose(result, floats(expected), rtol=1e-7, atol=1e-9)


@given(machines(max_states=3, unifilar=False), st.integers(1, 5))
def test_values_invert_the_sum_over_words(case, length):
    model, point = case.model, {**case.point, "L": length}
    F = compute_fisher_information(case.edges, case.point, length, case.start)
    assert cf.evaluate(model, "crb_L", point, samples=3).value == true_bound(F) / 3
    assert cf.evaluate(model, "crb_pseudo_L", point).value == F.pinv()


@given(machines(max_states=3, unifilar=False), st.integers(1, 5), st.sampled_from([-1, 1]))
def test_errors_of_the_information_carry_into_the_bound(case, length, side):
    F = compute_fisher_information(case.edges, case.point, length, case.start)
    point = {p: Rational(case.point["p"]), q: Rational(case.point["q"]), L: length}
    assert get_final_profile(compute_rank_profiles(case.model, point, length)).rank == F.rank()
    rough = cf.Value(floats(F) + side * 0.9e-11 * np.array([[1, -1], [-1, 1]]), 1e-11, "estimated")
    for name, expected in (("crb_L", floats(true_bound(F))), ("crb_pseudo_L", floats(F.pinv()))):
        result = evaluate_bound(case.model, name, point, rough, None, None)
        finite = np.isfinite(expected)
        assert result.method == "estimated"
        assert (np.isfinite(result.value) == finite).all()
        assert (abs(result.value[finite] - expected[finite]) <= result.errors[finite]).all()


def test_an_error_too_large_to_invert_is_refused():
    rough = cf.Value(np.array([[1, 1], [1, 1.01]]), 0.1, "estimated")
    result = evaluate_bound(
        load_sample_model("sns"), "crb_L", {p: Rational(1, 2), q: Rational(1, 3), L: 9}, rough, None, None
    )
    assert result.reason is Reason.PRECISION
    assert "too large" in result.message


def test_sns_needs_three_symbols():
    bounds = [cf.evaluate("sns", "crb_L", {**SNS, "L": length}).value[0, 0] for length in (1, 2, 3)]
    assert bounds[:2] == [oo, oo]
    assert float(bounds[2]) ** 0.5 == pytest.approx(6.76, abs=0.005)
    assert (
        cf.derive("sns", "crb_L", L=3).at(SNS) == compute_fisher_information(read_edges("sns"), SNS, 3).inv()
    )
    assert cf.derive("sns", "crb_L", L=3).at(p="1/3", q="1/3")[0, 0] == oo


def test_a_parameter_can_be_identifiable_at_a_special_point_only():
    coin = cf.Model.from_edges([("A", 0, "A", "1 - p - (q - 1/2)^2"), ("A", 1, "A", "p + (q - 1/2)^2")])
    bound = cf.derive(coin, "crb_L")
    assert bound.at(p="1/2", q="1/3", L=4)[0, 0] == oo
    assert bound["p", "p"].at(p="1/2", q="1/2", L=4) == Rational(1, 16)
    assert bound.function()(0.5, np.array([0.5, 0.25]), 4)[:, 0, 0].tolist() == [1 / 16, np.inf]


def test_a_matrix_that_is_always_singular():
    assert set(cf.derive("even-overparametrized", "crb_L").expr) == {oo}
    summed = cf.load("even-overparametrized", g="p + q + r")
    pseudo = cf.derive(summed, "crb_pseudo_L").at(p="1/4", q="1/8", r="1/8", L=1)
    assert pseudo == sympy.ones(3) / (9 * Rational(32, 9))


def test_an_infinite_bound_in_floats_at_a_great_length():
    summed = cf.load("even-overparametrized", g="p + q + r")
    assert np.isposinf(cf.derive(summed, "crb_L").at(p=0.1, q=0.2, r=0.1, L=10**9)).all()


def test_a_finite_bound_prints_beside_an_infinite_one():
    assert "[1/4, inf]" in str(cf.evaluate("parentheses", "crb_L", {**SNS, "L": 1}))


def test_samples_as_a_number_or_a_name():
    single = Rational(9, 32)
    assert cf.derive("even", "crb_L", samples=4).at(p="1/2", L=1) == single / 4
    named = cf.derive("even", "crb_L", samples="N")
    assert named.at(p="1/2", L=1) == named.expr.subs({L: 1, p: Rational(1, 2)}) == single / sympy.Symbol("N")
    assert named.at(p=0.5, L=1, N=2) == named.function()(0.5, 1, 2) == pytest.approx(9 / 64)
    for bad in ("p", "L", 0, 1.5):
        with pytest.raises(cf.ModelError):
            cf.derive("even", "crb_L", samples=bad)
    with pytest.raises(cf.ModelError, match="crb_L"):
        cf.evaluate("even", "f", {"p": "1/2"}, samples=2)
