"""Derive the formulas of a rule-based infinite model, by folding its tail or as a birth-death chain."""

from dataclasses import replace
from functools import lru_cache

from closedform.algebra.sympy_functions import L
from closedform.algorithms.birth_death import causal_states
from closedform.algorithms.birth_death.chain import create_birth_death
from closedform.algorithms.birth_death.index_distribution import compute_folded_distribution
from closedform.algorithms.birth_death.tails import find_tail, fold_tail
from closedform.errors import NotApplicable, Reason
from closedform.model.model import Model
from closedform.model.validation import get_raw_start
from closedform.quantities.algorithm import Solver
from closedform.quantities.request import FORMULA_KINDS, MAX_UNFOLDED_LENGTH, Request
from closedform.representations.linear import cache_per_machine
from closedform.results.formula import Formula

_get_birth_death = cache_per_machine(create_birth_death)
_get_folded_machine = cache_per_machine(fold_tail)


@lru_cache(maxsize=8)
def _get_tail(model: Model) -> tuple[str, int, int] | NotApplicable:
    assert model.rules is not None
    return find_tail(model.rules, get_raw_start(model.definition))


def _decline_length(request: Request) -> NotApplicable:
    if request.quantity.is_finite_length and (request.length or 0) > MAX_UNFOLDED_LENGTH:
        return NotApplicable(
            Reason.WORK_LIMIT,
            f"A model with infinitely many states is unfolded to L = {MAX_UNFOLDED_LENGTH:,} at most; "
            f"the request has L = {request.length:,}.",
            "Request a smaller L, or the limit.",
        )
    return NotApplicable(
        Reason.INFINITE_STATES,
        "There are infinitely many hidden states, so no formula for symbolic L is available.",
    )


def derive_by_folding(request: Request, solve: Solver) -> Formula | NotApplicable:
    if isinstance(tail := _get_tail(request.model), NotApplicable):
        return _decline_length(request) if request.quantity.is_finite_length else tail
    stem, tail_level, depth = tail
    machine = request.unfold_machine(depth)
    if isinstance(folded_machine := _get_folded_machine(machine, stem, tail_level, depth), NotApplicable):
        return folded_machine
    if folded_machine is None:
        if L in request.quantity.variables:
            return _decline_length(request)
        return NotApplicable(Reason.PRECONDITION, "The states of the tail are not equivalent.")
    if request.quantity.name == "pi":
        return compute_folded_distribution(machine, folded_machine, stem, tail_level)
    subrequest = request.create_formula_request(request.quantity, request.result_kinds & FORMULA_KINDS)
    return solve(replace(subrequest.remove_length(), representation=folded_machine))


def derive_birth_death_limit(request: Request) -> Formula | NotApplicable:
    if isinstance(tail := _get_tail(request.model), NotApplicable):
        return tail
    name, (stem, tail_level, depth) = request.quantity.name, tail
    machine = request.unfold_machine(depth)
    if isinstance(folded_machine := _get_folded_machine(machine, stem, tail_level, depth), NotApplicable):
        return folded_machine
    if folded_machine is not None:
        return NotApplicable(Reason.PRECONDITION, "The states of the tail are equivalent.")
    if isinstance(chain := _get_birth_death(machine, stem, tail_level), NotApplicable):
        return chain
    if name == "pi":
        return chain.derive_distribution()
    if name in causal_states.QUANTITY_NAMES:
        return causal_states.derive_formula(chain, name)
    return chain.derive_limit(name, request.measure, request.aggregation)
