"""S of any unifilar model, as the sum over L of the mean entropy of the belief after L symbols.

The sum runs over the distinct beliefs that are not yet synchronized. Once they are too many, a random subset
with compensating weights replaces them. That is unbiased, so independent runs give a standard error.
"""

import math
from typing import NamedTuple

import numpy as np

from closedform.algorithms.numeric.filtering import compute_entropy
from closedform.algorithms.numeric.word_sum import STEP_OVERHEAD, WordDistribution
from closedform.errors import NotApplicable, Reason
from closedform.progress import track_progress
from closedform.representations.dense import DenseRepresentation
from closedform.representations.linear import LinearRepresentation
from closedform.results.value import DEFAULT_DIGITS, Value, count_digits

RUN_COUNT = 24
WORK_BUDGET = 1.5e6  # array elements in one run, which determines the number of beliefs
MAX_WORK_RATIO = 20  # of the work at which a run is abandoned to its budget
MIN_BELIEF_COUNT = 200
_TOLERANCE = 1e-14  # of the tail, relative to the sum


class _Run(NamedTuple):
    total: float
    error: float  # truncation and rounding
    length: int
    is_sampled: bool


def estimate_synchronization_information(
    causal_machine: LinearRepresentation, digits: int | None, seed: int
) -> Value | NotApplicable:
    arrays, rng = DenseRepresentation.from_machine(causal_machine), np.random.default_rng(seed)
    runs, belief_count = [], MIN_BELIEF_COUNT
    belief_cost = len(arrays.matrices) * (len(arrays.initial_vector) + 2)
    with track_progress("Summing over beliefs", RUN_COUNT + 1) as advance:
        for _ in range(RUN_COUNT + 1):  # the first run measures the length
            if (run := _sum_entropies(arrays, belief_count, rng)) is None:
                return NotApplicable(
                    Reason.WORK_LIMIT,
                    "The observer synchronizes too slowly to sum S within the work limit.",
                    "Choose a point at which the states' predictions differ more.",
                )
            runs.append(run)
            advance(1)
            if not run.is_sampled and len(runs) == 1:
                break
            belief_count = max(MIN_BELIEF_COUNT, int(WORK_BUDGET / (belief_cost * runs[0].length)))
    totals = [run.total for run in runs[1:] or runs]
    value, error = float(np.mean(totals)), max(run.error for run in runs)
    notes = [f"A sum over the beliefs up to length {runs[-1].length}; the error is measured convergence."]
    if runs[-1].is_sampled:
        error += float(np.std(totals, ddof=1)) / math.sqrt(RUN_COUNT)
        notes = [f"{RUN_COUNT} sums over sampled beliefs with seed {seed}; the error is one standard error."]
    if (digit_count := count_digits([value], [error])) < (digits := digits or DEFAULT_DIGITS):
        notes.append(f"Reached {math.floor(max(digit_count, 0))} of {digits} digits.")
    return Value(value, error, "estimated", tuple(notes))


def _sum_entropies(arrays: DenseRepresentation, belief_count: int, rng: np.random.Generator) -> _Run | None:
    """Sum until the tail is negligible, with about `belief_count` beliefs. Return None at the work limit."""
    words, terms, total, is_sampled = WordDistribution.from_start(arrays), [], 0.0, False
    budget = MAX_WORK_RATIO * WORK_BUDGET
    while (budget := budget - words.cost - STEP_OVERHEAD) > 0:
        entropies = compute_entropy(words.beliefs.T)
        terms.append(float(words.weights @ entropies))
        total += terms[-1]
        # An observer of a unifilar machine who knows the state never loses it.
        is_uncertain = np.count_nonzero(words.beliefs, axis=1) > 1
        rounding = 4 * words.rounding * (total + 1)
        if not is_uncertain.any():
            return _Run(total, rounding + _TOLERANCE * total, len(terms), is_sampled)
        lag = len(terms) // 4
        if lag > 1 and terms[-1] <= terms[-1 - lag] / 2:
            tail = 2 * lag * terms[-1]  # if each further `lag` terms halve it again
            if tail <= _TOLERANCE * total:
                return _Run(total, rounding + 10 * _TOLERANCE * total, len(terms), is_sampled)
        probabilities = is_uncertain.astype(float)
        if probabilities.sum() > belief_count:
            importance = words.weights * np.sqrt(np.abs(entropies) + 1e-30) * is_uncertain
            probabilities, is_sampled = np.minimum(importance * (belief_count / importance.sum()), 1), True
        # Systematic sampling keeps each belief with its probability.
        is_kept = np.diff(np.floor(np.cumsum(np.append(rng.random(), probabilities)))) > 0
        is_kept = (is_kept & (probabilities > 0)) | (probabilities == 1)
        words.weights = words.weights[is_kept] / probabilities[is_kept]
        words.beliefs, words.gradients = words.beliefs[is_kept], words.gradients[is_kept]
        words.extend_words()
    return None
