"""W, its eigenvalues and projectors, and the information vector, from a finite mixed-state presentation."""

from typing import Any

import sympy

from closedform.errors import ModelError, NotApplicable
from closedform.quantities.algorithm import Algorithm, Solver
from closedform.quantities.request import Request, ResultKind
from closedform.quantities.table import EIGENVALUES, MSP_MATRIX, MSP_QUANTITIES, PROJECTOR
from closedform.results.formula import Formula
lazy from closedform.algorithms.msp_matrices.decomposition import SpectralDecomposition
lazy from closedform.algorithms.msp_matrices.power_sums import compute_power_sums
lazy from closedform.algorithms.msp_matrices.presentation import MixedStatePresentation
lazy from closedform.mixed_states.presentation import build_presentation

_MAX_LISTED_STATES = 12


class MspMatrices(Algorithm):
    """Uses the estimation states of generic parameters, even if some of them merge at `request.point`."""

    name = "msp_matrices"
    result_kind = ResultKind.CLOSED_FORM

    def can_apply(self, request: Request) -> bool:
        return request.quantity in MSP_QUANTITIES and not request.is_infinite

    def compute(self, request: Request, solve: Solver) -> Formula | NotApplicable:
        model, quantity, arguments = request.model, request.quantity, request.arguments
        if isinstance(generic_presentation := build_presentation(model.machine), NotApplicable):
            return generic_presentation
        if quantity is EIGENVALUES and not arguments.as_roots:
            power_sums = compute_power_sums(
                model.machine, generic_presentation.W, arguments.with_multiplicity
            )
            return Formula(quantity.name, power_sums.xreplace(request.point), model.domain)
        msp = MixedStatePresentation(generic_presentation)
        if quantity in (PROJECTOR, EIGENVALUES):
            spectrum = SpectralDecomposition(msp.rows, model.domain, model, request.point)
            if quantity is EIGENVALUES:
                roots = [root for root, count in spectrum.eigenvalues.items() for _ in range(count)]
                body = sympy.ImmutableMatrix([roots])
            else:
                body = spectrum.projector(arguments.eigenvalue)
            return Formula(quantity.name, body, spectrum.domain, find_conditions=lambda: spectrum.conditions)
        body = msp.W if quantity is MSP_MATRIX else _select_information_vector(msp, request)
        state_words = ", ".join(
            "".join(state.word) or "the start" for state in msp.states[:_MAX_LISTED_STATES]
        )
        note = f"The states are in the order of their words: {state_words}."
        return Formula(quantity.name, body.xreplace(request.point), model.domain, notes=(note,))


def _select_information_vector(msp: MixedStatePresentation, request: Request) -> Any:
    parameters, pair = request.model.parameters, request.arguments.parameter_pair
    if len(parameters) == 1:
        return msp.information
    if len(pair) != 2 or not {*pair} <= {*parameters}:
        names = ", ".join(parameters) or "none"
        raise ModelError(f"The information vector needs two parameters ({names}), as in information[p,q].")
    return msp.information[pair]
