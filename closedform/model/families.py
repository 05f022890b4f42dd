"""The domain of a family: a model in which some sizes are symbols."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from typing import Any

import sympy
from sympy import Expr

from closedform.algebra.field import RationalFunctionField
from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_LENGTH
from closedform.model.rules import RuleSet
from closedform.model.symbol_table import SymbolTable
from closedform.model.validation import build_constraint
from closedform.representations.domain import Constraint, Domain, Point

_MAX_EXAMPLE_CANDIDATES = 5_000


class FamilyDomain(Domain):
    """A domain whose symbols end with the sizes, which are nonnegative integers."""

    def __init__(
        self,
        member_domain: Domain,
        sizes: Mapping[str, int],
        symbol_table: SymbolTable,
        rules: RuleSet | None,
        conditions: Mapping[Any, str],
    ) -> None:
        self.size_symbols = tuple(symbol_table.scope.names[name] for name in sizes)
        self.symbols = {**member_domain.symbols, **dict(zip(sizes, self.size_symbols, strict=True))}
        self.example = {
            **member_domain.example,
            **{self.symbols[x]: sympy.Integer(n) for x, n in sizes.items()},
        }
        probabilities = _collect_probabilities(
            rules, [*self.size_symbols, *symbol_table.indices], self.example
        )
        conditions = {**conditions, **{sympy.Ge(x, 0): f"{x} >= 0" for x in self.size_symbols}}
        sides = [side for condition in conditions for side in condition.args]
        field = RationalFunctionField(
            [*self.symbols.values(), *probabilities, *sides], symbol_table.parameters
        )
        constraints = [Constraint(field.convert(P), ">", label) for P, label in probabilities.items()]
        constraints += [build_constraint(condition, text, field) for condition, text in conditions.items()]
        super().__init__(field, constraints, self.example)

    def find_zero_probabilities(self, point: Point) -> list[str]:
        for size in self.size_symbols:
            if (value := point.get(size, size)) == size:
                continue
            if not value.is_Integer:
                raise ModelError(f"The size {size} must be an integer; it is {value}.")
            if value > MAX_LENGTH:
                raise TooLarge(
                    f"The size {size} exceeds the limit of {MAX_LENGTH:.0e}.", "Choose a smaller value."
                )
        return super().find_zero_probabilities(point)


def _collect_probabilities(
    rules: RuleSet | None, integers: Sequence[Expr], example: Point
) -> dict[Expr, str]:
    """Return the part of each rule's probability that has only parameters, with the rule's label."""
    probabilities = {}
    for rule in rules.rules if rules else ():
        part = rule.probability
        if part.has(*integers):
            part = sympy.factor(part).as_independent(*integers, as_Add=False)[0]
            part = -part if part.xreplace(example).is_negative else part
        if part.free_symbols:
            probabilities[part] = rule.label
    return probabilities


def find_example_sizes(
    defaults: Mapping[str, int], symbols: Mapping[str, Expr], conditions: Iterable[Any]
) -> dict[str, int]:
    """Return values for the sizes in `symbols` that meet `conditions`. The defaults are tried first."""
    conditions = [x for x in conditions if x.free_symbols <= {*symbols.values()}]
    constants = {abs(int(number)) for x in conditions for number in x.atoms(sympy.Integer)}
    candidates = sorted(
        {base + offset for base in {0, *constants} for offset in range(-2, 5) if base + offset >= 0}
    )
    ranges = [[defaults[name], *candidates] for name in symbols]
    for values in islice(product(*ranges), _MAX_EXAMPLE_CANDIDATES):
        point = {symbol: sympy.Integer(value) for symbol, value in zip(symbols.values(), values, strict=True)}
        if all(condition.xreplace(point) for condition in conditions):
            return dict(zip(symbols, values, strict=True))
    raise ModelError(
        f"No values of {', '.join(symbols)} were found that meet the model's conditions on its sizes.",
        "Change the other sizes, or the defaults in the model file.",
    )
