"""The symbol table of a model: parameters, constants, sizes, definitions and undefined functions."""

import re
from collections.abc import Collection, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import sympy
from sympy import Expr

from closedform.errors import ModelError, TooLarge, format_suggestion
from closedform.limits import MAX_HIDDEN_STATES, MAX_NESTING, MAX_PARAMETERS, MAX_PROBABILITY_TERMS
from closedform.model.definition import ModelDefinition, RawValue
from closedform.model.points import convert_to_exact, parse_integer, prefix_errors
from closedform.parsing.api import Scope, canonicalize_name, find_free_names, is_name
from closedform.parsing.bounded_arithmetic import estimate_size
from closedform.parsing.identifiers import find_splits, strip_tex_markup

RESERVED_NAMES = {"L": "the length", "omega": "the frequency"}


class SymbolTable:
    """Declares the names of a model, and parses its formulas in their scope.

    `raw_values` maps the source location of each formula to the formula, which is searched for names.
    """

    reserved_names: tuple[tuple[str, str], ...] = tuple(RESERVED_NAMES.items())
    builtin_names: tuple[tuple[str, Expr], ...] = ()

    def __init__(
        self,
        definition: ModelDefinition,
        raw_values: Mapping[str, RawValue],
        symbolic_sizes: Collection[str] = (),
    ) -> None:
        raw_values = {
            **{f"the definition of {name}": value for name, value in definition.definitions.items()},
            **raw_values,
        }
        self._user_symbols = _collect_user_symbols(
            [*raw_values.values(), *(definition.parameters or ()), *definition.constants]
        )
        self._names: dict[str, Expr] = dict(self.builtin_names)
        self._canonical_names: set[str] = set()
        self.sizes = {name: _parse_size(name, value) for name, value in definition.sizes.items()}
        for name, number in self.sizes.items():
            self._declare(name, None if name in symbolic_sizes else sympy.Integer(number))
        self.size_symbols = [self._names[strip_tex_markup(name)] for name in symbolic_sizes]
        self.indices = [self._declare(name) for name in definition.indices]
        self.constants = [self._declare(name) for name in definition.constants]
        self.parameters = [self._declare(name) for name in definition.parameters or ()]
        functions = dict(map(_parse_signature, definition.functions))
        for name in (*functions, *definition.definitions):
            self._declare(name)
        arguments = {f"the function {name}": " + ".join(names) for name, names in functions.items()}
        self._discover_parameters(
            {**arguments, **raw_values}, has_explicit_parameters=definition.parameters is not None
        )
        for name, names in functions.items():
            self._define_function(name, names)
        self._expand_definitions(definition.definitions)
        self.scope = Scope(self._names)
        self._parse_cache: dict[str, Expr] = {}

    def parse(self, value: RawValue) -> Expr:
        if not isinstance(value, str):
            return convert_to_exact(value).xreplace(
                {s: self._names[name] for name, s in self._user_symbols.items() if name in self._names}
            )
        if value not in self._parse_cache:
            self._parse_cache[value] = convert_to_exact(value, self.scope)
        return self._parse_cache[value]

    def _declare(self, name: Any, value: Expr | None = None) -> Any:
        if not is_name(text := str(name)):
            raise ModelError(
                f"{text!r} cannot be a name.", "Use letters, digits and _, and start with a letter."
            )
        text = strip_tex_markup(text)
        if definition_value := dict(self.reserved_names).get(key := canonicalize_name(text)):
            raise ModelError(f"The name {text} is reserved for {definition_value}.", "Choose another name.")
        if key in self._canonical_names:
            raise ModelError(
                f"The name {text} is declared twice, possibly in two spellings.", "Declare it once."
            )
        if len(self._canonical_names) >= MAX_PARAMETERS:
            raise TooLarge(
                f"The model has more than {MAX_PARAMETERS} names, which is the limit.",
                "Replace some of them with numbers.",
            )
        self._canonical_names.add(key)
        self._names[text] = self._user_symbols.get(text, sympy.Symbol(text)) if value is None else value
        return self._names[text]

    def _discover_parameters(self, raw_values: Mapping[str, RawValue], has_explicit_parameters: bool) -> None:
        """Declare each undeclared name as a parameter or, if `has_explicit_parameters`, raise ModelError."""
        discovered: dict[str, str] = {}
        locations = {
            value: location
            for location, value in reversed([*raw_values.items()])
            if isinstance(value, str | sympy.Basic)
        }
        for value, location in reversed(locations.items()):
            with prefix_errors(location):
                for name in _find_undeclared_names(value, [*self._names], has_explicit_parameters):
                    if has_explicit_parameters:
                        hint = self._format_product_hint(name) or format_suggestion(name, self._names)
                        raise ModelError(
                            f"{name} is not declared.{hint} "
                            "If it is intended, add it to `parameters` or `constants`."
                        )
                    discovered[name] = location
                    self.parameters.append(self._declare(name))
        for name, location in discovered.items():
            if hint := self._format_product_hint(name):
                raise ModelError(
                    f"{location}: {name} could be one name or a product.{hint} If not, list `parameters`."
                )
        if not has_explicit_parameters:
            self.parameters.sort(
                key=lambda s: [int(x) if x.isdecimal() else x for x in re.split(r"(\d+)", s.name)]
            )

    def _format_product_hint(self, name: str) -> str:
        factorizations = (
            []
            if name in self._user_symbols
            else find_splits(name, lambda segment, _: segment != name and segment in self._names)
        )
        return f" Did you mean {'*'.join(factorizations[0])}?" if factorizations else ""

    def _define_function(self, name: str, arguments: list[str]) -> None:
        symbols = [convert_to_exact(argument, Scope(self._names)) for argument in arguments]
        if not all(symbol in (*self.parameters, *self.constants) for symbol in symbols):
            raise ModelError(f"The arguments of the function {name} must be parameters or constants.")
        self._names[strip_tex_markup(name)] = sympy.Function(strip_tex_markup(name))(*symbols)

    def _expand_definitions(self, definitions: Mapping[str, RawValue]) -> None:
        placeholders = {self._names[strip_tex_markup(name)]: name for name in definitions}
        scope, expressions = Scope(dict(self._names)), {}
        for symbol, name in placeholders.items():
            with prefix_errors(f"the definition of {name}"):
                expressions[symbol] = convert_to_exact(definitions[name], scope)
        dependencies = {
            symbol: expression.free_symbols & expressions.keys() for symbol, expression in expressions.items()
        }
        try:
            order = list(TopologicalSorter(dependencies).static_order())
        except CycleError as error:
            raise ModelError(
                f"The definitions are circular: {' → '.join(map(str, error.args[1]))}.",
                "Remove one of these dependencies.",
            ) from None
        for symbol in order:
            # Parse again with the dependencies substituted, so that the size limits cover the expansion.
            with prefix_errors(f"the definition of {symbol}"):
                expression = convert_to_exact(definitions[placeholders[symbol]], Scope(dict(self._names)))
            if (
                estimate_size(expression).nodes > MAX_PROBABILITY_TERMS
                or estimate_size(expression).depth > 2 * MAX_NESTING
            ):
                raise TooLarge(
                    f"The expanded definition of {symbol} is too long or too deeply nested.", "Simplify it."
                )
            self._names[symbol.name] = expression.xreplace(
                {s: self._names[s.name] for s in dependencies[symbol]}
            )


