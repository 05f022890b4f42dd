import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.algorithms.numeric.filtering import remove_gradients
from closedform.algorithms.numeric.problems import create_problem, solve_problem
from closedform.engine.dispatch import solve_request
from closedform.errors import ModelError, NoFormula, NoLimit, TooLarge
from closedform.quantities.request import VALUE_KINDS, Request
from closedform.quantities.table import QUANTITIES
from closedform.results.value import Value
from tests import array_models as models
from tests.array_models import build_arrays, build_from_edges, compute_block_references, load_sample
from tests.float_requests import estimate_from_arrays

REFERENCE = json.loads((Path(__file__).parents[2] / "reference.json").read_text())
seeds = st.integers(0, 10**6)


def parse_floats(text):
    return np.vectorize(lambda each: float(sympy.sympify(each)))(text)


def assert_matches(result, expected, precision=1e-7, reference_error=1e-14):
    """Assert that a small error covers `expected`, whose own rounding error is `reference_error`."""
    size = max(1, np.abs(expected).max())
    assert np.all(np.abs(result.value - expected) <= result.errors + reference_error * size)
    assert result.error <= precision * size


def estimate_cesaro_mean(arrays, name):
    """The mean of an oscillating excess has no quantity, so it is read from the sub-request's result."""
    request = Request(Value, VALUE_KINDS, None, QUANTITIES[name])
    arrays = arrays if request.quantity.needs_gradients else remove_gradients(arrays)
    with np.errstate(all="ignore"):
        return solve_problem(create_problem(arrays, request), request, solve_request)


def get_case_id(case):
    return case.get("model", case.get("name"))


@pytest.mark.parametrize("case", REFERENCE["finite_length"], ids=get_case_id)
def test_reference_values_at_finite_length(case):
    arrays = load_sample(case["model"], **case["at"])
    for quantity in ("F_L", "H_L"):
        for length, expected_text in case[quantity].items():
            assert_matches(
                estimate_from_arrays(arrays, quantity, length=int(length)), parse_floats(expected_text), 1e-10
            )


@pytest.mark.parametrize(
    "case",
    [case for case in REFERENCE["limits"] if "f" in case and case["model"] != "parentheses"],
    ids=get_case_id,
)
def test_reference_limits(case):
    for quantity in ("f", "eps"):
        assert_matches(
            estimate_from_arrays(load_sample(case["model"], **case["at"]), quantity, digits=8),
            parse_floats(case[quantity]),
        )


@pytest.mark.parametrize("case", REFERENCE["structure"], ids=get_case_id)
def test_reference_entropies(case):
    arrays = build_from_edges(case["edges"], case["at"])
    for quantity in ("h", "E", "T"):
        assert_matches(
            estimate_from_arrays(arrays, quantity, digits=7), parse_floats(case["values"][quantity])
        )


@pytest.mark.parametrize(
    "case",
    [case for case in REFERENCE["geometry"] if case["h"][1] < 1e-9 and "s" not in case["at"]],
    ids=get_case_id,
)
def test_reference_entropy_rates_of_three_states(case):
    assert_matches(
        estimate_from_arrays(load_sample(case["model"], **case["at"]), "h"),
        case["h"][0],
        1e-10,
        reference_error=case["h"][1],
    )


def test_noisy_markov_to_ten_digits():
    (case,) = (case for case in REFERENCE["limits"] if case["model"] == "noisy-markov")
    arrays = load_sample("noisy-markov", **case["at"])
    for quantity, key in [("f", "f_pp"), ("eps", "eps_pp"), ("h", "h"), ("E", "E")]:
        result = estimate_from_arrays(arrays, quantity)
        assert abs(np.ravel(result.value)[0] - float(case[key])) <= np.ravel(result.errors)[0] + 1e-13
        assert result.error < 1e-10 * np.abs(result.value).max()


def test_sns_at_degenerate_eigenvalues():
    arrays = load_sample("sns", p="1/2", q="1/2")
    assert_matches(estimate_from_arrays(arrays, "f"), np.ones((2, 2)))
    assert_matches(estimate_from_arrays(arrays, "eps"), np.full((2, 2), 4 * np.log(2) - 4))


