"""Conversion of a comparison into a verdict."""

from dataclasses import replace
from typing import Any

import flint
import sympy
from sympy import Expr

from closedform.algebra import balls
from closedform.algebra.balls import Ball
from closedform.algebra.precision import use_precision
from closedform.errors import ModelError, TooLarge
from closedform.limits import apply_timeout
from closedform.locking import lock_exact_work
from closedform.printing import api
from closedform.results.formula import substitute_exactly
from closedform.verification import enclosures
from closedform.verification.comparison import Agreement, Comparison, Witness
from closedform.verification.diagnostics import find_hints
from closedform.verification.error_bars import format_error_bar
from closedform.verification.prover.equality import NO_VALUE_REASON, UnresolvedCase
from closedform.verification.side_conditions import find_side_conditions
from closedform.verification.verdict import Verdict, format_assignments

_MAX_UNRESOLVED_CASES = 20
_MAX_EXACT_INTEGER, _MAX_FRACTION_BITS = 200, 100
_DISPLAY_DIGITS = 10


@lock_exact_work()
def decide_comparison(comparison: Comparison) -> Verdict:
    """Prove or refute `comparison` over its entire range."""
    with apply_timeout():
        if witness := comparison.find_quick_witness():
            return build_refutation(comparison, witness)
        cases, poles = _collect_cases_and_poles(comparison)
    side_conditions = [*poles, *([] if cases else find_side_conditions(comparison))]
    agreement, limit_notes = Agreement(), []
    # A logarithm or a root whose sign is not proved may fail on a part of the domain.
    if cases or not all(isinstance(condition, sympy.Ne) for condition in side_conditions):
        try:
            with apply_timeout():
                witness = comparison.find_witness(cases, agreement)
        except TooLarge as error:
            limit_notes = [str(error)]
        if witness:
            return build_refutation(comparison, witness)
    if not comparison.is_satisfiable(()):
        if replace(comparison, reference_conditions=()).is_satisfiable(()):
            return Verdict(
                "proved", conditions=comparison.reference_conditions
            )  # vacuous: the caller checks the rest
        raise ModelError(
            "No point of the model's domain was found where the conditions hold.",
            "Correct the formula's conditions.",
        )
    if not cases and comparison.is_satisfiable(side_conditions):
        return Verdict("proved", conditions=(*comparison.reference_conditions, *side_conditions))
    notes = [_describe_agreement(comparison, agreement), *map(_explain_unresolved_case, cases), *limit_notes]
    point_count = agreement.points if agreement.conflict is None else 0
    return Verdict("undecided", notes=tuple(filter(None, notes)), points=point_count, digits=agreement.digits)


def _collect_cases_and_poles(comparison: Comparison) -> tuple[list[UnresolvedCase], list[Any]]:
    """Return the unresolved cases, and a condition for each isolated length at which a side is undefined."""
    cases, poles = [], []
    try:
        for unresolved in comparison.find_unresolved_cases():
            case = unresolved.case
            if (
                unresolved.reason == NO_VALUE_REASON
                and len(case.values) == 1
                and not case.counts
                and not case.assumed_signs
            ):
                poles += [sympy.Ne(name, value) for name, value in case.values.items()]
            else:
                cases.append(unresolved)
            if len(cases) == _MAX_UNRESOLVED_CASES:
                break
    except TooLarge as error:
        cases.append(UnresolvedCase(comparison.integer_range, reason=str(error)))
    return cases, poles


def _describe_agreement(comparison: Comparison, agreement: Agreement) -> str:
    if agreement.conflict is not None:
        return (
            f"The partial sums of the formula differ from {comparison.label} at "
            f"{format_assignments(agreement.conflict) or 'this point'}, but no bound on the tail was found."
        )
    if not agreement.points:
        advice = " Check that the formula's series converges." * enclosures.has_infinite_sum(
            comparison.claimed
        )
        return (
            f"No proof was found for {comparison.label}, and no point where both sides could be computed."
            + advice
        )
    count_text = f"{agreement.points} point{'s' * (agreement.points > 1)}"
    return f"{comparison.label} agrees at {count_text} to {agreement.digits} digits, which is not a proof."


def _explain_unresolved_case(unresolved: UnresolvedCase) -> str:
    if unresolved.reason != NO_VALUE_REASON:
        return unresolved.reason
    location = format_assignments(unresolved.case.get_point(unresolved.case.get_steps(0))) or "this point"
    return f"One side has no value at {location}. State the range in which the formula holds, with `for`."


def build_refutation(comparison: Comparison, witness: Witness, hints: list[str] | None = None) -> Verdict:
    """Return the verdict for `witness`. `hints` replaces the default diagnostics."""
    point, actual, claimed, difference = witness
    if (shifted := actual + difference).is_finite() and shifted.rad() < claimed.rad():
        claimed = shifted  # the terms of the formula lose precision by cancellation
    digits, remarks = _DISPLAY_DIGITS, []
    if difference.is_finite() and abs(difference) < abs(actual) * 1e-6:
        digits = int(min(60, float(abs(actual.mid() / difference.mid()).log()) / 2.3 + 4))
        remarks.append(
            f"The formula is too {'large' if difference > 0 else 'small'} there, "
            f"by {_convert_ball_to_float(abs(difference), 3)}."
        )
    if comparison.estimator and actual.rad() > 1e-30:
        remarks.append(
            f"The true value is numeric, with an error of at most {_convert_ball_to_float(actual.rad(), 2)}."
        )
    if claimed.is_nan() and enclosures.is_proved_divergent(comparison.claimed, point):
        remarks.append("The formula's series diverges.")
    if claimed.is_nan():
        remarks.append("The formula has no real value there.")
    return Verdict(
        "refuted",
        notes=(*remarks, *(find_hints(comparison, witness) if hints is None else hints)),
        witness={api.format_text(name): value for name, value in point.items()},
        part=comparison.label,
        actual=_compute_display_value(
            None if comparison.estimator else comparison.reference, point, actual, digits
        ),
        claimed=_compute_display_value(
            None if comparison.symbol_estimators else comparison.claimed, point, claimed, digits
        ),
    )


