"""Certified bounds on the tail of an infinite series at one point, and certified divergence."""

from functools import reduce
from typing import NamedTuple

import flint
import sympy
from sympy import Expr, S

from closedform.algebra import balls
from closedform.algebra.balls import Ball
from closedform.representations.domain import Point

MAX_BINOMIAL_DEGREE = 1_000


class NoEnvelope(Exception):
    """The term contains a function whose growth this module cannot bound."""


class Envelope(NamedTuple):
    """For every n >= start, term(n) lies in coefficient * ratio^(n - start) * (n / start)^degree.

    `ratio` is an exact positive number, so that equal growth rates are recognized.
    """

    coefficient: Ball
    ratio: Expr = S.One
    degree: Expr = S.Zero


def bound_tail(term: Expr, index: Expr, start: int, point: Point) -> Ball:
    """Return a ball that contains the sum of `term` over index >= start > 0, or NaN if none is found."""
    try:
        coefficient, ratio, degree = _EnvelopeBuilder(index, start, point).build_envelope(term)
    except NoEnvelope:
        return flint.arb.nan()
    if (step_ratio := _bound_step_ratio(ratio, degree, start)) < 1:
        return flint.arb(0, (abs(coefficient) / (1 - step_ratio)).upper())
    if ratio == 1 and degree < -1:  # the integral test
        return flint.arb(0, (abs(coefficient) * (1 + start / balls.evaluate_ball(-degree - 1, {}))).upper())
    return flint.arb.nan()


def is_divergent(term: Expr, index: Expr, start: int, point: Point) -> bool:
    """Return True if the terms from `start` on are proved to have one sign and an infinite sum."""
    try:
        coefficient, ratio, degree = _EnvelopeBuilder(index, start, point).build_envelope(term)
    except NoEnvelope:
        return False
    return bool(
        abs(coefficient) > 0 and (balls.evaluate_ball(ratio, {}) > 1 or (ratio == 1 and degree >= -1))
    )


def _bound_step_ratio(ratio: Expr, degree: Expr, start: int) -> Ball:
    """Bound the quotient of consecutive values of ratio^n * n^degree for n >= start."""
    return balls.evaluate_ball(ratio, {}) * (1 + flint.arb(1) / start) ** balls.evaluate_ball(
        max(degree, S.Zero), {}
    )


def _get_unit_interval() -> Ball:
    return flint.arb(0.5, 0.5)


def _multiply_envelopes(left: Envelope, right: Envelope) -> Envelope:
    return Envelope(
        left.coefficient * right.coefficient, left.ratio * right.ratio, left.degree + right.degree
    )


class _EnvelopeBuilder:
    def __init__(self, index: Expr, start: int, point: Point) -> None:
        self._index, self._start = index, start
        self._point = {name: value for name, value in point.items() if name != index}

    def build_envelope(self, node: Expr) -> Envelope:
        if not node.has(self._index):
            return Envelope(self._evaluate_at_start(node))
        if node == self._index:
            return Envelope(flint.arb(self._start), degree=S.One)
        if node.is_Add:
            return self._add_envelopes([*map(self.build_envelope, node.args)])
        if node.is_Mul:
            return reduce(_multiply_envelopes, map(self.build_envelope, node.args))
        if node.is_Pow or isinstance(node, sympy.exp):
            return self._build_power(node)
        match node:
            case sympy.log():
                coefficient, ratio, degree = self.build_envelope(node.args[0])
                parts = (
                    coefficient.log(),
                    self._start * balls.evaluate_ball(ratio, {}).log(),
                    balls.evaluate_ball(degree, {}),
                )
                return Envelope(
                    sum((part * _get_unit_interval() for part in parts), flint.arb(0)), degree=S.One
                )
            case sympy.Abs():
                inner = self.build_envelope(node.args[0])
                return inner._replace(coefficient=abs(inner.coefficient))
            case sympy.sin() | sympy.cos() | sympy.tanh() if self.build_envelope(
                node.args[0]
            ).coefficient.is_finite():
                return Envelope(flint.arb(0, 1))
            case sympy.KroneckerDelta():
                return Envelope(_get_unit_interval())
            case sympy.Mod() if not node.args[1].has(self._index):
                return Envelope(_get_unit_interval() * self._evaluate_at_start(node.args[1]))
            case sympy.Piecewise() if node.args[-1].cond == sympy.true:
                indicator = Envelope(_get_unit_interval())
                return self._add_envelopes(
                    [_multiply_envelopes(indicator, self.build_envelope(x)) for x, _ in node.args]
                )
            case sympy.binomial(args=(n, k)) if k.is_Integer and 0 <= k <= MAX_BINOMIAL_DEGREE:
                return reduce(_multiply_envelopes, (self.build_envelope((n - i) / (i + 1)) for i in range(k)))
        raise NoEnvelope

    def _evaluate_at_start(self, node: Expr) -> Ball:
        return balls.evaluate_ball(node, {**self._point, self._index: S(self._start)})

    def _get_index_coefficient(self, linear: Expr) -> Expr:
        polynomial = linear.as_poly(self._index)
        if polynomial is None or polynomial.degree() != 1:
            raise NoEnvelope
        return polynomial.LC().xreplace(self._point)

    def _build_power(self, node: Expr) -> Envelope:
        base, exponent = node.base, node.exp
        if not base.has(self._index):
            ratio = base.xreplace(self._point) ** self._get_index_coefficient(exponent)
            ratio_ball, first_value = balls.evaluate_ball(ratio, {}), self._evaluate_at_start(node)
            if ratio_ball > 0:
                return Envelope(first_value, ratio)
            if ratio_ball < 0:
                return Envelope(first_value * flint.arb(0, 1), -ratio)
            raise NoEnvelope
        if not exponent.is_Rational:
            raise NoEnvelope
        if isinstance(base, sympy.factorial) and exponent < 0:
            argument = base.args[0].xreplace({**self._point, self._index: S(self._start)})
            index_coefficient = self._get_index_coefficient(base.args[0])
            if not (
                argument.is_Integer
                and argument >= 0
                and index_coefficient.is_Integer
                and index_coefficient > 0
            ):
                raise NoEnvelope
            # Each step multiplies the factorial by at least (argument + 1)^index_coefficient.
            coefficient = _get_unit_interval() * self._evaluate_at_start(node)
            return Envelope(coefficient, (argument + 1) ** (index_coefficient * exponent))
        coefficient, ratio, degree = self.build_envelope(base)
        if exponent < 0:
            coefficient = 1 / coefficient
        power = abs(int(exponent)) if exponent.is_Integer else balls.evaluate_ball(abs(exponent), {})
        return Envelope(coefficient**power, ratio**exponent, degree * exponent)

    def _add_envelopes(self, envelopes: list[Envelope]) -> Envelope:
        """Express each envelope as a multiple of the one that grows fastest."""
        envelopes = [x for x in envelopes if not x.coefficient.is_zero()] or envelopes
        _, ratio, degree = max(envelopes, key=lambda x: (balls.evaluate_ball(x.ratio, {}).mid(), x.degree))
        total = flint.arb(0)
        for envelope in envelopes:
            if (envelope.ratio, envelope.degree) == (ratio, degree):
                total += envelope.coefficient
            elif _bound_step_ratio(envelope.ratio / ratio, envelope.degree - degree, self._start) <= 1:
                total += envelope.coefficient * _get_unit_interval()
            else:
                raise NoEnvelope
        return Envelope(total, ratio, degree)
