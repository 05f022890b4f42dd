"""Antidifferences, and the proofs of series identities that use them."""

import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational, log

import closedform as cf
from closedform.algebra.telescoping import find_antidifference

n, p = sympy.symbols("n p")
SEQUENCES = [
    n**2 * p**n,
    (2 * p - 1) ** (2 * n + 1) * (1 - p) ** n,
    p ** (2 * n) / (p**n + 3 * (1 - p) ** n),
    n * p**n / (n + p) ** 2,
    p**n * log(p**n + (1 - p) ** n),
    n * (1 - p) ** n * log((n + 1) * p**n) / log(2),
]
SNS_SURVIVAL = " where g_n = (p(1-q)^n - q(1-p)^n)/(p-q)"


@settings(max_examples=15)
@given(st.lists(st.sampled_from(SEQUENCES), min_size=1, max_size=2), st.integers(1, 3))
def test_antidifference_reproduces_partial_sums(sequences, shift):
    term = sum(x - x.subs(n, n + shift) for x in sequences) + n * p**n
    antidifference = find_antidifference(term, n)
    difference = antidifference.evaluate_at(sympy.S(1)) - antidifference.evaluate_at(sympy.S(5))
    actual, expected = (
        x.subs(p, Rational(2, 7)) for x in (difference, sum(term.subs(n, k) for k in range(1, 5)))
    )
    assert float(actual) == pytest.approx(float(expected), rel=1e-12)


@pytest.mark.parametrize("term", [p**n / (n + 1), p**n * log(n + 1), p ** (n**2), p**n * log(n) ** 2, n])
def test_term_without_antidifference_is_declined(term):
    assert find_antidifference(term, n) is None


@pytest.mark.parametrize(
    ("sequence", "expected"),
    [(1 / (1 + 2**n), True), (4**n / (1 + 2**n), False), (n * 2**n, False), (1 / (1 + p * 2**n), False)],
)
def test_decay_is_proved_only_if_it_holds_everywhere(sequence, expected):
    antidifference = find_antidifference(sequence - sequence.subs(n, n + 1), n)
    is_proved = antidifference and antidifference.prove_decay(
        lambda x: sympy.sign(x) if x.is_number else None
    )
    assert bool(is_proved) == expected


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("erased-markov", "H(e) + (1-e)^2 * sum(e^n H((1-(1-2p)^(n+1))/2), n, 0, inf)"),
        ("erased-markov", "H(e) + (1-e)^2 * sum(e^(n-1) H((1-(1-2p)^n)/2), n, 1, inf)"),
        ("sns", "p q/(p+q) * sum(g_n H(g_{n+1}/g_n), n, 1, inf)" + SNS_SURVIVAL),
    ],
)
def test_equivalent_entropy_series_are_proved(model, formula):
    verdict = cf.verify(model, "h", formula)
    assert verdict.status == "proved", str(verdict)


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        ("erased-markov", "(1-e)^2 * sum(e^n H((1-(1-2p)^(n+1))/2), n, 0, inf)"),
        ("sns", "p q/(p+q) * sum(g_n H(g_{n+1}/g_n), n, 2, inf)" + SNS_SURVIVAL),
    ],
)
def test_series_with_a_missing_term_is_refuted(model, formula):
    assert cf.verify(model, "h", formula).status == "refuted"
