import math
import pickle

import numpy as np
import pytest
import sympy

import closedform as cf

POINT = {"p": "1/3"}
EVEN_RATE = (math.log(3) - 2 / 3 * math.log(2)) * 3 / 4  # H(p)/(1 + p) in nats


def test_entropy_rate_in_nats():
    formula = cf.derive("even", "h", unit="nats")
    assert float(formula.at(POINT)) == pytest.approx(EVEN_RATE, rel=1e-14)
    assert not formula.expr.has(sympy.log(2))
    assert pickle.loads(pickle.dumps(formula)).expr == formula.expr
    assert cf.evaluate("even", "h", {"p": "1/2"}, unit="nats").value == 2 * sympy.log(2) / 3


@pytest.mark.parametrize(
    ("model", "quantity", "point"),
    [
        ("even", "H_L", {"p": "1/3", "L": 5}),
        ("even", "H_L", {"p": "0", "L": 5}),
        ("even", "H_3", POINT),
        ("even", "E", POINT),
        ("golden-mean", "C_mu", POINT),
        ("sns", "h", {"p": "1/2", "q": "1/3"}),
    ],
)
def test_nats_are_bits_times_log_two(model, quantity, point):
    expected = float(cf.evaluate(model, quantity, point)) * math.log(2)
    formula = cf.derive(model, quantity, unit="nats")
    assert float(formula.at(point)) == pytest.approx(expected, rel=1e-9)
    assert float(cf.evaluate(model, quantity, point, unit="nats")) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("digits", [None, 30])
def test_converted_error_encloses_the_value(digits):
    point = {"p": "1/2", "q": "1/3"}
    expected = cf.evaluate("sns", "h", point, digits=50).value * sympy.log(2).evalf(60)
    result = cf.evaluate("sns", "h", point, digits=digits, unit="nats")
    assert abs(sympy.Float(result.value, 60) - expected) <= result.error < 10.0 ** -(digits or 10)


def test_fisher_information_has_no_unit_to_convert():
    assert cf.derive("even", "f", unit="nats").expr == cf.derive("even", "f").expr


def test_sweep_stores_its_unit(tmp_path):
    path, grid = tmp_path / "even.csv", {"p": "1/3,2"}
    result = cf.sweep("even", "h f", grid, unit="nats", output=path)
    np.testing.assert_allclose(result["h"], [EVEN_RATE, np.nan])
    assert result["f"][0] == pytest.approx(27 / 8)
    assert cf.load_sweep(path).description.unit == "nats"
    with pytest.raises(cf.ModelError, match="unit nats, not bits"):
        cf.sweep("even", "h f", grid, output=path)


def test_unknown_unit_is_rejected():
    with pytest.raises(cf.ModelError, match="bits or nats"):
        cf.derive("even", "f", unit="bans")
