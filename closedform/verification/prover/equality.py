"""Proof of equality of two expressions by case analysis over the integer symbols."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import sympy
from sympy import Expr, S

from closedform.algebra.sympy_functions import SumOverRoots, get_summand
from closedform.algebra.telescoping import find_antidifference
from closedform.errors import ModelError, TooLarge
from closedform.limits import check_deadline
from closedform.verification.prover import recurrence_order
from closedform.verification.prover.integer_cases import (
    CaseResolver,
    IntegerCase,
    SplitRequired,
    Unprovable,
    compute_period,
)
from closedform.verification.prover.normal_form import NormalForm
from closedform.verification.prover.signs import SignProver

_MAX_ENUMERATED_STEPS = 64
_MAX_RECURRENCE_ORDER = 200
_MAX_EXACT_INTEGER = 2_000
_INDEX_SHIFTS = (0, 1, -1, 2, -2)
_INFINITY = sympy.Dummy("infinity")

NO_VALUE_REASON = "no value"


class UnresolvedCase(NamedTuple):
    """A case without a proof. `difference` is the simplified difference of the two sides, if known."""

    case: IntegerCase
    difference: NormalForm | None = None
    reason: str = ""


@dataclass(frozen=True)
class Prover:
    """Proves equalities over `integer_range`, where `condition` holds and both sides are defined."""

    integer_range: IntegerCase
    signs: SignProver
    condition: Any = sympy.true

    def prove_equal(self, left: Expr, right: Expr) -> bool:
        return next(self.find_unresolved_cases(left, right), None) is None

    def find_unresolved_cases(self, left: Expr, right: Expr) -> Iterator[UnresolvedCase]:
        """Yield each case in which `left` is not proved equal to `right`."""
        if left == right:
            return
        if (
            left.has(sympy.Sum)
            and right.has(sympy.Sum)
            and (remainder := self._cancel_sums(left, right)) is not None
        ):
            yield from self._find_nonzero_cases(remainder)
            return
        if (remainder := self._sum_difference(left, right)) is not None and self._is_zero(remainder):
            return
        groups: dict[int, list[Expr]] = {}
        for term in sympy.Add.make_args(_replace_infinity(left) - _replace_infinity(right)):
            groups.setdefault(compute_period(term), []).append(term)
        # Terms of different periods usually cancel separately, which avoids splitting by their lcm.
        sums = [sympy.Add(*terms) for terms in groups.values()]
        yield from self._find_nonzero_cases(
            sympy.Add(*(x for x in sums if len(sums) < 3 or not self._is_zero(x)))
        )

    def generate_covered_cases(self) -> Iterator[IntegerCase]:
        """Yield the cases in which `condition` is not proved to be false."""
        return (unresolved.case for unresolved in self._find_nonzero_cases(S.One))

    def _is_zero(self, expression: Expr) -> bool:
        return next(self._find_nonzero_cases(expression), None) is None

    def _find_nonzero_cases(self, expression: Expr) -> Iterator[UnresolvedCase]:
        pending = [self.integer_range]
        while pending:
            check_deadline()
            case = pending.pop()
            try:
                unresolved = self._check_case(expression, CaseResolver(case, self.signs))
            except SplitRequired as split:
                pending += reversed(split.subcases)
                continue
            except ZeroDivisionError:
                unresolved = UnresolvedCase(case, reason=NO_VALUE_REASON)
            except (Unprovable, TooLarge) as error:
                unresolved = UnresolvedCase(case, reason=str(error))
            except ModelError:  # a function that the rational function field cannot represent
                unresolved = UnresolvedCase(case)
            if unresolved is None:
                continue
            # A formula may be correct on a short range without being an identity.
            short_steps = [step for step, count in case.counts.items() if 1 < count <= _MAX_ENUMERATED_STEPS]
            if short_steps:
                pending += [
                    case.fix_step(short_steps[0], n) for n in reversed(range(case.counts[short_steps[0]]))
                ]
            else:
                yield unresolved

    def _check_case(self, expression: Expr, resolver: CaseResolver) -> UnresolvedCase | None:
        if not all(_is_possibly_true(part, resolver) for part in sympy.And.make_args(self.condition)):
            return None
        resolved, case = resolver.resolve(expression), resolver.case
        if resolved is S.Zero or not (difference := NormalForm(resolved, resolver)):
            return None
        if not case.counts and resolved.has(SumOverRoots):
            sums = {node: node.doit() for node in resolved.atoms(SumOverRoots)}
            if sympy.nan in sums.values():
                raise ZeroDivisionError
            if not (difference := NormalForm(resolved.xreplace(sums), resolver)):
                return None
        if len(case.counts) == 1 and self._has_zero_initial_values(expression, resolved, case):
            return None
        return UnresolvedCase(case, difference)

    def _has_zero_initial_values(self, expression: Expr, resolved: Expr, case: IntegerCase) -> bool:
        """Return whether `expression` is zero at as many initial steps as the order of its recurrence."""
        ((step, count),) = case.counts.items()
        # In all other cases the normal form is complete, so its result is final.
        has_radicals = any(
            not x.base.is_rational_function() for x in resolved.atoms(sympy.Pow) if x.exp.has(step)
        )
        if (
            (count == 1 and case.get_offset(step) <= _MAX_EXACT_INTEGER)
            or has_radicals
            or resolved.has(SumOverRoots, sympy.Sum)
        ):
            with suppress(Unprovable):
                initial_value_count = (
                    1 if count == 1 else min(recurrence_order.bound_recurrence_order(resolved, step), count)
                )
                initial_provers = (
                    replace(self, integer_range=case.fix_step(step, n)) for n in range(initial_value_count)
                )
                return bool(initial_value_count <= _MAX_RECURRENCE_ORDER) and all(
                    prover._is_zero(expression) for prover in initial_provers
                )
        return False

    def _cancel_sums(self, left: Expr, right: Expr) -> Expr | None:
        """Return `left - right` if their sums cancel termwise, possibly after an index shift, or None."""
        with suppress(Unprovable):
            (left_sums, left_remainder), (right_sums, right_remainder) = _split_sums(left), _split_sums(right)
            for shift in _INDEX_SHIFTS:
                sums = [
                    *left_sums,
                    *(
                        _Sum(-x.term.xreplace({_INDEX: _INDEX + shift}), x.first - shift, x.last - shift)
                        for x in right_sums
                    ),
                ]
                if (boundary_terms := self._compute_boundary_terms(sums)) is not None:
                    return left_remainder - right_remainder + boundary_terms
        return None

    def _sum_difference(self, left: Expr, right: Expr) -> Expr | None:
        """Return `left - right` without series if the difference of their terms telescopes, or None."""
        try:
            (left_sums, left_remainder), (right_sums, right_remainder) = _split_sums(left), _split_sums(right)
        except Unprovable:
            return None
        sums = [*left_sums, *map(_Sum.negate, right_sums)]
        if not sums or not all(x.last is S.Infinity and x.first.is_Integer for x in sums):
            return None
        first = max(x.first for x in sums)
        antidifference = find_antidifference(sympy.Add(*(x.term for x in sums)), _INDEX)
        if antidifference is None or not antidifference.prove_decay(self.signs.prove_sign):
            return None
        initial_terms = (x.term.xreplace({_INDEX: S(n)}) for x in sums for n in range(x.first, first))
        difference = sympy.Add(
            left_remainder, -right_remainder, antidifference.evaluate_at(first), *initial_terms
        )
        return None if difference.has(sympy.nan, sympy.zoo) else difference

    def _compute_boundary_terms(self, sums: list[_Sum]) -> Expr | None:
        """Return the terms outside the common range of `sums` if those inside cancel, or None."""
        upper_limits = {x.last for x in sums}
        has_aligned_limits = upper_limits == {S.Infinity} or all(
            (last - sums[0].last).is_Integer for last in upper_limits
        )
        if not (has_aligned_limits and all(x.first.is_Integer for x in sums)):
            raise Unprovable
        first = max(x.first for x in sums)
        last = (
            S.Infinity
            if upper_limits == {S.Infinity}
            else min(upper_limits, key=lambda end: end - sums[0].last)
        )
        summand_prover = replace(self, integer_range=self.integer_range.extend_with_symbol(_INDEX, first))
        if not summand_prover.prove_equal(
            *(sympy.Add(*(x.term for x in part)) for part in (sums[:1], map(_Sum.negate, sums[1:])))
        ):
            return None
        boundary_terms = []
        for x in sums:
            boundary_terms += [(x, n, n <= x.last) for n in map(sympy.Integer, range(x.first, first))]
            if last is not S.Infinity:
                boundary_terms += [(x, last + n, last + n >= first) for n in range(1, x.last - last + 1)]
        return sympy.Add(
            *(
                sympy.Piecewise((x.term.xreplace({_INDEX: n}), in_range), (0, True))
                for x, n, in_range in boundary_terms
            )
        )


def _is_possibly_true(condition: Any, resolver: CaseResolver) -> bool:
    """Return False only if `condition` is proved false. Ignoring a condition only strengthens the proof."""
    if isinstance(condition, sympy.Ne) and condition.free_symbols - resolver.case.values.keys():
        return True
    with suppress(Unprovable):
        return resolver.is_satisfied(condition)
    return True


_INDEX = sympy.Dummy("n")


class _Sum(NamedTuple):
    term: Expr
    first: Expr
    last: Expr

    def negate(self) -> _Sum:
        return self._replace(term=-self.term)


def _split_sums(expression: Expr) -> tuple[list[_Sum], Expr]:
    """Split `expression` into sums over `_INDEX` and a remainder without sums."""
    if not expression.has(sympy.Sum):
        return [], expression
    if isinstance(expression, sympy.Sum) and not expression.has(_INDEX):
        index, first, last = expression.limits[-1]
        if isinstance(last, sympy.Max):  # a sum that ends before it starts is empty in any case
            last = sympy.Max(*(end for end in last.args if not (end - first).is_negative))
        return [_Sum(get_summand(expression).xreplace({index: _INDEX}), first, last)], S.Zero
    if expression.is_Add:
        parts = [_split_sums(term) for term in expression.args]
        return [x for sums, _ in parts for x in sums], sympy.Add(*(remainder for _, remainder in parts))
    sum_factors = [factor for factor in expression.args if factor.has(sympy.Sum)]
    if not (expression.is_Mul and len(sum_factors) == 1):
        raise Unprovable
    scale = sympy.Mul(*(factor for factor in expression.args if factor is not sum_factors[0]))
    sums, remainder = _split_sums(sum_factors[0])
    return [x._replace(term=scale * x.term) for x in sums], scale * remainder


def _replace_infinity(expression: Expr) -> Expr:
    """Replace an infinite value by a symbol, which equals only itself."""
    if isinstance(expression, sympy.Piecewise) and expression.has(S.Infinity):
        return sympy.Piecewise(
            *((_replace_infinity(value), condition) for value, condition in expression.args)
        )
    return _INFINITY if expression is S.Infinity else expression
