"""Splitting of the range of L and other integer symbols into cases without discontinuities."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import lcm, prod
from typing import Any

import sympy
from sympy import Expr, S

from closedform.algebra.conditions import decide_condition
from closedform.algebra.factored_expressions import assemble_power, assemble_product, assemble_sum
from closedform.algebra.sympy_functions import ProductOverRoots, SumOverRoots, get_summand
from closedform.limits import check_deadline
from closedform.verification.prover.geometric_series import sum_geometric_series
from closedform.verification.prover.signs import SignProver

MAX_PERIOD = 5_000
MAX_EXPANDED_TERMS = 2_000
# A larger single length is first treated symbolically, because (1 - p)^L is too large to expand.
_MAX_EXPLICIT_LENGTH = 200

NO_BRANCH_REASON = "None of the formula's cases applies there."
DISCONTINUOUS_FUNCTIONS = (
    sympy.Piecewise,
    sympy.KroneckerDelta,
    sympy.Mod,
    sympy.floor,
    sympy.ceiling,
    sympy.Min,
    sympy.Max,
)


class Unprovable(Exception):
    """The prover cannot decide this case. The message, if any, is shown to the user."""


class SplitRequired(Exception):
    """The case must be split into `subcases` before it can be resolved."""

    def __init__(self, subcases: Sequence[IntegerCase]) -> None:
        self.subcases = subcases


@dataclass(frozen=True)
class IntegerCase:
    """A set of values of integer symbols.

    `values` gives each symbol as a linear function of step variables. Each step ranges from 0 to its entry in
    `counts`, exclusive, which may be infinite.
    """

    values: Mapping[Expr, Expr] = field(default_factory=dict)
    counts: Mapping[Expr, Expr] = field(default_factory=dict)
    assumed_signs: Mapping[Expr, int] = field(default_factory=dict)  # signs of functions of the parameters

    def extend_with_symbol(self, symbol: Expr, minimum: Expr) -> IntegerCase:
        step = sympy.Dummy("k")
        return replace(
            self, values={**self.values, symbol: minimum + step}, counts={**self.counts, step: S.Infinity}
        )

    def get_steps(self, number: int) -> dict[Expr, Expr]:
        """Return the value `number` for each step, clamped to its range."""
        return {step: min(sympy.Integer(number), count - 1) for step, count in self.counts.items()}

    def get_point(self, steps: Mapping[Expr, Expr]) -> dict[Expr, Expr]:
        return {symbol: value.xreplace(steps) for symbol, value in self.values.items()}

    def get_offset(self, step: Expr) -> Expr:
        """Return the number of steps before the start of the case if that is large, and otherwise 0."""
        starts = (
            x.xreplace(self.get_steps(0)) // x.coeff(step) for x in self.values.values() if x.coeff(step) > 0
        )
        return max((start for start in starts if start > _MAX_EXPLICIT_LENGTH), default=S.Zero)

    def fix_step(self, step: Expr, number: Any) -> IntegerCase:
        counts = {other: count for other, count in self.counts.items() if other != step}
        return replace(self, values=self.get_point({step: sympy.Integer(number)}), counts=counts)

    def _generate_subcase(self, step: Expr, first: Any, stride: int, count: Expr) -> Iterator[IntegerCase]:
        if count > 0:
            values = self.get_point({step: first + stride * step})
            part = replace(self, values=values, counts={**self.counts, step: count})
            is_small = all(
                value <= _MAX_EXPLICIT_LENGTH for value in part.get_point(part.get_steps(0)).values()
            )
            yield part.fix_step(step, 0) if count == 1 and is_small else part

    def split_around(self, step: Expr, split_index: Expr) -> SplitRequired:
        ranges = (
            (0, split_index),
            (split_index, S.One),
            (split_index + 1, self.counts[step] - split_index - 1),
        )
        return SplitRequired(
            [part for first, count in ranges for part in self._generate_subcase(step, first, 1, count)]
        )

    def split_by_residues(self, step: Expr, period: int) -> SplitRequired:
        count = self.counts[step]
        if min(period, count) > MAX_PERIOD:
            raise Unprovable(f"A period of over {MAX_PERIOD:,} is too long for case analysis.")
        counts = (sympy.ceiling((count - first) / period) for first in range(min(period, count)))
        return SplitRequired(
            [
                part
                for first, n in enumerate(counts)
                for part in self._generate_subcase(step, first, period, n)
            ]
        )


@lru_cache(maxsize=100_000)
def _is_resolved(node: Expr, symbols: frozenset[Expr]) -> bool:
    if isinstance(node, (*DISCONTINUOUS_FUNCTIONS, sympy.Abs, sympy.Sum)) or node in symbols:
        return False
    return all(_is_resolved(part, symbols) for part in node.args)


class CaseResolver:
    """Rewrites expressions in the steps of `case`, without discontinuities, or raises SplitRequired."""

    def __init__(self, case: IntegerCase, signs: SignProver) -> None:
        self.case, self.signs = case, signs
        self._symbols, self._steps = frozenset(case.values), tuple(case.counts)
        self._cache = dict(case.values)

    def resolve(self, node: Expr) -> Expr:
        if _is_resolved(node, self._symbols):
            return node
        if node not in self._cache:
            self._cache[node] = self._resolve_uncached(node)
        return self._cache[node]

    def _resolve_uncached(self, node: Expr) -> Expr:
        if node.is_Add:
            return assemble_sum(map(self.resolve, node.args))
        if node.is_Mul:
            if any(
                isinstance(factor, DISCONTINUOUS_FUNCTIONS) and self.resolve(factor) is S.Zero
                for factor in node.args
            ):
                return S.Zero
            return assemble_product([*map(self.resolve, node.args)])
        if node.is_Pow:
            return self._resolve_power(self.resolve(node.base), self._resolve_and_combine(node.exp))
        if isinstance(node, DISCONTINUOUS_FUNCTIONS):
            return self._resolve_discontinuity(node)
        match node:
            case sympy.log(args=(argument,)):
                # The normal form takes each logarithm of the absolute value.
                inner = self.resolve(argument.args[0] if isinstance(argument, sympy.Abs) else argument)
                return sympy.log(inner, evaluate=False)
            case sympy.Abs(args=(argument,)):
                return assemble_product(
                    [
                        sympy.Integer(self.decide_sign(self._resolve_and_combine(argument))),
                        self.resolve(argument),
                    ]
                )
            case sympy.sin(args=(angle,)) | sympy.cos(args=(angle,)) if angle.has(sympy.pi):
                return node.func(
                    2
                    * sympy.pi
                    * self._split_integer_part(self._resolve_and_combine(angle / (2 * sympy.pi)))[1]
                )
            case sympy.binomial() if (
                lower := self._resolve_and_combine(node.args[1])
            ).is_Integer and lower >= 0:
                upper = self._resolve_and_combine(node.args[0])
                return prod(((upper - i) / (i + 1) for i in range(lower)), start=S.One)
            case SumOverRoots() | ProductOverRoots():
                return node.func(*map(self.resolve, node.args), evaluate=False)
            case sympy.Sum():
                return self._resolve_sum(node)
        return node.func(*map(self._resolve_and_combine, node.args))

    def _resolve_and_combine(self, node: Expr) -> Expr:
        """Resolve `node` and combine like terms."""
        return _combine_like_terms(self.resolve(node))

    def _resolve_power(self, base: Expr, exponent: Expr) -> Expr:
        if base is S.Zero:
            if self.decide_sign(exponent) < 0:
                raise ZeroDivisionError
            return sympy.Integer(self.decide_sign(exponent) == 0)
        if exponent.is_Rational:
            return base**exponent if base.is_Rational or exponent == 0 else assemble_power(base, exponent)
        self._split_integer_part(exponent)
        return assemble_power(base, exponent)

    def _split_integer_part(self, x: Expr) -> tuple[Expr, Expr]:
        """Split `x` into the integer multiples of products of steps, and the remainder."""
        integer_part = []
        for term in sympy.Add.make_args(x):
            number, product = term.as_coeff_Mul()
            powers = product.as_powers_dict()
            if all(step in self._steps and n.is_Integer and n > 0 for step, n in powers.items()):
                if number.q > 1:
                    raise self.case.split_by_residues(next(iter(powers)), number.q)
                integer_part.append(term)
        return sympy.Add(*integer_part), x - sympy.Add(*integer_part)

    def compute_floor(self, x: Expr) -> Expr:
        integer_part, remainder = self._split_integer_part(_combine_like_terms(x))
        if not remainder.is_Rational:
            raise Unprovable
        return integer_part + remainder.p // remainder.q

    def _resolve_discontinuity(self, node: Expr) -> Expr:
        if isinstance(node, sympy.Piecewise):
            for value, condition in node.args:
                if self.is_satisfied(condition):
                    return self.resolve(value)
            raise Unprovable(NO_BRANCH_REASON)
        first, *others = map(self._resolve_and_combine, node.args)
        match node:
            case sympy.KroneckerDelta():
                return sympy.Integer(self.decide_sign(first - others[0]) == 0)
            case sympy.Mod():
                return _combine_like_terms(first - others[0] * self.compute_floor(first / others[0]))
            case sympy.floor():
                return self.compute_floor(first)
            case sympy.ceiling():
                return -self.compute_floor(-first)
        for other in others:
            first = other if (self.decide_sign(other - first) > 0) == isinstance(node, sympy.Max) else first
        return first

    def is_satisfied(self, condition: Any) -> bool:
        result = decide_condition(
            condition,
            lambda left, right: self.decide_sign(
                self._resolve_and_combine(left) - self._resolve_and_combine(right)
            ),
        )
        if result is None:
            raise Unprovable
        return result

    def decide_sign(self, x: Expr) -> int:
        """Return the sign of `x`. A function of the parameters counts as nonzero: callers check its zeros."""
        x = _combine_like_terms(x).xreplace(
            {step: S.Zero for step in self._steps if self.case.counts[step] == 1}
        )
        if (sign := self.signs.prove_sign(x)) is not None:
            return sign
        if steps := [step for step in self._steps if x.has(step)]:
            return self._decide_sign_in_steps(x, steps)
        if not x.free_symbols or not x.is_rational_function() or x.atoms(sympy.Dummy):
            raise Unprovable
        key = sympy.cancel(x).as_content_primitive()[1]
        key, orientation = (-key, -1) if key.could_extract_minus_sign() else (key, 1)
        if key.is_Rational:
            return orientation * int(sympy.sign(key))
        if key not in self.case.assumed_signs:
            raise SplitRequired(
                [replace(self.case, assumed_signs={**self.case.assumed_signs, key: sign}) for sign in (1, -1)]
            )
        return orientation * self.case.assumed_signs[key]

    def _decide_sign_in_steps(self, x: Expr, steps: list[Expr]) -> int:
        polynomial = x.as_poly(*steps)
        if polynomial is None or not all(c.is_Rational for c in polynomial.coeffs()):
            raise Unprovable
        first, step = polynomial.coeff_monomial(1), steps[0]
        if len(steps) > 1:
            slope_signs = {c > 0 for powers, c in polynomial.terms() if any(powers)}
            if len(slope_signs) > 1 or abs(first) > _MAX_EXPLICIT_LENGTH or not polynomial.is_linear:
                raise Unprovable
            zeros = [] if first != 0 and {first > 0} == slope_signs else [S.Zero]
        elif polynomial.is_linear:
            zeros = [-first / polynomial.LC()]
        else:
            zeros = [low for (low, _), _ in polynomial.intervals(inf=0, eps=S.Half)]
        for zero in zeros:
            if 0 <= zero <= self.case.counts[step] - 1:
                raise self.case.split_around(step, sympy.floor(zero))
        return 1 if first > 0 else -1

    def _resolve_sum(self, node: sympy.Sum) -> Expr:
        """Expand a short sum, and rewrite a long one as continuous sums from 0. An empty sum is 0."""
        index, term = node.limits[-1][0], get_summand(node)
        first, last = map(self._resolve_and_combine, node.limits[-1][1:])
        if (last - first).is_Integer and last - first < MAX_EXPANDED_TERMS:
            check_deadline()
            return assemble_sum(
                self.resolve(term.xreplace({index: first + i})) for i in range(last - first + 1)
            )
        pending, sums = [self.case.extend_with_symbol(index, first)], []
        (step,) = pending[0].counts.keys() - self._steps
        while pending:
            inner = pending.pop()
            try:
                body = CaseResolver(inner, self.signs).resolve(term)
            except SplitRequired as split:
                if all(part.values.items() >= self.case.values.items() for part in split.subcases) and all(
                    part.assumed_signs == inner.assumed_signs for part in split.subcases
                ):
                    pending += split.subcases
                    continue
                raise SplitRequired([_remove_symbol(part, index, step) for part in split.subcases]) from None
            sums.append(
                self._build_segment_sum(body, step, inner.values[index], inner.counts.get(step, S.One), last)
            )
        return assemble_sum(sums)

    def _build_segment_sum(self, body: Expr, step: Expr, index: Expr, count: Expr, last: Expr) -> Expr:
        last_step = count - 1
        if last is not S.Infinity:
            max_step = self.compute_floor((last - index.xreplace({step: S.Zero})) / (index.coeff(step) or 1))
            if self.decide_sign(max_step) < 0:
                return S.Zero
            last_step = (
                max_step
                if last_step is S.Infinity or self.decide_sign(last_step - max_step) > 0
                else last_step
            )
        if (
            last_step is S.Infinity
            and (closed_form := sum_geometric_series(body, step, self.signs)) is not None
        ):
            return closed_form
        return (
            body
            if body is S.Zero or (last_step == 0 and not body.has(step))
            else sympy.Sum(body, (step, 0, last_step))
        )


def _remove_symbol(case: IntegerCase, symbol: Expr, step: Expr) -> IntegerCase:
    values = {other: value for other, value in case.values.items() if other != symbol}
    return replace(case, values=values, counts={k: count for k, count in case.counts.items() if k != step})


@lru_cache(maxsize=10_000)
def _combine_like_terms(x: Expr) -> Expr:
    if x.is_Add or x.is_Mul:
        return sympy.expand_mul(x.func(*map(_combine_like_terms, x.args)), deep=False)
    if x.is_Pow and x.exp.is_Integer:
        return sympy.expand_multinomial(_combine_like_terms(x.base) ** x.exp, deep=False)
    return x


def compute_period(expression: Expr) -> int:
    """Return the least common multiple of the integer moduli in `expression`."""
    return lcm(*(int(node.args[1]) for node in expression.atoms(sympy.Mod) if node.args[1].is_Integer))
