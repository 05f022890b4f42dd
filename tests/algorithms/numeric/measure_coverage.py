"""Measure how often each algorithm's error covers the reference value on models with rare edges.

Usage: python -m tests.algorithms.numeric.measure_coverage FIRST_SEED LAST_SEED [ALGORITHM ...]
"""

import sys

import numpy as np

from closedform.algorithms.numeric.collocation import estimate_by_collocation
from closedform.algorithms.numeric.filtering import remove_gradients
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.relaxation import estimate_by_relaxation
from closedform.algorithms.numeric.simulation import estimate_by_simulation
from closedform.algorithms.numeric.term_weights import NumericRequest
from closedform.algorithms.numeric.word_sum import sum_over_words
from closedform.quantities.table import QUANTITIES
from tests.algorithms.numeric.rare_models import draw_case

ALGORITHMS = {
    "collocation": (estimate_by_collocation, 0.05),
    "relaxation": (estimate_by_relaxation, 0.3),
    "word_sum": (sum_over_words, 0.03),
    "simulation": (estimate_by_simulation, 0.01),
}


def compute_deviations(algorithm_name, seed):
    """Return each quantity's distance from its reference value in units of its error, or None if declined."""
    algorithm, work_multiplier = ALGORITHMS[algorithm_name]
    case, deviations = draw_case(seed), {}
    for quantity, expected in case.expected.items():
        analysis = ChainAnalysis(
            case.arrays if QUANTITIES[quantity].needs_gradients else remove_gradients(case.arrays)
        )
        request = NumericRequest(
            QUANTITIES[quantity].aggregation, case.length, 10, work_multiplier, seed, analysis.period
        )
        with np.errstate(all="ignore"):
            result = algorithm(analysis, request)
        deviations[quantity] = None
        if result is not None and np.isfinite([result.value, result.error]).all():
            reference_error = 1e-14 * (np.abs(expected).max() + (not QUANTITIES[quantity].needs_gradients))
            distance = np.abs(result.value[0] - expected) / (result.error[0] + reference_error)
            deviations[quantity] = float(distance.max())
    return deviations


def print_coverage(algorithm_name, seeds):
    results = {
        (seed, quantity): deviation
        for seed in seeds
        for quantity, deviation in compute_deviations(algorithm_name, seed).items()
    }
    returned = {key: deviation for key, deviation in results.items() if deviation is not None}
    counts = [sum(deviation <= limit for deviation in returned.values()) for limit in (1, 2, 4)]
    print(f"{algorithm_name}: {len(returned)} of {len(results)} values; within 1, 2 and 4 errors: {counts}")
    limit = 4 if algorithm_name == "simulation" else 1
    print(
        {key: float(f"{deviation:.2g}") for key, deviation in returned.items() if deviation > limit},
        flush=True,
    )


if __name__ == "__main__":
    for name in sys.argv[3:] or ALGORITHMS:
        print_coverage(name, range(int(sys.argv[1]), int(sys.argv[2]) + 1))
