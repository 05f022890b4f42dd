"""Sums and products over ranges whose ends are affine forms in the sizes."""

from functools import cache, lru_cache

import sympy
from sympy import Expr, S

from closedform.algorithms.symbolic_sizes.normal_form import (
    CACHE_SIZE,
    FiniteSum,
    LogSum,
    NormalForm,
    expand_sum,
    list_factors,
    normalize,
)
from closedform.algorithms.symbolic_sizes.regions import SUM_INDEX, OutsideClass, is_affine, is_nonnegative

_VARIABLE, _RATIO = sympy.Dummy("x"), sympy.Dummy("r")


def multiply_range(ratio: Expr, index: Expr, low: Expr) -> Expr | None:
    """Return the product of `ratio` from `low` to `index` - 1, or None if it is no product of factorials."""
    product = S.One
    for base, power in list_factors(ratio):
        if not base.has(index):
            product *= base ** (power * (index - low))
            continue
        if not is_affine(base) or abs(base.coeff(index)) != 1:
            return None
        if not is_nonnegative(base.xreplace({index: low})):
            base, product = -base, product * S.NegativeOne ** (power * (index - low))
        first = base.xreplace({index: low})
        if base.coeff(index) == 1:
            product *= (sympy.gamma(base) / sympy.gamma(first)) ** power
        else:
            product *= (sympy.gamma(first + 1) / sympy.gamma(base + 1)) ** power
    return normalize(product)


@lru_cache(maxsize=CACHE_SIZE)
def sum_range(term: Expr, index: Expr, low: Expr, high: Expr) -> Expr:
    """Return the sum of `term` over `low` ≤ `index` ≤ `high`. An infinite sum must converge."""
    if (high - low).is_Integer:
        return normalize(expand_sum(term, index, low, high))
    form = NormalForm(term)
    content, factors = form.factor(form.denominator)
    scale = 1 / sympy.Mul(content, *(base**power for base, power in factors if not base.has(index)))
    divisor = sympy.Mul(*(base**power for base, power in factors if base.has(index)))
    closed_part, open_part = S.Zero, S.Zero
    for monomial, polynomial in form.group_numerator(lambda generator: generator.has(index)).items():
        coefficient, kernel = form.to_expression(polynomial), monomial / divisor
        if (value := _sum_kernel(kernel, index, low, high)) is None:
            open_part += coefficient * kernel
        else:
            closed_part += coefficient * value
    if open_part == 0:
        return normalize(closed_part * scale)
    if high is S.Infinity or open_part.has(FiniteSum) or scale.has(FiniteSum):
        raise OutsideClass("The formula needs a nested or infinite sum that has no closed form.")
    summand = normalize(open_part * scale).xreplace({index: SUM_INDEX})
    return normalize(closed_part * scale) + FiniteSum(summand, low, high)


def _sum_kernel(kernel: Expr, index: Expr, low: Expr, high: Expr) -> Expr | None:
    powers = dict(kernel.as_powers_dict())
    degree = powers.pop(index, 0)
    if not S(degree).is_Integer or degree < 0:
        return None
    cofactor = kernel / index**degree
    if not any(base.has(index) or sympy.diff(power, index).has(index) for base, power in powers.items()):
        ratio = normalize(sympy.Mul(*(base ** sympy.diff(power, index) for base, power in powers.items())))
        antidifference = _get_antidifference(int(degree), ratio == 1)
        antidifference = cofactor * antidifference.xreplace({_VARIABLE: index, _RATIO: ratio})
        upper = S.Zero if high is S.Infinity else antidifference.xreplace({index: high + 1})
        return upper - antidifference.xreplace({index: low})
    if high is S.Infinity:
        return None
    if isinstance(cofactor, sympy.log):
        return _sum_logarithms(int(degree), cofactor.args[0], index, low, high)
    if kernel.has(sympy.gamma) and not kernel.has(sympy.log, LogSum):
        return _sum_binomial(kernel, index, low, high)
    return None


@cache
def _get_antidifference(degree: int, has_unit_ratio: bool) -> Expr:
    """Return the polynomial G for which r G(x + 1) - G(x) = x^degree."""
    if has_unit_ratio:
        return sympy.expand(sympy.bernoulli(degree + 1, _VARIABLE) / (degree + 1))
    lower_terms = sum(sympy.binomial(degree, i) * _get_antidifference(i, False) for i in range(degree))
    return (_VARIABLE**degree - _RATIO * lower_terms) / (_RATIO - 1)


def _sum_logarithms(degree: int, argument: Expr, index: Expr, low: Expr, high: Expr) -> Expr | None:
    """Sum index^degree log|argument|, for an argument that has no zero in the range."""
    if not is_affine(argument) or abs(argument.coeff(index)) != 1:
        return None
    argument = argument if is_nonnegative(argument.xreplace({index: high})) else -argument
    slope = int(argument.coeff(index))
    first, last = [argument.xreplace({index: end}) for end in (low, high)][::slope]
    offset = argument - slope * index
    return slope**degree * sum(
        sympy.binomial(degree, d) * (-offset) ** (degree - d) * (LogSum(S(d), last) - LogSum(S(d), first - 1))
        for d in range(degree + 1)
    )


def _sum_binomial(term: Expr, index: Expr, low: Expr, high: Expr) -> Expr | None:
    """Sum polynomial(n) r^n / (n! (N - n)!) by the binomial theorem, and subtract the omitted end terms."""
    arguments = [node.args[0] for node in term.atoms(sympy.gamma) if node.has(index)]
    if len(arguments) != 2 or (total := sympy.Add(*arguments) - 2).has(index):
        return None
    count = next((x - 1 for x in arguments if x.coeff(index) == 1), None)
    if count is None:
        return None
    shift = {index: 2 * index - count}
    term, low, high = term.xreplace(shift), count.xreplace({index: low}), count.xreplace({index: high})
    if not all(margin.is_Integer and margin >= 0 for margin in (low, total - high)):
        return None
    remainder = normalize(term * sympy.gamma(index + 1) * sympy.gamma(total - index + 1))
    ratio = sympy.Mul(*(base ** power.diff(index) for base, power in list_factors(remainder)))
    if ratio.has(index) or not (polynomial := normalize(remainder / ratio**index)).is_polynomial(index):
        return None
    result, moment = S.Zero, (1 + _VARIABLE) ** total
    for coefficient in reversed(sympy.Poly(polynomial, index).all_coeffs()):
        result += coefficient * moment.xreplace({_VARIABLE: ratio})
        moment = _VARIABLE * moment.diff(_VARIABLE)
    ends = expand_sum(term, index, S.Zero, low - 1) + expand_sum(term, index, high + 1, total)
    return result / sympy.gamma(total + 1) - ends
