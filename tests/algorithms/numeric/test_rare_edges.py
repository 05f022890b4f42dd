"""Each algorithm's error covers the reference value where edges or states are rare."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from closedform.algorithms.numeric.collocation import estimate_by_collocation
from closedform.algorithms.numeric.simulation import estimate_by_simulation
from closedform.algorithms.numeric.word_sum import sum_over_words
from tests import array_models as models
from tests.algorithms.numeric.measure_coverage import ALGORITHMS, compute_deviations
from tests.algorithms.numeric.test_algorithms import compute_error_ratios, run_algorithm
from tests.array_models import build_arrays, build_from_edges, compute_block_references

APPLICABLE_SEED = 69  # a model for which no algorithm declines every quantity


@pytest.mark.parametrize("algorithm_name", ALGORITHMS)
def test_error_covers_reference_value(algorithm_name):
    all_deviations = []

    @settings(max_examples=6)
    @given(st.integers(0, 10**6))
    @example(APPLICABLE_SEED)
    def check_coverage(seed):
        deviations = [each for each in compute_deviations(algorithm_name, seed).values() if each is not None]
        assert all(each <= (4 if algorithm_name == "simulation" else 1) for each in deviations)
        all_deviations.extend(deviations)

    check_coverage()
    assert all_deviations


def test_collocation_error_covers_rounding_that_all_orders_share():
    edges = [("A", 0, "A", "1 - p**2"), ("A", 0, "B", "p**2"), ("B", 1, "A", "3/5"), ("B", 1, "B", "2/5")]
    arrays = build_from_edges(edges, {"p": "1e-4"})
    expected = models.compute_markov_limits(arrays.matrices, arrays.gradients)["f"]
    assert compute_error_ratios(run_algorithm(estimate_by_collocation, arrays, "f", 0.05), expected) <= 1


def test_collocation_declines_if_all_orders_miss_a_boundary_layer():
    """The first three orders agree on 0.158, which is 7% too large."""
    matrices = [[[0.169, 0.375], [3e-16, 9e-8]], [[0.142, 0.314], [3.3e-9, 1 - 9.33e-8]]]
    gradients = [[[[-0.222, -0.129], [-5.5e-12, 0]], [[0.015, 0.336], [-6e-5, 6e-5 + 5.5e-12]]]]
    assert run_algorithm(estimate_by_collocation, build_arrays(matrices, gradients), "f", 0.05) is None


@pytest.mark.parametrize("quantity", ["h", "f"])
def test_simulation_error_covers_a_rare_state_with_a_long_dwell_time(quantity):
    """No orbit enters the state B, but the expected number of uses of its edges is large."""
    edges = [("A", 0, "A", "1 - 1e-9"), ("A", 1, "B", "1e-9"), ("B", 0, "A", "1e-5")]
    edges += [("B", 1, "B", "p"), ("B", 2, "B", "1 - p - 1e-5")]
    arrays = build_from_edges(edges, {"p": "1/2"})
    expected = models.compute_unifilar_rates(arrays.matrices, arrays.gradients)[quantity]
    assert (
        compute_error_ratios(run_algorithm(estimate_by_simulation, arrays, quantity, 0.02, seed=2), expected)
        <= 2
    )


def test_word_sum_keeps_an_improbable_word_that_carries_information():
    edges = [("A", 0, "A", "1 - 1e-25"), ("A", 1, "B", "1e-25"), ("B", 0, "A", "1 - p"), ("B", 1, "B", "p")]
    arrays = build_from_edges(edges, {"p": "1e-20"}, "A")
    result = run_algorithm(sum_over_words, arrays, "F_L", 1, length=4)
    assert compute_error_ratios(result, compute_block_references(arrays, 4)["F_L"]) <= 1
    assert np.allclose(result.value, 3e-5, rtol=1e-9, atol=0)
