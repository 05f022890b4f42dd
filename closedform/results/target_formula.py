"""`TargetFormula`: a formula with its own variables, such as the repeat count n of P(0 | 1 0^n)."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import sympy
from sympy import Expr
lazy import numpy as np

from closedform.algebra.balls import compute_enclosure
from closedform.algebra.sympy_functions import OMEGA, L, SumOverRoots
from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_EXACT_LENGTH
from closedform.locking import lock_exact_work
from closedform.model.points import convert_to_exact, is_float, parse_integer, parse_point_values
from closedform.printing.equation import Equation
from closedform.representations.domain import Domain, Point
from closedform.results.formula import Formula, flatten_entries
lazy from closedform.results.vectorization import vectorize_formula

SPECTRAL_NAMES = ("eigenvalues", "projector")  # their exact entries may be complex


@dataclass(frozen=True)
class TargetVariables:
    """The variables that a target adds to the model's symbols."""

    counts: tuple[Expr, ...] = ()  # the repeat counts, each of which must be a nonnegative integer
    beliefs: tuple[Expr, ...] = ()  # the coordinates of the belief that a map acts on

    @property
    def count_symbols(self) -> list[Expr]:
        return sorted({symbol for count in self.counts for symbol in count.free_symbols} - {L}, key=str)

    @property
    def symbols(self) -> list[Expr]:
        return [*self.beliefs, *self.count_symbols]

    def parse_point(self, values: Mapping[Any, Any], domain: Domain, min_length: int) -> dict[Expr, Expr]:
        """Parse `values`, which assigns some of these variables, the symbols of `domain`, and L."""
        symbols = {symbol.name: symbol for symbol in self.symbols}
        if not isinstance(values, Mapping):
            return parse_point_values(values, domain.symbols, min_length)
        point = parse_point_values(
            {name: x for name, x in values.items() if str(name) not in symbols}, domain.symbols, min_length
        )
        for name, value in values.items():
            if (symbol := symbols.get(str(name))) in self.beliefs:
                point[symbol] = convert_to_exact(value)
            elif symbol is not None:
                point[symbol] = sympy.Integer(parse_integer(symbol.name, value, 0))
        self.validate_point(point)
        return point

    def validate_point(self, point: Point) -> None:
        for count in self.counts:
            if (value := count.xreplace(point)).is_negative:
                raise ModelError(f"The repeat count {count} is {value}.", "It must be at least 0.")
        for symbol in self.beliefs:
            if point.get(symbol, symbol).is_negative:
                raise ModelError(f"{symbol} is {point[symbol]}.", "A probability must be at least 0.")


def substitute_variables(expression: Any, values: Point) -> Any:
    """Substitute repeat counts or belief coordinates into `expression` exactly."""
    if any(value.is_Integer and value > MAX_EXACT_LENGTH for value in values.values()):
        raise TooLarge(
            f"An exact value needs repeat counts of at most {MAX_EXACT_LENGTH:,}.",
            "Give a parameter as a float, or use cf.evaluate.",
        )
    # The index of a series may have the name of a repeat count.
    result = expression.xreplace({x: values[x] for x in expression.free_symbols & values.keys()})
    return result.xreplace({node: node.doit() for node in result.atoms(SumOverRoots)}) if values else result


def require_real_entries(name: str, value: Any) -> None:
    """Raise ModelError if an exact number in `value` has no real enclosure, as for a complex eigenvalue."""
    numbers = (x for x in flatten_entries(value) if not (x.free_symbols or x.is_infinite or x.is_Number))
    if not all(compute_enclosure(number, {}).is_finite() for number in numbers):
        raise ModelError(
            f"{name} has an entry that is not a real number in radicals.",
            "For exact entries use derive, and .at with fractions. For eigenvalues, see also spectrum.",
        )