@given(seeds, st.integers(1, 5), st.integers(1, 8))
def test_totals_and_terms_are_sums_over_words(seed, size, length):
    rng = np.random.default_rng(seed)
    shape = (rng.random((2, size, size)) < 0.4) + np.eye(size)[rng.integers(0, size, size)] * [
        [[1]],
        [[0]],
    ]
    start, scores = rng.dirichlet(np.ones(size)), rng.normal(size=(2, size))
    arrays = build_arrays(*models.draw_edges(rng, shape), start, start * (scores - (scores @ start)[:, None]))
    current, previous = compute_block_references(arrays, length), compute_block_references(arrays, length - 1)
    for total, term in [("F_L", "f_L"), ("H_L", "h_L")]:
        assert_matches(estimate_from_arrays(arrays, total, length=length), current[total], 1e-10)
        assert_matches(
            estimate_from_arrays(arrays, term, length=length), current[total] - previous[total], 1e-10
        )


@settings(max_examples=8)
@given(seeds, st.integers(2, 5))
def test_values_are_invariant_under_a_change_of_state_basis(seed, size):
    rng = np.random.default_rng(seed)
    chain = models.draw_markov_chain(rng, size, concentration=3)
    arrays, expected = (
        build_arrays(*models.change_state_basis(rng, *chain)),
        models.compute_markov_limits(*chain),
    )
    for quantity, value in expected.items():
        assert_matches(estimate_from_arrays(arrays, quantity), value)
    assert_matches(
        estimate_from_arrays(arrays, "F_L", length=10**15), 10**15 * expected["f"] + expected["eps"]
    )
    assert_matches(estimate_from_arrays(arrays, "E_L", length=10**15), expected["E"])


class TestMixtures:
    def test_two_coins(self):
        arrays = load_sample("two-coins", q="1/3", p1="1/3", p2="1/2")
        assert_matches(estimate_from_arrays(arrays, "f"), np.diag([0, 3 / 2, 8 / 3]))
        assert_matches(estimate_from_arrays(arrays, "eps"), np.diag([9 / 2, 0, 0]))
        assert_matches(estimate_from_arrays(arrays, "eps_L", length=10**12), np.diag([9 / 2, 0, 0]))
        assert_matches(estimate_from_arrays(arrays, "E"), np.log2(3) - 2 / 3)
        (case,) = (case for case in REFERENCE["limits"] if case["model"] == "two-coins")
        f_250 = estimate_from_arrays(arrays, "f_L", length=250).value
        assert np.allclose(np.diag(f_250), parse_floats(case["diagonal of f_250"]), rtol=0, atol=1e-7)
        expected = compute_block_references(arrays, 6)["F_L"] - 6 * np.diag([0, 3 / 2, 8 / 3])
        assert_matches(estimate_from_arrays(arrays, "eps_L", length=6), expected)

    def test_equal_coins_are_one_process(self):
        arrays = load_sample("two-coins", q="1/3", p1="1/2", p2="1/2")
        assert_matches(estimate_from_arrays(arrays, "f"), 4 * np.outer([0, 1 / 3, 2 / 3], [0, 1 / 3, 2 / 3]))
        assert_matches(estimate_from_arrays(arrays, "eps"), np.zeros((3, 3)))
        assert_matches(estimate_from_arrays(arrays, "E"), 0)

    def test_nearly_equal_coins_are_distinguishable_only_in_the_limit(self):
        arrays = load_sample("two-coins", q="1/2", p1="0.500000001", p2="1/2")
        assert_matches(estimate_from_arrays(arrays, "f"), np.diag([0, 2, 2]))
        assert_matches(estimate_from_arrays(arrays, "E"), 1)
        assert_matches(
            estimate_from_arrays(arrays, "f_L", length=40),
            np.outer([0, 1, 1], [0, 1, 1]),
            reference_error=1e-8,
        )

    @pytest.mark.parametrize("start", ["S", {"S": "r", "A": "1 - r"}])
    def test_transient_states_with_a_periodic_and_an_iid_class(self, start):
        edges = [
            *[("S", 0, "S", "r/8"), ("S", 0, "A", "p*(1 - r/8)"), ("S", 1, "C", "(1 - p)*(1 - r/8)")],
            *[("A", 0, "B", "p"), ("A", 1, "B", "1 - p"), ("B", 2, "A", "1")],
            *[("C", 0, "C", "r"), ("C", 1, "C", "1 - r")],
        ]
        arrays = build_from_edges(edges, {"p": "1/3", "r": "1/100"}, start)
        sums = [compute_block_references(arrays, length) for length in (9, 10, 11)]
        for total, rate, excess in [("F_L", "f", "eps"), ("H_L", "h", "E")]:
            mean = (sums[2][total] - sums[0][total]) / 2
            assert_matches(estimate_from_arrays(arrays, f"{rate}_cesaro"), mean, reference_error=1e-12)
            expected = (sums[1][total] + sums[2][total] - 21 * mean) / 2
            assert_matches(estimate_cesaro_mean(arrays, excess), expected, reference_error=1e-11)


