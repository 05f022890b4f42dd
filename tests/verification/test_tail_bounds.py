"""A series refutes a formula only with a certified bound on its tail."""

import mpmath
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.verification.prover.tail_bounds import bound_tail, is_divergent

n = sympy.Symbol("n")
COIN = cf.load("biased-coin")
RATIOS = st.fractions("1/10", "4/5", max_denominator=10).map(sympy.Rational)
FACTORS = [n**3, 1 / (n + 3), sympy.log(n + 2), (-1) ** n, sympy.cos(n), sympy.binomial(n, 9), sympy.sqrt(n)]
FACTORS += [7**n / sympy.factorial(n), 1 / (1 - n / 2**n), sympy.Mod(n, 3), n - 70]


@settings(max_examples=30)
@given(RATIOS, RATIOS, st.sampled_from(FACTORS), st.sampled_from(FACTORS))
def test_tail_bound_contains_the_direct_sum(first_ratio, second_ratio, first_factor, second_factor):
    term = (first_ratio**n * first_factor + second_ratio**n) * second_factor
    tail, evaluate_term = bound_tail(term, n, 60, {}), sympy.lambdify(n, term, "mpmath")
    expected = mpmath.fsum(evaluate_term(mpmath.mpf(index)) for index in range(60, 300))
    assert tail.is_nan() or abs(expected) <= float(tail.rad())
    assert not is_divergent(term, n, 60, {})


def test_tail_bound_is_finite_only_for_convergent_series():
    assert 1 / 60 < bound_tail(1 / n**2, n, 60, {}).rad() < 1 / 50
    assert bound_tail(1 / n, n, 60, {}).is_nan()
    assert is_divergent(1 / n, n, 60, {})


@settings(max_examples=5)
@given(st.integers(61, 260))
def test_true_series_with_leading_zero_terms_is_never_refuted(k):
    series = f"sum(binomial(n,{k}) p^(n-{k}) (1-p)^{k + 1}, n, 0, inf)"
    assert cf.verify(COIN, "f", f"f * {series}", at={"p": "1/2"}).status != "refuted"


@pytest.mark.parametrize(
    "series",
    [
        "sum(binomial(n,70) p^(n-70) (1-p)^71, n, 0, inf)",
        "sum((1-p) p^(n-625) delta(min(n, 5^4), 5^4), n, 0, inf)",
        "exp(-9000p) sum((9000p)^n/n!, n, 0, inf)",
        "sum(1/(n(n+1)), n, 1, inf)",
    ],
)
def test_series_that_sums_to_one_is_not_refuted(series):
    assert cf.verify(COIN, "f", f"f * {series}").status != "refuted"


@pytest.mark.parametrize("series", ["exp(-p) sum(p^n/n!, n, 1, inf)", "sum(p^n/n, n, 1, inf)"])
def test_wrong_series_with_a_tail_bound_is_refuted(series):
    assert cf.verify(COIN, "f", f"f * {series}").status == "refuted"


@pytest.mark.parametrize(
    ("model", "quantity", "formula"),
    [("noisy-markov", "h_L", "h"), (COIN, "f", "f * sum(binomial(2n, n) (p/100)^n, n, 0, inf)")],
)
def test_uncertified_difference_is_undecided_with_zero_points(model, quantity, formula):
    verdict = cf.verify(model, quantity, formula)
    assert (verdict.status, verdict.points) == ("undecided", 0)
