"""Removal of the conditions that a printed form does not need."""

from collections.abc import Container, Mapping
from typing import Any

import sympy
from sympy import Expr

from closedform.algebra.canonical import canonicalize_conditions
from closedform.printing.equation import Equation
from closedform.printing.short_forms.nodes import HyperbolicPower
from closedform.results.formula import Formula
from closedform.results.short_forms.letters import iterate_parts


def _is_positive(node: Expr, definitions: Mapping[Expr, Expr], is_strict: bool = True) -> bool:
    """Return whether the structure of `node` proves it positive, or nonnegative, for all real arguments."""
    node = definitions.get(node, node)
    if node.is_Rational:
        return bool(node > 0)
    if node.is_Add:
        return all(_is_positive(x, definitions, False) for x in node.args) and (
            not is_strict or any(_is_positive(x, definitions) for x in node.args)
        )
    if node.is_Mul:
        return all(_is_positive(x, definitions, is_strict) for x in node.args)
    if node.is_Pow:
        is_square = node.exp.is_Integer and node.exp > 0 and node.exp.is_even
        return (is_square and not is_strict) or _is_positive(node.base, definitions)
    if isinstance(node, HyperbolicPower):
        return _is_positive(node.args[0], definitions)
    return isinstance(node, sympy.exp | sympy.cosh | sympy.sech)


def _has_only_pole_conditions(formula: Formula) -> bool:
    """Return whether each condition only excludes the zeros of a denominator that was cleared of radicals."""
    if not all(_has_only_pole_conditions(part) for _, part in formula.named_terms):
        return False
    source = formula.source
    poles = source.find_removable_poles() if source is not None and source.body is formula.body else ()
    return canonicalize_conditions(tuple(formula.find_conditions())) == canonicalize_conditions(tuple(poles))


def select_conditions(
    equation: Equation, formula: Formula, pole_free_bodies: Container[Any]
) -> tuple[Any, ...]:
    """Return the conditions that `equation`, a printed form of `formula`, needs.

    `pole_free_bodies` are known to be finite on the entire domain.
    """
    conditions = equation.conditions
    if not (formula.domain.field.radicals and conditions):
        return conditions
    has_no_pole = all(
        _is_positive(factor.as_base_exp()[0], part.abbreviations)
        for part in iterate_parts(equation)
        if part.body not in pole_free_bodies
        for factor in part.body.atoms(sympy.Pow)
        if not factor.exp.is_positive
    )
    if has_no_pole and _has_only_pole_conditions(formula):
        return tuple(x for x in conditions if x not in formula.assembled_conditions)
    return conditions
