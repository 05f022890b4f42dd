"""The parser of expressions of quantities, which loads each quantity where the text first uses it."""

from collections.abc import Callable
from typing import Any

import sympy
from lark import Token
from sympy import Expr

from closedform.algebra.sympy_functions import OMEGA, L
from closedform.engine.expressions.references import QUANTITY_SCOPE, Reference, ScannedExpression
from closedform.engine.targets import parse_target
from closedform.errors import ClosedFormError, ModelError
from closedform.model.model import Model
from closedform.parsing.api import Scope
from closedform.parsing.bounded_arithmetic import Value, is_matrix
from closedform.parsing.expressions import FactorQueue
from closedform.parsing.formulas import AtLength, FormulaParser
from closedform.parsing.name_resolution import peek_parentheses
from closedform.parsing.parse_errors import Node, ParseError, annotate_parse_errors
from closedform.parsing.syntax_tree import Factor, parse_syntax_tree, split_comma_list, unwrap_group


class QuantityLimit(sympy.Function):  # type: ignore[misc]
    """The unevaluated limit of an expression, with its variable and its location."""

    nargs = 3


class _LoadError(Exception):
    """Carries the error of a quantity through the parser, which would report it as a syntax error."""


class QuantityParser(FormulaParser):
    """`load_reference` returns the placeholders for the entries of a quantity."""

    def __init__(
        self, model: Model, scanned: ScannedExpression, load_reference: Callable[[Reference], Value]
    ) -> None:
        self._model, self._scanned, self._load_reference = model, scanned, load_reference
        variables = {symbol.name: symbol for symbol in (L, OMEGA, *scanned.variables.symbols)}
        self._markers = {name: sympy.Dummy(name) for name in (*QUANTITY_SCOPE.names, *scanned.references)}
        self.shadowed_names: set[str] = set()  # the used names of the model that are also quantities
        # As in a claim, a bare pi is the number. The vector is pi_T.
        self._markers["pi_T"] = self._markers.pop("pi")
        names = {**self._markers, **variables, **model.names}
        super().__init__(scanned.text, Scope(names, parameters=model.parameters))

    def parse_text(self) -> Value:
        try:
            with annotate_parse_errors(self._scanned.restore_text(self.text)):
                value = self._parse_scanned_text()
        except _LoadError as error:
            raise error.args[0] from None
        if value.has(AtLength):
            raise ModelError("A quantity's length must be L or a number.", "Write, for example, H_L or H_2.")
        return value

    def _parse_scanned_text(self) -> Value:
        try:
            children = parse_syntax_tree(self.text)
            return self.parse_value(self.get_single_item(children, children[0]))
        except ParseError as error:
            prefix, suffix = self.text[: error.position], self.text[error.position :]
            if suffix.startswith(tuple(self._scanned.references)):
                prefix = prefix.removesuffix(" ")  # the space that precedes each identifier
            position = len(self._scanned.restore_text(prefix))
            raise ParseError(position, self._scanned.restore_text(error.message), error.error_type) from None

    def look_up_name(self, name: str, location: Node) -> Value | None:
        value, key = super().look_up_name(name, location), self.resolve_name(name)
        if key in self._markers and key in self._model.names:
            self.shadowed_names.add(key)
        if key is None or value is not self._markers.get(key):
            return value
        try:
            return self._load_reference(
                self._scanned.references.get(key)
                or Reference(parse_target(self._model, "pi" if key == "pi_T" else key))
            )
        except ClosedFormError as error:
            raise _LoadError(error) from None

    def parse_word(self, word: Token, factor: Factor, queue: FactorQueue) -> Value:
        is_operator = word == "limit" and not self.is_known_name(word, None)
        if not is_operator or factor.subscript or factor.scripts or not (bracket := peek_parentheses(queue)):
            return super().parse_word(word, factor, queue)
        factor.scripts = self.pop_argument_list(queue).scripts
        value, *arguments = map(self.parse_value, split_comma_list(unwrap_group(bracket, "("), bracket))
        return _build_limit(value, arguments, word)


def _build_limit(value: Value, arguments: list[Any], location: Node) -> Value:
    if (
        len(arguments) != 2
        or not arguments[0].is_Symbol
        or is_matrix(arguments[1])
        or arguments[1].has(arguments[0])
    ):
        raise ParseError(location, "limit takes an expression, a variable and a point: limit(p f, p, 0).")

    def build_entry(entry: Expr) -> Expr:
        return QuantityLimit(entry, *arguments)

    return value.applyfunc(build_entry) if is_matrix(value) else build_entry(value)
