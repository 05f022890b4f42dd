"""Parse conditions: chained comparisons, parity, congruences and set membership."""

from collections.abc import Sequence
from itertools import pairwise

import sympy
from lark import Token, Tree
from sympy.logic.boolalg import Boolean

from closedform.parsing.bounded_arithmetic import FUNCTIONS, build_or_raise
from closedform.parsing.name_resolution import ExpressionParser
from closedform.parsing.parse_errors import Node, ParseError, get_position, reject_decimal_comma
from closedform.parsing.syntax_tree import (
    is_group,
    is_token,
    is_tree,
    split_comma_list,
    split_nodes,
    unwrap_group,
)

_RELATIONS = {"=": sympy.Eq, "≡": sympy.Eq, "≠": sympy.Ne}
_RELATIONS |= {"<": sympy.Lt, "≤": sympy.Le, ">": sympy.Gt, "≥": sympy.Ge}


def parse_condition_nodes(parser: ExpressionParser, children: Sequence[Node], location: Node) -> Boolean:
    """Parse `children` as a condition. Precedence rises from the comma to `or` to `and`."""
    clauses = [clause for clause in split_nodes(children, ",", ";") if clause]
    if not clauses:
        raise ParseError(location, "A condition is missing here. Write one, such as L >= 2.")
    for previous, following in pairwise(clauses):
        _reject_shared_bounds(previous[-1], following[0])
        if following[0] == "or":
            raise ParseError(following[0], "The scope of this `or` is ambiguous. Remove the comma before it.")
        if following[0] == "and" and len(following) > 1:
            del following[0]
    return sympy.And(*(_parse_disjunction(parser, clause) for clause in clauses))


def _parse_disjunction(parser: ExpressionParser, clause: list[Node]) -> Boolean:
    disjuncts = [split_nodes(disjunct, "and") for disjunct in split_nodes(clause, "or")]
    if any(len(operand) != 1 for disjunct in disjuncts for operand in disjunct):
        raise ParseError(clause[0], "Join conditions with `and`, `or` or a comma, with one on each side.")
    return sympy.Or(
        *(
            sympy.And(*(_parse_atomic_condition(parser, operand[0]) for operand in disjunct))
            for disjunct in disjuncts
        )
    )


def _reject_shared_bounds(previous: Node, following: Node) -> None:
    """Reject 0 < p, q < 1, which is often intended as bounds on both variables."""
    if not (is_tree(previous, "relation") and is_tree(following, "relation")):
        return
    if len(previous.children) == len(following.children) == 3:
        (low, first, p), (q, second, _) = previous.children, following.children
        are_names = is_token(p, "WORD") and is_token(q, "WORD") and p != q
        if are_names and is_token(low, "NUMBER") and first in ("<", "≤") and second in ("<", "≤"):
            raise ParseError(q, f"The bounds could hold for both {p} and {q}. Bound each, or write `and`.")


def _parse_atomic_condition(parser: ExpressionParser, node: Node) -> Boolean:
    if is_group(node, "(", "{", "["):
        return parse_condition_nodes(parser, node.children[1:-1], node)
    if is_tree(node, "parity"):
        parity, operand = node.children if is_token(node.children[0], "PARITY") else node.children[::-1]
        return build_or_raise(
            node, _build_congruence, parser.parse_scalar(operand) - int(parity == "odd"), sympy.Integer(2)
        )
    if is_tree(node, "relation") and not is_token(node.children[0], "REL"):
        parts = node.children
        return sympy.And(
            *(_parse_comparison(parser, *parts[index : index + 3]) for index in range(0, len(parts) - 1, 2))
        )
    if node in ("True", "False"):
        return sympy.true if node == "True" else sympy.false
    if is_tree(node, "product") and len(node.children) == 2 and node.children[0] in ("Eq", "Ne"):
        name, bracket = node.children
        sides = map(parser.parse_scalar, split_comma_list(unwrap_group(bracket, "("), bracket))
        return build_or_raise(node, lambda a, b: (sympy.Eq if name == "Eq" else sympy.Ne)(a, b), *sides)
    reject_decimal_comma(parser.text, get_position(node) - 1)
    raise ParseError(node, "This is not a condition. Write a comparison, such as 0 < p < 1/2.")


def _parse_comparison(parser: ExpressionParser, left: Node, relation: Node, right: Node) -> Boolean:
    operand = parser.parse_scalar(left)
    if relation in ("∈", "∉"):
        member = _parse_membership(parser, operand, right)
        return member if relation == "∈" else ~member
    if relation in ("=", "≡", "≠") and is_tree(right, "modulo") and _is_congruence(relation, right):
        residue, _, modulus = right.children
        congruence = build_or_raise(
            relation, _build_congruence, operand - parser.parse_scalar(residue), parser.parse_scalar(modulus)
        )
        return ~congruence if relation == "≠" else congruence
    return build_or_raise(relation, _RELATIONS[str(relation)], operand, parser.parse_scalar(right))


def _is_congruence(relation: Node, right: Tree[Token]) -> bool:
    """Return True for L = 1 mod 3, and False for m = n mod 3, which equates m with a remainder."""
    return relation == "≡" or right.children[1] == "pmod" or is_token(right.children[0], "NUMBER")


def _build_congruence(multiple: sympy.Expr, modulus: sympy.Expr) -> Boolean:
    """Return the condition that `modulus` divides `multiple`, in the form Eq(Mod(L, k), r)."""
    shift, variable_part = multiple.as_coeff_Add()
    return sympy.Eq(FUNCTIONS["mod"](variable_part, modulus), FUNCTIONS["mod"](-shift, modulus))


def _parse_membership(parser: ExpressionParser, operand: sympy.Expr, collection: Node) -> Boolean:
    if collection in ("Z", "ℤ"):
        return build_or_raise(collection, _build_congruence, *operand.as_numer_denom())
    if is_group(collection, "set", "{"):
        return sympy.Or(
            *(
                build_or_raise(collection, sympy.Eq, operand, x)
                for x in parse_set_elements(parser, collection)
            )
        )
    if (
        is_group(collection, "(", "[")
        and len(endpoints := split_comma_list(collection.children[1:-1], collection)) == 2
    ):
        less_than = sympy.Lt if collection.children[0] == "(" else sympy.Le
        low, high = map(parser.parse_scalar, endpoints)
        return build_or_raise(collection, lambda: less_than(low, operand) & less_than(operand, high))
    raise ParseError(
        collection, "This set notation is not supported. Write Z, an interval (0, 1) or a list {1, 2}."
    )


def parse_set_elements(parser: ExpressionParser, collection: Tree[Token]) -> list[sympy.Expr]:
    """Return the distinct elements of the set literal `collection`. An item with ± yields two elements."""
    elements: dict[sympy.Expr, None] = {}
    saved_sign = parser.plus_minus_sign
    for node in split_comma_list(collection.children[1:-1], collection):
        has_plus_minus = isinstance(node, Tree) and any(node.scan_values(lambda token: token in ("±", "∓")))
        for parser.plus_minus_sign in (1, -1) if has_plus_minus else (None,):
            elements[parser.parse_scalar(node)] = None
    parser.plus_minus_sign = saved_sign
    return list(elements)
