"""One formula in i and j for a matrix whose entries differ only in their parameters."""

from dataclasses import replace
from itertools import combinations_with_replacement

import sympy
from sympy import Expr, S

from closedform.algebra.factored_expressions import assemble_sum, find_common_factor
from closedform.printing.equation import Equation
from closedform.printing.line_breaking import replace_unevaluated
from closedform.printing.short_forms.adaptation import get_name_label
from closedform.printing.short_forms.nodes import Vector
from closedform.representations.domain import Domain
from closedform.results.short_forms.matrices import Rows
from closedform.results.short_forms.trees import multiply_terms

_MIN_DIMENSION = 3


def build_generic_entry(equation: Equation, rows: Rows, domain: Domain) -> Equation | None:
    """Return M_ij = a(θ_i, θ_j) + δ_ij b(θ_i), or None unless that reproduces every entry of `rows`."""
    field, builder, parameters = domain.field, domain.expression_builder, domain.field.parameters
    taken_names = {*equation.definitions, *domain.symbols}
    if len(rows) < _MIN_DIMENSION or not field.has_only_symbols or len(rows) != len(parameters):
        return None
    if any(name in ("i", "j") or name.startswith(("theta", "θ", "delta", "δ")) for name in taken_names):
        return None
    theta_i, theta_j = get_name_label("theta_i"), get_name_label("theta_j")

    def generalize(expression: Expr, labels: dict[Expr, Expr]) -> Expr:
        """Replace parameters by `labels`, except in a sum of all parameters, which the entries share."""
        shared_sums = {x: x for x in expression.atoms(sympy.Add) if x.free_symbols >= {*parameters}}
        return replace_unevaluated(expression, shared_sums | labels)

    def substitute(template: Expr, i: int, j: int) -> Expr:
        return template.xreplace({theta_i: parameters[i], theta_j: parameters[j]})

    labels = {parameters[0]: theta_i, parameters[1]: theta_j}
    off_diagonal = generalize(builder.build_expression(rows[0][1]), labels) if rows[0][1] else S.Zero
    if substitute(off_diagonal, 0, 0).has(sympy.zoo, sympy.nan):
        return None
    if not (excess := rows[0][0] - field.convert(substitute(off_diagonal, 0, 0))):
        diagonal = S.Zero
    else:
        diagonal = generalize(builder.build_expression(excess), {parameters[0]: theta_i})
    for i, j in combinations_with_replacement(range(len(rows)), 2):
        for m, n in {(i, j), (j, i)}:
            value = substitute(off_diagonal, m, n) + (substitute(diagonal, m, n) if m == n else 0)
            if value.has(sympy.zoo, sympy.nan) or field.convert(value) != rows[m][n]:
                return None
    delta = Expr.__new__(sympy.KroneckerDelta, get_name_label("i"), get_name_label("j"))
    terms = [x for x in (off_diagonal, multiply_terms(diagonal, delta)) if x is not S.Zero]
    common = find_common_factor([builder.factor_element(x) for x in (rows[0][1], excess) if x])
    scale = generalize(builder.build_product(common), {parameters[0]: theta_i})
    body = multiply_terms(scale, assemble_sum(multiply_terms(term, scale, -1) for term in terms))
    if not body.has(theta_i):
        return None
    return replace(
        equation, body=body, entry=("i", "j"), abbreviations={get_name_label("theta"): Vector(*parameters)}
    )
