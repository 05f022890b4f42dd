"""Each algorithm alone, with a small work budget, against exactly known values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from closedform.algorithms.numeric import simulation
from closedform.algorithms.numeric.collocation import estimate_by_collocation
from closedform.algorithms.numeric.filtering import remove_gradients
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.relaxation import estimate_by_relaxation
from closedform.algorithms.numeric.simulation import estimate_by_simulation
from closedform.algorithms.numeric.term_weights import NumericRequest
from closedform.algorithms.numeric.word_sum import sum_over_words
from closedform.quantities.table import QUANTITIES
from tests import array_models as models
from tests.array_models import build_arrays, compute_block_references, load_sample

seeds = st.integers(0, 10**6)


def run_algorithm(algorithm, arrays, quantity, work_multiplier, length=None, seed=0):
    analysis = ChainAnalysis(arrays if QUANTITIES[quantity].needs_gradients else remove_gradients(arrays))
    with np.errstate(all="ignore"):
        return algorithm(
            analysis,
            NumericRequest(
                QUANTITIES[quantity].aggregation, length, 10, work_multiplier, seed, analysis.period
            ),
        )


def compute_error_ratios(result, expected):
    """Return each entry's distance from `expected`, in units of the reported error."""
    return np.abs(result.value[0] - expected) / (result.error[0] + 1e-14 * np.abs(expected).max())


def build_reversed_unifilar(seed, size, concentration=2):
    """Return a time-reversed unifilar machine, which is not unifilar, and its unchanged rates."""
    machine = models.draw_unifilar(np.random.default_rng(seed), size, concentration=concentration)
    return build_arrays(*models.reverse_time(*machine)), models.compute_unifilar_rates(*machine)


@given(seeds, st.integers(1, 6), st.sampled_from([0.3, 2]), st.sampled_from([0.005, 0.05]))
def test_proved_bounds_contain_the_entropy_rate(seed, size, concentration, work_multiplier):
    arrays, expected = build_reversed_unifilar(seed, size, concentration)
    result = run_algorithm(sum_over_words, arrays, "h", work_multiplier)
    assert result.method == "bounded"
    assert compute_error_ratios(result, expected["h"]) <= 1


@settings(max_examples=10)
@given(seeds, st.sampled_from(["f", "eps", "E", "T"]))
def test_collocation_agrees_with_the_time_reversed_word_sum(seed, quantity):
    machine = models.draw_edges(np.random.default_rng(seed), np.ones((2, 2, 2)), concentration=3)
    forwards = run_algorithm(estimate_by_collocation, build_arrays(*machine), quantity, 1)
    backwards = run_algorithm(sum_over_words, build_arrays(*models.reverse_time(*machine)), quantity, 0.1)
    assert np.all(np.abs(forwards.value - backwards.value) <= forwards.error + backwards.error)
    assert forwards.max_error < 1e-9


@pytest.mark.parametrize("size", [2, 3])
def test_collocation_from_any_start_is_the_sum_over_words(size):
    rng = np.random.default_rng(size)
    start = np.full(size, 1 / size)
    machine = models.draw_edges(rng, np.ones((2, size, size)), concentration=3)
    arrays = build_arrays(*machine, start, np.eye(size)[:2] - start)
    for quantity, expected in compute_block_references(arrays, 12).items():
        result = run_algorithm(estimate_by_collocation, arrays, quantity, 1, length=12)
        assert compute_error_ratios(result, expected).max() <= 1
        assert result.has_digits(9)


def test_collocation_error_covers_beliefs_on_the_boundary():
    cases = [build_reversed_unifilar(seed, 2 + seed % 2) for seed in range(24)]
    results = [
        (run_algorithm(estimate_by_collocation, arrays, "h", 0.05), expected["h"])
        for arrays, expected in cases
    ]
    scores = [compute_error_ratios(result, expected) for result, expected in results if result]
    assert len(scores) > 4
    assert max(scores) <= 1


def test_collocation_error_covers_an_unresolved_boundary_layer():
    shape = [[6e-2, 2e-2, 0.4], [0.15, 0.98, 0.27], [0.79, 7e-5, 0.33]]
    rng = np.random.default_rng(3)
    chain = models.draw_markov_chain(rng, 3, concentration=50, shape=np.transpose(shape))
    result = run_algorithm(
        estimate_by_collocation, build_arrays(*models.change_state_basis(rng, *chain)), "f", 0.3
    )
    assert compute_error_ratios(result, models.compute_markov_limits(*chain)["f"]).max() <= 1


def test_standard_errors_have_nominal_coverage():
    scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        chain = models.draw_markov_chain(rng, 3, concentration=3)
        arrays, expected = (
            build_arrays(*models.change_state_basis(rng, *chain)),
            models.compute_markov_limits(*chain),
        )
        for quantity in ("f", "eps", "E"):
            scores.append(
                compute_error_ratios(
                    run_algorithm(estimate_by_simulation, arrays, quantity, 0.01, seed=seed),
                    expected[quantity],
                )[0, 0]
            )
        arrays, expected = build_reversed_unifilar(seed, 3, concentration=5)
        if result := run_algorithm(estimate_by_simulation, arrays, "f", 0.02, seed=seed):
            scores.append(compute_error_ratios(result, expected["f"])[0, 0])
    assert len(scores) >= 3 * 20 + 15, "simulation declined too many of the 20 time-reversed models"
    assert 0.55 < np.mean(np.array(scores) < 1) < 0.88
    assert max(scores) < 4


