"""Matrices, symbols and points in the forms that users give them."""

import mpmath
import numpy as np
import pytest
import sympy

import closedform as cf


def load_text(tmp_path, text):
    (path := tmp_path / "model.toml").write_text(text)
    return cf.load(path)


@pytest.mark.parametrize("state_count", [3, 30])
def test_float32_rows_are_rescaled(state_count):
    weights = np.random.default_rng(0).random((state_count, state_count + 3), dtype=np.float32)
    transition, emission, start = (
        block / block.sum(axis=-1, keepdims=True) for block in (weights[:, 3:], weights[:, :2], weights[:, 2])
    )
    model = cf.Model.from_emissions(transition, emission, start=start)
    assert np.array(model.matrices["0"], float) == pytest.approx(emission[:, :1] * transition, rel=1e-6)
    assert sum(model.matrices["0"][0, :]) + sum(model.matrices["1"][0, :]) == 1


@pytest.mark.parametrize(("dtype", "difference"), [(np.float32, 1e-5), (np.float64, 1e-7)])
def test_difference_beyond_rounding_is_rejected(dtype, difference):
    with pytest.raises(cf.ModelError, match="not 1"):
        cf.Model.from_emissions(np.array([[0.5, 0.5 + difference], [1, 0]], dtype))


def test_transition_alone_is_a_fully_observed_chain(tmp_path):
    model = load_text(tmp_path, 'states = ["a", "b"]\ntransition = [["1 - p", "p"], [1, 0]]')
    assert model.alphabet == ("a", "b")
    assert cf.derive(model, "h").at(p="1/2") == sympy.Rational(2, 3)
    assert cf.Model.from_emissions([["1 - p", "p"], [1, 0]], states=["a", "b"]).edges == model.edges
    with pytest.raises(cf.ModelError, match="needs `emission`"):
        cf.Model.from_emissions([[1]], alphabet=["x"])


def test_outputs_may_be_decimals(tmp_path):
    transition = "transition = [[0, 0.5, 0.5], [1, 0, 0], [1, 0, 0]]\n"
    model = load_text(tmp_path, transition + "outputs = [-0.5, 0.5, 0.50]")
    assert model.alphabet == ("-0.5", "0.5")
    assert cf.evaluate(model, "autocorrelation_1").value == sympy.Rational(-1, 4)
    for label in ("nan", "true", "[1]", "1e999999999"):
        with pytest.raises(cf.ModelError, match="`outputs` holds"):
            load_text(tmp_path, f"{transition}outputs = [0, 1, {label}]")


@pytest.mark.parametrize(
    ("transition", "emission"),
    [
        ([[0.9, 0.5], [0.1, 0.5]], None),
        ([["1 - p", "q"], ["p", "1 - q"]], None),
        ([[0, 1], [1, 0]], [[0.9, 0.5], [0.1, 0.5]]),
        ([[0, 1], [1, 0]], [[0.8, 0.5], [0.1, 0.5], [0.1, 0]]),
    ],
)
def test_column_stochastic_matrix_gets_a_hint(transition, emission):
    with pytest.raises(cf.ModelError, match="transpose it"):
        cf.Model.from_emissions(transition, emission)


def test_other_wrong_sums_get_no_transpose_hint():
    with pytest.raises(cf.ModelError, match="normalize = true"):
        cf.Model.from_emissions([[0.9, 0.5], [0.2, 0.5]])


def test_scientific_notation_with_a_parameter_named_e():
    model = cf.Model.from_edges([(0, 0, 0, "e*p"), (0, 1, 0, "1 - e*p")])
    expected = cf.evaluate(model, "h", {"e": "10^-17", "p": "999/1000"}).value
    assert cf.evaluate(model, "h", {"e": "1e-17", "p": "1 - 1e-3"}).value == expected
    assert model.set(e="1e-17").edges[0][3] == sympy.Symbol("p") / 10**17
    with pytest.raises(cf.ModelError, match="two ways"):
        cf.derive(model, "h").at(p="2e-1")


@pytest.mark.parametrize("beta", ["200", "700", "7000", "1e-50", "1e-700"])
def test_ising_chain_at_extreme_temperatures(beta):
    results = {name: cf.evaluate("ising-zero-field", name, {"beta": beta, "J": 1}) for name in ("f", "h")}
    with mpmath.workdps(40):
        flip = 1 / (1 + mpmath.exp(2 * mpmath.mpf(beta)))
        entropy = -(flip * mpmath.log(flip) + (1 - flip) * mpmath.log1p(-flip)) / mpmath.log(2)
        for name, expected in {"f": 4 * flip * (1 - flip), "h": entropy}.items():
            assert abs(mpmath.mpf(str(results[name]).split("≈")[1].split()[0]) / expected - 1) < 1e-13
            assert float(results[name]) == pytest.approx(float(expected), rel=1e-14, abs=0)