class TestPeriodicChains:
    def test_an_oscillation_has_no_limit(self):
        arrays = load_sample("period-two", p="1/2")
        for quantity in ("f", "eps", "h", "E", "T"):
            with pytest.raises(NoLimit, match="cesaro"):
                estimate_from_arrays(arrays, quantity)
        # F_L is 4, 4, 8, 8, ... and H_L is 1, 1, 2, 2, ...
        for quantity, mean in {"f": 2, "eps": 1, "h": 1 / 2, "E": 1 / 4, "T": 1 / 8}.items():
            assert_matches(estimate_cesaro_mean(arrays, quantity), mean)
        assert_matches(estimate_from_arrays(arrays, "f_L", length=10**15 - 1), 4)
        assert_matches(estimate_from_arrays(arrays, "f_L", length=10**15), 0)
        assert_matches(estimate_from_arrays(arrays, "H_L", length=1001), 501)

    @pytest.mark.parametrize(("q", "E", "f"), [("1/2", 0, np.ones((2, 2))), ("0.500001", 1, np.diag([2, 2]))])
    def test_phases_contribute_only_if_distinguishable(self, q, E, f):
        edges = [("A", 0, "B", "p"), ("A", 1, "B", "1 - p"), ("B", 0, "A", "q"), ("B", 1, "A", "1 - q")]
        arrays = build_from_edges(edges, {"p": "1/2", "q": q})
        assert_matches(estimate_from_arrays(arrays, "E"), E)
        assert_matches(estimate_from_arrays(arrays, "f"), f, reference_error=1e-11)

    def test_a_known_phase_need_not_oscillate(self):
        edges = [("A", 0, "B", "p"), ("A", 1, "B", "1 - p"), ("B", 2, "A", "p"), ("B", 3, "A", "1 - p")]
        assert_matches(estimate_from_arrays(build_from_edges(edges, {"p": "1/2"}, "A"), "f"), 4)


class TestSlowForgetting:
    def test_rate_without_synchronization(self):
        assert_matches(estimate_from_arrays(load_sample("parity", p="1/2", q="1/2"), "f"), np.ones((2, 2)))

    @pytest.mark.parametrize("quantity", ["f", "E"])
    def test_slow_synchronization_is_declined(self, quantity, monkeypatch):
        for module_name in ("collocation", "word_sum", "simulation"):
            module = import_module(f"closedform.algorithms.numeric.{module_name}")
            monkeypatch.setattr(module, "WORK_BUDGET", module.WORK_BUDGET / 10)
        with pytest.raises(NoFormula, match="too slowly"):
            estimate_from_arrays(load_sample("parity", p="1/2", q="0.50000001"), quantity)


class TestBoundary:
    def test_a_word_that_vanishes_has_infinite_information(self):
        coin = build_arrays([[[1]], [[0]]], [[[[-1]], [[1]]]])
        with pytest.raises(NoLimit, match="infinite"):
            estimate_from_arrays(coin, "F_L", length=2)
        with pytest.raises(NoFormula, match="vanishes"):
            estimate_from_arrays(coin, "f")
        assert_matches(estimate_from_arrays(coin, "h"), 0)

    def test_an_edge_can_vanish_while_no_word_does(self):
        arrays = load_sample("noisy-markov", p="1/5", e="0")
        assert_matches(
            estimate_from_arrays(arrays, "f"),
            compute_block_references(arrays, 7)["F_L"] - compute_block_references(arrays, 6)["F_L"],
        )


