"""The algorithms for a model with symbolic sizes."""

from dataclasses import replace

from closedform.errors import NotApplicable, Reason
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.request import AUTOMATIC, Request, ResultKind
from closedform.results.formula import Formula
from closedform.results.value import Value
lazy from closedform.algorithms.symbolic_sizes import formulas

QUANTITY_NAMES = ("pi", "f", "h", "C_mu", "eps", "E", "f_L", "h_L")


class SymbolicSizes(Algorithm):
    """Applies to rules that change one index by at most 1, or lead to a fixed state."""

    name = "symbolic_sizes"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        # The value of pi is a vector over the states of one member.
        is_vector = request.quantity.name == "pi" and request.result_type is Value
        return bool(request.model.symbolic_sizes) and not is_vector

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        if request.quantity.name not in (*QUANTITY_NAMES, "probability"):
            return NotApplicable(
                Reason.UNSUPPORTED_REQUEST,
                f"With symbolic sizes, there are formulas only for {', '.join(QUANTITY_NAMES)}.",
                f"Give a number for {', '.join(request.model.symbolic_sizes)}.",
            )
        return formulas.derive_formula(request, solve)


class FixedSizes(Algorithm):
    """Applies where the point gives every size a number, and solves the request for that member."""

    name = "fixed_sizes"

    def __init__(self, result_kind: ResultKind) -> None:
        self.result_kind = result_kind

    def can_apply(self, request: Request) -> bool:
        model = request.model
        sizes = [request.point.get(model.symbols[name]) for name in model.symbolic_sizes]
        is_numeric = self.result_kind is not ResultKind.CLOSED_FORM
        has_sizes = bool(sizes) and all(size is not None and size.is_number for size in sizes)
        return has_sizes and is_numeric == (request.result_type is Value)

    def compute(self, request: Request, solve: Solver) -> Formula | Value | NotApplicable:
        member_request = formulas.create_member_request(request)
        result: Formula | Value | NotApplicable = solve(replace(member_request, algorithm=AUTOMATIC))
        return result
