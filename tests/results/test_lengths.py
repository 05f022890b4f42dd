"""L = 0, and lengths in the names of quantities."""

import pickle

import pytest
import sympy

import closedform as cf
from tests.brute_force import compute_fisher_information


@pytest.mark.parametrize("model_name", ["teddy-bear", "golden-mean", "sns", "gilbert-elliott", "parentheses"])
@pytest.mark.parametrize("name", ["H_L", "F_L", "E_L", "eps_L"])
def test_cumulative_quantities_are_zero_at_length_zero(model_name, name):
    model = cf.load(model_name)
    size = len(model.parameters) if name in ("F_L", "eps_L") else 1
    expected = sympy.zeros(size) if size > 1 else 0
    assert cf.derive(model, name, L=0).expr == expected
    assert cf.evaluate(model, name, {**model.example, "L": 0}).value == expected


@pytest.mark.parametrize("name", ["H_L", "F_L"])
def test_formula_in_length_is_zero_at_length_zero(name):
    formula = cf.derive("golden-mean", name)
    assert [formula.at(L=0), formula.at(p="1/3", L=0), formula.at(p=0.25, L=0)] == [0, 0, 0]


@pytest.mark.parametrize("name", ["h_0", "f_0", "crb_0"])
def test_other_quantities_reject_length_zero(name):
    with pytest.raises(cf.ModelError, match="at least 1"):
        cf.derive("even", name)
    with pytest.raises(cf.ModelError, match="at least 1"):
        cf.evaluate("even", name, {"p": "1/2"})


def test_name_fixes_the_length():
    edges, point = [("A", 0, "A", "1 - p"), ("A", 1, "B", "p"), ("B", 1, "A", "1")], {"p": "1/3"}
    expected = compute_fisher_information(edges, point, 3)[0]
    formula = pickle.loads(pickle.dumps(cf.derive("even", "F_{3}")))
    assert str(formula).startswith("F_3 = ")
    assert formula.at(point) == cf.evaluate("even", "F_3", point).value == expected
    assert cf.derive("even", "crb_3").at(point) == 1 / expected
    with pytest.raises(cf.ModelError, match="Leave L out"):
        cf.derive("even", "F_3", L=4)
    with pytest.raises(cf.ModelError, match="no quantity T_2"):
        cf.derive("even", "T_2")
