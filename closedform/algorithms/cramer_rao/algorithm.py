"""The Cramér–Rao bounds, from F_L by whichever algorithm gives it."""

from dataclasses import replace

from closedform.algebra.sympy_functions import L
from closedform.errors import NotApplicable
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.metadata import Unit
from closedform.quantities.request import Request, ResultKind
from closedform.quantities.table import QUANTITIES
from closedform.results.formula import Formula
from closedform.results.value import Value
lazy from closedform.algorithms.cramer_rao.formulas import derive_bound
lazy from closedform.algorithms.cramer_rao.values import evaluate_bound


class CramerRaoFormula(Algorithm):
    name = "cramer_rao"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity.unit is Unit.COVARIANCE and request.result_type is Formula

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        length = {L: request.point[L]} if L in request.point else {}
        generic_request = replace(request, point=length)
        information = solve(generic_request.create_formula_request(QUANTITIES["F_L"], request.result_kinds))
        if isinstance(information, NotApplicable):
            return information
        bound = derive_bound(request.model, request.quantity.name, information, length, request.samples)
        if isinstance(bound, NotApplicable):
            return bound
        bound = replace(bound, length=request.length)
        values = {symbol: value for symbol, value in request.point.items() if symbol != L}
        if not values:
            return bound
        # Where the bound's conditions fail, `at` returns the correct value, which needs no conditions.
        conditions = bound.conditions if bound.is_valid_at(values) else ()
        return Formula(
            bound.name,
            bound.at(values),
            bound.domain,
            bound.axis,
            length=request.length,
            find_conditions=lambda: conditions,
        )


class CramerRaoValue(Algorithm):
    name = "cramer_rao"
    result_kind = ResultKind.ESTIMATE

    def can_apply(self, request: Request) -> bool:
        return request.quantity.unit is Unit.COVARIANCE

    def compute(self, request: Request, solve: Solver) -> Value | NotApplicable:
        if isinstance(information := solve(request.create_value_request(QUANTITIES["F_L"])), NotApplicable):
            return information
        name = request.quantity.name
        return evaluate_bound(
            request.model, name, request.point, information, request.digits, request.samples
        )
