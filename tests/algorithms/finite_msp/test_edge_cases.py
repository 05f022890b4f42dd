"""Edge cases in which a naive use of the spectral formulas gives a wrong result without an error."""

import numpy as np
import pytest
import sympy
from sympy import Matrix, Rational

import closedform as cf
from closedform.algebra.sympy_functions import SumOverRoots
from tests.brute_force import compute_fisher_information
from tests.sample_models import load_sample_model

p, q, L = sympy.symbols("p q L")
SYMMETRIC_POINT = {"p": "1/2", "q": "1/2"}
TWO_STAGES = [
    ("A", 0, "A", "1-p"),
    ("A", 1, "B", "p"),
    ("B", 0, "B", "1-q"),
    ("B", 1, "C", "q"),
    ("C", 0, "C", "1"),
]
QUINTIC = [
    ("A", 0, "A", "1-p"),
    ("A", 1, "B", "p"),
    *((a, 1, b, "1") for a, b in zip("BCDEF", "CDEFA", strict=True)),
]


def test_gradient_includes_initial_distribution():
    assert cf.derive("even", "F_L").at(p="1/2", L=1) == Rational(32, 9)
    assert cf.evaluate("even", "F_L", {"p": "1/2", "L": 1}).value == Rational(32, 9)


def test_states_with_different_gradients_are_not_merged():
    assert cf.derive("perturbed-coin", "f").at(SYMMETRIC_POINT) == sympy.diag(2, 2)
    assert cf.evaluate("perturbed-coin", "f", SYMMETRIC_POINT).value == sympy.diag(2, 2)


def test_rate_without_synchronization():
    assert cf.evaluate(load_sample_model("parity"), "f", SYMMETRIC_POINT).value == sympy.ones(2)


def test_a_periodic_process_has_no_limit_but_a_cesaro_mean():
    model = load_sample_model("period-two")
    assert [cf.derive(model, "f_L").at(p="1/2", L=n) for n in range(1, 5)] == [4, 0, 4, 0]
    assert [cf.derive(model, "F_L").at(p="1/2", L=n) for n in range(1, 5)] == [4, 4, 8, 8]
    assert cf.derive(model, "f_cesaro").at(p="1/2") == 2
    for name in ("f", "eps", "eps_L"):
        with pytest.raises(cf.NoLimit, match="Cesàro mean, f_cesaro"):
            cf.derive(model, name)


def test_a_periodic_machine_may_still_have_a_limit():
    model = cf.Model.from_edges(
        [(a, x, b, P) for a, b in ("AB", "BA") for x, P in ((0, "1-p"), (1, "p"))], start="A"
    )
    assert cf.derive(model, "f").expr == 1 / (p * (1 - p))


def test_closed_classes_are_weighted_by_the_start():
    edges = [("A", 0, "A", "1-p"), ("A", 1, "A", "p"), ("B", 2, "B", "1")]
    model = cf.Model.from_edges(edges, start={"A": "q", "B": "1-q"})
    assert cf.derive(model, "f").expr == sympy.diag(q / (p * (1 - p)), 0)
    assert cf.derive(model, "eps").expr == sympy.diag(0, 1 / (q * (1 - q)))


def test_repeated_eigenvalue_is_excluded_by_condition_and_evaluates_correctly():
    formula = cf.derive(cf.Model.from_edges(TWO_STAGES, start="A"), "f_L")
    expected = compute_fisher_information(
        TWO_STAGES, SYMMETRIC_POINT, 5, {"A": "1"}
    ) - compute_fisher_information(TWO_STAGES, SYMMETRIC_POINT, 4, {"A": "1"})
    assert formula.conditions == (sympy.Ne(p, q),)
    assert r"p \ne q" in formula.latex()
    assert formula.at(SYMMETRIC_POINT, L=5) == expected
    assert formula.at(q="p").subs({p: Rational(1, 2), L: 5}) == expected
    assert formula.at(L=5).subs({p: Rational(1, 2), q: Rational(1, 2)}) == expected
    nearby_values = formula.function()(0.5, [0.5, 0.5 + 1e-13, 0.5 - 1e-10], 5)
    np.testing.assert_allclose(nearby_values, [np.array(expected, dtype=float)] * 3, rtol=1e-8)


