"""The result of `identifiability` as LaTeX."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import sympy

from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.printing.column_layout import ColumnLayout, LatexOptions, format_lines
from closedform.printing.equation import Equation
from closedform.printing.latex_names import escape_latex
from closedform.results.value import Value
from closedform.results.value_formatting import format_value_display

if TYPE_CHECKING:
    from closedform.estimation.identifiability import Identifiability


def format_identifiability(result: Identifiability, options: LatexOptions) -> str:
    """Return a paragraph with the rank, and a display for each null vector, eigenvalue and the inverse."""
    inverse = result.pseudo_inverse.value
    values = [x.value for x in (*result.null_space, *result.eigenvalues)]
    free_symbols = {x for value in (*values, inverse) for x in getattr(value, "free_symbols", ())}
    symbols = {x.name: x for x in (*map(sympy.Symbol, result.parameters), *sorted(free_symbols, key=str))}
    layout = ColumnLayout([*symbols.values()], options)
    notation = layout.notation
    matrix = notation.format_quantity(result.quantity)

    def format_names(names: tuple[str, ...]) -> str:
        return ", ".join(f"${notation.format_name(name)}$" for name in names)

    def format_display(name: str, symbol: str, value: Value) -> str:
        label = options.get_label(name, 2)
        if not getattr(value.value, "free_symbols", None):
            return format_value_display(symbol, value, None, replace(options, label=label))
        equation = Equation(name, value.value, result.parameters, latex_symbol=symbol, is_symbol_final=True)
        return layout.format_numbered_display(equation, label)

    def generate_displays(letter: str, values: tuple[Value, ...]) -> Iterator[str]:
        for number, value in enumerate(values, 1):
            yield format_display(name := f"{letter}_{number}", notation.format_name(name), value)

    lines = [
        f"The matrix ${matrix}$ has rank {result.rank} in the parameters {format_names(result.parameters)}.",
        f"Individually identifiable: {format_names(result.identifiable) or 'none'}.",
    ]
    if result.null_space:
        lines += ["Its null space is spanned by", *generate_displays("v", result.null_space)]
    if getattr(inverse, "free_symbols", None) and inverse.has(sympy.Sum) and len(result.parameters) > 1:
        lines.append("% The eigenvalues and the pseudo-inverse are too long to print. Specify a point.")
    else:
        if result.eigenvalues:
            lines += ["Its nonzero eigenvalues include" if result.unsolved else "Its nonzero eigenvalues are"]
            lines += generate_displays("lambda", result.eigenvalues)
        for polynomial in result.unsolved:
            root = layout.printer(AUXILIARY_VARIABLE).text
            equation = Equation("polynomial", polynomial, latex_symbol="0", is_symbol_final=True)
            lines += [f"Each root ${root}$ of this equation is an eigenvalue:"]
            lines += [format_lines(layout.format_latex_lines(equation), None)]
        symbol = f"{{{matrix}}}^{{+}}" if " " not in matrix else f"({matrix})^{{+}}"
        lines += ["Its pseudo-inverse is", format_display("inverse", symbol, result.pseudo_inverse)]
    return "\n".join([*lines, *map(escape_latex, result.notes)])
