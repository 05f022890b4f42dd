"""A normal form for expressions in parameters and integer symbols.

It is a rational function whose generators are the symbols, powers b^t of irreducible bases, gamma functions,
logarithms of irreducible factors and unevaluated sums. A logarithm stands for log|x|. A zero normal form
proves that the expression is zero. ZeroDivisionError is raised for an expression that has no value.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from zlib import crc32

import flint
import sympy
from sympy import Expr, S

from closedform.algorithms.symbolic_sizes.regions import (
    BOUND_VARIABLES,
    SUM_INDEX,
    InertExpr,
    IntegerSymbol,
    OutsideClass,
    get_parameters,
)
from closedform.limits import MAX_EXPONENT, check_deadline

type Polynomial = flint.fmpq_mpoly
type Fraction = tuple[Polynomial, Polynomial]
type Factors = tuple[tuple[Expr, Expr], ...]

MAX_GENERATORS = 48
CACHE_SIZE = 4_096
_RING = flint.fmpq_mpoly_ctx.get(("x", MAX_GENERATORS))
_ZERO, _ONE = _RING.constant(0), _RING.constant(1)


class FiniteSum(InertExpr):
    """FiniteSum(term, low, high) is the sum of the term over low ≤ SUM_INDEX ≤ high."""


class LogSum(InertExpr):
    """LogSum(d, m) is the sum of i^d log i over 1 ≤ i ≤ m."""


def _reduce_fraction(numerator: Polynomial, denominator: Polynomial) -> Fraction:
    if denominator.is_zero():
        raise ZeroDivisionError
    if denominator.is_one():
        return numerator, denominator
    divisor = numerator.gcd(denominator)
    return numerator / divisor, denominator / divisor


def _multiply_powers(powers: Iterable[tuple[Fraction, int]]) -> Fraction:
    numerator, denominator = _ONE, _ONE
    for fraction, exponent in powers:
        if abs(exponent) > MAX_EXPONENT:
            raise OutsideClass(f"An exponent exceeds the limit of {MAX_EXPONENT:,}.")
        first, second = fraction if exponent >= 0 else fraction[::-1]
        numerator, denominator = numerator * first ** abs(exponent), denominator * second ** abs(exponent)
    return _reduce_fraction(numerator, denominator)


class NormalForm:
    """`expression` as `numerator` / `denominator`, which are polynomials in the expressions `generators`."""

    def __init__(self, expression: Expr) -> None:
        check_deadline()
        self.generators: list[Expr] = []
        self._indices: dict[Expr, int] = {}
        self._cache: dict[Expr, Fraction] = {}
        # Γ(x + c) is expressed by the largest c that occurs, since a smaller one has poles in the range.
        self._offsets: dict[tuple[type, Expr], Expr] = {}
        for node in expression.atoms(sympy.gamma, LogSum):
            offset, form = node.args[-1].as_coeff_Add()
            key = node.func, form + offset % 1
            self._offsets[key] = max(offset, self._offsets.get(key, offset))
        self.numerator, self.denominator = self._convert(expression)

    def _get_generator(self, node: Expr, key: Expr | None = None) -> Fraction:
        index = self._indices.setdefault(node if key is None else key, len(self.generators))
        if index == len(self.generators):
            if index == MAX_GENERATORS:
                raise OutsideClass(f"A formula has over {MAX_GENERATORS} symbols, powers and logarithms.")
            self.generators.append(node)
        return _RING.gen(index), _ONE

    def _list_shifts(self, node: Expr) -> list[Expr]:
        """Return x, x + 1, ... up to the largest argument that differs from the argument x by an integer."""
        offset, form = node.args[-1].as_coeff_Add()
        count = int(self._offsets.get((node.func, form + offset % 1), offset) - offset)
        if count > MAX_EXPONENT:
            raise OutsideClass(f"Two factorials differ by more than {MAX_EXPONENT:,} factors.")
        return [node.args[-1] + shift for shift in range(max(count, 0) + 1)]

    def _convert(self, node: Expr) -> Fraction:
        if node not in self._cache:
            self._cache[node] = self._convert_uncached(node)
        return self._cache[node]

    def _convert_uncached(self, node: Expr) -> Fraction:
        if node.is_Rational:
            return _RING.constant(flint.fmpq(node.p, node.q)), _ONE
        if node in (S.NaN, S.ComplexInfinity, S.Infinity, S.NegativeInfinity):
            raise ZeroDivisionError
        if node.is_Add:
            numerator, denominator = _ZERO, _ONE
            for a, b in map(self._convert, node.args):
                numerator, denominator = _reduce_fraction(numerator * b + a * denominator, denominator * b)
            return numerator, denominator
        if node.is_Mul:
            return _multiply_powers((self._convert(factor), 1) for factor in node.args)
        if node.is_Pow:
            return self._convert_power(node)
        if isinstance(node, sympy.log):
            return self._convert_logarithm(node.args[0])
        if isinstance(node, sympy.gamma):
            *divisors, argument = self._list_shifts(node)
            generator = self._get_generator(sympy.gamma(argument))
            return _multiply_powers([(generator, 1), *((self._convert(x), -1) for x in divisors)])
        if isinstance(node, LogSum):
            return self._convert_log_sum(node)
        if isinstance(node, FiniteSum):
            term, low, high = node.args
            if (high - low).is_Integer:
                return self._convert(expand_sum(term, SUM_INDEX, low, high))
            key = FiniteSum(normalize(term.xreplace({SUM_INDEX: SUM_INDEX + low})), S.Zero, high - low)
            return self._get_generator(node, key)
        return self._get_generator(node)

    def _convert_power(self, node: Expr) -> Fraction:
        if node.exp.is_Integer:
            return _multiply_powers([(self._convert(node.base), int(node.exp))])
        if get_parameters(node.exp) or not node.exp.is_polynomial():
            return self._get_generator(node)
        powers = []
        for base, multiplicity in list_factors(node.base):
            for monomial, coefficient in (multiplicity * node.exp).expand().as_coefficients_dict().items():
                if not coefficient.is_Integer:
                    return self._get_generator(node)
                power = self._convert(base) if monomial is S.One else self._get_generator(base**monomial)
                powers.append((power, int(coefficient)))
        return _multiply_powers(powers)

    def _convert_logarithm(self, argument: Expr) -> Fraction:
        total = _ZERO
        for base, exponent in list_factors(argument.args[0] if isinstance(argument, sympy.Abs) else argument):
            multiplicity, divisor = self._convert(exponent)
            if not divisor.is_one():
                return self._get_generator(sympy.log(argument))
            if isinstance(base, sympy.gamma):
                total += multiplicity * self._convert_log_sum(LogSum(S.Zero, base.args[0] - 1))[0]
            elif base != -1:
                total += multiplicity * self._get_generator(sympy.log(base, evaluate=False))[0]
        return total, _ONE

    def _convert_log_sum(self, node: Expr) -> Fraction:
        degree, last = node.args
        if last.is_Integer:
            return self._convert(expand_sum(SUM_INDEX**degree * sympy.log(SUM_INDEX), SUM_INDEX, S.One, last))
        ends = self._list_shifts(node), self._list_shifts(sympy.gamma(last + 1, evaluate=False))
        count = max(map(len, ends))
        extra_terms = sympy.Add(*((last + i) ** degree * sympy.log(last + i) for i in range(1, count)))
        return self._get_generator(LogSum(degree, last + count - 1))[0] - self._convert(extra_terms)[0], _ONE

    def to_expression(self, polynomial: Polynomial) -> Expr:
        return sympy.Add(
            *(
                sympy.Mul(
                    sympy.Rational(int(coefficient.p), int(coefficient.q)),
                    *(x ** int(power) for x, power in zip(self.generators, monomial, strict=False) if power),
                )
                for monomial, coefficient in polynomial.terms()
            )
        )

    def factor(self, numerator: Polynomial, denominator: Polynomial = _ONE) -> tuple[Expr, Factors]:
        """Return the content and the irreducible factors, each with a sign that depends on it alone."""
        content, factors = S.One, []
        for polynomial, sign in ((numerator, 1), (denominator, -1)):
            number, parts = polynomial.factor()
            content *= sympy.Rational(int(number.p), int(number.q)) ** sign
            for part, multiplicity in parts:
                if (base := self.to_expression(part)).is_Add and _has_negative_orientation(base):
                    base, content = -base, content * (-1) ** int(multiplicity)
                factors.append((base, S(sign * int(multiplicity))))
        return content, tuple(factors)

    def group_numerator(self, is_selected: Callable[[Expr], bool]) -> dict[Expr, Polynomial]:
        """Return the numerator's coefficient of each monomial in the selected generators."""
        mask = [*map(is_selected, self.generators), *[False] * (MAX_GENERATORS - len(self.generators))]
        groups: dict[tuple[int, ...], dict[tuple[int, ...], flint.fmpq]] = {}
        for monomial, coefficient in self.numerator.terms():
            key = tuple(int(power) * flag for power, flag in zip(monomial, mask, strict=True))
            cofactor = tuple(int(power) - selected for power, selected in zip(monomial, key, strict=True))
            groups.setdefault(key, {})[cofactor] = coefficient
        return {
            self.to_expression(_RING.from_dict({key: 1})): _RING.from_dict(x) for key, x in groups.items()
        }


