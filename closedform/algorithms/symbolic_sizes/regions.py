"""Exact case analysis on integer sizes.

A region gives each size as an affine form in free integers t ≥ 0. A comparison of affine forms either has
one outcome on the whole region, or raises SplitRequired. `explore_regions` then partitions the region by
Elliott's reduction, and repeats the computation on each part.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

import sympy
from sympy import Expr, S

from closedform.limits import check_deadline

type Region = Mapping[Expr, Expr]

MAX_REGIONS = 2_000
_QUOTIENTS = (0, 1, -1, 2, 3)


class OutsideClass(Exception):
    """The family does not meet a precondition of the algorithm. The message states which."""


class SplitRequired(Exception):
    """The sign of the affine form with these `coefficients` varies over the region."""

    def __init__(self, coefficients: Mapping[Expr, Expr]) -> None:
        self.coefficients = coefficients


class IntegerSymbol(sympy.Symbol):  # type: ignore[misc]
    """A size, an index or a length. Any other symbol is a parameter or a constant of the model."""


INDEX, POSITION, LENGTH, SUM_INDEX, CYCLE_COUNT = BOUND_VARIABLES = tuple(
    IntegerSymbol(f"#{name}") for name in "nkLij"
)


class InertExpr(Expr):  # type: ignore[misc]
    """A node that SymPy never evaluates."""

    is_commutative = True


class Branch(InertExpr):
    """Branch(x, low, high, a, b) is a if low ≤ x ≤ high, and otherwise b."""


class Remainder(InertExpr):
    """Remainder(a, b) is a mod b."""


class Quotient(InertExpr):
    """Quotient(a, b) is floor(a / b)."""


_CASE_TYPES = (Branch, Remainder, sympy.Piecewise, sympy.Min, sympy.Max, sympy.KroneckerDelta, sympy.binomial)


def get_parameters(expression: Expr) -> set[Expr]:
    return {symbol for symbol in expression.free_symbols if not isinstance(symbol, IntegerSymbol)}


def is_affine(form: Expr) -> bool:
    """Return whether `form` is an affine function of integer symbols, with integer coefficients."""
    return all(
        coefficient.is_Integer and (term is S.One or isinstance(term, IntegerSymbol))
        for term, coefficient in form.as_coefficients_dict().items()
    )


def is_nonnegative(form: Expr) -> bool:
    """Return whether the affine `form` is ≥ 0 on the region, or raise SplitRequired."""
    if form.has(S.Infinity, S.NegativeInfinity):
        return bool(form.has(S.Infinity))
    coefficients = dict(form.as_coefficients_dict())
    constant = coefficients.pop(S.One, S.Zero)
    if not all(isinstance(term, IntegerSymbol) for term in coefficients):
        raise OutsideClass("An index, a guard or a condition is not an affine function of the sizes.")
    is_true = constant.p >= 0
    if all((coefficient.p > 0) == is_true for coefficient in coefficients.values()):
        return bool(is_true)
    raise SplitRequired(coefficients)


def is_between(value: Expr, low: Expr, high: Expr) -> bool:
    return is_nonnegative(value - low) and is_nonnegative(high - value)


def is_equal(left: Expr, right: Expr) -> bool:
    return is_between(left, right, right)


def compare_forms(left: Expr, right: Expr) -> int:
    return 0 if left == right else 1 if is_nonnegative(left - right) else -1


def explore_regions[T](region: Region, compute: Callable[[Region], T]) -> Iterator[tuple[Region, T]]:
    """Yield `compute(part)` for parts that partition the integer points of `region`."""
    stack = [region]
    for _ in range(MAX_REGIONS):
        check_deadline()
        part = stack.pop()
        try:
            result = compute(part)
        except SplitRequired as split:
            stack += _split_region(part, split.coefficients)
        else:
            yield part, result
        if not stack:
            return
    raise OutsideClass(f"The case analysis of the sizes exceeds the limit of {MAX_REGIONS:,} regions.")


def _split_region(region: Region, coefficients: Mapping[Expr, Expr]) -> list[Region]:
    ordered = sorted(coefficients, key=lambda variable: (coefficients[variable], variable.name))
    first, last = ordered[0], ordered[-1]
    if coefficients[first] < 0 < coefficients[last]:
        substitutions = [{last: last + first}, {first: first + last + 1}]
    else:
        substitutions = [{last: S.Zero}, {last: last + 1}]
    return [{name: form.xreplace(each) for name, form in region.items()} for each in substitutions]


def extend_region(region: Region, name: Expr, minimum: Expr | int = 0) -> Region:
    """Return `region` with one more coordinate, `name` ≥ `minimum`."""
    return {**region, name: IntegerSymbol(f"#{len(region)}") + minimum}


def list_free_variables(region: Region) -> list[Expr]:
    return sorted({variable for form in region.values() for variable in form.free_symbols}, key=str)


def invert_region(region: Region) -> Mapping[Expr, Expr]:
    """Return each free variable of `region` as an affine form in the sizes."""
    return _invert_forms(tuple(region.items()))


@lru_cache(maxsize=256)
def _invert_forms(forms: tuple[tuple[Expr, Expr], ...]) -> Mapping[Expr, Expr]:
    inverse: dict[Expr, Expr] = {}
    for size, form in forms:
        residual = form.xreplace(inverse) - size
        if unknowns := [x for x in list_free_variables(dict(forms)) if residual.has(x)]:
            unknown = min(unknowns, key=lambda x: abs(residual.coeff(x)))
            solution = {unknown: unknown - residual / residual.coeff(unknown)}
            inverse = {x: value.xreplace(solution) for x, value in inverse.items()} | solution
    return inverse


def decide_condition(condition: Any, region: Region) -> bool:
    """Return whether a Boolean combination of affine relations holds on `region`."""
    if condition in (sympy.true, sympy.false):
        return bool(condition)
    if isinstance(condition, sympy.And | sympy.Or):
        outcomes = (decide_condition(part, region) for part in condition.args)
        return all(outcomes) if isinstance(condition, sympy.And) else any(outcomes)
    if isinstance(condition, sympy.Not):
        return not decide_condition(condition.args[0], region)
    if not condition.is_Relational:
        raise OutsideClass("A condition is not a combination of equations and inequalities.")
    difference = resolve_cases(condition.lhs, region) - resolve_cases(condition.rhs, region)
    if condition.rel_op in ("==", "!="):
        return is_equal(difference, S.Zero) == bool(condition.rel_op == "==")
    difference = difference if condition.rel_op[0] == ">" else -difference
    return is_nonnegative(difference) if condition.rel_op[1:] else not is_nonnegative(-difference)


def find_quotient(value: Expr, modulus: Expr) -> int:
    for quotient in _QUOTIENTS:
        if is_between(value - quotient * modulus, S.Zero, modulus - 1):
            return quotient
    raise OutsideClass("The quotient of a `mod` is unbounded, or its modulus is not positive.")


def resolve_cases(expression: Expr, region: Region, values: Region | None = None) -> Expr:
    """Select the branches of `expression` that apply on `region`, and substitute `values` or `region`."""
    values = region if values is None else values
    if not expression.has(*_CASE_TYPES):
        return expression.xreplace(values)
    if isinstance(expression, sympy.Piecewise):
        selected = next((x for x, condition in expression.args if decide_condition(condition, region)), S.NaN)
        return resolve_cases(selected, region, values)
    if isinstance(expression, Branch):
        is_inside = is_between(*(resolve_cases(x, region) for x in expression.args[:3]))
        return resolve_cases(expression.args[3 if is_inside else 4], region, values)
    arguments = [resolve_cases(x, region, values) for x in expression.args]
    if not isinstance(expression, _CASE_TYPES):
        return expression.func(*arguments)
    forms = [resolve_cases(x, region) for x in expression.args]
    if isinstance(expression, Remainder):
        return arguments[0] - find_quotient(*forms) * arguments[1]
    if isinstance(expression, sympy.KroneckerDelta):
        return S(int(is_equal(*forms[:2])))
    if isinstance(expression, sympy.binomial):
        if not is_nonnegative(forms[0]):
            return S.NaN
        total, count = arguments
        if not is_between(forms[1], S.Zero, forms[0]):
            return S.Zero
        return sympy.gamma(total + 1) / (sympy.gamma(count + 1) * sympy.gamma(total - count + 1))
    best = 0
    for index in range(1, len(forms)):
        if is_nonnegative(forms[index] - forms[best]) == isinstance(expression, sympy.Max):
            best = index
    return arguments[best]


def describe_region(region: Region) -> list[Any]:
    """Return the relations on the sizes that define `region`."""
    inverse = invert_region(region)
    equations = [(size, form.xreplace(inverse)) for size, form in region.items()]
    relations = [sympy.Eq(size, value, evaluate=False) for size, value in equations if size != value]
    return [*relations, *map(build_inequality, inverse.values())]


def build_inequality(form: Expr) -> Any:
    """Return `form` ≥ 0, with the constant and the negative terms on the right."""
    left = sympy.Add(*(c * x for x, c in form.as_coefficients_dict().items() if x is not S.One and c > 0))
    return sympy.Ge(left, left - form, evaluate=False)
