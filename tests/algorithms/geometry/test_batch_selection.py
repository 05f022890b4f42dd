"""The dispatcher's choice of result kind for a grid of points."""

import pytest

import closedform as cf
from closedform.engine.dispatch import solve_request
from closedform.errors import Reason
from closedform.quantities.request import Request, ResultKind
from closedform.quantities.table import QUANTITIES
from closedform.results.batch_kernel import BatchKernel
from closedform.results.formula import Formula


def solve_grid(model_name, quantity_name, kinds=ResultKind.CLOSED_FORM | ResultKind.BATCH_KERNEL, **options):
    return solve_request(Request(Formula, kinds, cf.load(model_name), QUANTITIES[quantity_name], **options))


def test_closed_form_is_preferred_to_the_batch_kernel():
    assert isinstance(solve_grid("even", "h"), Formula)


def test_batch_kernel_is_selected_without_a_closed_form():
    kernel = solve_grid("noisy-markov", "lyapunov", steps=500)
    assert isinstance(kernel, BatchKernel)
    assert (kernel.steps, kernel.singularity_indicator) == (500, "lyapunov")


@pytest.mark.parametrize(
    ("quantity_name", "steps", "expected"),
    [("h", 10**9, Reason.WORK_LIMIT), ("f", None, Reason.UNSUPPORTED_REQUEST)],
)
def test_batch_kernel_declines(quantity_name, steps, expected):
    assert solve_grid("noisy-markov", quantity_name, ResultKind.BATCH_KERNEL, steps=steps).reason is expected
