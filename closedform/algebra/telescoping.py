"""Antidifferences of terms that are rational in an index n and in powers b^n, and linear in logarithms.

Each power of a member of a coprime base becomes a variable, so a shift of n is a substitution. Logarithms and
poles that are shifts of one another are moved to the largest shift, which is summation by parts. If they
then cancel, a sum of polynomials times powers remains, and that has an elementary antidifference.
"""

from collections.abc import Callable, Iterator
from itertools import permutations, product
from math import prod
from typing import Any

import sympy
from sympy import Expr, S

from closedform.algebra import univariate
from closedform.algebra.coprime_base import factor_over_common_base
from closedform.algebra.field import RationalFunctionField
from closedform.algebra.linear import add_to_entry
from closedform.algebra.rational_function import Polynomial, RationalFunction, factor_polynomial
from closedform.errors import ModelError, TooLarge
from closedform.limits import check_deadline

MAX_POWER_VARIABLES = 6
_MAX_SHIFT = 3
_MAX_REDUCTION_STEPS = 12

# The coefficient of log|key| for each irreducible key. The key None holds the part without logarithms.
type LogLinear = dict[RationalFunction | None, RationalFunction]


class _UnsupportedTerm(Exception):
    pass


def find_antidifference(term: Expr, index: Expr) -> Antidifference | None:
    """Return E with `term` = E(index) - E(index + 1), or None if none is found."""
    try:
        return Antidifference(term, index)
    except _UnsupportedTerm, ModelError, TooLarge, ZeroDivisionError:
        return None


def _replace_powers(term: Expr, index: Expr) -> tuple[Expr, dict[Expr, Expr]]:
    """Return `term` with a variable for each power b^index, and the variable of each base b."""
    exponents = {}
    for node in term.atoms(sympy.Pow, sympy.exp):
        if node.exp.has(index):
            polynomial = node.exp.as_poly(index)
            if polynomial is None or polynomial.degree() != 1 or node.base.has(index):
                raise _UnsupportedTerm
            exponents[node] = node.base ** polynomial.LC(), node.base ** polynomial.TC()
    factors = factor_over_common_base(ratio for ratio, _ in exponents.values()) if exponents else {}
    variables: dict[Expr, Expr] = {}
    substitutions = {}
    for node, (ratio, value) in exponents.items():
        sign, powers = factors[ratio]
        for base, power in powers.items():
            if base.as_coeff_Add()[0] < 0:  # 1 - p rather than p - 1, which would need a power of -1
                base, sign = -base, sign * (-1) ** abs(power)
            value *= variables.setdefault(base, sympy.Dummy()) ** power
        substitutions[node] = value * (variables.setdefault(S.NegativeOne, sympy.Dummy()) if sign < 0 else 1)
    if len(variables) > MAX_POWER_VARIABLES:
        raise _UnsupportedTerm
    return term.xreplace(substitutions), variables


