"""The minimum sequence length at which the Cramér–Rao bound reaches a given standard deviation."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import flint
import sympy
from sympy import Expr

from closedform.algebra import balls
from closedform.algebra.semidefinite import RankProfile, multiply_matrices, transpose_dense
from closedform.algebra.sympy_functions import L
from closedform.algorithms.cramer_rao import matrices
from closedform.algorithms.cramer_rao.rank_profiles import compute_rank_profiles
from closedform.engine.api import evaluate, solve_value
from closedform.engine.arguments import ModelLike, parse_complete_point, resolve_model, resolve_quantity
from closedform.errors import (
    ModelError,
    NoLimit,
    NotApplicable,
    TooLarge,
    format_suggestion,
    require_applicable,
)
from closedform.limits import MAX_LENGTH
from closedform.model.model import Model
from closedform.model.points import convert_to_exact, parse_integer, prefix_errors
from closedform.parsing.api import Scope
from closedform.progress import track_progress
from closedform.representations.domain import Point
from closedform.results.formula import flatten_entries
from closedform.results.value import Value

REACHABILITY_CHECK_LENGTH = 16  # above this length, check first whether the target is reachable
ERROR_MULTIPLIER = 3  # the number of errors allowed for in an estimated bound
_DIGITS = 25  # enough to distinguish the bounds at L and L + 1, up to MAX_LENGTH


def least_length(
    model: ModelLike,
    parameter: str | sympy.Symbol,
    sd: str | float | Expr,
    at: Mapping[Any, Any],
    samples: int | str = 1,
) -> Value:
    """Find the minimum ``L`` at which the Cramér–Rao bound on a standard deviation is below `sd`.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    parameter : str or sympy.Symbol
        The parameter to estimate. All other parameters are assumed to be unknown too.
    sd : str, number or sympy.Expr
        The target standard deviation. The bound must be strictly less.
    at : mapping
        The value of every parameter and constant.
    samples : int
        The number of independent sequences.

    Returns
    -------
    Value
        The length. Its error is 0 unless the error of ``F_L`` makes it uncertain.

    Raises
    ------
    NoLimit
        If `parameter` is not identifiable at any length, or its information is bounded.
    TooLarge
        If the length exceeds the supported maximum.

    Examples
    --------
    >>> cf.least_length("biased-coin", "p", "1/10", {"p": "1/2"}).value
    26
    """
    model, sample_count = resolve_model(model), parse_integer("samples", samples, 1)
    point = parse_complete_point(model, resolve_quantity(model, "f"), at)
    index, target = _find_parameter_index(model, parameter), _parse_target_variance(sd) * sample_count
    name = model.parameters[index]
    first_length = min(
        (
            at
            for at, rank_profile in require_applicable(compute_rank_profiles(model, point)).items()
            if index in rank_profile.identified_indices
        ),
        default=0,
    )
    if not first_length:
        raise NoLimit(
            f"No length identifies {name} at {model.domain.format_point(point)}: the "
            f"process stays the same to "
            "first order along a direction that changes it.",
            "See `closedform identify` or cf.identifiability.",
        )
    with track_progress("Searching lengths") as advance:

        @cache
        def get_bound(length: int) -> tuple[Expr, Expr, str]:
            advance(1)
            return _evaluate_bound(model, {**point, L: sympy.Integer(length)}, index)

        def is_below(length: int, error_sign: int) -> bool:
            value, error, _ = get_bound(length)
            return _compute_sign(value + error_sign * error - target) < 0

        if not is_below(max(first_length, REACHABILITY_CHECK_LENGTH), 0):
            _require_reachable(model, point, index, target, sample_count)
        min_length = _find_min_length(lambda length: is_below(length, 0), first_length)
        if min_length is None:
            raise TooLarge(f"No length up to {MAX_LENGTH:.0e} is sufficient.", "Increase `samples` or `sd`.")
        notes = [
            f"At L = {min_length}, sd({name}) ≥ "
            f"{float(sympy.sqrt(get_bound(min_length)[0].n() / sample_count)):.6g}."
        ]
        if is_below(min_length, 1) and (min_length == first_length or not is_below(min_length - 1, -1)):
            is_proved = all(
                get_bound(n)[2] != "estimated" for n in (min_length, max(min_length - 1, first_length))
            )
            return Value(sympy.Integer(min_length), 0, "exact" if is_proved else "estimated", tuple(notes))
        low, high = (_find_min_length(lambda length, k=k: is_below(length, k), first_length) for k in (-1, 1))  # type: ignore[misc]
    notes.append(f"The error of F_L leaves L uncertain: it lies between {low} and {high or '∞'}.")
    error = max(min_length - (low or min_length), high - min_length if high else float("inf"))
    return Value(
        sympy.Integer(min_length),
        error,
        "bounded" if get_bound(min_length)[2] == "bounded" else "estimated",
        (*notes,),
    )


def _compute_sign(number: Expr) -> int:
    return int(sympy.sign(number)) if number.is_Rational else balls.compute_sign(number, {}) or 0


def _find_parameter_index(model: Model, parameter: Any) -> int:
    matches = Scope({name: model.symbols[name] for name in model.parameters}).find_matches(str(parameter))
    if len(matches) != 1:
        raise ModelError(
            f"{parameter} is not a parameter; they are {', '.join(model.parameters)}."
            f"{format_suggestion(str(parameter), model.parameters)}"
        )
    return model.parameters.index(matches[0])


def _parse_target_variance(sd: Any) -> Expr:
    with prefix_errors("sd"):
        number = convert_to_exact(sd)
    if not (number.is_positive and number.is_finite):
        raise ModelError(f"sd must be a positive number; it is {sd}.")
    return number**2


def _evaluate_bound(model: Model, point: Point, index: int) -> tuple[Expr, Expr, str]:
    """Return the bound for the parameter at `index`, its error, and the method."""
    result = evaluate(model, "crb_L", point)
    if result.method == "bounded" and point[L] > 10**9:
        result = evaluate(model, "crb_L", point, digits=_DIGITS)
    entry, errors = index * (len(model.parameters) + 1), flatten_entries(result.errors)
    value, error = flatten_entries(result.value)[entry], sympy.Rational(float(errors[entry % len(errors)]))
    margin = ERROR_MULTIPLIER if result.method == "estimated" else 1
    return value if result.method == "exact" else sympy.Rational(value), error * margin, result.method


def _find_min_length(is_sufficient: Callable[[int], bool], first_length: int) -> int | None:
    """Find the minimum sufficient length by doubling and bisection. F_L is nondecreasing in L."""
    lower, upper = first_length - 1, first_length
    while not is_sufficient(upper):
        if upper == MAX_LENGTH:
            return None
        lower, upper = upper, min(2 * upper, MAX_LENGTH)
    while upper - lower > 1:
        middle = (lower + upper) // 2
        lower, upper = (lower, middle) if is_sufficient(middle) else (middle, upper)
    return upper


def _require_reachable(model: Model, point: Point, index: int, target: Expr, sample_count: int) -> None:
    """Raise NoLimit if the bound's limit, N (Nᵀ eps N)⁻¹ Nᵀ for the null space N of f, exceeds `target`."""
    with matrices.use_working_precision():
        try:
            if isinstance(rate := solve_value(model, "f", point), NotApplicable):
                return
            if isinstance(rows := matrices.convert_to_ball_rows(rate, ERROR_MULTIPLIER), NotApplicable):
                return
            if index in (rank_profile := RankProfile.from_vectors(rows, len(rows))).identified_indices:
                return
            if isinstance(excess_value := solve_value(model, "eps", point), NotApplicable):
                return
            if isinstance(
                excess := matrices.convert_to_ball_rows(excess_value, ERROR_MULTIPLIER), NotApplicable
            ):
                return
            null_space = rank_profile.compute_null_space(rows)
            projected_excess = multiply_matrices(
                null_space, multiply_matrices(excess, transpose_dense(null_space))
            )
            components = [[vector[index] for vector in null_space]]
            inverse = RankProfile.from_vectors(
                projected_excess, len(projected_excess)
            ).compute_pseudo_inverse(projected_excess)
        except NoLimit, TooLarge, ZeroDivisionError:
            return  # inconclusive, so the search over lengths decides
        limiting_bound = multiply_matrices(
            components, multiply_matrices(inverse, transpose_dense(components))
        )[0][0]
        if limiting_bound.is_finite() and limiting_bound.mid() > balls.evaluate_ball(target, {}) - min(
            limiting_bound.rad(), flint.arb(1e-9)
        ):
            name, required_samples = (
                model.parameters[index],
                int(float(limiting_bound) / float(target) * sample_count + 1e-6) + 1,
            )
            qualifier = "" if rate.method == "exact" else " (within the error of f)"
            raise NoLimit(
                f"No length is sufficient: the information about {name} is bounded{qualifier}, "
                f"and its sd never falls below {(float(limiting_bound) / sample_count) ** 0.5:.6g}.",
                f"It takes at least {required_samples} independent samples.",
            )
