"""A non-ergodic model's quantity, from one sub-request for each of its parts."""

import math
from dataclasses import replace

import numpy as np

from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.problems import (
    FloatProblem,
    FloatValue,
    MixtureProblem,
    create_problem,
    prepare_problem,
    solve_problem,
)
from closedform.algorithms.numeric.term_weights import UNIT_ROUNDOFF, NumericResult
from closedform.errors import NotApplicable
from closedform.quantities.algorithm import Solver
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request


def sum_parts(mixture: MixtureProblem, request: Request, solve: Solver) -> FloatValue | NotApplicable:
    """Return the weighted sum (Riechers 2023, Eq. 64). A block quantity adds the measure of the weights."""
    parts, chain = mixture.parts, mixture.combined.chain
    request = replace(request, work_multiplier=request.work_multiplier / math.sqrt(len(parts)))
    part_results = []
    for part in parts:
        problem = replace(mixture.combined, chain=ChainAnalysis(part.arrays), period=part.period)
        result = solve_problem(prepare_problem(problem, request), request, solve)
        if isinstance(result, NotApplicable):
            return result
        part_results.append(result.numeric_result)
    weights = np.array([part.weight for part in parts])
    weights /= weights.sum()
    value = np.tensordot(weights, [numeric_result.value for numeric_result in part_results], 1)
    error = np.tensordot(weights, [numeric_result.error for numeric_result in part_results], 1)
    if request.aggregation in (Aggregation.BLOCK, Aggregation.BLOCK_EXCESS, Aggregation.EXCESS):
        value[0] += mixture.weight_term
    n, symbol_count = len(chain.T), len(chain.arrays.matrices)
    error += 4 * n * n * (n + symbol_count + 4) * UNIT_ROUNDOFF * np.abs(value).max()
    notes = [note for numeric_result in part_results for note in numeric_result.notes][:3]
    notes.insert(0, f"A weighted sum over {len(parts)} closed classes or phases.")
    is_proved = request.aggregation is Aggregation.RATE and all(x.method == "bounded" for x in part_results)
    numeric_result = NumericResult(
        value, error, "bounded" if is_proved else "estimated", tuple(dict.fromkeys(notes))
    )
    return FloatValue.from_numeric_result(numeric_result)


def subtract_rate(problem: FloatProblem, request: Request, solve: Solver) -> FloatValue | NotApplicable:
    """Return the block excess as the block quantity of the whole model, minus L times its rate."""
    assert request.length is not None
    block_request = replace(request.create_value_request(Aggregation.BLOCK), algorithm=request.algorithm)
    block = solve_problem(replace(problem, may_oscillate=False), block_request, solve)
    if isinstance(block, NotApplicable):
        return block
    rate_request = replace(
        request.create_value_request(Aggregation.RATE), algorithm=request.algorithm, seed=request.seed + 1
    )
    rate = solve_problem(create_problem(problem.chain.arrays, rate_request), rate_request, solve)
    if isinstance(rate, NotApplicable):
        return rate
    value, error = rate.numeric_result.value.copy(), rate.numeric_result.error.copy()
    value[0] = block.value - request.length * rate.value
    error[0] = block.errors + request.length * rate.errors
    notes = tuple(dict.fromkeys(block.notes + rate.notes))
    return FloatValue.from_numeric_result(NumericResult(value, error, "estimated", notes))