@dataclass(frozen=True, eq=False, repr=False)
class TargetFormula(Formula):
    """The formula of an intermediate result or of an expression. `at` and `function` take its variables."""

    variables: TargetVariables = TargetVariables()
    latex_name: str = ""
    requires_resolve: bool = False  # whether each point is recomputed, as `conditions` may be incomplete

    @property
    def display_name(self) -> str:
        """The name with its entry, which distinguishes f[p,p] from f[p,q] as a key."""
        return super().display_name + (f"[{','.join(self.entry)}]" if self.entry else "")

    @lock_exact_work()
    def at(self, values: Mapping[Any, Any] | None = None, /, **keyword_values: Any) -> Any:
        result = self._compute_at({**(values or {}), **keyword_values})
        numbers = (x for x in flatten_entries(result) if isinstance(x, Expr) and x.is_number)
        if not self.name.startswith(SPECTRAL_NAMES) and any(x.is_extended_real is False for x in numbers):
            raise ModelError(
                f"{self.name} has no real value at this point.",
                "Look for a root or a logarithm of a negative number.",
            )
        return result

    def _compute_at(self, raw_values: Mapping[Any, Any]) -> Any:
        point = self.variables.parse_point(
            raw_values, self.domain, 0 if self.is_cumulative else self.min_length
        )
        local_values = {symbol: point[symbol] for symbol in self.variables.symbols if symbol in point}
        if not local_values:
            return Formula.at(self, raw_values)
        if self.length is not None and point.get(L, self.length) != self.length:
            raise self.create_length_error()
        is_complete = self.assembled_expr.free_symbols <= point.keys() and all(
            value.is_number for value in point.values()
        )
        if is_complete and any(map(is_float, raw_values.values())):
            is_interior = not self.domain.find_zero_probabilities(point)
            return self.evaluate_floats(point, is_interior and self.is_valid_at(point))
        if self.kind != "closed form":
            return self._resolve_at(point)
        bound_formula = replace(
            self,
            body=substitute_variables(self.assembled_expr, local_values),
            find_conditions=lambda: [x.xreplace(local_values) for x in self.assembled_conditions],
            resolve=lambda remaining: self._resolve_at({**remaining, **local_values}),
        )
        return Formula.at(bound_formula, {name: x for name, x in point.items() if name not in local_values})

    def is_valid_at(self, point: Point) -> bool:
        return not (self.requires_resolve and point) and super().is_valid_at(point)

    def evaluate_floats(self, point: Point, trust_formula: bool) -> Any:
        self.variables.validate_point(point)
        if self.algorithm == "msp_matrices" and self.name.startswith(SPECTRAL_NAMES):
            require_real_entries(self.name, self._resolve_at(point))
        return super().evaluate_floats(point, trust_formula)

    def function(self) -> Callable[..., Any]:
        """Return a NumPy function of the model's symbols, the belief coordinates, the counts and then L."""
        last_symbol = OMEGA if OMEGA in self.expr.free_symbols - {*self.domain.symbols.values()} else L
        symbols = [*self.domain.symbols.values(), *self.variables.symbols, last_symbol]
        vectorized = vectorize_formula(
            _create_pointwise_formula(self) if self.requires_resolve else self, symbols
        )
        function = partial(_call_with_valid_variables, vectorized, self.variables, symbols)
        function.__doc__ = vectorized.__doc__
        return function

    def build_equation(self, *arguments: Any, **options: Any) -> Equation:
        formula = Formula(**{field.name: getattr(self, field.name) for field in fields(Formula)})
        equation = formula.build_equation(*arguments, **options)
        return replace(equation, latex_symbol=self.latex_name) if self.latex_name else equation


class _PointwiseFormula(TargetFormula):
    """A formula with a condition that is always false, so that its NumPy function recomputes each point."""

    @cached_property
    def conditions(self) -> tuple[Any, ...]:
        return (sympy.Ne(0, 0, evaluate=False),)


def _create_pointwise_formula(formula: TargetFormula) -> TargetFormula:
    attributes = {field.name: getattr(formula, field.name) for field in fields(formula)}
    return replace(_PointwiseFormula(**attributes), reduction=(_create_pointwise_formula, (formula,)))


def _call_with_valid_variables(
    function: Callable[..., Any],
    variables: TargetVariables,
    symbols: Sequence[Expr],
    /,
    *positional: Any,
    **keywords: Any,
) -> Any:
    """Call `function`, unless a repeat count is not a nonnegative integer or a coordinate is negative."""
    arguments = dict(zip(symbols, positional, strict=False))
    arguments |= {symbol: keywords[symbol.name] for symbol in symbols if symbol.name in keywords}
    for expression in (*variables.counts, *variables.beliefs):
        if expression.free_symbols <= arguments.keys():
            terms = expression.as_coefficients_dict().items()
            value = np.asarray(sum(int(k) * np.asarray(arguments.get(x, 1), float) for x, k in terms))
            if np.any(value < 0):
                raise ModelError(f"{expression} must be at least 0.")
            if expression in variables.counts and np.any(value != np.floor(value)):
                raise ModelError(f"The repeat count {expression} must contain only integers.")
    return function(*positional, **keywords)