def _find_undeclared_names(
    value: RawValue, known_names: list[str], has_explicit_parameters: bool
) -> list[str]:
    if isinstance(value, str):
        return find_free_names(value, known_names, e_is_euler=has_explicit_parameters)
    return sorted(symbol.name for symbol in value.free_symbols if symbol.name not in known_names)


def _collect_user_symbols(values: Iterable[RawValue]) -> dict[str, sympy.Symbol]:
    """Return the user's SymPy symbols by name, so that results use the same objects."""
    symbols: dict[str, sympy.Symbol] = {}
    for symbol in {s for value in values if isinstance(value, sympy.Basic) for s in value.free_symbols}:
        if symbols.setdefault(symbol.name, symbol) != symbol:
            raise ModelError(
                f"Two different SymPy symbols are named {symbol.name}. Use one, with one set of assumptions."
            )
    return symbols


def _parse_size(name: str, value: RawValue) -> int:
    if (number := parse_integer(f"The size {name}", value, 0)) > MAX_HIDDEN_STATES:
        raise TooLarge(
            f"The size {name} exceeds the limit of {MAX_HIDDEN_STATES:,}.", "Choose a smaller value."
        )
    return number


def _parse_signature(text: str) -> tuple[str, list[str]]:
    if not (match := re.fullmatch(r"\s*([^\s(]+)\s*\(([^()]+)\)\s*", text)):
        raise ModelError(f'Declare the function {text} with its arguments, such as "g(p, q)".')
    return match[1], [argument.strip() for argument in match[2].split(",")]
