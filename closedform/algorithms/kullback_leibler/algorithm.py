"""The algorithms for the divergence of a model from its reference."""

from closedform.errors import NotApplicable
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.request import Request, ResultKind
from closedform.results.formula import Formula
from closedform.results.value import Value
lazy from closedform.algorithms.kullback_leibler import formulas
lazy from closedform.algorithms.kullback_leibler.simulation import estimate_divergence


class ForbiddenWord(Algorithm):
    name = "forbidden_word"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity.needs_reference

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_infinite_divergence(request)


class SynchronizedPair(Algorithm):
    name = "synchronized_pair"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity.needs_reference and not request.quantity.is_finite_length

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_synchronized_rate(request)


class JointStates(Algorithm):
    name = "joint_states"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity.needs_reference

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_from_joint_msp(request)


class JointWords(Algorithm):
    name = "joint_words"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity.needs_reference and request.length is not None

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        return formulas.derive_from_joint_words(request)


class JointSimulation(Algorithm):
    name = "joint_simulation"
    result_kind = ResultKind.ESTIMATE

    def can_apply(self, request: Request) -> bool:
        return request.quantity.needs_reference

    def compute(self, request: Request, solve: Solver) -> Value | NotApplicable:
        return estimate_divergence(request)
