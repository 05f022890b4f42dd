"""Results support pickle, copy, float() and SymPy's functions."""

import copy
import pickle

import numpy as np
import pytest
import sympy

import closedform as cf

p, L = sympy.symbols("p L")


@pytest.fixture(params=[copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def copy_object(request):
    return request.param


def test_formulas_and_functions_can_be_copied(copy_object):
    f_L = cf.derive("even", "f_L")
    assert copy_object(f_L).at(p="1/2", L=7) == sympy.Rational(25, 9)
    assert copy_object(f_L.function())(0.5, 7) == pytest.approx(25 / 9)
    assert copy_object(cf.derive("even", "crb_L", L=1, samples="N").function())(0.5, N=4) == pytest.approx(
        9 / 128
    )
    assert copy_object(cf.derive("perturbed-coin", "f")["q", "q"]).at(p="1/2", q="1/2") == 2
    assert copy_object(cf.probability("even", "0110")).at(p="1/2") == sympy.Rational(1, 12)


def test_states_and_spectra_can_be_copied(copy_object):
    assert copy_object(cf.msp("even")).W.shape == (4, 4)
    assert copy_object(cf.spectrum([["p", 1], [0, 2]], at={"p": 2})).index(2) == 2
    assert copy_object(cf.spectrum("golden-mean").ephemeral()).at(p="1/2", L=1) == sympy.Rational(-16, 9)


@pytest.mark.parametrize("name", ["f_L", "crb_L"])
def test_fixed_length_formula_rejects_other_lengths(name):
    formula = cf.derive("even", name, L=3)
    assert formula.at(p="1/2", L=3) == cf.derive("even", name).at(p="1/2", L=3)
    with pytest.raises(cf.ModelError, match="L = 3 only"):
        formula.at(p="1/2", L=4)
    with pytest.raises(cf.ModelError, match="L = 3 only"):
        formula.function()(0.5, [3, 4])


@pytest.mark.parametrize("value", ["1/2", np.array([0.5 + 1j]), p])
def test_a_function_takes_real_numbers_only(value):
    with pytest.raises(cf.ModelError, match="real number"):
        cf.derive("even", "f").function()(value)


def test_float_and_sympy_latex_use_the_expression():
    assert float(cf.derive(cf.Model.from_edges([("A", 0, "A", 0.5), ("A", 1, "A", 0.5)]), "h")) == 1
    f = cf.derive("even", "f")
    assert sympy.latex(f) == sympy.latex(f.expr)
    with pytest.raises(TypeError, match="not one number"):
        float(f)


def test_roots_and_sums_over_them_lambdify():
    cubic = cf.spectrum([[0, 1, 0], [0, 0, 1], [p, 1, 0]])
    matrix = np.array([[0, 1, 0], [0, 0, 1], [2, 1, 0]])
    powers = [np.linalg.matrix_power(matrix, n)[0, 0] for n in range(9)]
    assert sympy.lambdify((p, L), cubic.power()[0, 0])(2, np.arange(9)) == pytest.approx(powers, abs=1e-9)
    for root in cubic.eigenvalues:
        assert sympy.lambdify(p, root)(2) == pytest.approx(complex(root.subs(p, 2)))


def test_float_selects_the_unique_nearby_eigenvalue():
    spectrum = cf.spectrum([[0, 1], [2, 0]])
    assert spectrum.projector(2**0.5) == spectrum.projector("sqrt(2)")
    with pytest.raises(cf.ModelError, match="not an eigenvalue"):
        spectrum.projector(1.414)