def _convert_ball_to_float(ball: Ball, digits: int) -> Expr:
    return sympy.Float(balls.to_mpmath(ball), digits)


def _compute_display_value(expression: Expr | None, point: Any, ball: Ball, digits: int) -> Expr:
    """Return the value as a fraction if that is short, and otherwise as a float with its accurate digits."""
    if not ball.is_finite():
        value = None if expression is None else enclosures.evaluate_symbolically(expression, point)
        return sympy.nan if value is None else value.evalf(digits)
    has_small_integers = all(value <= _MAX_EXACT_INTEGER for value in point.values() if value.is_Integer)
    if expression is not None and has_small_integers and not expression.has(sympy.Sum):
        exact_value = substitute_exactly(expression, point)
        if (
            exact_value.is_Rational
            and max(abs(exact_value.p), exact_value.q).bit_length() < _MAX_FRACTION_BITS
        ):
            return exact_value
    return _convert_ball_to_float(ball, max(2, min(digits, int(ball.rel_accuracy_bits() * 0.3) + 1)))


def decide_error_bar(comparison: Comparison, error: Expr) -> Verdict:
    """Prove the claim if the reference value lies in the closed interval of radius `error` around it."""
    point, reference = dict(comparison.fixed_values), comparison.reference
    with use_precision(256 + 2 * error.q.bit_length()):
        if (values := comparison.enclose_sides(point)) is None or values[0].is_nan():
            return Verdict("undecided", notes=(f"{comparison.label} could not be computed at this point.",))
        actual, claimed = values
        if reference is not None and reference.is_Rational:
            excess = abs(reference - comparison.claimed) - error
        else:
            excess = abs(actual - claimed) - balls.evaluate_ball(error, {})
        if excess > 0 or not actual.is_finite():
            note = f"{comparison.label} lies outside {format_error_bar(comparison.claimed, error)}."
            verdict = build_refutation(comparison, Witness(point, actual, claimed, claimed - actual), [note])
            return replace(verdict, claimed=sympy.Float(comparison.claimed, _DISPLAY_DIGITS))
        description = f"{comparison.label} = {_compute_display_value(None, point, actual, _DISPLAY_DIGITS)}"
        if comparison.estimator:
            description += f", a numeric value within {_convert_ball_to_float(actual.rad(), 2)}"
        if excess <= 0:
            return Verdict("proved", notes=(f"The value holds within its error bar: {description}.",))
        return Verdict("undecided", notes=(f"The error is too large to check the error bar: {description}.",))


def decide_printed_decimal(comparison: Comparison, unit: Expr) -> Verdict:
    """Prove a decimal with last-digit `unit` if it is the reference value, rounded or truncated."""
    printed, point = comparison.claimed, dict(comparison.fixed_values)
    with use_precision(256 + 2 * unit.q.bit_length()):
        if (values := comparison.enclose_sides(point)) is None or values[0].is_nan():
            return Verdict("undecided", notes=(f"{comparison.label} could not be computed at this point.",))
        actual, claimed = values
        exact_value = (
            comparison.reference
            if comparison.reference is not None and comparison.reference.is_Rational
            else None
        )
        if exact_value == printed:
            return Verdict("proved")
        # The excess of the reference over the decimal, away from zero, as a multiple of `unit`.
        sign = -1 if printed < 0 or (printed == 0 and actual < 0) else 1
        excess = sign * (
            (actual - claimed) / balls.evaluate_ball(unit, {})
            if exact_value is None
            else (exact_value - printed) / unit
        )
        half = sympy.S.Half if exact_value is not None else 0.5
        digits = len(str(abs(printed) // unit))
        if excess < -half or excess >= 1 or not actual.is_finite():
            widened_claim = claimed + flint.arb(0, balls.evaluate_ball(unit, {}).upper())
            hints = find_hints(
                replace(comparison, reference=None), Witness(point, actual, widened_claim, claimed - actual)
            )
            verdict = build_refutation(comparison, Witness(point, actual, claimed, claimed - actual), hints)
            return replace(verdict, claimed=sympy.Float(printed, digits))
        description = (
            f"{comparison.label} = {_compute_display_value(None, point, actual, max(6, digits + 2))}"
        )
        if comparison.estimator:
            description += f", a numeric value within {_convert_ball_to_float(actual.rad(), 2)}"
        if not (excess >= -half and excess < 1):
            return Verdict(
                "undecided", notes=(f"The error is too large to check the last digit: {description}.",)
            )
        outcome_text = "is truncated, not rounded" if excess > half else "holds to the digits printed"
        return Verdict("proved", notes=(f"The value {outcome_text}: {description}.",))
