"""Parse plain text and LaTeX into SymPy objects. Input is never executed as code."""

import unicodedata
from collections.abc import Collection

import sympy
from lark import Token, Tree
from sympy.logic.boolalg import Boolean

from closedform.parsing.bounded_arithmetic import Value
from closedform.parsing.conditions import parse_condition_nodes
from closedform.parsing.expressions import FactorQueue
from closedform.parsing.identifiers import canonicalize_name, is_name
from closedform.parsing.name_resolution import ExpressionParser, peek_parentheses
from closedform.parsing.parse_errors import annotate_parse_errors
from closedform.parsing.scope import Scope
from closedform.parsing.syntax_tree import (
    Factor,
    get_items,
    get_separators,
    is_token,
    parse_syntax_tree,
    unwrap_group,
)

__all__ = ["Scope", "canonicalize_name", "find_free_names", "is_name", "parse_condition", "parse_expression"]


def parse_expression(text: str, scope: Scope) -> sympy.Expr:
    """Parse `text` as one scalar expression, such as 2p(1 - p). Decimals become exact rationals."""
    text = unicodedata.normalize("NFC", text)
    with annotate_parse_errors(text):
        children = parse_syntax_tree(text)
        parser = ExpressionParser(text, scope)
        return parser.parse_scalar(parser.get_single_item(children, children[0]))


def parse_condition(text: str, scope: Scope) -> Boolean:
    """Parse `text` as a condition, such as 0 < p < 1/2, n even or n mod 3 = 1."""
    text = unicodedata.normalize("NFC", text)
    with annotate_parse_errors(text):
        children = parse_syntax_tree(text)
        return parse_condition_nodes(ExpressionParser(text, scope), children, children[0])


class _NameFinder(ExpressionParser):
    """A parser that accepts an argument list after any name, because the name may denote a function."""

    e_is_euler = False

    def parse_name(self, word: Token, factor: Factor, queue: FactorQueue) -> Value:
        if self.e_is_euler and word == "e" and factor.scripts and factor.subscript is None:
            return self.scope.names.get("e", sympy.E)
        value = super().parse_name(word, factor, queue)
        bracket = peek_parentheses(queue)
        if bracket and get_separators(contents := unwrap_group(bracket, "(")):
            for node in get_items(contents):
                self.parse_value(node)
            factor.scripts += queue.popleft().scripts
        return value


def find_free_names(text: str, known_names: Collection[str], e_is_euler: bool = False) -> list[str]:
    """Return the names in the expression or condition `text` that are not in `known_names`.

    `text` is parsed in an open scope. Names are in order of first use, each in its first spelling, and
    include those that cancel. If `e_is_euler` is true, the e of e^x is Euler's number and not a name.
    """
    text = unicodedata.normalize("NFC", text)
    with annotate_parse_errors(text):
        children = parse_syntax_tree(text)
        parser = _NameFinder(text, Scope({name: sympy.Symbol(name) for name in known_names}, is_open=True))
        parser.e_is_euler = e_is_euler
        if any(Tree("start", children).scan_values(lambda t: is_token(t, "REL") or is_token(t, "PARITY"))):
            parse_condition_nodes(parser, children, children[0])
        else:
            parser.parse_value(parser.get_single_item(children, children[0]))
    return [symbol.name for symbol in parser.new_symbols.values()]
