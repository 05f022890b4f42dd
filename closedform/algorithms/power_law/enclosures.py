"""Sums over the states of a power-law renewal process, in ball arithmetic, with a proved tail.

Let u = 1/(n + b). The sequence g u^(k-1) has the difference g D_k(u), where D_k is a power series of order k.
The tail of the sum of g φ(u) therefore telescopes, up to a Taylor remainder, once φ is expanded in the D_k.
Summation by parts first removes the entropy's log u. Every series here is multiplied by u, so that none has a
division by u.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations_with_replacement
from typing import Any

import flint

from closedform.algebra.balls import Ball, evaluate_ball
from closedform.algebra.precision import use_series_order
from closedform.algorithms.ball_matrices import Matrix
from closedform.algorithms.power_law.process import PowerLaw, detect_power_law
from closedform.errors import NotApplicable, Reason
from closedform.limits import check_deadline
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request

MAX_EXPONENT = 10_000
_TERMS_PER_ORDER = 20  # each order of the expansion then gains at least one digit


def enclose_limit(request: Request, digits: int) -> Matrix | NotApplicable:
    """Enclose the rate or the excess of the Fisher information or of the entropy."""
    if isinstance(process := detect_power_law(request), NotApplicable):
        return process
    if isinstance(conditions := process.find_limit_conditions(request), NotApplicable):
        return conditions
    size = request.measure.get_dimension(process.machine)
    result = flint.arb_mat(size, size)
    if conditions is None:
        return result
    if process.exponent > MAX_EXPONENT:
        return NotApplicable(
            Reason.WORK_LIMIT, f"The tail exponent {process.exponent} exceeds the limit of {MAX_EXPONENT:,}."
        )
    sums = _PowerLawSums(process, request.aggregation is Aggregation.EXCESS, digits + 8)
    if not request.measure.axes:
        return flint.arb_mat([[sums.enclose_entropy()]])
    gradients = [[evaluate_ball(x, {}) for x in pair] for pair in process.gradients]
    for i, j in combinations_with_replacement(range(size), 2):
        result[i, j] = result[j, i] = sums.enclose_fisher_information(gradients[i], gradients[j])
    return result


class _PowerLawSums:
    """Sums with the weight `_intercept` + `_slope` * m at the age m."""

    def __init__(self, process: PowerLaw, is_excess: bool, order: int) -> None:
        self._exponent, self._first_denominator, rate = (
            evaluate_ball(x, {}) for x in (process.exponent, process.first_denominator, process.reset_rate)
        )
        self._intercept = rate * evaluate_ball(process.mean_age, {}) if is_excess else rate
        self._slope = -rate if is_excess else flint.arb(0)
        self._order = order
        self._term_count = _TERMS_PER_ORDER * (order + int(float(self._exponent)))

    def _compute_scaled_weight(self, u: Any) -> Any:
        return self._intercept * u + self._slope * (1 - self._first_denominator * u)

    def _sum_initial_terms(self, compute_term: Callable[[Ball], Ball]) -> tuple[Ball, Ball, Ball]:
        """Return the partial sum, and g and u at the first age of the tail."""
        total, g = flint.arb(0), flint.arb(1)
        for age in range(self._term_count):
            check_deadline()
            u = 1 / (self._first_denominator + age)
            total += g * (self._intercept + self._slope * age) * compute_term(u)
            g *= 1 - self._exponent * u
        return total, g, 1 / (self._first_denominator + self._term_count)

    def _enclose_tail(self, compute_scaled_term: Callable[[Any], Any], g: Ball, u: Ball) -> Ball:
        """Enclose the sum of g φ(u) from the given `g` and `u` on. `compute_scaled_term` is u φ(u)."""
        s, order = self._exponent, self._order
        with use_series_order(order + 2):
            # The expansion at 0 gives the coefficients, and the one on [0, u] Lagrange's remainder.
            variables = [flint.arb_series([center, 1]) for center in (flint.arb(0), u.union(flint.arb(0)))]
            residuals = [*map(compute_scaled_term, variables)]
            total = flint.arb(0)
            for k in range(order):
                check_deadline()
                coefficient = residuals[0][k + 1] / (s + k - 1)
                total += coefficient * u ** (k - 1)
                residuals = [
                    residual - coefficient * x**k * (1 - (1 - s * x) * (1 + x) / (1 + x) ** k)
                    for residual, x in zip(residuals, variables, strict=True)
                ]
        # The sum of g over the tail is at most g / (u (s - 1)).
        remainder = residuals[1][order + 1] * u ** (order - 1) / (s - 1)
        return g * (total + flint.arb(0, remainder.abs_upper()))

    def _compute_fisher_term(self, first: list[Ball], second: list[Ball], u: Any) -> Any:
        s = self._exponent
        return u * (first[0] - s * first[1] * u) * (second[0] - s * second[1] * u) / (s * (1 - s * u))

    def enclose_fisher_information(self, first: list[Ball], second: list[Ball]) -> Ball:
        """`first` and `second` each hold the derivatives of s and b by one parameter."""
        compute_term = partial(self._compute_fisher_term, first, second)
        total, g, u = self._sum_initial_terms(compute_term)
        return total + self._enclose_tail(lambda x: compute_term(x) * self._compute_scaled_weight(x), g, u)

    def enclose_entropy(self) -> Ball:
        s = self._exponent

        def compute_analytic_part(u: Any) -> Any:
            return -(1 - s * u) * (1 - s * u).log() - s * u * s.log()

        total, g, u = self._sum_initial_terms(lambda x: compute_analytic_part(x) - s * x * x.log())
        # The weight times g s u is the difference of g (a/u + c).
        a = self._slope * s / (s - 1)
        c = self._intercept - self._slope * self._first_denominator - a

        def compute_scaled_term(x: Any) -> Any:
            shifted_part = (1 - s * x) * (a * (1 + x) + c * x) * (1 + x).log()
            return compute_analytic_part(x) * self._compute_scaled_weight(x) + shifted_part

        total += self._enclose_tail(compute_scaled_term, g, u) - g * (a / u + c) * u.log()
        return total / flint.arb.const_log2()
