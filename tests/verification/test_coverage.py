"""`proved` covers the entire claim: all sizes, the entire stated range and every length."""

from math import log2

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from sympy import Rational

import closedform as cf
from closedform.cli.formula_output import format_formulas
from closedform.cli.options import OutputFormat

EVEN, PARENTHESES, GOLDEN_MEAN = map(cf.load, ("even", "parentheses", "golden-mean-mk"))
EVEN_RATE = "1/(p(1-p^2))"
RECURRENT_ENTROPY = "((1-2q) H(p) + p H(q))/(1+p-2q)"
EQ_46 = "1/(p(1-p)(1+(M+K-1)p))"
FRACTIONS = st.fractions("1/50", "49/50", max_denominator=50)


@settings(max_examples=6)
@given(st.integers(-3, 3), st.integers(-3, 3))
def test_formula_true_only_at_default_sizes_is_refuted(m_coefficient, k_coefficient):
    assume(m_coefficient or k_coefficient)
    verdict = cf.verify(GOLDEN_MEAN, "f", f"{EQ_46} + ({m_coefficient})*(M-5) + ({k_coefficient})*(K-3)")
    M, K, p = (verdict.witness[name] for name in "MKp")
    assert verdict.actual == 1 / (p * (1 - p) * (1 + (M + K - 1) * p)) != verdict.claimed


def test_formula_true_at_all_sizes_is_proved_with_or_without_sizes():
    verdict = cf.verify(GOLDEN_MEAN, "f", EQ_46)
    assert verdict.status == "proved"
    assert "for all M and K" in str(verdict)
    assert cf.verify(GOLDEN_MEAN.set(M=5, K=3), "f", EQ_46)
    assert cf.verify(GOLDEN_MEAN.set(M=5), "f", "1/(p(1-p)(1+(2M-K)p))").witness.keys() == {"K", "p"}
    assert "at M = 5, K = 3" in cf.verify(GOLDEN_MEAN, "f", "1/(p(1-p)(1+7p))").reading


@pytest.mark.parametrize(
    ("quantity", "formula"),
    [("P(1^M)", "p/(1+7p)"), ("markov_order", "5 for M > 5"), ("eps", "eps_K + M - 5")],
)
def test_size_in_word_condition_or_subscript_is_varied(quantity, formula):
    assert "M" in cf.verify(GOLDEN_MEAN, quantity, formula).witness


def test_condition_sets_the_sizes_only_if_it_fixes_them():
    assert cf.verify(GOLDEN_MEAN, "f", "1/(p(1-p)(1+8p)) for M = 7, K = 2")
    assert cf.verify(GOLDEN_MEAN, "markov_order", "5 for M = 5 or M = 6").witness["M"] == 6


def test_printed_formulas_round_trip_with_their_sizes():
    formulas = [cf.derive(GOLDEN_MEAN, name) for name in ("f_L", "h", "pi")]
    for output_format in (OutputFormat.text, OutputFormat.latex):
        assert cf.verify(GOLDEN_MEAN, "f_L", format_formulas(GOLDEN_MEAN, formulas, output_format))


def test_size_used_by_definition_is_varied():
    edges = [("A", 0, "A", "1 - r"), ("A", 1, "A", "r")]
    model = cf.Model.from_edges(edges, sizes={"N": 2}, definitions={"r": "p/N"})
    assert cf.verify(model, "P(1)", "p - r").witness["N"] != 2


@settings(max_examples=10)
@given(FRACTIONS)
def test_range_is_proved_only_where_the_chain_is_recurrent(bound):
    verdict = cf.verify(PARENTHESES, "h", f"{RECURRENT_ENTROPY} for q < {bound}")
    assert verdict.status == ("proved" if 2 * bound <= 1 else "refuted")
    assert verdict or (Rational(1, 2) < verdict.witness["q"] < bound and "q < 1/2" in verdict.notes[0])


def test_witness_outside_the_range_of_the_derived_formula_has_the_true_value():
    verdict = cf.verify(PARENTHESES, "h", f"{RECURRENT_ENTROPY} for 0 < q < 1", at={"p": "1/3"})
    # The depth drifts to infinity, so the rate is that of a coin with bias q.
    q = float(verdict.witness["q"])
    assert q > 0.5
    assert float(verdict.actual) == pytest.approx(-q * log2(q) - (1 - q) * log2(1 - q))


@pytest.mark.slow
def test_dimension_formula_is_not_proved_where_the_maps_overlap():
    verdict = cf.verify("cantor", "d_information", "ln(2)/ln(s) for s > 1")
    assert not verdict
    assert "holds for s >= 2" in verdict.notes[0]


@settings(max_examples=25)
@given(
    FRACTIONS,
    st.sampled_from(
        ["abs(p - c) - (p - c)", "max(0, p - c)", "floor(p/c)", "sqrt((p-c)^2) + p - c", "f - g"]
    ),
    st.sampled_from(["(%s)/(%s)", r"\frac{%s}{%s}", "(%s) (%s)^(-1)"]),
)
def test_divisor_that_is_zero_on_an_interval_blocks_the_proof(threshold, divisor, quotient):
    divisor = divisor.replace("c", f"({threshold})").replace("g", EVEN_RATE)
    assert not cf.verify(EVEN, "f", f"{EVEN_RATE} * {quotient % (divisor, divisor)}")


@pytest.mark.parametrize(
    "factor",
    [
        "(log(4)-2log(2))/(log(4)-2log(2))",
        "((1+p)^2 - 1 - 2p - p^2)/((1+p)^2 - 1 - 2p - p^2)",
        "(L^2 - 49)/((L-7)(L+7))",
        "(L-90)/(L-90)",
        "(1 - p^(2L-2))/((1 - p^(L-1))(1 + p^(L-1)))",
    ],
)
def test_formula_without_value_at_some_length_is_not_proved(factor):
    assert not cf.verify(EVEN, "f_L", f"f_L * {factor}")


def test_formula_whose_terms_overflow_a_float_gets_a_verdict():
    verdict = cf.verify(EVEN, "f", f"{EVEN_RATE} + cosh(1000) - sinh(1000)")
    assert (verdict.status, float(verdict.claimed)) == ("refuted", pytest.approx(8 / 3))
    assert cf.verify(EVEN, "f", f"{EVEN_RATE} + (1+p)^4000 - (1+2p+p^2)^2000")
    with pytest.raises(cf.TooLarge, match="exponentials"):
        cf.verify(EVEN, "f", "exp(exp(exp(100 p)))")


@pytest.mark.parametrize("point", [{}, {"p": "1/2"}])
def test_large_length_is_decided_without_expanding_powers(point):
    point = {**point, "L": 10**9}
    assert cf.verify(EVEN, "eps_L", "(1 - p^(L/2) delta(L mod 2, 0))/(p(1+p)^2)", at=point)
    assert cf.verify(EVEN, "eps_L", "1/(p(1+p)^2)", at=point).witness["L"] == 10**9


def test_quantity_at_fixed_length():
    assert cf.verify("biased-coin", "H_2", "H_2 = 2 H(p)")
    assert cf.verify("biased-coin", "F_{3}", "2/(p(1-p))").witness["L"] == 3
    with pytest.raises(cf.ModelError, match="Give L once"):
        cf.verify("biased-coin", "H_2", "2 H(p)", at={"L": 3})
