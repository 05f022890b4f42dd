"""The myopic excess, such as eps_L, as the block quantity minus L times the rate."""

from dataclasses import replace

import flint

from closedform.algebra import balls
from closedform.algebra.sympy_functions import L
from closedform.algorithms.enclosure import EnclosureAlgorithm, UnroundedRequest
from closedform.errors import NotApplicable
from closedform.limits import OPTIONAL_TIMEOUT_FRACTION, apply_timeout
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import FORMULA_KINDS, Request, ResultKind
from closedform.results.enclosures import convert_to_balls
from closedform.results.formula import Formula, flatten_entries
lazy from closedform.algorithms.ball_matrices import Matrix


class BlockExcessFormula(Algorithm):
    """Applies at a fixed length by word enumeration, or for symbolic L if the block quantity is a sum."""

    name = "block_excess"

    def __init__(self, result_kind: ResultKind) -> None:
        self.result_kind = result_kind

    def can_apply(self, request: Request) -> bool:
        is_supported = self.result_kind is ResultKind.SUM or request.length is not None
        return request.quantity.aggregation is Aggregation.BLOCK_EXCESS and is_supported

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        kinds = request.result_kinds & FORMULA_KINDS
        block_request = request.create_formula_request(Aggregation.BLOCK, kinds)
        if self.result_kind is ResultKind.SUM:
            block_request = block_request.remove_length()
        else:
            block_request = replace(block_request, algorithm="word_enumeration")
        if isinstance(block := solve(block_request), NotApplicable):
            return block
        block = replace(block, name=request.quantity.name, resolve=None)
        if block.length == 0:
            return block
        if isinstance(rate := solve(request.create_formula_request(Aggregation.RATE, kinds)), NotApplicable):
            return rate
        kind = block.kind if rate.kind == "closed form" else rate.kind
        return replace(block, kind=kind).add_named_term(-block_request.point.get(L, L), rate)


class BlockExcessEnclosure(EnclosureAlgorithm):
    """Applies where the rate has a closed form."""

    name = "block_excess"

    def can_apply(self, request: Request) -> bool:
        return request.quantity.aggregation is Aggregation.BLOCK_EXCESS and not request.is_infinite

    def compute_balls(self, request: Request, digits: int, solve: Solver) -> Matrix | NotApplicable:
        with apply_timeout(OPTIONAL_TIMEOUT_FRACTION):
            rate = solve(request.create_formula_request(Aggregation.RATE, ResultKind.CLOSED_FORM))
        if isinstance(rate, NotApplicable):
            return rate
        block_request = UnroundedRequest(
            **vars(request.create_value_request(Aggregation.BLOCK, ResultKind.ENCLOSURE))
        )
        if isinstance(block := solve(block_request), NotApplicable):
            return block
        assert request.length is not None
        dimension = request.measure.get_dimension(request.machine)
        rate_balls = [balls.evaluate_ball(entry, {}) for entry in flatten_entries(rate.expr)]
        differences = [
            x - y * request.length for x, y in zip(convert_to_balls(block), rate_balls, strict=True)
        ]
        return flint.arb_mat(dimension, dimension, differences)
