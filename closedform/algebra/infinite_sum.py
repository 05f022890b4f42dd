"""An infinite SymPy sum whose `evalf` terminates."""

from itertools import count
from typing import Any

import flint
import sympy
from sympy import Expr

from closedform.algebra import balls
from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.algebra.precision import use_precision
from closedform.algebra.sympy_functions import SumOverRoots

_MIN_BLOCK_SIZE = 64
_MAX_ZERO_RUN = 1_000  # below this index, a block of exact zeros does not end the summation
_MAX_TERMS = 1_000_000
_MIN_DECAY_TIMES = 10


def _compute_decay_time(term: Expr, index: sympy.Symbol) -> balls.Ball:
    """Return the number of terms in which the slowest geometric mode of `term` changes by a factor of e."""
    rates = [flint.arb(1)]
    for power in term.atoms(sympy.Pow):
        if power.exp.has(index) and not power.base.has(AUXILIARY_VARIABLE) and abs(power.base) not in (0, 1):
            first, last = (balls.evaluate_ball(power.exp, {index: sympy.Integer(n)}) for n in (0, _MAX_TERMS))
            rates.append(abs(balls.evaluate_ball(power.base, {})).log() * (last - first) / _MAX_TERMS)
    for polynomial in {node.polynomial for node in term.atoms(SumOverRoots)}:
        coefficients = [balls.evaluate_ball(x, {}) for x in balls.get_polynomial_coefficients(polynomial)]
        try:
            roots = flint.acb_poly(coefficients).roots(tol=1e-20, maxprec=4 * flint.ctx.prec)
        except ValueError:  # the roots cannot be isolated
            return flint.arb.pos_inf()
        rates += [abs(root).log() for root in roots if not root.contains(0)]
    if not all(abs(rate) > 0 for rate in rates):
        return flint.arb.pos_inf()
    return 1 / min(rate.abs_lower() for rate in rates)


class Series(sympy.Sum):  # type: ignore[misc]
    """A sum whose terms decay geometrically. SymPy's `evalf` would integrate the tail, and not terminate.

    `evalf` stops once the slowest geometric mode has decayed and the last fifth of the terms so far is
    negligible. It leaves the sum unevaluated if that takes too many terms. Only `Formula.at` and `evaluate`
    prove a bound on the remainder.
    """

    def _eval_evalf(self, precision: int) -> Expr | None:
        ((index, first, last),) = self.limits
        if self.free_symbols:
            return None
        if last is not sympy.oo:
            return self.doit()._eval_evalf(precision)
        with use_precision(2 * precision + 128):
            # A slow mode of small weight has negligible terms, but their sum need not be negligible.
            min_term_count = _MIN_DECAY_TIMES * _compute_decay_time(self.function, index)
            if not min_term_count < _MAX_TERMS:
                return None
            partial_sum, block_magnitude, block_end = flint.arb(0), flint.arb(0), int(first) + _MIN_BLOCK_SIZE
            for n in count(int(first)):
                term = balls.evaluate_ball(self.function, {index: sympy.Integer(n)})
                if not term.is_finite() or n > _MAX_TERMS:
                    return None
                partial_sum, block_magnitude = partial_sum + term, block_magnitude + abs(term)
                if n == block_end:
                    is_early_zero_block = block_magnitude.is_zero() and n < _MAX_ZERO_RUN
                    is_negligible = (
                        block_magnitude.abs_lower() <= partial_sum.abs_upper() * flint.arb(2) ** -precision
                    )
                    if is_negligible and n > min_term_count and not is_early_zero_block:
                        break
                    block_magnitude, block_end = (
                        flint.arb(0),
                        block_end + max(_MIN_BLOCK_SIZE, block_end // 4),
                    )
        return sympy.Float(balls.to_mpmath(partial_sum), precision=precision)

    def doit(self, **hints: Any) -> Expr:
        """Leave an infinite sum unevaluated: it has no closed form, and SymPy's search for one is slow."""
        return self if self.limits[0][2] is sympy.oo else sympy.Sum(*self.args).doit(**hints)


class SlowSeries(Series):
    """A series whose terms decay like a power of the index. `evalf` leaves it unevaluated."""

    def _eval_evalf(self, precision: int) -> None:
        return None
