"""A term that cancels must still have a real value wherever the formula is claimed."""

import pytest

import closedform as cf

EVEN_RATE = "1/(p(1-p^2))"


@pytest.mark.parametrize(
    "suffix",
    [
        "* log(p-1/2)/log(p-1/2)",
        "* exp(ln(p-1/2))/(p-1/2)",
        "* sqrt(p-1/2)^2/(p-1/2)",
        r"* \sqrt{p-1/2}^2/(p-1/2)",
        "* ((p-1/2)^(1/2))^2/(p-1/2)",
        "+ (p-1/2)^p - (p-1/2)^p",
        "+ sqrt(-1-p) - sqrt(-1-p)",
        "+ diff(ln(p-2), p) - 1/(p-2)",
        "+ sum((2p)^n,n,0,inf) - sum((2p)^n,n,0,inf)",
        "+ H(2p) - H(2p)",
        "+ 0*sum(1/n,n,0,3)",
        "+ 0*sum(1/(n-2),n,0,3)",
        "+ 0*sum(2^n,n,0,inf)",
        "+ 0*sum(log(p-n),n,0,3)",
    ],
)
def test_cancelled_term_without_real_value_blocks_the_proof(suffix):
    assert cf.verify("even", "f", f"{EVEN_RATE} {suffix}").status != "proved"


@pytest.mark.parametrize(
    "suffix",
    [
        "* log(p)/log(p)",
        "+ H(p) - H(p)",
        "+ 0*sum(1/n,n,1,3)",
        "* sqrt(1-p)^2/(1-p)",
        "* sqrt(p-1/2)^2/(p-1/2) for p > 1/2",
        "+ 0*sum(p^n,n,1,inf)",
    ],
)
def test_cancelled_term_with_real_value_is_proved(suffix):
    assert cf.verify("even", "f", f"{EVEN_RATE} {suffix}").status == "proved"
