"""Preparation of a floating-point request, and conversion of its result to a Value."""

import math
from dataclasses import replace

import numpy as np

from closedform import limits
from closedform.algorithms.finite_msp.closed_forms import create_oscillation_error
from closedform.algorithms.numeric import exact_structure
from closedform.algorithms.numeric.filtering import is_boundary_point, remove_gradients
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.mixtures import remove_unreachable_states
from closedform.algorithms.numeric.problems import FloatProblem, create_problem, solve_problem
from closedform.algorithms.numeric.term_weights import NumericResult
from closedform.errors import ModelError, NotApplicable, Reason, TooLarge
from closedform.quantities.algorithm import Solver
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request
from closedform.representations.dense import DenseRepresentation, FloatArray
from closedform.representations.linear import cache_per_machine
from closedform.results.value import DEFAULT_DIGITS, Value

MAX_DIGITS = 16
WORK_MULTIPLIER_WITH_DIGITS = 4  # for a request that gives `digits`
MAX_DERIVATIVE = 1e140  # its square, times a length or a relative error, is still a normal float

_convert_to_arrays = cache_per_machine(DenseRepresentation.from_machine)


def estimate_quantity(request: Request, solve: Solver) -> Value | NotApplicable:
    """Return the Fisher information or the entropy in floating point, with its error."""
    arrays = request.representation
    if not isinstance(arrays, DenseRepresentation):
        arrays = _convert_to_arrays(request.machine)
    length, minimum_length = request.length, request.quantity.minimum_input_length
    if length is not None and not minimum_length <= length <= limits.MAX_LENGTH:
        raise ModelError(
            f"{request.quantity.name} needs L from {minimum_length} to {limits.MAX_LENGTH:,}; got {length}."
        )
    needs_gradients = request.quantity.needs_gradients
    size = len(arrays.gradients) if needs_gradients else 1
    if length == 0 or size == 0:
        return Value(0.0, 0.0) if size == 1 else Value(np.zeros((size, size)))
    arrays = exact_structure.attach_machine(arrays)
    arrays, units = (
        _normalize_gradients(arrays) if needs_gradients else (remove_gradients(arrays), np.ones((1, 1)))
    )
    is_mean = request.aggregation is Aggregation.CESARO_MEAN
    subrequest = replace(
        request.create_value_request(Aggregation.RATE) if is_mean else request,
        algorithm=request.algorithm,
        digits=min(request.digits or DEFAULT_DIGITS, MAX_DIGITS),
        work_multiplier=1 if request.digits is None else WORK_MULTIPLIER_WITH_DIGITS,
    )
    # Infinite odds and overflow are expected in intermediate results; a non-finite result is rejected.
    with np.errstate(all="ignore"):
        problem = (
            FloatProblem(ChainAnalysis(arrays), is_on_boundary=True)
            if is_boundary_point(arrays)
            else create_problem(remove_unreachable_states(arrays), subrequest)
        )
        if isinstance(result := solve_problem(problem, subrequest, solve), NotApplicable):
            return result
    value = _convert_to_value(result.numeric_result, units, request)
    return value if isinstance(value, NotApplicable) else replace(value, algorithm=result.algorithm)


def _convert_to_value(result: NumericResult, units: FloatArray, request: Request) -> Value | NotApplicable:
    """Restore the parameters' units, and check that the limit exists unless the Cesàro mean is requested."""
    notes, digits = list(result.notes), request.digits or DEFAULT_DIGITS
    if not result.has_digits(digits):
        digit_count = math.floor(max(result.digit_count, 0))
        notes.append(f"Reached {digit_count} of {digits} digits.")
    value, error = result.value * units, result.error * units
    value, error = (value + value.swapaxes(1, 2)) / 2, np.maximum(error, error.swapaxes(1, 2))
    oscillation, error_bound = np.abs(value[1:]), error[1:]
    name = request.measure.get_name(Aggregation.INCREMENT)
    is_mean = request.aggregation is Aggregation.CESARO_MEAN
    if (oscillation > 5 * error_bound).any():
        if not is_mean:
            raise create_oscillation_error(request.measure)
        notes.append(f"{name} oscillates without converging, so each limit here is a Cesàro mean.")
    elif len(oscillation) and not is_mean:
        return NotApplicable(
            Reason.PRECISION,
            f"Cannot decide whether {name} has a limit: the hidden chain has period {len(oscillation)}, the "
            f"start is not stationary, and {name} may oscillate by up to "
            f"{(oscillation + error_bound).max():.1e}.",
            f"Evaluate {request.measure.get_name(Aggregation.CESARO_MEAN)}, or {name} at a length.",
        )
    if value[0].size == 1:
        return Value(value[0].item(), error[0].item(), result.method, tuple(notes))
    return Value(value[0], error[0], result.method, tuple(notes))


def _normalize_gradients(arrays: DenseRepresentation) -> tuple[DenseRepresentation, FloatArray]:
    """Rescale each parameter so that its largest derivative is near 1, as the tolerances assume."""
    max_derivatives = np.maximum(
        np.abs(arrays.gradients).max(axis=(1, 2, 3)),
        np.abs(arrays.initial_gradients).max(axis=1) * (not arrays.is_stationary),
    )
    if (
        (max_derivatives > 0) & (max_derivatives < 1 / MAX_DERIVATIVE)
    ).any() or max_derivatives.max() > MAX_DERIVATIVE:
        raise TooLarge(
            f"The largest derivative by each parameter must lie between {1 / MAX_DERIVATIVE:g} and "
            f"{MAX_DERIVATIVE:g} for floating point; here they are {max_derivatives}.",
            "Rescale the parameters.",
        )
    unit = np.ldexp(1.0, np.frexp(max_derivatives)[1])
    gradients, start_gradients = (
        arrays.gradients / unit[:, None, None, None],
        arrays.initial_gradients / unit[:, None],
    )
    return replace(arrays, gradients=gradients, initial_gradients=start_gradients), np.outer(unit, unit)
