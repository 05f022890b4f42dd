from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from sympy import Rational, pi

import closedform as cf
from tests.brute_force import compute_word_table
from tests.random_machines import machines
from tests.sample_models import load_sample_model

p, q = sympy.symbols("p q")


def compute_reference_correlation(edges, point, lag, start=None):
    words = compute_word_table(edges, point, lag + 1, start)
    return sum(Fraction(word[0]) * Fraction(word[-1]) * row[0] for word, row in words.items())


def assert_spectrum_transforms_to_correlation(model, edges, point, start=None):
    """γ(L) is the integral of the spectrum, including its peaks, against exp(iωL)/2π."""
    gamma, spectrum = cf.derive(model, "autocorrelation_L"), cf.derive(model, "power_spectrum")
    omega = np.linspace(0, 2 * np.pi, 4000, endpoint=False) + 1e-4
    values = {sympy.Symbol(name): Rational(x) for name, x in point.items()}
    density = spectrum.function()(omega=omega, **{name: float(Fraction(x)) for name, x in point.items()})
    assert not spectrum.expr.has(sympy.I) and density.min() > -1e-9
    for lag in range(5):
        expected = float(compute_reference_correlation(edges, point, lag, start))
        peaks = sum(
            float((weight * sympy.cos(frequency * lag) / (2 * pi)).xreplace(values))
            for frequency, weight in spectrum.peaks
        )
        assert np.mean(density * np.cos(omega * lag)) + peaks == pytest.approx(expected, abs=1e-8)
        assert float(gamma.at(point, L=lag)) == pytest.approx(expected, abs=1e-12)
    exact = cf.evaluate(model, "autocorrelation_L", {**point, "L": 3}).value
    assert float(exact) == pytest.approx(
        float(compute_reference_correlation(edges, point, 3, start)), abs=1e-12
    )
    spectrum_value = cf.evaluate(model, "power_spectrum", {**point, "omega": "1/10000"})
    assert float(spectrum_value) == pytest.approx(density[0], rel=1e-6, abs=1e-9)


@given(machines(max_states=4, unifilar=False, stationary=True), st.sampled_from([(0, 1), (-1, 1), (0.5, 3)]))
@settings(max_examples=15)
def test_any_finite_model_agrees_with_sums_over_words(case, symbols):
    case = case._replace(edges=[(a, symbols[x], b, P) for a, x, b, P in case.edges])
    assert_spectrum_transforms_to_correlation(case.model, case.edges, case.point)


def build_cycle_edges(size, name=""):
    edges = [(f"{name}{k}", k % 3, f"{name}{(k + 1) % size}", "1") for k in range(1, size)]
    return [(f"{name}0", 4, f"{name}1", "p"), (f"{name}0", -1, f"{name}1", "1 - p"), *edges]


@pytest.mark.parametrize("size", [2, 3, 5, 7, 12])
def test_a_periodic_process_has_peaks_at_its_harmonics(size):
    model = cf.Model.from_edges(build_cycle_edges(size))
    assert_spectrum_transforms_to_correlation(model, build_cycle_edges(size), {"p": "1/3"})
    assert {peak.frequency * size / (2 * pi) % size for peak in cf.derive(model, "power_spectrum").peaks} == {
        *range(size)
    }


def test_a_mixture_of_two_periods():
    edges = build_cycle_edges(2, "A") + build_cycle_edges(3, "B")
    start = {"A0": "q/2", "A1": "q/2"} | {f"B{k}": "(1 - q)/3" for k in range(3)}
    model = cf.Model.from_edges(edges, start=start)
    assert_spectrum_transforms_to_correlation(model, edges, {"p": "1/3", "q": "1/5"}, start)


def test_a_model_with_a_square_root():
    edges = [("A", 0, "A", "1 - sqrt(1 - p)"), ("A", 1, "B", "sqrt(1 - p)"), ("B", 1, "A", "1")]
    assert_spectrum_transforms_to_correlation(cf.Model.from_edges(edges), edges, {"p": "5/9"})


def test_a_coin_is_white_noise_and_one_peak():
    spectrum = cf.derive("biased-coin", "power_spectrum")
    assert spectrum.expr == p * (1 - p) and spectrum.peaks == ((0, 2 * pi * p**2),)
    assert "omega = 0, of weight 2 pi p^2" in str(spectrum) and r"\delta(\omega)" in spectrum.latex()
    value = cf.evaluate("biased-coin", "power_spectrum", {"p": "1/2"})
    assert value.value == Rational(1, 4) and "weight pi/2" in value.notes[0]


def test_the_correlation_holds_where_an_eigenvalue_is_zero():
    gamma = cf.derive("sns", "autocorrelation_L")
    assert [gamma.at(p="1/2", q="1/2", L=n) for n in range(3)] == [Rational(1, 4), 0, Rational(1, 16)]


@pytest.mark.parametrize("quantity", ["autocorrelation_L", "power_spectrum"])
def test_errors_name_cause_and_remedy(quantity):
    with pytest.raises(cf.ModelError, match=r"'H' is not a number\. Name each"):
        cf.derive(cf.Model.from_edges([("A", "H", "A", "p"), ("A", "T", "A", "1 - p")]), quantity)
    with pytest.raises(cf.ModelError, match=r"not stationary\. Leave `start` out"):
        cf.derive(load_sample_model("period-two"), quantity)