@lru_cache(maxsize=CACHE_SIZE)
def _has_negative_orientation(polynomial: Expr) -> bool:
    """Prefer the sign that is positive for small parameters and large sizes, as in 1 - p and N - n."""

    def get_sample(symbol: Expr) -> Expr:
        if isinstance(symbol, IntegerSymbol):
            return S(1 if symbol in BOUND_VARIABLES else 7)
        return sympy.Rational(1, 50 + crc32(symbol.name.encode()) % 947)

    if not polynomial.has(InertExpr, sympy.Function):
        value = polynomial.xreplace({symbol: get_sample(symbol) for symbol in polynomial.free_symbols})
        if value.is_Rational and value:
            return bool(value.p < 0)
    return bool(polynomial.could_extract_minus_sign())


def expand_sum(term: Expr, index: Expr, low: Expr, high: Expr) -> Expr:
    """Return the sum of `term` over a range whose length is a number."""
    if (count := int(high - low) + 1) < 0:
        raise ZeroDivisionError  # such a sum is not empty, by the convention that SymPy follows
    if count > MAX_EXPONENT:
        raise OutsideClass(f"A sum has more than {MAX_EXPONENT:,} terms.")
    return sympy.Add(*(term.xreplace({index: low + offset}) for offset in range(count)))


