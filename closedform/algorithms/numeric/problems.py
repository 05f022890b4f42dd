"""The representation and the result of a sub-request to the floating-point algorithms."""

from dataclasses import dataclass, field, replace

import numpy as np

from closedform.algorithms.numeric import exact_structure
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.algorithms.numeric.mixtures import condition_on_group, restrict_to_phase
from closedform.algorithms.numeric.term_weights import NumericRequest, NumericResult
from closedform.errors import NotApplicable, Reason
from closedform.quantities.algorithm import Solver
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request
from closedform.representations.dense import DenseRepresentation, FloatArray
from closedform.results.value import DEFAULT_DIGITS, Value
lazy from closedform.algorithms.numeric.simulation import (
    estimate_convergence_length,  # importing numba takes longer than most algorithms run
)

MAX_UNSPLIT_LENGTH = 1_000  # up to this length a mixture is summed without splitting it


@dataclass(frozen=True, eq=False)
class MixturePart:
    weight: float
    arrays: DenseRepresentation
    period: int


@dataclass(frozen=True, eq=False)
class FloatProblem:
    """A model with unit-scaled gradients, and the analysis of its hidden chain that the algorithms share."""

    chain: ChainAnalysis
    period: int = 1
    may_oscillate: bool = False
    is_on_boundary: bool = False  # a probability vanishes at this point, but not near it

    @property
    def has_zero_entries(self) -> bool:
        return self.is_on_boundary or self.chain.arrays.has_zero_entries

    def create_numeric_request(self, request: Request) -> NumericRequest:
        digits, work = request.digits or DEFAULT_DIGITS, request.work_multiplier
        return NumericRequest(
            request.aggregation, request.length, digits, work, request.seed, self.period, self.may_oscillate
        )


@dataclass(frozen=True, eq=False)
class MixtureProblem:
    """A model that generates one of several processes. `parts` is empty if L symbols cannot separate them."""

    combined: FloatProblem
    parts: tuple[MixturePart, ...] = ()
    weight_term: FloatArray | float = 0.0  # the measure of the distribution over the parts

    @property
    def has_zero_entries(self) -> bool:
        return self.combined.has_zero_entries


@dataclass(frozen=True, eq=False, repr=False)
class FloatValue(Value):
    """A Value that also keeps the oscillation of the increments, in `numeric_result`."""

    numeric_result: NumericResult = field(kw_only=True)

    @classmethod
    def from_numeric_result(cls, result: NumericResult) -> FloatValue:
        return cls(result.value[0], result.error[0], result.method, result.notes, numeric_result=result)

    def has_digits(self, digits: int) -> bool:
        return self.numeric_result.has_digits(digits)


def solve_problem(
    problem: FloatProblem | MixtureProblem | NotApplicable, request: Request, solve: Solver
) -> FloatValue | NotApplicable:
    """Send `request` to the dispatcher, with `problem` as its representation."""
    if isinstance(problem, NotApplicable):
        return problem
    result: FloatValue | NotApplicable = solve(replace(request, representation=problem))
    return result


def create_problem(
    arrays: DenseRepresentation, request: Request
) -> FloatProblem | MixtureProblem | NotApplicable:
    """Analyze the hidden chain, and split the model into its processes if the quantity requires it."""
    chain, aggregation, length = ChainAnalysis(arrays), request.aggregation, request.length
    if failure := chain.check_period():
        return failure
    may_oscillate = False
    if not arrays.is_stationary and chain.period > 1:
        machine = chain.machine if chain.is_fisher else exact_structure.drop_gradients(chain.machine)
        arrays = replace(arrays, has_periodic_start=exact_structure.has_periodic_start(machine, chain.period))
        chain = ChainAnalysis(arrays)
        is_limit = not request.quantity.is_finite_length
        may_oscillate = is_limit and not exact_structure.prove_no_oscillation(machine, chain.period)
    combined = FloatProblem(chain, chain.period, may_oscillate)
    if aggregation is Aggregation.RATE and not chain.is_fisher and not may_oscillate:
        parts = tuple(MixturePart(c.weight, restrict_to_phase(arrays, c), c.period) for c in chain.classes)
        if len(parts) > 1:
            return MixtureProblem(combined, parts)
        return prepare_problem(FloatProblem(ChainAnalysis(parts[0].arrays), parts[0].period), request)
    if aggregation is Aggregation.TRANSIENT:
        return prepare_problem(combined, request)
    if isinstance(groups := chain.check_components() or chain.process_groups, NotApplicable):
        return groups
    if len(groups) == 1:
        return prepare_problem(combined, request)
    if length is None or (
        length > MAX_UNSPLIT_LENGTH
        and estimate_convergence_length(chain, length / 2.5, request.work_multiplier) is not None
    ):
        parts = tuple(
            MixturePart(sum(c.weight for c in k), condition_on_group(chain, k), chain.period) for k in groups
        )
        return MixtureProblem(combined, parts, chain.compute_weight_term(groups))
    return MixtureProblem(combined) if aggregation is Aggregation.BLOCK_EXCESS else combined


def prepare_problem(problem: FloatProblem, request: Request) -> FloatProblem | NotApplicable:
    """Check the chain's phases, and drop the transient states if the quantity does not depend on them."""
    chain = problem.chain
    if failure := chain.check_components():
        return failure
    if request.aggregation is Aggregation.RATE and not chain.has_periodic_start:
        # The rate is independent of the start if distinct beliefs predict distinct futures.
        recurrent = chain.restrict_to_recurrent_states()
        if not chain.is_fisher or recurrent.is_observable:
            return replace(problem, chain=recurrent)
    return problem


def convert_result(
    result: NumericResult | None, problem: FloatProblem, name: str
) -> FloatValue | NotApplicable:
    """Return `result` of the algorithm `name` as a value, or the reason why it is missing or not finite."""
    if result is not None and np.isfinite([result.value, result.error]).all():
        return FloatValue.from_numeric_result(result)
    if problem.is_on_boundary:
        return NotApplicable(
            Reason.DEGENERATE_POINT,
            "A probability vanishes at this point, so the Fisher information may be infinite.",
            "Choose a point inside the model's domain, or a short length.",
        )
    return NotApplicable(
        Reason.WORK_LIMIT,
        f"{name} did not converge within its work limit: at this point the filter forgets its initial "
        "belief, or the hidden chain mixes, too slowly.",
        "Use a smaller L, or set `digits` to raise the work limit.",
    )
