"""Parse text into a syntax tree, and inspect the nodes of that tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeGuard

from lark import Lark, Token, Tree, UnexpectedToken
from lark.lexer import Lexer

from closedform.errors import TooLarge
from closedform.limits import MAX_FORMULA_CHARACTERS
from closedform.parsing.lexer import tokenize
from closedform.parsing.parse_errors import Node, ParseError, truncate_text


class _LarkLexer(Lexer):
    def __init__(self, _: object) -> None:
        pass

    def lex(self, text: Any) -> Iterator[Token]:  # type: ignore[override]
        return iter(tokenize(text))


@cache
def _load_parser() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer=_LarkLexer, maybe_placeholders=False)


def parse_syntax_tree(text: str) -> list[Node]:
    """Return the top-level items of `text` and the separators between them."""
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise ParseError(0, f"The text is over {MAX_FORMULA_CHARACTERS:,} characters. Shorten it.", TooLarge)
    try:
        children = _load_parser().parse(text).children
    except UnexpectedToken as error:
        token = error.token
        if token.type == "$END":
            raise ParseError(
                len(text.rstrip()), "The text ends unexpectedly. Add the missing term."
            ) from None
        lexeme = truncate_text(text[token.start_pos : token.end_pos])
        raise ParseError(
            token, f"{lexeme} is not expected here. Add the missing term, or remove it."
        ) from None
    if not get_items(children):
        raise ParseError(0, "The text contains no expression. Write a number or a formula.")
    return children


def is_token(node: Node | None, kind: str) -> TypeGuard[Token]:
    return isinstance(node, Token) and node.type == kind


def is_tree(node: Node | None, rule: str) -> TypeGuard[Tree[Token]]:
    return isinstance(node, Tree) and node.data == rule


def is_group(node: Node | None, *brackets: str) -> TypeGuard[Tree[Token]]:
    return is_tree(node, "group") and node.children[0] in brackets


def get_items(children: Sequence[Node]) -> list[Node]:
    return [child for child in children if not is_token(child, "SEP")]


def get_separators(children: Sequence[Node]) -> list[Token]:
    return [child for child in children if is_token(child, "SEP")]


def unwrap_group(node: Node, brackets: str = "{") -> list[Node]:
    """Return the children of `node` if it is a group in one of `brackets`, or else `[node]`."""
    return node.children[1:-1] if is_group(node, *brackets) else [node]


def split_nodes(children: Sequence[Node], *delimiters: str) -> list[list[Node]]:
    """Split `children` at the separators in `delimiters`."""
    segments: list[list[Node]] = [[]]
    for child in children:
        if is_token(child, "SEP") and child in delimiters:
            segments.append([])
        else:
            segments[-1].append(child)
    return segments


def split_comma_list(children: Sequence[Node], location: Node) -> list[Node]:
    """Return the items of the comma-separated list `children`. Errors are reported at `location`."""
    segments = split_nodes(children, ",")
    if any(len(segment) != 1 or not get_items(segment) for segment in segments):
        raise ParseError(location, "These brackets need one value, or several with commas between them.")
    return [segment[0] for segment in segments]


def format_subscript(node: Node) -> str | None:
    """Return the subscript `node` as part of a name, or None if it contains arithmetic."""
    if isinstance(node, Token):
        return str(node) if node.replace("_", "").isalnum() or node in ("_", ",") else None
    if node.data not in ("factor", "product") and not is_group(node, "{"):
        return None
    parts = [
        format_subscript(child) for child in (unwrap_group(node) if node.data == "group" else node.children)
    ]
    return None if None in parts or not parts else "".join(filter(None, parts))


@dataclass
class Script:
    """An exponent with the signs before it, or the ! of a factorial."""

    token: Token
    signs: list[Token] = field(default_factory=list)
    atom: Node | None = None


@dataclass
class Factor:
    """One factor of a product. `operator` is None for the first factor and for implicit multiplication."""

    atom: Node
    subscript: Node | None = None
    scripts: list[Script] = field(default_factory=list)
    operator: Token | None = None
    signs: list[Token] = field(default_factory=list)

    def copy(self) -> Factor:
        return replace(self, scripts=[replace(script) for script in self.scripts])


def extract_factors(node: Node) -> list[Factor]:
    result: list[Factor] = []
    pending_operators: list[Token] = []
    for child in node.children if is_tree(node, "product") else [node]:
        if is_token(child, "MUL") or is_token(child, "ADD"):
            pending_operators.append(child)
            continue
        result.append(_build_scripted_factor(child.children) if is_tree(child, "factor") else Factor(child))
        if (
            is_group(result[-1].atom, "{")
            and len(contents := unwrap_group(result[-1].atom)) == 1
            and is_group(contents[0], "(")
        ):
            # TeX braces are invisible: g{\left(p\right)} is g(p).
            result[-1].atom = contents[0]
        if pending_operators:
            result[-1].operator, *result[-1].signs = pending_operators
            pending_operators = []
    return result


def _build_scripted_factor(children: list[Node]) -> Factor:
    factor = Factor(children[0])
    remaining_children = iter(children[1:])
    for child in remaining_children:
        if is_token(child, "SUB"):
            if factor.subscript is not None:
                raise ParseError(child, "This is a second subscript. Use brackets, as in (f_L)_{p,q}.")
            factor.subscript = next(remaining_children)
        elif is_token(child, "POW") or is_token(child, "BANG"):
            factor.scripts.append(Script(child))
        elif is_token(child, "ADD"):
            factor.scripts[-1].signs.append(child)
        else:
            factor.scripts[-1].atom = child
    return factor
