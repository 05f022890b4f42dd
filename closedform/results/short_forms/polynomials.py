"""Nested forms of polynomials: P = g Q + R for a short divisor g, applied recursively to Q and R."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import flint
import sympy
from sympy import Add, Expr

from closedform.algebra.factored_expressions import assemble_sum
from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.algebra.rational_function import Polynomial
from closedform.results.short_forms.trees import join_powers, rewrite_sums, split_powers

MIN_NESTED_TERMS = 4
_MAX_NESTED_TERMS = 40
_MAX_VARIABLES = 8
_MAX_DEGREE = 30
_MAX_DIVISOR_TERMS = 4
_MAX_DIVISORS = 20
_SPLITS_PER_POLYNOMIAL = 3
# These two bound the divisions. Past the first, only the most promising split of a polynomial is followed.
_FULL_SEARCH_DIVISIONS, _MAX_DIVISIONS = 2_500, 25_000
_BRACKET_COST = 3  # two characters, and one more so that a tie keeps the flat form


class _Form(NamedTuple):
    """A sum of `terms`, each an integer and the powers of variable indices or of other forms."""

    cost: int
    terms: tuple[tuple[int, tuple[tuple[int | _Form, int], ...]], ...]


def _create_term(coefficient: int, powers: Iterable[tuple[int | _Form, int]]) -> _Form:
    """Return the form of one product. Its cost estimates the LaTeX characters, with the sign."""
    factors = tuple(powers)
    cost = 1 + (len(str(abs(coefficient))) if abs(coefficient) != 1 or not factors else 0)
    for index, (base, power) in enumerate(factors):
        cost += 4 * (power > 1) + (
            1 + (index > 0) if isinstance(base, int) else base.cost - 1 + _BRACKET_COST
        )
    return _Form(cost, ((coefficient, factors),))


def _add_forms(forms: Iterable[_Form]) -> _Form:
    parts = list(forms)
    return _Form(sum(part.cost for part in parts), tuple(term for part in parts for term in part.terms))


def _parse_monomials(total: Expr) -> list[tuple[Expr, dict[Expr, int]]] | None:
    """Return the terms of `total`, or None if it is not an expanded polynomial over the integers."""
    if total.has(AUXILIARY_VARIABLE):  # the layout collects it by degree, and reads a recurrence from it
        return None
    terms = [split_powers(term) for term in total.args]
    is_polynomial = all(
        coefficient.is_Integer and all(base.is_Symbol and 0 < n <= _MAX_DEGREE for base, n in powers.items())
        for coefficient, powers in terms
    )
    return terms if is_polynomial else None


class _Nester:
    """Searches the nested forms of polynomials in `variables`."""

    def __init__(self, variables: list[Expr], divisors: Iterable[Expr]) -> None:
        self._variables = variables
        names = tuple(f"x{index}" for index in range(len(variables)))
        # The remainder depends on the term order, so each variable leads one ring.
        self._rings = [flint.fmpz_mpoly_ctx.get(names[i:] + names[:i], "lex") for i in range(len(names))]
        generators = self._rings[0].gens()
        polynomials = [*generators, *(1 - x for x in generators), *map(self._convert, divisors)]
        self._divisors = [
            (index, divisor, divisor.project_to_context(ring))
            for divisor in list({str(x): x for x in polynomials}.values())[:_MAX_DIVISORS]
            for index, ring in enumerate(self._rings)
            if divisor.degrees()[index]
        ]
        self._forms: dict[str, _Form] = {}
        self._division_count = self._full_search_limit = 0

    def _convert(self, total: Expr) -> Polynomial:
        ring = self._rings[0]
        return sum(
            (
                ring.term(int(coefficient), tuple(powers.get(x, 0) for x in self._variables))
                for coefficient, powers in map(split_powers, total.args)
            ),
            ring.constant(0),
        )

    def nest_sum(self, total: Expr) -> Expr:
        polynomial = self._convert(total)
        self._full_search_limit = self._division_count + _FULL_SEARCH_DIVISIONS
        form = self._find_form(polynomial)
        return self._build_expression(form) if form.cost < self._expand(polynomial).cost else total

    def _build_expression(self, form: _Form) -> Expr:
        return assemble_sum(
            join_powers(
                sympy.Integer(coefficient),
                {
                    self._variables[x] if isinstance(x, int) else self._build_expression(x): n
                    for x, n in powers
                },
            )
            for coefficient, powers in form.terms
        )

    @staticmethod
    def _expand(polynomial: Polynomial) -> _Form:
        return _add_forms(
            _create_term(int(coefficient), ((i, int(n)) for i, n in enumerate(exponents) if n))
            for exponents, coefficient in polynomial.terms()
        )

    def _find_form(self, polynomial: Polynomial) -> _Form:
        if (key := str(polynomial)) not in self._forms:
            self._forms[key] = self._expand(polynomial)  # also ends a cycle of splits
            if len(polynomial) > 1:
                self._forms[key] = min(
                    self._forms[key], *self._list_forms(polynomial), self._forms[key], key=lambda x: x.cost
                )
        return self._forms[key]

    def _list_forms(self, polynomial: Polynomial) -> list[_Form]:
        content, factors = polynomial.factor()
        if abs(content) != 1 or len(factors) > 1 or factors[0][1] > 1:
            powers: list[tuple[int | _Form, int]] = []
            for factor, power in factors:
                if len(factor) == 1:
                    powers.append((factor.degrees().index(1), int(power)))
                    continue
                sign = 1 if min(factor.terms(), key=lambda term: sum(term[0]))[1] > 0 else -1
                content *= sign**power
                powers.append((self._find_form(sign * factor), int(power)))
            return [_create_term(int(content), sorted(powers, key=lambda x: not isinstance(x[0], int)))]
        if len(polynomial) < MIN_NESTED_TERMS or self._division_count > _MAX_DIVISIONS:
            return []
        split_count = _SPLITS_PER_POLYNOMIAL if self._division_count < self._full_search_limit else 1
        return [
            _add_forms([self._find_form(polynomial - remainder), self._find_form(remainder)])
            for remainder in self._rank_remainders(polynomial)[:split_count]
        ]

    def _rank_remainders(self, polynomial: Polynomial) -> list[Polynomial]:
        """Return the remainders of `polynomial` by the divisors, those with the fewest terms first."""
        dividends = [polynomial.project_to_context(ring) for ring in self._rings]
        remainders: dict[str, tuple[float, Polynomial]] = {}
        for index, divisor, projected in self._divisors:
            self._division_count += 1
            quotient, remainder = divmod(dividends[index], projected)
            if 0 < len(quotient) < len(polynomial) and 0 < len(remainder) < len(polynomial):
                remainder = remainder.project_to_context(self._rings[0])
                score = len(quotient) + len(remainder) + 0.3 * len(divisor)
                remainders.setdefault(str(remainder), (score, remainder))
        return [remainder for _, remainder in sorted(remainders.values(), key=lambda item: item[0])]


def nest_polynomials(body: Any) -> Any:
    """Rewrite each expanded polynomial in `body` in its shortest nested form.

    The divisors are the variables x, the complements 1 - x, and the short polynomials in `body`.
    """
    polynomials = [x for x in body.atoms(Add) if len(x.args) <= _MAX_NESTED_TERMS and _parse_monomials(x)]
    variables = sorted({symbol for x in polynomials for symbol in x.free_symbols}, key=str)
    targets = {x for x in polynomials if len(x.args) >= MIN_NESTED_TERMS}
    if not targets or len(variables) > _MAX_VARIABLES:
        return body
    divisors = (x for x in polynomials if len(x.args) <= _MAX_DIVISOR_TERMS)
    nester = _Nester(variables, sorted(divisors, key=sympy.default_sort_key))
    return rewrite_sums(body, lambda total: nester.nest_sum(total) if total in targets else total)