def test_repeated_root_evaluates_correctly():
    edges = [
        ("A", 0, "A", "1-p"),
        ("A", 1, "B", "p"),
        ("B", 1, "C", "q"),
        ("B", 0, "A", "1-q"),
        ("C", 1, "A", "1"),
    ]
    formula, point = cf.derive(cf.Model.from_edges(edges, start="A"), "F_L"), {"p": "1/2", "q": "1/8"}
    expected = compute_fisher_information(edges, point, 6, {"A": "1"})
    assert not formula.is_valid_at({p: Rational(1, 2), q: Rational(1, 8)})
    assert formula.at(point, L=6) == expected
    np.testing.assert_allclose(formula.function()(0.5, 0.125, 6), np.array(expected, dtype=float))


@pytest.mark.parametrize(
    ("value", "cause"), [("0", "boundary"), ("1", "boundary"), ("3/2", "outside"), (-0.1, "outside")]
)
def test_boundary_and_exterior_points_are_rejected(value, cause):
    with pytest.raises(cf.ModelError, match=cause):
        cf.derive("even", "f").at(p=value)
    with pytest.raises(cf.ModelError, match=cause):
        cf.evaluate("even", "f", {"p": value})
    assert np.isnan(cf.derive("even", "f").function()(float(Rational(value))))


def test_an_eigenvalue_near_one_is_summed_exactly():
    near_one = 1 - Rational(1, 10**12)
    assert cf.derive("even", "eps").at(p=near_one) == 1 / (near_one * (1 + near_one) ** 2)
    assert cf.derive("even", "eps_L").at(p=float(near_one), L=10**12) == pytest.approx((1 - np.exp(-0.5)) / 4)


def test_the_derivative_of_a_sum_over_the_roots_of_a_quintic():
    formula = cf.derive(cf.Model.from_edges(QUINTIC, start="A"), "f_L")
    (root_sum,) = formula.expr.atoms(SumOverRoots)
    assert max(sympy.degree(root_sum.polynomial, symbol) for symbol in root_sum.polynomial.free_symbols) == 5
    # Only state A carries information, so f_L is its probability after L - 1 steps, over p(1 - p).
    T = Matrix.from_dok(
        6, 6, {(0, 0): 1 - p, (0, 1): p} | {(i, (i + 1) % 6): sympy.S.One for i in range(1, 6)}
    )
    expected = (T**8)[0, 0] / (p * (1 - p))
    for order in (1, 2):
        actual_derivative, expected_derivative = (
            formula.expr.diff(p, order),
            expected.diff(p, order).subs(p, Rational(1, 3)),
        )
        assert actual_derivative.subs({p: Rational(1, 3), L: 9}) == expected_derivative
        assert float(actual_derivative.subs({p: 1 / 3, L: 9})) == pytest.approx(float(expected_derivative))
    assert sympy.cancel(formula.expr.subs(L, 9).doit() - expected) == 0


def test_state_limit_is_enforced_and_configurable():
    with pytest.raises(cf.NoFormula, match="infinitely many"):
        cf.msp("noisy-markov")
    with cf.allow(states=10), pytest.raises(cf.NoFormula, match=r"(?s)within 10 states.*--max-states"):
        cf.msp("golden-mean-mk")
    with cf.allow(states=15):
        assert len(cf.msp("golden-mean-mk").states) == 15


def test_equivalent_beliefs_form_one_estimation_state():
    """The two hidden states have the same emissions, so the transitions between them are unobservable."""
    model = cf.Model.from_emissions([["1-q", "q"], ["1/3", "2/3"]], [["1-p", "p"]] * 2, start=[1, 0])
    assert len(cf.msp(model).states) == 1
    assert cf.derive(model, "f_L").expr == sympy.diag(1 / (p * (1 - p)), 0)


def test_cycles_with_equal_eigenvalues_need_no_common_denominator():
    """Eleven loops among the 75 estimation states have the same weight."""
    deterministic_edges = ["A0B", "B0C", "D0E", "F0G"]
    edges = [(*edge, "1") for edge in deterministic_edges]
    for first, second, name in (("C1D", "C0F", "q"), ("E0F", "E1G", "r"), ("G1A", "G0D", "p")):
        edges += [(*first, name), (*second, f"1 - {name}")]
    point = {"p": Rational(1, 3), "q": Rational(2, 5), "r": Rational(3, 7)}
    result = cf.derive(cf.Model.from_edges(edges), "f_L").expr.xreplace({L: 11})
    expected = compute_fisher_information(edges, point, 11) - compute_fisher_information(edges, point, 10)
    assert result.xreplace({sympy.Symbol(name): x for name, x in point.items()}) == expected
