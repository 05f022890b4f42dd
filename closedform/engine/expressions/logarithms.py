"""Cancel the logarithms that several formulas write differently, such as H(p/(1 + p)) and log2(1 + p)."""

import sympy
from sympy import Expr, S

from closedform.algebra.sympy_functions import BinaryEntropy, Log2
from closedform.engine.expressions.normal_form import normalize_expression
from closedform.representations.domain import Domain


def normalize_entropy(expression: Expr, domain: Domain) -> Expr:
    """Return the shorter of `expression` and its form in logarithms of irreducible factors.

    The expansion holds for the absolute values of the factors. It is therefore used only if each factor that
    remains was already the argument of a logarithm, and so is positive.
    """
    normalized = normalize_expression(expression, domain)
    entropies = {
        node: -sum(x * Log2(sympy.together(x)) for x in (node.args[0], 1 - node.args[0]))
        for node in expression.atoms(BinaryEntropy)
    }
    expanded = expression.xreplace(entropies)
    arguments = {node.args[0] for node in expanded.atoms(Log2)}
    if not all(x.is_rational_function() and x != 0 and not x.atoms(sympy.Function) for x in arguments):
        return normalized
    positive_arguments = {sympy.expand(x): x for x in arguments}

    def expand_logarithm(argument: Expr) -> Expr:
        terms = []
        for polynomial, sign in zip(sympy.fraction(sympy.together(argument)), (1, -1), strict=True):
            content, factors = sympy.factor_list(polynomial) if polynomial.free_symbols else (polynomial, [])
            terms.append(
                sign * (S.Zero if abs(content) == 1 else S.One if abs(content) == 2 else Log2(abs(content)))
            )
            for factor, exponent in factors:
                terms.append(sign * exponent * Log2(positive_arguments.get(sympy.expand(-factor), factor)))
        return sympy.Add(*terms)

    candidate = normalize_expression(
        expanded.xreplace({Log2(x): expand_logarithm(x) for x in arguments}), domain
    )
    remaining = (node.args[0] for node in candidate.atoms(Log2))
    is_valid = all(x.is_positive or sympy.expand(x) in positive_arguments for x in remaining)
    return candidate if is_valid and sympy.count_ops(candidate) < sympy.count_ops(normalized) else normalized