class Antidifference:
    """An expression E such that `term` = E(index) - E(index + 1) wherever both sides are defined."""

    def __init__(self, term: Expr, index: Expr) -> None:
        is_elementary = all(
            node.is_Atom
            or node.is_Add
            or node.is_Mul
            or (node.is_Pow and (node.exp.is_Integer or not node.exp.is_number))
            or isinstance(node, sympy.log | sympy.exp)
            for node in sympy.preorder_traversal(term)
        )
        if not is_elementary or term.has(sympy.I):
            raise _UnsupportedTerm
        term, variables = _replace_powers(term, index)
        logarithms = {node: sympy.Dummy() for node in term.atoms(sympy.log)}
        term = term.xreplace(logarithms)
        arguments = {
            x: node.args[0] for node, x in logarithms.items() if node.has(index, *variables.values())
        }
        self._constants = {x: node for node, x in logarithms.items() if x not in arguments}
        if any(argument.has(sympy.log) for argument in arguments.values()) or any(
            node.exp.has(index) for node in term.atoms(sympy.Pow, sympy.exp)
        ):
            raise _UnsupportedTerm
        self._field = field = RationalFunctionField(
            [term, index, *variables, *variables.values(), *arguments, *arguments.values()]
        )
        self._index, self._n = index, field.convert(index)
        self._bases = {field.convert(x): field.convert(base) for base, x in variables.items()}
        self._variables = [self._n, *self._bases]
        self._positions = [x.num.degrees().index(1) for x in self._variables]
        remainder: LogLinear = {}
        element = field.convert(term)
        for variable, argument in arguments.items():
            logarithm = field.convert(variable)
            coefficient = element.differentiate(logarithm.num.degrees().index(1))
            self._add_logarithm(remainder, coefficient, field.convert(argument))
            element -= coefficient * logarithm
        add_to_entry(remainder, None, element)
        if any(field.to_sympy(x).has(*arguments) for x in remainder.values()):
            raise _UnsupportedTerm
        self._parts = self._reduce_term(remainder)

    @property
    def is_exponential_polynomial(self) -> bool:
        """Whether E is a sum of polynomials in the index times powers."""
        return all(
            key is None and all(factor in self._bases for factor, _ in self._find_variable_factors(x.den))
            for key, x in self._parts.items()
        )

    def evaluate_at(self, index_value: Expr) -> Expr:
        """Return E(`index_value`)."""
        to_sympy = self._field.to_sympy
        values = {to_sympy(x): to_sympy(base) ** index_value for x, base in self._bases.items()}
        values |= {self._index: index_value, **self._constants}
        return sympy.Add(
            *(
                to_sympy(x).xreplace(values)
                * (1 if key is None else sympy.log(to_sympy(key).xreplace(values) ** 2) / 2)
                for key, x in self._parts.items()
            )
        )

    def prove_decay(self, prove_sign: Callable[[Expr], int | None]) -> bool:
        """Return True if E is proved to tend to 0. `prove_sign` returns the proved sign of an expression.

        A logarithm grows at most linearly. A factor of the denominator with at most two ratios is eventually
        at least a constant times the power of each ratio whose coefficient is nonzero.
        """
        to_sympy = self._field.to_sympy

        def is_contraction(ratio: RationalFunction) -> bool:
            return prove_sign(to_sympy(1 - ratio)) == prove_sign(to_sympy(1 + ratio)) == 1

        for element in self._parts.values():
            lower_bounds = []
            for factor, multiplicity in self._find_variable_factors(element.den):
                terms = self._collect_by_ratio(factor.num)
                if len(terms) > 2:
                    return False
                ratios = [
                    ratio
                    for ratio, coefficients in terms.values()
                    if len(terms) == 1 or any(prove_sign(to_sympy(x)) for x in coefficients.values())
                ]
                lower_bounds += [ratios] * multiplicity
            divisors = {prod(ratios, start=self._field.one) for ratios in product(*lower_bounds)}
            for ratio, _ in self._collect_by_ratio(element.num).values():
                if not any(is_contraction(ratio / divisor) for divisor in divisors):
                    return False
        return True

    def _substitute(self, element: RationalFunction, images: dict[int, RationalFunction]) -> RationalFunction:
        generators = [images[i].num if i in images else x for i, x in enumerate(element.num.context().gens())]
        num, den = (self._field.from_polynomial(x.compose(*generators)) for x in (element.num, element.den))
        return num / den

    def _shift_index(self, element: RationalFunction, shift: int = 1) -> RationalFunction:
        images = [self._n + shift, *(x * base**shift for x, base in self._bases.items())]
        if not all(image.den.is_one() for image in images):
            raise _UnsupportedTerm
        return self._substitute(element, dict(zip(self._positions, images, strict=True)))

    def _is_variable(self, polynomial: Polynomial) -> bool:
        return any(polynomial.degrees()[position] > 0 for position in self._positions)

    def _find_variable_factors(self, polynomial: Polynomial) -> list[tuple[RationalFunction, int]]:
        return [
            (self._field.from_polynomial(factor), int(power))
            for factor, power in factor_polynomial(polynomial)[1]
            if self._is_variable(factor)
        ]

    def _add_logarithm(self, total: LogLinear, weight: RationalFunction, argument: RationalFunction) -> None:
        """Add `weight` * log|`argument`| to `total`."""
        for polynomial, scale in ((argument.num, weight), (argument.den, -weight)):
            content, factors = factor_polynomial(polynomial)
            if abs(content) != 1:
                add_to_entry(total, self._field.one * abs(int(content)), scale)
            for factor, power in factors:
                if (key := self._field.from_polynomial(factor)) in self._bases:
                    add_to_entry(total, self._bases[key], scale * self._n * int(power))
                else:
                    add_to_entry(total, key, scale * int(power))

    def _find_shifts(self, factors: list[RationalFunction]) -> Iterator[RationalFunction]:
        """Yield each of `factors` of which another is a forward shift, up to a constant."""
        for first, second in permutations(factors, 2):
            for shift in range(1, _MAX_SHIFT + 1):
                ratio = self._shift_index(first, shift) / second
                if not (self._is_variable(ratio.num) or self._is_variable(ratio.den)):
                    yield first

    def _compute_polar_part(self, element: RationalFunction, divisor: RationalFunction) -> RationalFunction:
        """Return the partial fraction of `element` with the denominator `divisor`."""
        position, variable = next(
            pair
            for pair in zip(self._positions, self._variables, strict=True)
            if divisor.num.degrees()[pair[0]]
        )
        swap = {position: self._field.z, self._field.auxiliary_index: variable}
        modulus = univariate.to_coefficients(self._substitute(divisor, swap))
        numerator = univariate.reduce_modulo(self._substitute(element * divisor, swap), modulus)
        return self._substitute(univariate.to_element(numerator), swap) / divisor

    def _find_shiftable_part(
        self, term: LogLinear
    ) -> tuple[RationalFunction | None, RationalFunction] | None:
        keys = [key for key in term if key is not None and self._is_variable(key.num)]
        if keys:
            if (shiftable_key := next(self._find_shifts(keys), None)) is None:
                raise _UnsupportedTerm
            return shiftable_key, term[shiftable_key]
        for key, element in term.items():
            if poles := {x: k for x, k in self._find_variable_factors(element.den) if x not in self._bases}:
                if (pole := next(self._find_shifts([*poles]), None)) is None:
                    raise _UnsupportedTerm
                return key, self._compute_polar_part(element, pole ** poles[pole])
        return None

    def _reduce_term(self, term: LogLinear) -> LogLinear:
        """Return the antidifference of `term`, using T(n) = T(n + 1) + (T(n) - T(n + 1)) for its parts T."""
        result: LogLinear = {}
        for _ in range(_MAX_REDUCTION_STEPS):
            check_deadline()
            term = {key: x for key, x in term.items() if x}
            if (part := self._find_shiftable_part(term)) is None:
                for key, element in term.items():
                    add_to_entry(result, key, self._invert_difference(element))
                return {key: x for key, x in result.items() if x}
            key, element = part
            add_to_entry(result, key, element)
            add_to_entry(term, key, -element)
            if key is None:
                add_to_entry(term, None, self._shift_index(element))
            else:
                self._add_logarithm(term, self._shift_index(element), self._shift_index(key))
        raise _UnsupportedTerm

    def _collect_by_ratio(
        self, polynomial: Polynomial
    ) -> dict[RationalFunction, tuple[RationalFunction, dict[int, RationalFunction]]]:
        """Map each monomial in the powers to its ratio and to its coefficient for each degree in n."""
        groups: dict[tuple[int, ...], dict[int, dict[tuple[int, ...], Any]]] = {}
        for exponents, coefficient in polynomial.to_dict().items():
            degree, *powers = (int(exponents[position]) for position in self._positions)
            other_exponents = tuple(0 if i in self._positions else k for i, k in enumerate(exponents))
            groups.setdefault(tuple(powers), {}).setdefault(degree, {})[other_exponents] = coefficient
        field, from_dict = self._field, polynomial.context().from_dict
        return {
            prod(map(pow, self._bases, powers, strict=True), start=field.one): (
                prod(map(pow, self._bases.values(), powers, strict=True), start=field.one),
                {degree: field.from_polynomial(from_dict(terms)) for degree, terms in by_degree.items()},
            )
            for powers, by_degree in groups.items()
        }

    def _invert_difference(self, element: RationalFunction) -> RationalFunction:
        """Return the antidifference of a sum of polynomials times powers."""
        field = self._field
        denominator = field.from_polynomial(element.den)
        ((divisor, _),) = self._collect_by_ratio(element.den).values()
        result = field.zero
        for monomial, (ratio, coefficients) in self._collect_by_ratio(element.num).items():
            if (step_ratio := ratio / divisor) == 1:
                raise _UnsupportedTerm
            remainder = field.sum(x * self._n**degree for degree, x in coefficients.items())
            while remainder:  # each step lowers the degree in n
                part = remainder / (1 - step_ratio)
                result += part * monomial
                remainder = step_ratio * (self._shift_index(part) - part)
        return result / denominator