def _is_integer_power(node: Expr) -> bool:
    """Return whether `node` is a power whose exponent is a product of integer symbols."""
    return bool(node.is_Pow) and all(
        isinstance(base, IntegerSymbol) and power.is_Integer and power > 0
        for base, power in node.exp.as_powers_dict().items()
    )


@lru_cache(maxsize=CACHE_SIZE)
def list_factors(expression: Expr) -> Factors:
    """Return the irreducible bases of a nonzero `expression`, with exponents that may be symbolic."""
    form = NormalForm(expression)
    if form.numerator.is_zero():
        raise ZeroDivisionError
    content, factors = form.factor(form.numerator, form.denominator)
    numbers = [
        (S(base), S(power)) for base, power in sympy.factorrat(content, limit=2**16).items() if base != 1
    ]
    powers = [(x.base, x.exp * power) if _is_integer_power(x) else (x, power) for x, power in factors]
    return (*numbers, *powers)


@lru_cache(maxsize=CACHE_SIZE)
def normalize(expression: Expr) -> Expr:
    """Return `expression` as a product of powers of irreducible factors."""
    if expression.is_Rational or expression.is_Symbol:
        return expression
    form = NormalForm(expression)
    if form.numerator.is_zero():
        return S.Zero
    content, factors = form.factor(form.numerator, form.denominator)
    return sympy.Mul(content, *(base**power for base, power in factors))


def is_zero(expression: Expr) -> bool:
    return expression is S.Zero or NormalForm(expression).numerator.is_zero()
