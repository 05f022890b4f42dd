"""The equations of Riechers 2023, transcribed from the paper, as symbolic identities."""

import pytest
import sympy
from sympy import Matrix, Rational, sqrt

import closedform as cf

p, q, r, L = sympy.symbols("p q r L")
n = sympy.Symbol("n", integer=True, positive=True)
SIZES = [(M, K) for M in range(1, 9) for K in range(1, M + 1)]


def are_equal(actual, expected):
    differences = actual - expected if isinstance(actual, sympy.MatrixBase) else [actual - expected]
    return all(sympy.cancel(sympy.expand(difference)) == 0 for difference in differences)


def are_equal_at_every_length(actual, expected_even, expected_odd):
    """Even lengths are 2n and odd ones 2n - 1, for any integer n ≥ 1."""
    return are_equal(actual.subs(L, 2 * n), expected_even.subs(L, 2 * n)) and are_equal(
        actual.subs(L, 2 * n - 1), expected_odd.subs(L, 2 * n - 1)
    )


def derive_even(quantity):
    return cf.derive("even", quantity).expr


F = 1 / (p * (1 + p) * (1 - p))


def test_biased_coin():
    assert cf.derive("biased-coin", "f").expr == 1 / (p * (1 - p))
    assert cf.derive("biased-coin", "eps_L").expr == 0
    assert are_equal(cf.derive("biased-coin", "F_L").expr, L / (p * (1 - p)))


@pytest.mark.parametrize(("M", "K"), SIZES)
def test_eqs_46_to_49(M, K):
    model = cf.load("golden-mean-mk", M=M, K=K)
    assert are_equal(cf.derive(model, "f").expr, 1 / (p * (1 - p) * (1 + (M + K - 1) * p)))
    msp = cf.msp(model)
    transition_probabilities = {(msp.states[state].word, symbol): P for state, symbol, _, P in msp.edges}
    assert are_equal(transition_probabilities["", "1"], M * p / (1 + (M + K - 1) * p))
    assert all(are_equal(transition_probabilities["1" * k, "0"], Rational(1, M - k + 1)) for k in range(1, M))
    assert all(are_equal(transition_probabilities["0" * k, "1"], p / (1 + (K - k) * p)) for k in range(1, K))
    assert sum(not state.is_recurrent for state in msp.states) == M + K - 1
    delta_lengths = {delta.args[0] for delta in cf.derive(model, "f_L").expr.atoms(sympy.KroneckerDelta)}
    assert max(delta_lengths) == K


def test_eqs_50_b1_and_b22():
    assert derive_even("f") == F
    assert derive_even("eps") == 1 / (p * (1 + p) ** 2)


def test_eqs_51_and_b15():
    scale = p * (1 + p) ** 2
    assert are_equal_at_every_length(
        derive_even("f_L"), F - p ** (L / 2) / scale, F + p ** ((L - 1) / 2) / scale
    )


def test_eqs_52_and_b21():
    assert are_equal_at_every_length(
        derive_even("eps_L"), (1 - p ** (L / 2)) / (p * (1 + p) ** 2), 1 / (p * (1 + p) ** 2)
    )


def test_eqs_b19_and_b20():
    def build_eq_b19(is_even):
        return L * F + (1 - p ** (L / 2) * is_even) / (p * (1 + p) ** 2)

    def build_eq_b20(is_even):
        return F * (L + (1 - p) / (1 + p) * (1 - p ** (L / 2) * is_even))

    assert are_equal_at_every_length(derive_even("F_L"), build_eq_b19(1), build_eq_b19(0))
    assert are_equal_at_every_length(derive_even("F_L"), build_eq_b20(1), build_eq_b20(0))


def test_eqs_b14_b17_and_b18():
    root = sympy.Symbol("root", positive=True)
    prefactor = 1 / (2 * p * (1 + p) ** 2)
    b14 = F + (1 - p) * prefactor * sum(x**L / (x + p) for x in (root, -root))
    b17 = L * F + (1 - p) * prefactor * sum(x * (1 - x**L) / (1 - x) / (x + p) for x in (root, -root))
    b18 = L * F + prefactor * sum(1 - x**L for x in (root, -root))
    for quantity, expected in (("f_L", b14), ("F_L", b17), ("F_L", b18)):
        expected = expected.subs(p, root**2)
        assert are_equal_at_every_length(derive_even(quantity).subs(p, root**2), expected, expected)


def test_eqs_b2_and_b3_and_the_mixed_states():
    msp = cf.msp("even")
    W = [
        [0, 2 * p / (1 + p), (1 - p) / (1 + p), 0],
        [(1 + p) / 2, 0, (1 - p) / 2, 0],
        [0, 0, 1 - p, p],
        [0, 0, 1, 0],
    ]
    information = [2 / (p * (1 - p) * (1 + p) ** 2), 1 / ((1 + p) * (1 - p)), 1 / (p * (1 - p)), 0]
    assert are_equal(msp.W, Matrix(W))
    assert are_equal(msp.information, Matrix(information))
    half = Rational(1, 2)
    beliefs = {"": [1 / (1 + p), p / (1 + p)], "1": [half, half], "0": [1, 0], "01": [0, 1]}
    assert {state.word: list(state.belief) for state in msp.states} == beliefs


def test_eqs_b4_to_b13_with_last_entry_of_b7_corrected():
    msp = cf.msp("even")
    modes = {
        1: ([0, 0, 1 / (1 + p), p / (1 + p)], [1, 1, 1, 1]),
        -p: ([0, 0, -1, 1], [0, (1 - p) / 2, -p, 1]),
        **{
            x: ([(1 + p) / (p + x), 2 / (1 + x), -x / p, -1], [x, (1 + p) / 2, 0, 0])
            for x in (sqrt(p), -sqrt(p))
        },
    }
    root, b12 = sympy.Symbol("root", positive=True), 0
    for value, (left, right) in modes.items():
        left, right = Matrix([left]), Matrix(right)
        assert are_equal((left * msp.W).subs(p, root**2), (value * left).subs(p, root**2))
        assert are_equal(msp.W * right, value * right)
        weight = right[0] * (left * msp.information)[0] / (left * right)[0]
        b12 += (value ** (L - 1) * weight).subs(p, root**2)
    assert are_equal_at_every_length(derive_even("f_L").subs(p, root**2), b12, b12)


def test_eqs_53_to_57():
    gamma = 1 / ((1 - p - q) * (1 + 2 * p + 4 * q))
    f = cf.derive("teddy-bear", "f")
    assert are_equal(f.expr, gamma * Matrix([[(1 - q) / p, 1], [1, (1 - p) / q]]))
    assert are_equal(f["p", "q"].expr, gamma)


def test_eqs_68_and_69():
    g = sympy.Function("g")(p, q, r)
    gradient = Matrix([g.diff(x) for x in (p, q, r)])
    assert are_equal(
        cf.derive("even-overparametrized", "f").expr, gradient * gradient.T / (g * (1 + g) * (1 - g))
    )
    rate_of_sum = cf.derive(cf.load("even-overparametrized", g="p + q + r"), "f").expr
    assert are_equal(rate_of_sum, sympy.ones(3) * F.subs(p, p + q + r))
