"""Points at which states merge are detected, whatever the form of their coordinates."""

import pytest
import sympy

import closedform as cf

x, p = sympy.symbols("x p")


@pytest.mark.parametrize(
    ("first", "second"), [(x / (1 + x), 1 / (1 + x)), (sympy.sin(x) ** 2, sympy.cos(x) ** 2)]
)
def test_value_is_correct_on_a_curve_that_violates_a_condition(first, second):
    assert cf.derive("perturbed-coin", "C_mu").at(p=first, q=second) == 0
    with pytest.raises(cf.ModelError, match="boundary"):
        cf.derive("teddy-bear", "f").at(p=first, q=second)


@pytest.mark.parametrize("name", ["markov_order", "C_mu", "symmetry_collapse_index"])
@pytest.mark.parametrize(
    "point", [{"p": "log(2)", "q": "1 - log(4)/2"}, {"p": "sqrt(3 - 2*sqrt(2))", "q": "2 - sqrt(2)"}]
)
def test_unproved_equality_is_rejected(name, point):
    with pytest.raises(cf.NoFormula, match="seem equal"):
        cf.evaluate("perturbed-coin", name, point)


def test_unproved_equality_does_not_distinguish_processes():
    first, second = (
        cf.Model.from_edges([("A", 0, "A", P), ("A", 1, "A", f"1 - {P}")]) for P in ("log(2)", "log(4)/2")
    )
    with pytest.raises(cf.NoFormula, match="seems to be 0"):
        cf.same_process(first, second)


def test_derivative_of_undefined_function_has_no_value():
    with pytest.raises(cf.ModelError, match="g is undefined"):
        cf.derive("even-overparametrized", "f").at(p="1/2")


def test_a_scalar_pseudo_inverse_states_where_the_information_vanishes():
    coin = cf.Model.from_edges([("A", 0, "A", p * (1 - p)), ("A", 1, "A", 1 - p * (1 - p))])
    bound = cf.derive(coin, "crb_pseudo_L")
    assert not all(condition.subs({p: sympy.S.Half, "L": 2}) for condition in bound.conditions)
    assert bound.at(p="1/2", L=2) == 0


def test_value_prints_with_a_subnormal_error():
    assert str(cf.Value(6.25, 5e-324, "bounded")).startswith("6.25 ±")


def test_infinite_states_error_does_not_cite_the_state_limit():
    with pytest.raises(cf.NoFormula, match="infinitely many"), cf.allow(states=50):
        cf.msp("sns")
