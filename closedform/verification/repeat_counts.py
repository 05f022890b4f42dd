"""The range of the repeat counts in a word such as 0^n 1^(L - n)."""

from typing import Any

import sympy
from sympy import S

from closedform.algebra.sympy_functions import L
from closedform.quantities.arguments import Word
from closedform.verification.prover.integer_cases import IntegerCase


def get_count_range(word: Word) -> tuple[IntegerCase, Any]:
    """Return the range of the count symbols of `word`, and the condition that no count is negative."""
    case = IntegerCase()
    counts = sorted((block.count for block in word.blocks), key=lambda count: len(count.free_symbols))
    for count in counts:
        new_symbols = sorted(count.free_symbols - case.values.keys(), key=str)
        # In 0^n 1^(L - n), L starts at n.
        has_dependent_start = (
            len(new_symbols) == 1 < len(count.free_symbols) and count.coeff(new_symbols[0]) == 1
        )
        for symbol in new_symbols:
            case = case.extend_with_symbol(
                symbol, (symbol - count).xreplace(case.values) if has_dependent_start else S(int(symbol == L))
            )
    bounds = [count >= 0 for count in counts] + [L >= 1] * (L in case.values)
    return case, sympy.And(*bounds)
