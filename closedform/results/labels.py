"""Format the labels of a result: the symbol of its quantity, and the model sizes that it is valid for."""

import re
from collections.abc import Mapping

from closedform.printing.latex_names import QUANTITY_SYMBOLS, format_latex_name, format_latex_quantity


def format_quantity_latex(name: str) -> str:
    """Return the LaTeX symbol of a quantity whose name may contain a length, such as F_2."""
    if (match := re.search(r"_(\d+)", name)) and (
        symbol := QUANTITY_SYMBOLS.get(name.replace(match[0], "_L"))
    ):
        return symbol.replace("_L", f"_{{{match[1]}}}")
    return format_latex_quantity(name)


def format_sizes(sizes: Mapping[str, int]) -> list[str]:
    """Return one line such as "for M = 5, K = 3", or no line for a model without sizes."""
    return ["for " + ", ".join(f"{name} = {size}" for name, size in sizes.items())] if sizes else []


def format_sizes_latex(sizes: Mapping[str, int]) -> str:
    """Return the suffix of an equation in math mode, which is empty for a model without sizes."""
    assignments = r",\ ".join(f"{format_latex_name(name)} = {size}" for name, size in sizes.items())
    return assignments and rf" \qquad \text{{for }} {assignments}"
