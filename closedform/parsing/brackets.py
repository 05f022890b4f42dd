"""Parse brackets that contain several items: matrices, vectors and piecewise expressions."""

from collections.abc import Sequence

import sympy
from lark import Token, Tree

from closedform.parsing.bounded_arithmetic import Value, build_or_raise, is_matrix
from closedform.parsing.conditions import parse_condition_nodes, parse_set_elements
from closedform.parsing.name_resolution import ExpressionParser
from closedform.parsing.parse_errors import Node, ParseError, get_position, reject_decimal_comma
from closedform.parsing.syntax_tree import (
    get_items,
    get_separators,
    is_group,
    is_token,
    is_tree,
    split_comma_list,
    split_nodes,
    unwrap_group,
)

_CASE_SEPARATORS = ("&", "for", "otherwise")


def parse_structured_group(parser: ExpressionParser, group: Tree[Token]) -> Value | None:
    """Parse `group` as a matrix or a piecewise expression. Return None for plain grouping brackets."""
    bracket, *children, _ = group.children
    separator_tokens = get_separators(children)
    if bracket == "cases" or "for" in separator_tokens or "otherwise" in separator_tokens:
        cases = [_parse_case(parser, row) for row in split_nodes(children, ";") if any(x != "&" for x in row)]
        return _build_piecewise(cases, group)
    if (
        bracket in ("set", "{")
        and (separator_tokens or _is_plus_minus_set(parser, group))
        and set(separator_tokens) <= {","}
    ):
        if len(separator_tokens) == 1:
            reject_decimal_comma(parser.text, get_position(separator_tokens[0]))
        return sympy.ImmutableMatrix([parse_set_elements(parser, group)])
    if bracket == "matrix":
        if set(separator_tokens) == {","}:  # a row vector with commas in place of &
            if len(separator_tokens) == 1:
                reject_decimal_comma(parser.text, get_position(separator_tokens[0]))
            return _parse_matrix(parser, [split_comma_list(children, group)], group)
        return _parse_matrix(
            parser, [_split_cells(row, group) for row in split_nodes(children, ";") if row], group
        )
    if bracket == "[" and children and all(is_group(item, "[") for item in get_items(children)):
        rows = [split_comma_list(unwrap_group(row, "["), row) for row in split_comma_list(children, group)]
        return _parse_matrix(parser, rows, group) if separator_tokens or len(rows[0]) > 1 else None
    if bracket in ("[", "(") and separator_tokens:
        if bracket == "(" and len(separator_tokens) == 1:
            reject_decimal_comma(parser.text, get_position(separator_tokens[0]))
        return _parse_matrix(
            parser, [split_comma_list(row, group) for row in split_nodes(children, ";")], group
        )
    return None


def _is_plus_minus_set(parser: ExpressionParser, group: Tree[Token]) -> bool:
    """Return whether `group` is a set such as {±√p}. In LaTeX, unescaped braces only group."""
    is_set = group.children[0] == "set" or "\\" not in parser.text
    return (
        is_set
        and parser.plus_minus_sign is None
        and any(group.scan_values(lambda token: token in ("±", "∓")))
    )


def _split_cells(row: list[Node], location: Node) -> list[Node]:
    cells = [get_items(cell) for cell in split_nodes(row, "&")]
    if any(len(cell) != 1 for cell in cells):
        raise ParseError(
            row[0] if row else location, "Each cell of this row needs one value. Put & between them."
        )
    return [cell[0] for cell in cells]


def _parse_matrix(parser: ExpressionParser, rows: list[list[Node]], location: Node) -> Value:
    if not rows:
        raise ParseError(location, "This matrix is empty. Add entries or remove it.")
    for row in rows:
        if len(row) != len(rows[0]):
            raise ParseError(
                row[0],
                f"This row has {len(row)} entries, but the first row has {len(rows[0])}. Give all "
                "rows the same length.",
            )
    return sympy.ImmutableMatrix([[parser.parse_scalar(cell) for cell in row] for row in rows])


def _parse_case(parser: ExpressionParser, row: list[Node]) -> tuple[Value, sympy.Basic]:
    while len(row) > 1 and row[0] == "&":
        row = row[1:]
    first, *condition_nodes = row
    if is_token(first, "SEP") or not condition_nodes:
        raise ParseError(first, "A case needs a value and then a condition, as in `p for L = 1`.")
    if condition_nodes[0] == ",":
        reject_decimal_comma(parser.text, get_position(condition_nodes[0]))
    value = parser.parse_value(first)
    if "otherwise" in condition_nodes and not get_items(condition_nodes):
        return value, sympy.true
    while condition_nodes and condition_nodes[-1] in (",", "."):
        condition_nodes.pop()
    while condition_nodes and condition_nodes[0] in (",", ":", *_CASE_SEPARATORS):
        del condition_nodes[0]
    return value, parse_condition_nodes(parser, _rewrite_value_list(condition_nodes), first)


def _rewrite_value_list(children: list[Node]) -> list[Node]:
    """Rewrite L = 1, 2 as L ∈ {1, 2}."""
    if len(children) < 3 or not is_tree(children[0], "relation") or len(children[0].children) != 3:
        return children
    left, relation, first = children[0].children
    if left != "L" or relation != "=" or not all(is_token(x, "NUMBER") for x in get_items(children[1:])):
        return children
    brace = Token("OPEN", "set", get_position(first))
    collection = Tree("group", [brace, first, *children[1:], brace])
    return [Tree("relation", [left, brace.update("REL", "∈"), collection])]


def _build_piecewise(cases: Sequence[tuple[Value, sympy.Basic]], location: Node) -> Value:
    shapes = {value.shape if is_matrix(value) else None for value, _ in cases}
    if len(shapes) != 1:
        raise ParseError(location, "Give at least one case, and give every case the same shape.")
    if shape := shapes.pop():
        entries = range(shape[0] * shape[1])
        return sympy.ImmutableMatrix(
            *shape,
            [
                _build_piecewise(
                    [(value[index], case_condition) for value, case_condition in cases], location
                )
                for index in entries
            ],
        )
    value = build_or_raise(location, sympy.Piecewise, *cases)
    if value is sympy.nan:
        raise ParseError(location, "None of these cases ever holds. Check their conditions.")
    return value


def parse_sympy_piecewise(parser: ExpressionParser, pairs: list[Node], location: Node) -> Value:
    """Parse the arguments of SymPy's notation Piecewise((a, Eq(L, 1)), (b, True))."""
    return _build_piecewise(
        [_parse_case(parser, unwrap_group(pair, "(") or [pair]) for pair in pairs], location
    )
