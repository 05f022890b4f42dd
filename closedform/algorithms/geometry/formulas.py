"""The geometric quantities in closed form: for countable states, and for self-similar attractors."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import sympy
from sympy import Expr, S

from closedform.algebra import balls
from closedform.algebra.factored_expressions import Factor
from closedform.algebra.logarithms import Logarithm, build_logarithm_expression, combine_linearly, expand_log2
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.sympy_functions import Log2, to_natural_logarithms
from closedform.algorithms.geometry import exact_ranks
from closedform.algorithms.geometry.similarity import Similarities, find_similarities
from closedform.errors import NotApplicable, Reason
from closedform.representations.linear import LinearRepresentation
from closedform.results.formula import Formula

_SIMILARITY_NOTE = "The maps are similarities with constant probabilities."
_OPEN_SET_NOTE = "The maps are similarities with constant probabilities, and meet the open set condition."
_RANK_ONE_NOTE = "A word has rank one, so every exponent is -inf."


def _build_formula(
    name: str, machine: LinearRepresentation, expression: Any, note: str, conditions: Sequence[Any] = ()
) -> Formula:
    return Formula(
        name, expression, machine.domain, in_bits=True, notes=(note,), find_conditions=lambda: conditions
    )


def _get_unique_component(machine: LinearRepresentation) -> LinearRepresentation | NotApplicable:
    if len(components := exact_ranks.find_ergodic_components(machine)) > 1:
        return NotApplicable(
            Reason.NO_CLOSED_FORM,
            f"The process is not ergodic: each of its {len(components)} closed classes has an attractor.",
            "Start the model in one class, or request d_mu.",
        )
    return components[0]


def derive_complexity_dimension(machine: LinearRepresentation) -> Formula | NotApplicable:
    reasons = [
        exact_ranks.prove_countable(component, True) or ""
        for component in exact_ranks.find_ergodic_components(machine)
    ]
    if not all(reasons):
        return NotApplicable(
            Reason.NO_CLOSED_FORM, "The causal states may be uncountable, with state-dependent probabilities."
        )
    prefix = "" if len(reasons) == 1 else "In each closed class: "
    return _build_formula("d_mu", machine, S.Zero, prefix + " ".join(dict.fromkeys(reasons)))


def derive_lyapunov_exponents(machine: LinearRepresentation) -> Formula | NotApplicable:
    axis = tuple(str(index) for index in range(1, len(machine.states)))
    if not axis:
        return NotApplicable(Reason.NO_CLOSED_FORM, "A model with one hidden state has no exponents.")
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if exact_ranks.build_simplex_space(machine).minimum_rank == 1:
        formula = _build_formula(
            "lyapunov", machine, sympy.ImmutableMatrix([[-sympy.oo] * len(axis)]), _RANK_ONE_NOTE
        )
    else:
        if isinstance(maps := _find_simplex_similarities(machine, component), NotApplicable):
            return maps
        row = sympy.ImmutableMatrix([[-_compute_contraction_rate(maps)] * len(axis)])
        formula = _build_formula(
            "lyapunov", machine, row, _SIMILARITY_NOTE, _build_invertibility_conditions(maps)
        )
    return replace(formula, axis=axis)


def derive_lyapunov_dimension(machine: LinearRepresentation) -> Formula | NotApplicable:
    """Derive Eq. 13 for equal exponents: min(h / |λ|, N - 1)."""
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if exact_ranks.build_simplex_space(machine).minimum_rank == 1:
        return _build_formula("d_lyapunov", machine, S.Zero, _RANK_ONE_NOTE)
    if isinstance(maps := _find_simplex_similarities(machine, component), NotApplicable):
        return maps
    if all(squared_ratio == 1 for squared_ratio in maps.squared_ratios):
        return NotApplicable(Reason.NO_CLOSED_FORM, "The maps do not contract.")
    h, rate, max_dimension = (
        _compute_symbol_entropy(maps),
        _compute_contraction_rate(maps),
        sympy.Integer(len(machine.states) - 1),
    )
    margin = to_natural_logarithms(max_dimension * rate - h)
    if not margin.free_symbols:
        expression = max_dimension if balls.compute_sign(margin, {}) != 1 else _divide_log_sums(h, rate)
        return _build_formula("d_lyapunov", machine, expression, _SIMILARITY_NOTE)
    conditions = maps.separation_conditions
    if conditions is None or len(maps.probabilities) == 1:
        conditions = (
            sympy.Lt(to_natural_logarithms(h), to_natural_logarithms(max_dimension * rate), evaluate=False),
        )
    return _build_formula(
        "d_lyapunov",
        machine,
        _divide_log_sums(h, rate),
        _SIMILARITY_NOTE,
        (*conditions, *_build_invertibility_conditions(maps)),
    )


def derive_information_dimension(machine: LinearRepresentation) -> Formula | NotApplicable:
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if reason := exact_ranks.prove_countable(component, False):
        return _build_formula("d_information", machine, S.Zero, reason)
    if isinstance(result := _find_separated_similarities(component), NotApplicable):
        return result
    maps, conditions = result
    return _build_formula(
        "d_information",
        machine,
        _divide_log_sums(_compute_symbol_entropy(maps), _compute_contraction_rate(maps)),
        _OPEN_SET_NOTE,
        conditions,
    )


def derive_box_dimension(machine: LinearRepresentation) -> Formula | NotApplicable:
    """Derive the d for which the d-th powers of the similarity ratios sum to 1."""
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if reason := exact_ranks.prove_finite(component):
        return _build_formula("d_box", machine, S.Zero, reason)
    if isinstance(result := _find_separated_similarities(component), NotApplicable):
        return result
    maps, conditions = result
    if len(set(maps.squared_ratios)) > 1:
        return NotApplicable(
            Reason.NO_CLOSED_FORM, "The maps' ratios differ, so the dimension is a root with no closed form."
        )
    log_map_count = _sum_weighted_logarithms(
        component, [(component.field.one, component.field.from_integers(len(maps.squared_ratios)))]
    )
    return _build_formula(
        "d_box",
        machine,
        _divide_log_sums(log_map_count, _compute_contraction_rate(maps)),
        _OPEN_SET_NOTE,
        conditions,
    )


def derive_ambiguity_rate(
    machine: LinearRepresentation,
    derive_entropy_rate: Callable[[LinearRepresentation], Formula | NotApplicable],
) -> Formula | NotApplicable:
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if reason := exact_ranks.prove_countable(component, False):
        notes = (reason, "With countably many states the ambiguity rate equals the entropy rate.")
        if isinstance(rate := derive_entropy_rate(component), NotApplicable):
            return rate
        return replace(rate, name="ambiguity_rate", notes=notes, resolve=None)
    if isinstance(result := _find_separated_similarities(component), NotApplicable):
        return result
    return _build_formula("ambiguity_rate", machine, S.Zero, _OPEN_SET_NOTE, result[1])


def derive_open_set_condition(machine: LinearRepresentation) -> Formula | NotApplicable:
    """Derive the value 1, under sufficient conditions for Definition 6."""
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    if isinstance(result := _find_separated_similarities(component), NotApplicable):
        return result
    return _build_formula("open_set_condition", machine, S.One, _OPEN_SET_NOTE, result[1])


def decline_cover_formula(machine: LinearRepresentation) -> Formula | NotApplicable:
    if isinstance(component := _get_unique_component(machine), NotApplicable):
        return component
    return NotApplicable(
        Reason.NO_CLOSED_FORM,
        "area and overlap are defined by a sample of mixed states, for two or three hidden states.",
    )


def can_be_sampled(machine: LinearRepresentation, quantity_name: str) -> bool:
    if quantity_name in ("area", "overlap") and len(machine.states) not in (2, 3):
        return False
    return quantity_name == "d_mu" or len(exact_ranks.find_ergodic_components(machine)) == 1


def _find_simplex_similarities(
    machine: LinearRepresentation, component: LinearRepresentation
) -> Similarities | NotApplicable:
    if len(component.states) < len(machine.states):
        return NotApplicable(Reason.NO_CLOSED_FORM, "Transient states contribute additional exponents.")
    return find_similarities(component)


def _find_separated_similarities(
    component: LinearRepresentation,
) -> tuple[Similarities, tuple[Any, ...]] | NotApplicable:
    if isinstance(maps := find_similarities(component), NotApplicable):
        return maps
    if maps.separation_conditions is None:
        return NotApplicable(
            Reason.NO_CLOSED_FORM, "The images of the simplex were not shown to be disjoint."
        )
    return maps, (*maps.separation_conditions, *_build_invertibility_conditions(maps))


def _build_invertibility_conditions(maps: Similarities) -> tuple[Any, ...]:
    return maps.machine.domain.build_nonzero_conditions(maps.squared_ratios)


def _compute_symbol_entropy(maps: Similarities) -> Expr:
    return _sum_weighted_logarithms(
        maps.machine, [(-probability, probability) for probability in maps.probabilities]
    )


def _compute_contraction_rate(maps: Similarities) -> Expr:
    """Return -λ, in bits per symbol."""
    return _sum_weighted_logarithms(
        maps.machine, [(-p / 2, x) for p, x in zip(maps.probabilities, maps.squared_ratios, strict=True)]
    )


def _sum_weighted_logarithms(
    machine: LinearRepresentation, terms: Iterable[tuple[RationalFunction, RationalFunction]]
) -> Expr:
    """Return Σ weight * log2(element) over the (weight, element) pairs in `terms`."""

    def build_log_expression(key: Logarithm) -> Expr:
        if not isinstance(key, Factor):
            return build_logarithm_expression(key)  # type: ignore[arg-type]
        # Unlike a factor of a probability, a factor of a ratio may change sign inside the domain.
        may_vanish = machine.domain.build_nonzero_conditions([machine.field.from_polynomial(key.polynomial)])
        return Log2(sympy.Abs(key.expr, evaluate=False)) if may_vanish else build_logarithm_expression(key)

    logs = combine_linearly(
        (weight, expand_log2(element, machine.expression_builder)) for weight, element in terms
    )
    return sympy.Add(
        *(
            machine.expression_builder.build_expression(weight) * build_log_expression(key)
            for key, weight in logs.items()
        )
    )


def _divide_log_sums(numerator: Expr, denominator: Expr) -> Expr:
    """Return the quotient in natural logarithms, since the base cancels."""
    numerator, denominator = (
        sympy.Add(*(term * sympy.log(2) for term in sympy.Add.make_args(to_natural_logarithms(side))))
        for side in (numerator, denominator)
    )
    return numerator / denominator
