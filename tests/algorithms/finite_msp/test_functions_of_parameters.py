"""Parameters inside exp, sqrt and trigonometric functions: the chain rule, and the functions' relations."""

import numpy as np
import pytest
import sympy
from sympy import Rational, cos, exp, log, sin, sqrt, tanh

import closedform as cf

t, u, p, L = sympy.symbols("t u p L")
POINT = {t: Rational(2, 5), u: Rational(3, 7)}
PROBABILITY_PAIRS = [
    (exp(-t), 1 - exp(-t)),
    (1 / (1 + exp(2 * t)), exp(t) / (exp(t) + exp(-t))),
    (exp(-t * u), 1 - exp(-t * u)),
    (exp(-t - u), 1 - exp(-t) * exp(-u)),
    (sin(t) ** 2, cos(t) ** 2),
    ((1 - cos(t)) / 2, cos(t / 2) ** 2),
    ((1 + sin(t + u)) / 2, (1 - sin(t + u)) / 2),
    (sqrt(t), 1 - sqrt(t)),
    (t, (1 - sqrt(t)) * (1 + sqrt(t))),
    (sqrt(1 - t**2), 1 - sqrt(1 - t**2)),
    (1 / sqrt(2 + t), 1 - sqrt(2 + t) / (2 + t)),
    (t / sqrt(2), 1 - t * sqrt(2) / 2),
    (t**u, 1 - t**u),
    (tanh(t), 1 - tanh(t)),
    (log(1 + t), 1 - log(1 + t)),
    (t ** Rational(1, 3), 1 - t ** Rational(1, 3)),
]
TOPOLOGIES = {
    "even": (lambda P, Q: [("A", 0, "A", Q), ("A", 1, "B", P), ("B", 1, "A", 1)], None),
    "three-cycle": (
        lambda P, Q: [("A", 0, "A", Q), ("A", 1, "B", P), ("B", 1, "C", 1), ("C", 1, "A", 1)],
        "A",
    ),
}


@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(("P", "Q"), PROBABILITY_PAIRS, ids=str)
def test_information_transforms_by_the_chain_rule(topology, P, Q):
    build_edges, start = TOPOLOGIES[topology]
    reference_function = cf.derive(cf.Model.from_edges(build_edges(p, 1 - p), start=start), "F_L").function()
    model = cf.Model.from_edges(build_edges(str(P), str(Q)), start=start, parameters=["t", "u"])
    gradient = np.array([float(P.diff(x).subs(POINT)) for x in (t, u)])
    formula = cf.derive(model, "F_L")
    for length in (1, 4, 9):
        expected = reference_function(float(P.subs(POINT)), length) * np.outer(gradient, gradient)
        exact = cf.evaluate(model, "F_L", {**POINT, "L": length}).value
        for result in (formula.at(POINT, L=length), formula.function()(2 / 5, 3 / 7, length), exact):
            np.testing.assert_allclose(np.array(result, dtype=float), expected, rtol=1e-10, atol=1e-14)


def test_trigonometric_identity_simplifies():
    coin = cf.Model.from_edges([("A", 0, "A", "cos(t)^2"), ("A", 1, "A", "sin(t)^2")])
    assert cf.derive(coin, "f").expr == 4


def test_a_constant_is_not_estimated():
    model = cf.Model.from_edges([("A", 0, "A", "1 - exp(-t u)"), ("A", 1, "A", "exp(-t u)")], constants=["u"])
    assert model.parameters == ("t",)
    assert sympy.simplify(cf.derive(model, "f").expr - u**2 / (exp(t * u) - 1)) == 0


def test_point_with_rational_square_root():
    """With no coupling the Ising chain's spins are independent, and f is the variance of B times a spin."""
    point, expected = {"beta": "1/2", "J": 0, "B": "1/3"}, (1 / 3 / np.cosh(1 / 6)) ** 2
    assert float(cf.evaluate("ising", "f", point)) == pytest.approx(expected)
    assert cf.derive("ising", "f").function()(beta=0.5, J=0, B=1 / 3) == pytest.approx(expected)
    assert float(cf.derive("ising", "f").at(J=0).subs(point)) == pytest.approx(expected)


def test_a_root_that_is_a_product_of_other_roots():
    P = "sqrt(t (1 - t)) * sqrt(1 + t) / sqrt(t (1 - t^2)) * t"
    coin = cf.Model.from_edges([("A", 0, "A", "1 - t"), ("A", 1, "A", P)])
    assert cf.derive(coin, "f").expr == 1 / (t * (1 - t))
    with pytest.raises(cf.ModelError, match="sign of sqrt"):
        cf.Model.from_edges([("A", 0, "A", "1 - sqrt(t^2)"), ("A", 1, "A", "sqrt(t^2)")])


def test_formulas_use_model_definitions():
    text = str(cf.derive("ising", "h"))
    assert text.count("exp(") == 2
    assert "R = sqrt((1 - x)^2 + 4x y)" in text