@pytest.mark.parametrize(("quantity", "length"), [("eps", None), ("T", None), ("F_L", 10**15), ("h_L", 3)])
def test_simulation_from_a_start_that_is_not_stationary(quantity, length):
    stationary_arrays = load_sample("noisy-markov", p="1/5", e="1/10")
    arrays = build_arrays(
        stationary_arrays.matrices, stationary_arrays.gradients, [0.9, 0.1], [[1, -1], [0, 0]]
    )
    expected = run_algorithm(estimate_by_collocation, arrays, quantity, 1, length).value[0]
    result = run_algorithm(estimate_by_simulation, arrays, quantity, 0.1, length)
    assert compute_error_ratios(result, expected).max() < 4
    assert result.max_error < 0.2 * np.abs(expected).max()


def test_edges_too_rare_to_sample_widen_the_error():
    chain = models.draw_markov_chain(np.random.default_rng(0), 2, 1, shape=np.array([[1, 1e-9], [1e-9, 1]]))
    scaled_chain = chain[0], chain[1] * 1e5
    result = run_algorithm(estimate_by_simulation, build_arrays(*scaled_chain), "E", 0.01)
    assert compute_error_ratios(result, models.compute_markov_limits(*scaled_chain)["E"]) < 4
    assert (
        "too rare" in run_algorithm(estimate_by_simulation, build_arrays(*scaled_chain), "f", 0.01).notes[-1]
    )


def test_a_seed_fixes_the_result_on_any_number_of_threads(monkeypatch):
    arrays, values = load_sample("sns", p="1/2", q="1/3"), []
    for threads, seed in [(1, 5), (4, 5), (4, 6)]:
        monkeypatch.setattr(simulation.os, "cpu_count", lambda threads=threads: threads)
        values.append(run_algorithm(estimate_by_simulation, arrays, "f", 0.01, seed=seed).value)
    assert np.array_equal(values[0], values[1])
    assert not np.array_equal(values[0], values[2])


@pytest.mark.parametrize(("quantity", "length"), [("eps", None), ("E_L", 400), ("F_L", 10**9), ("f_L", 300)])
def test_relaxation_matches_collocation_on_a_slowly_mixing_chain(quantity, length):
    machine = models.draw_edges(
        np.random.default_rng(1), 1 + 10 * np.array([np.diag([8, 1]), np.diag([1, 8])]), 1, 9
    )
    arrays = build_arrays(*machine, [0.9, 0.1], [[1, -1]])
    relaxed, iterated = (
        run_algorithm(estimate_by_relaxation, arrays, quantity, 1, length),
        run_algorithm(estimate_by_collocation, arrays, quantity, 2, length),
    )
    assert np.all(np.abs(relaxed.value - iterated.value) <= relaxed.error + iterated.error)
    assert relaxed.has_digits(7)
    assert iterated.has_digits(4)


@pytest.mark.parametrize(
    "algorithm", [estimate_by_collocation, estimate_by_relaxation, sum_over_words, estimate_by_simulation]
)
@pytest.mark.parametrize("quantity", ["eps", "E"])
@pytest.mark.parametrize("q", ["0.50000001", "0.500000000000001"])
def test_algorithm_declines_a_filter_that_forgets_too_slowly(algorithm, quantity, q):
    stationary_arrays = load_sample("parity", p="1/2", q=q)
    arrays = (
        build_arrays(stationary_arrays.matrices, stationary_arrays.gradients, [0.9, 0.1])
        if algorithm is estimate_by_relaxation
        else stationary_arrays
    )
    assert run_algorithm(algorithm, arrays, quantity, 0.05) is None


@pytest.mark.parametrize("algorithm", [estimate_by_collocation, estimate_by_relaxation])
def test_algorithm_declines_more_than_three_states(algorithm):
    machine = models.draw_edges(np.random.default_rng(0), np.ones((2, 4, 4)))
    assert run_algorithm(algorithm, build_arrays(*machine, np.eye(4)[0]), "E", 1) is None


@pytest.mark.parametrize(
    "matrices",
    [
        pytest.param([[[0, 0.3], [0.6, 0]], [[0, 0.7], [0.4, 0]]], id="periodic"),
        pytest.param([[[0.2, 0.1], [0, 0.6]], [[0.6, 0.1], [0, 0.4]]], id="transient"),
        pytest.param([[[0.375, 0.125], [0.25, 0.25]]] * 2, id="indistinguishable"),
    ],
)
def test_relaxation_declines_a_chain_outside_its_precondition(matrices):
    assert run_algorithm(estimate_by_relaxation, build_arrays(matrices, start=[1, 0]), "E", 1) is None


@pytest.mark.parametrize("algorithm", [estimate_by_collocation, sum_over_words, estimate_by_simulation])
def test_algorithm_declines_a_start_that_relaxes_too_slowly(algorithm):
    transition, emissions = np.array([[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]]), np.array([[0.9, 0.3], [0.1, 0.7]])
    assert (
        run_algorithm(algorithm, build_arrays(emissions[:, :, None] * transition, start=[1, 0]), "E", 0.05)
        is None
    )
