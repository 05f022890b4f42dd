import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.estimation import planning
from tests.algorithms.test_cramer_rao import true_bound
from tests.brute_force import compute_fisher_information
from tests.random_machines import has_finite_msp, machines

TWO_COINS_POINT = {"q": "1/2", "p1": "1/4", "p2": "2/3"}


@settings(max_examples=8)
@given(machines(max_states=3), st.integers(1, 4))
def test_length_matches_brute_force(case, samples):
    assume(has_finite_msp(case.model, 12))
    bounds = [
        true_bound(compute_fisher_information(case.edges, case.point, n, case.start))[0, 0] / samples
        for n in range(1, 6)
    ]
    assume(bounds[-1].is_finite)
    sd = sympy.Rational(int(1000 * sympy.sqrt(bounds[-1])) + 1, 1000)
    expected_length = next(n for n, bound in enumerate(bounds, 1) if bound < sd**2)
    assert cf.least_length(case.model, "p", sd, case.point, samples).value == expected_length


@pytest.mark.parametrize(("sd", "length"), [("1/10", 26), ("1e-3", 250_001), ("1e-7", 25 * 10**12 + 1)])
def test_bound_is_strictly_below_target(sd, length):
    result = cf.least_length("biased-coin", "p", sd, {"p": "1/2"})
    assert (result.value, result.method) == (length, "exact")


def test_unidentifiable_lengths_are_skipped():
    assert cf.least_length("sns", "p", 1000, {"p": "1/2", "q": "1/3"}).value == 3


def test_bounded_information_error_has_limiting_sd():
    with pytest.raises(cf.NoLimit, match=r"never falls below 0\.5\. It takes at least 26 "):
        cf.least_length("two-coins", "q", 0.1, TWO_COINS_POINT)
    assert cf.least_length("two-coins", "q", 0.1, TWO_COINS_POINT, samples=100).value < 16


def test_unidentifiable_parameter_raises_no_limit():
    with pytest.raises(cf.NoLimit, match="No length identifies p"):
        cf.least_length("sns", "p", 1, {"p": "1/3", "q": "1/3"})


def test_numeric_error_propagates_to_length(monkeypatch):
    def evaluate_with_error(model, name, point):
        bound = 0.25 / int(point.get(planning.L, 1))
        return cf.Value(bound, bound / 300, "estimated")

    monkeypatch.setattr(planning, "evaluate", evaluate_with_error)
    result = cf.least_length("biased-coin", "p", "0.0101", {"p": "1/2"})
    assert (result.value, result.error, result.method) == (2451, 25, "estimated")
    assert "between 2427 and 2476" in result.notes[-1]


@pytest.mark.parametrize(("parameter", "sd"), [("z", 1), ("p", 0), ("p", "-1"), ("p", "q")])
def test_invalid_arguments_are_rejected(parameter, sd):
    with pytest.raises(cf.ModelError):
        cf.least_length("even", parameter, sd, {"p": "1/2"})