def test_result_is_covariant_under_parameter_scaling():
    arrays = load_sample("sns", p="1/2", q="1/3")
    units = np.array([1e-20, 1e9])
    scaled = estimate_from_arrays(
        build_arrays(arrays.matrices, arrays.gradients * units[:, None, None, None]), "f"
    )
    assert np.allclose(
        scaled.value / np.outer(units, units), estimate_from_arrays(arrays, "f").value, rtol=1e-9
    )


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_information_outside_the_float_range_raises_too_large(unit):
    arrays = load_sample("sns", p="1/2", q="1/3")
    with pytest.raises(TooLarge, match="Rescale"):
        estimate_from_arrays(build_arrays(arrays.matrices, arrays.gradients * unit, [1, 0]), "f")


def test_a_note_counts_the_digits_when_too_few_are_reached():
    result = estimate_from_arrays(load_sample("noisy-markov", p="1/5", e="1/10"), "h", digits=30)
    assert f"Reached {int(np.log10(result.value / result.error))} of 30 digits." in result.notes


@pytest.mark.parametrize(
    ("quantity", "options"),
    [("f_L", {"length": 0}), ("H_L", {"length": 10**16})],
)
def test_length_out_of_range_is_rejected(quantity, options):
    with pytest.raises(ModelError):
        estimate_from_arrays(load_sample("even", p="1/2"), quantity, **options)


@pytest.mark.parametrize("algorithm", ["collocation", "word_sum", "simulation"])
def test_selected_algorithm_computes_and_names_the_value(algorithm):
    (case,) = (case for case in REFERENCE["limits"] if case["model"] == "noisy-markov")
    result = cf.evaluate("noisy-markov", "h", case["at"], algorithm=algorithm, digits=3)
    assert result.algorithm == algorithm
    assert abs(result.value - float(case["h"])) <= 4 * result.error + 1e-13


def test_relaxation_can_be_selected():
    arrays = build_arrays(load_sample("noisy-markov", p="1/5", e="1/10").matrices, start=[0.9, 0.1])
    result, expected = (
        estimate_from_arrays(arrays, "E", algorithm=name) for name in ("relaxation", "word_sum")
    )
    assert result.algorithm == "relaxation"
    assert abs(result.value - expected.value) <= result.error + expected.error


@pytest.mark.parametrize("algorithm", ["numeric", "mixture", "word_sum"])
def test_non_ergodic_value_names_the_mixture_algorithm(algorithm):
    result = cf.evaluate("two-coins", "E", {"q": "1/3", "p1": "1/3", "p2": "1/2"}, algorithm=algorithm)
    assert result.algorithm == "mixture"
    assert_matches(result, np.log2(3) - 2 / 3)


@pytest.mark.parametrize(("algorithm", "message"), [("mixture", "Select one of"), ("relaxation", "start")])
def test_selected_algorithm_declines_a_stationary_ergodic_model(algorithm, message):
    with pytest.raises(NoFormula, match=message):
        cf.evaluate("noisy-markov", "E", {"p": "1/5", "e": "1/10"}, algorithm=algorithm)


def test_collocation_loads_neither_numba_nor_scipy():
    script = """
import sys, numpy as np
from closedform.representations.dense import DenseRepresentation
from tests.float_requests import estimate_from_arrays
T = np.array([[[.7, .1], [.1, .1]], [[.1, .1], [.1, .7]]])
arrays = DenseRepresentation(T, np.zeros((0, 2, 2, 2)), np.full(2, .5), np.zeros((0, 2)), True)
estimate_from_arrays(arrays, "E")
print({"numba", "scipy"} & set(sys.modules))
"""
    assert (
        subprocess.check_output(
            [sys.executable, "-c", script], text=True, cwd=Path(__file__).parents[3]
        ).strip()
        == "set()"
    )


def test_a_belief_that_underflows_is_not_a_boundary():
    """A run of zeros drives a belief below 1e-308. Each symbol has information 1/(p(1 - p))."""
    edges = [("A", 0, "A", "p"), ("A", 2, "A", "1 - p"), ("B", 0, "B", "1 - p"), ("B", 1, "B", "p")]
    arrays = build_from_edges(edges, {"p": "1e-50"}, start={"A": "1/2", "B": "1/2"})
    assert estimate_from_arrays(arrays, "F_L", length=10).value == pytest.approx(10e50)
