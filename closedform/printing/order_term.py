"""The O(...) term of an expansion. A sum that contains it is printed in ascending powers."""

from typing import Any

import sympy
from sympy import Expr, Mul, S

from closedform.algebra.factored_expressions import assemble_power, assemble_product
from closedform.printing.term_order import PrintedNode


class OrderTerm(PrintedNode):
    """O((variable - center)^power * factor). The arguments are `variable`, `center`, `power` and `factor`."""

    @property
    def offset(self) -> Expr:
        return self.args[0] - self.args[1]

    def format_box(self, printer: Any) -> Any:
        *_, power, factor = self.args
        return printer.format_call(
            "O", [assemble_product([assemble_power(self.offset, power) if power else S.One, factor])]
        )

    def get_series_position(self, term: Expr) -> float:
        """Return the sort key of `term`, which is in the same sum: its power of the offset."""
        if term == self:
            return float("inf")
        offset, powers = self.offset, (factor.as_base_exp() for factor in Mul.make_args(term))
        if term.is_Symbol and offset.is_Add and term == self.args[0]:  # from the offset, with coefficient 1
            return 1
        return sum(int(power) for base, power in powers if base == offset and power.is_Integer)

    def to_sympy(self) -> sympy.Order:
        """Return SymPy's equivalent, without the limits that its constructor computes."""
        variable, center, power, factor = self.args
        return Expr.__new__(sympy.Order, self.offset**power * factor, sympy.Tuple(variable, center))

    def _format_wolfram_language(self, printer: Any) -> str:
        """The Wolfram Language's O includes logarithmic factors."""
        variable, center, power = map(printer._print, self.args[:3])
        return f"O[{variable}, {center}]^({power})" if self.args[1] != 0 else f"O[{variable}]^({power})"
