"""Limits of infinite renewal rules with the hazard rate s/(n + b)."""

from closedform.algorithms.enclosure import EnclosureAlgorithm
from closedform.errors import NotApplicable
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.measures.fisher import FISHER
from closedform.quantities.measures.shannon import SHANNON
from closedform.quantities.metadata import LIMIT_AGGREGATIONS
from closedform.quantities.request import Request, ResultKind
from closedform.results.formula import Formula
lazy from closedform.algorithms.ball_matrices import Matrix
lazy from closedform.algorithms.power_law import enclosures, formulas


def _is_supported_limit(request: Request) -> bool:
    quantity = request.quantity
    has_tail_bound = quantity.measure in (FISHER, SHANNON)
    return request.is_infinite and has_tail_bound and quantity.aggregation in LIMIT_AGGREGATIONS


class PowerLawDistribution(Algorithm):
    name = "power_law"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.is_infinite and request.quantity.name == "pi"

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_distribution(request)


class PowerLawSeries(Algorithm):
    name = "power_law"
    result_kind = ResultKind.SUM

    def can_apply(self, request: Request) -> bool:
        return _is_supported_limit(request)

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_limit(request)


class PowerLawEnclosure(EnclosureAlgorithm):
    name = "power_law"

    def can_apply(self, request: Request) -> bool:
        return _is_supported_limit(request)

    def compute_balls(self, request: Request, digits: int, solve: Solver) -> Matrix | NotApplicable:
        return enclosures.enclose_limit(request, digits)
