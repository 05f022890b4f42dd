"""`format_expression`: the project's printers for a user's own SymPy expressions."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import sympy
from sympy import Expr, S
from sympy.core.function import AppliedUndef

from closedform.algebra.factored_expressions import assemble_power, assemble_product, assemble_sum
from closedform.algebra.roots import Root
from closedform.algebra.sympy_functions import BinaryEntropy, L, Log2, SumOverRoots
from closedform.errors import ModelError
from closedform.locking import lock_exact_work
from closedform.printing.api import format_latex, format_text
from closedform.printing.column_layout import ColumnLayout, LatexOptions
from closedform.printing.equation import Equation
from closedform.printing.latex_names import format_latex_name
from closedform.printing.line_breaking import replace_unevaluated
from closedform.printing.mathematica_printer import format_mathematica
from closedform.printing.printer import Printer
from closedform.printing.term_order import create_label, negate_term
from closedform.printing.text_printer import TextPrinter

_FORMATS = ("text", "latex", "mathematica")
_FUNCTION_TYPES = (
    *(sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.tan, sympy.sinh, sympy.cosh, sympy.tanh),
    *(sympy.Abs, sympy.floor, sympy.ceiling, sympy.factorial, sympy.binomial, sympy.Min, sympy.Max),
    *(sympy.KroneckerDelta, BinaryEntropy, Log2),
)


@lock_exact_work()
def format_expression(
    expression: Any,
    format: str = "text",
    *,
    width: float | None = None,
    names: Mapping[str, str] | None = None,
) -> str:
    r"""Format any SymPy expression, matrix or relation in the style of the project's own results.

    Parameters
    ----------
    expression : SymPy object, number or Formula
        The expression. It is neither factored nor simplified.
    format : {"text", "latex", "mathematica"}, default "text"
        The output format. LaTeX is for math mode.
    width : float, optional
        The width of the column in points. `expression` must then be an equation, ``sympy.Eq(name, value)``.
    names : mapping of str to str, optional
        Maps the name of a symbol to its LaTeX.

    Returns
    -------
    str
        The formatted expression. A construct that no result contains is printed by SymPy.

    Raises
    ------
    ModelError
        If an argument is invalid.
    TooLarge
        If the equation cannot be broken to fit `width`.

    Examples
    --------
    >>> f = cf.derive("even", "f").expr
    >>> print(cf.format_expression((1 / f).factor(), "latex"))
    p(1-p)(1+p)
    """
    if format not in _FORMATS:
        raise ModelError(f"format must be one of {', '.join(_FORMATS)}; got {format!r}.")
    if format != "latex" and (width is not None or names):
        raise ModelError(f"width and names apply to LaTeX, but format is {format}.")
    try:
        node = sympy.sympify(expression, strict=True)
    except sympy.SympifyError:
        raise ModelError(f"expression must be a SymPy object; got {type(expression).__name__}.") from None
    if format == "mathematica":
        try:
            return format_mathematica(node)
        except (NotImplementedError, ValueError) as error:
            raise ModelError(
                f"expression has no Wolfram Language form. {str(error).splitlines()[0]}"
            ) from None
    symbols = sorted((x for x in node.free_symbols if isinstance(x, sympy.Symbol)), key=str)
    if format == "text":
        return _format_node(node, TextPrinter([symbol.name for symbol in symbols]))
    options = LatexOptions(width, names)
    if width is None:
        return _format_node(node, ColumnLayout(symbols, options).printer)
    if not isinstance(node, sympy.Eq):
        raise ModelError("width requires an equation.", "Pass sympy.Eq(name, expression, evaluate=False).")
    layout = ColumnLayout(symbols, options)
    left, right = _format_node(node.lhs, layout.printer), convert_to_display_form(node.rhs)
    return layout.format_latex(Equation("The equation", right, latex_symbol=left, is_symbol_final=True))


def _format_node(node: Any, printer: Printer) -> str:
    if node.is_Relational:
        left, right = (_format_node(side, printer) for side in node.args)
        return f"{left}{printer.relations[node.rel_op]}{right}"
    if node.is_Add and (order := node.getO()) is not None:
        return _format_node(node.removeO(), printer) + printer.plus + _format_node(order, printer)
    return printer(convert_to_display_form(node, is_operand=False)).text


def convert_to_display_form(expression: Any, is_operand: bool = False) -> Any:
    """Return `expression` with 1 - p for p - 1, and a label for each node that the printers do not know."""

    @cache
    def convert(node: Any, is_operand: bool = True) -> Any:
        if isinstance(node, sympy.MatrixBase):
            return sympy.ImmutableMatrix(*node.shape, [convert_to_display_form(x) for x in node.flat()])
        if not _is_supported(node):
            return _create_fallback_label(node, is_operand)
        if node.is_Add:
            return assemble_sum(map(convert, node.args))
        if node.is_Mul and (divisor := 1 / sympy.log(2)) in node.args:
            in_bits = _divide_by_log_two(assemble_product(x for x in node.args if x != divisor))
            if in_bits is not None:
                return convert(in_bits)
        if node.is_Mul or node.is_Pow:
            return assemble_product(map(convert_factor, sympy.Mul.make_args(node)))
        if isinstance(node, sympy.Piecewise):
            return replace_unevaluated(node, {x.expr: convert(x.expr) for x in node.args if x.expr.args})
        if isinstance(node, sympy.Sum):
            return replace_unevaluated(node, {node.function: convert(node.function)})
        if isinstance(node, _FUNCTION_TYPES):
            return replace_unevaluated(node, {x: convert(x) for x in node.args})
        return node

    def convert_factor(factor: Expr) -> Expr:
        base, exponent = factor.args if factor.is_Pow else (factor, S.One)
        if base.is_Add and exponent.is_Integer and base.as_coeff_Add()[0] < 0 and not base.has(L):
            flipped = assemble_sum(negate_term(convert(term)) for term in base.args)
            return assemble_product([S.NegativeOne**exponent, assemble_power(flipped, exponent)])
        return assemble_power(convert(base), convert(exponent))

    return convert(expression, is_operand)


def _divide_by_log_two(node: Expr) -> Expr | None:
    """Return `node`/ln 2 in base-2 logarithms, or None unless every term of `node` has a logarithm."""
    if isinstance(node, sympy.log):
        return S.One if node.args[0] == 2 else Log2(node.args[0])
    quotients = [_divide_by_log_two(x) for x in node.args] if node.is_Add or node.is_Mul else []
    if node.is_Add:
        return None if None in quotients else assemble_sum(quotients)
    for index, quotient in enumerate(quotients):
        if quotient is not None:
            return assemble_product([*node.args[:index], quotient, *node.args[index + 1 :]])
    return None


def _is_supported(node: Any) -> bool:
    if not isinstance(node, Expr) or node.is_Matrix or not node.is_commutative:
        return False
    if isinstance(node, sympy.Piecewise):
        conditions = [pair.cond for pair in node.args if pair.cond != sympy.true]
        return all(x.is_Relational and not x.has(AppliedUndef, sympy.Derivative) for x in conditions)
    if node.is_Float:
        return "e" not in str(node)
    return bool(
        node.is_Add
        or node.is_Mul
        or node.is_Pow
        or node.is_Rational
        or node in (S.Pi, S.Exp1, S.Infinity)
        or isinstance(node, (sympy.Symbol, sympy.Sum, SumOverRoots, Root, *_FUNCTION_TYPES))
    )


def _create_fallback_label(node: Any, is_operand: bool) -> Expr:
    if isinstance(node, AppliedUndef):
        arguments = [convert_to_display_form(x) for x in node.args]
        text = f"{node.name}({', '.join(map(format_text, arguments))})"
        latex = rf"{format_latex_name(node.name)}\left({', '.join(map(format_latex, arguments))}\right)"
        return create_label(text, f"{{{latex}}}")
    symbol_names = {symbol: format_latex_name(symbol.name) for symbol in node.atoms(sympy.Symbol)}
    text = sympy.sstr(node).replace("**", "^")
    latex = sympy.latex(node, symbol_names=symbol_names, ln_notation=True)
    is_atomic = node.is_Atom and not node.is_Number
    if is_operand and not is_atomic and (isinstance(node, sympy.Mod) or not node.is_Function):
        text, latex = f"({text})", rf"\left({latex}\right)"
    return create_label(text, f"{{{latex}}}" if is_operand else latex)
