"""Orbit sampling at many points of a grid at once."""

from closedform.errors import NotApplicable, Reason
from closedform.model.model import Model
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.quantity import Quantity
from closedform.quantities.request import Request, ResultKind
from closedform.quantities.table import QUANTITIES
from closedform.results.batch_kernel import BatchKernel
lazy from closedform.algorithms.geometry.cover import check_size

DEFAULT_STEPS = 10_000
MAX_STATES = 50
MAX_TASK_WORK = 2**30  # points times steps times states cubed
MAX_POINT_WORK = 8 * MAX_TASK_WORK  # threads are not interruptible, so this bounds the latency
MAX_TASK_ENTRIES = 2**17
MAX_COVER_TASK_POINTS = 512

_ENTROPY_RATE, _EXPONENTS = QUANTITIES["h"], QUANTITIES["lyapunov"]
_RANK_DEPENDENT_QUANTITIES = (_EXPONENTS, QUANTITIES["d_lyapunov"])
_COVER_QUANTITIES = (QUANTITIES["area"], QUANTITIES["overlap"])


def check_model_size(model: Model, quantity: Quantity) -> None:
    """Raise an error if the numbers of states and symbols rule out `quantity` at every point."""
    if quantity in _COVER_QUANTITIES:
        check_size(len(model.alphabet), len(model.states))


class OrbitBatch(Algorithm):
    name = "orbit_sampling"
    result_kind = ResultKind.BATCH_KERNEL

    def can_apply(self, request: Request) -> bool:
        is_supported = request.quantity in (_ENTROPY_RATE, *_RANK_DEPENDENT_QUANTITIES, *_COVER_QUANTITIES)
        return is_supported and request.representation is None and not request.is_infinite

    def compute(self, request: Request, solve: Solver) -> BatchKernel | NotApplicable:
        model, quantity, steps = request.model, request.quantity, request.steps or DEFAULT_STEPS
        state_count = len(model.states)
        point_work = steps * max(state_count, 3) ** 3
        if state_count > MAX_STATES or point_work > MAX_POINT_WORK:
            return NotApplicable(
                Reason.WORK_LIMIT,
                f"The batch kernel supports {MAX_STATES} states, and steps * states^3 up to "
                f"{MAX_POINT_WORK:,}; this request has {state_count} states and {steps:,} steps.",
            )
        point_entries = state_count**2 * len(model.alphabet)
        point_count = min(MAX_TASK_WORK // point_work, MAX_TASK_ENTRIES // point_entries)
        if quantity in _COVER_QUANTITIES:
            point_count = min(point_count, MAX_COVER_TASK_POINTS)
        return BatchKernel(
            steps,
            point_count,
            _EXPONENTS.name if quantity in _RANK_DEPENDENT_QUANTITIES else None,
            # From a non-stationary start, the myopic rate of a periodic chain may have no limit.
            needs_self_loops=quantity == _ENTROPY_RATE and not model.machine.is_stationary,
        )
