"""Values with error bars, and the base of a bare log. Even's E is log2(3) - 2/3 at p = 1/2."""

from decimal import Decimal
from math import log2

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf

EVEN, POINT = cf.load("even"), {"p": "1/2"}
TEMPLATES = [
    "0.{value}({error})",
    "E = 0.{value} ({error})",
    "0.{value} ± 0.00{error}",
    r"$E = 0.{value} \pm 0.00{error}$",
    "0.{value} +- {error}e-3",
    "0.{value}+/-0.00{error}",
    r"{scaled}({error}) \times 10^{{-1}}",
    "{scaled}({error})e-1",
    r"({scaled} \pm 0.0{error}) \times 10^{{-1}}",
]


@pytest.mark.parametrize("template", TEMPLATES)
@settings(max_examples=6)
@given(value=st.integers(912, 925), error=st.integers(1, 6))
def test_value_is_proved_iff_the_interval_contains_the_reference(template, value, error):
    text = template.format(value=value, error=error, scaled=Decimal(value).scaleb(-2))
    expected = "proved" if abs(1000 * (log2(3) - 2 / 3) - value) <= error else "refuted"
    assert cf.verify(EVEN, "E", text, at=POINT).status == expected


@pytest.mark.parametrize(
    ("text", "point", "message"),
    [
        ("0.918(2)", None, "at one point"),
        ("0.918(0.002)", POINT, "could be a product"),
        ("0.918(2)(3)", POINT, "error bar"),
        ("2p * 0.918(2)", POINT, "error bar"),
        ("0.(3)", POINT, "could be a product"),
        (r"9.18 \pm 0.02 \times 10^{-1}", POINT, "two values"),
    ],
)
def test_ambiguous_error_bar_is_rejected(text, point, message):
    with pytest.raises(cf.ModelError, match=message):
        cf.verify(EVEN, "E", text, at=point)


def test_bare_log_of_two_is_parsed_in_either_base():
    assert "base 2" in cf.verify(EVEN, "E", r"\log 3 - \frac23 \log 2", at=POINT).reading
    assert cf.verify(EVEN, "E", "log(3)/log(2) - 2/3", at=POINT)
    assert cf.verify(EVEN, "E", r"\log 3 - \frac13 \log 2", at=POINT).status == "refuted"
