"""Formulas for an infinite model with a homogeneous tail, in which the rules do not depend on the index."""

from closedform.algebra.sympy_functions import L
from closedform.errors import NotApplicable
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.metadata import STANDARD_AGGREGATIONS, Aggregation
from closedform.quantities.request import Request, ResultKind
from closedform.results.formula import Formula
lazy from closedform.algorithms.birth_death import formulas

_STATE_QUANTITIES = ("pi", "C_mu", "chi", "S", "markov_order", "cryptic_order")


def _is_supported(request: Request) -> bool:
    quantity = request.quantity
    is_measure = quantity.aggregation in (*STANDARD_AGGREGATIONS, Aggregation.TRANSIENT)
    return request.is_infinite and (is_measure or quantity.name in _STATE_QUANTITIES)


class RuleFolding(Algorithm):
    """Applies where the tail's states are equivalent, so that a finite machine generates the same process."""

    name = "rule_folding"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return _is_supported(request)

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_by_folding(request, solve)


class BirthDeathLimit(Algorithm):
    """Applies where the index changes by at most 1 per step in the tail."""

    name = "birth_death"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return _is_supported(request) and L not in request.quantity.variables

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_birth_death_limit(request)
