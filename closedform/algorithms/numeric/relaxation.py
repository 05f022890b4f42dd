"""Geometric extrapolation, for a filter that forgets much faster than the hidden chain mixes.

If the filter forgets within τ symbols, a later term depends only on the hidden state τ symbols before:
f_(τ+k) = <start| T^k |g>, where g holds f_τ from each state. The sum over k is then a geometric series.
"""

from dataclasses import replace

import numpy as np

from closedform.algorithms.numeric.collocation import ORDERS, estimate_by_collocation
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.term_weights import (
    UNIT_ROUNDOFF,
    NumericRequest,
    NumericResult,
    compute_entry_scales,
)
from closedform.quantities.metadata import Aggregation
from closedform.representations.dense import FloatArray

MEMORY_LENGTHS = (64, 256, 1024)


def estimate_by_relaxation(chain: ChainAnalysis, request: NumericRequest) -> NumericResult | None:
    """Extrapolate from collocation on the first τ symbols. Return None if inapplicable or not converged."""
    if (
        request.aggregation in (Aggregation.RATE, Aggregation.TRANSIENT)
        or len(chain.T) not in ORDERS
        or chain.has_periodic_start
        or chain.period > 1
    ):
        return None
    if len(chain.classes[0].states) < len(chain.T) or not chain.is_observable:
        return None
    subrequest = replace(request, work_multiplier=request.work_multiplier / 3)
    rate = estimate_by_collocation(
        ChainAnalysis(chain.limiting_arrays), replace(subrequest, aggregation=Aggregation.RATE, length=None)
    )
    results = []
    for memory in MEMORY_LENGTHS:
        if rate is None or (request.length is not None and request.length <= memory):
            break
        outcome = _extrapolate(chain, subrequest, rate, memory)
        if outcome is None:
            break
        results.append(outcome[0])
        if outcome[1] or outcome[0].has_digits(request.digits):
            break
    return min(results, key=lambda result: result.max_error, default=None)


def _extrapolate(
    chain: ChainAnalysis, request: NumericRequest, rate: NumericResult, memory: int
) -> tuple[NumericResult, bool] | None:
    """Return the result for τ = `memory`, and whether truncation at τ is below the other errors."""
    arrays, pi = chain.arrays, chain.limiting_arrays.initial_vector
    conditioned_models = [
        replace(arrays, initial_vector=row, initial_gradients=0 * arrays.initial_gradients)
        for row in np.eye(len(pi))
    ]
    subresults = [
        estimate_by_collocation(
            ChainAnalysis(each), replace(request, aggregation=Aggregation.INCREMENT, length=memory)
        )
        for each in conditioned_models
    ]
    subresults.append(
        estimate_by_collocation(chain, replace(request, aggregation=Aggregation.BLOCK, length=memory))
    )
    parts = [part for part in [*subresults, rate] if part is not None]
    if len(parts) <= len(subresults):
        return None
    values, errors = np.array([part.value for part in parts]), np.array([part.error for part in parts])
    weights, condition = _compute_weights(chain, request, memory)
    scale = compute_entry_scales(np.abs(np.diagonal(values[:-2, 0], axis1=1, axis2=2)).max(axis=0))
    # The stationary mean of g is the rate, up to the initial state's remaining effect after τ symbols.
    memory_effect = np.abs(np.tensordot(pi, values[:-2], 1) - rate.value)
    is_converged = bool((memory_effect <= np.tensordot(pi, errors[:-2], 1) + rate.error).all())
    relative_error = 4 * (memory_effect / scale).max() / pi.min() + condition * UNIT_ROUNDOFF
    amplification = np.abs(weights[:-2]).sum() + (
        1 if request.aggregation is Aggregation.INCREMENT else memory
    )
    error = np.tensordot(np.abs(weights), errors, 1) + amplification * relative_error * scale
    note = (
        f"Collocation on {memory} symbols, then the hidden chain's decay; the error is measured convergence."
    )
    return NumericResult(np.tensordot(weights, values, 1), error, "estimated", (note,)), is_converged


def _compute_weights(chain: ChainAnalysis, request: NumericRequest, memory: int) -> tuple[FloatArray, float]:
    """Return the weights of g, of the sum of the first τ terms and of the rate, and a condition number."""
    pi, length = chain.limiting_arrays.initial_vector, request.length
    decay, offset = chain.T - pi, chain.arrays.initial_vector - pi
    inverse = np.linalg.inv(np.eye(len(pi)) - decay)
    final_offset = 0 * offset if length is None else offset @ np.linalg.matrix_power(decay, length - memory)
    if request.aggregation is Aggregation.INCREMENT:
        weights = [*final_offset, 0, 1]
    else:
        weights = [*(offset - final_offset) @ decay @ inverse, 1, (request.last_term or 0) - memory]
    return np.array(weights), 16 * float(np.abs(inverse).sum())
