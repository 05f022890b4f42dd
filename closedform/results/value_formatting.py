"""Format a `Value` as text or LaTeX, with no more digits than its error supports."""

import decimal
import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import mpmath
import sympy

from closedform.algebra import balls
from closedform.algebra.precision import use_mpmath_digits
from closedform.algebra.sympy_functions import to_binary_logarithms
from closedform.errors import ModelError
from closedform.locking import lock_exact_work
from closedform.printing.api import format_latex, format_text
from closedform.results.formula import flatten_entries
from closedform.results.labels import format_sizes, format_sizes_latex
lazy from closedform.printing.column_layout import LatexOptions, format_lines
lazy from closedform.printing.latex_metrics import measure_aligned_lines

DEFAULT_PRINTED_DIGITS = 15
MAX_EXACT_FORM_WIDTH = 200  # characters; a longer exact form is printed only as a decimal


class PrintableValue(Protocol):
    """The members of `Value` that printing needs."""

    @property
    def value(self) -> Any: ...
    @property
    def errors(self) -> Any: ...
    @property
    def error(self) -> Any: ...
    @property
    def method(self) -> str: ...
    @property
    def notes(self) -> tuple[str, ...]: ...
    @property
    def sizes(self) -> Mapping[str, int]: ...


@lock_exact_work()
def format_decimal(number: Any, digits: int) -> str:
    number = float(number) if getattr(number, "is_infinite", False) else number
    if isinstance(number, sympy.Expr) and not (number.is_Float or number.is_infinite):
        if number.free_symbols:
            return format_text(number.evalf(digits))
        enclosure = balls.compute_enclosure(number, {}, digits + 2)
        if not enclosure.is_finite():  # such a ball contains 0
            raise ModelError(f"{format_text(number)} has no real decimal value.", "Use its exact form.")
        number = 0 if enclosure.contains(0) else balls.to_mpmath(enclosure)
    with use_mpmath_digits(digits + 10):
        rounded = +mpmath.mpmathify(number)  # nstr cannot convert a mantissa of over 4,300 digits
        return str(mpmath.nstr(rounded, digits)).removesuffix(".0").replace("+inf", "inf")


def _format_significant_digits(number: Any, error: Any, digits: int | None) -> str:
    max_digits = digits or DEFAULT_PRINTED_DIGITS
    if not (error and number and mpmath.isfinite(number) and mpmath.isfinite(error)):
        return format_decimal(number, max_digits)
    # The quotient of two floats may overflow.
    significant_digits = max(
        1, int(mpmath.log10(abs(mpmath.mpmathify(number) / mpmath.mpmathify(error)))) + 2
    )
    # A SymPy float has the precision that the user requested, so only its error limits the digits.
    is_multiprecision = digits is None and isinstance(number, sympy.Float)
    return format_decimal(
        number, significant_digits if is_multiprecision else min(max_digits, significant_digits)
    )


def _pair_entries_with_errors(value: PrintableValue) -> list[tuple[Any, Any]]:
    numbers, errors = flatten_entries(value.value), flatten_entries(value.errors)
    return list(zip(numbers, errors * (len(numbers) // max(len(errors), 1)), strict=True))


def _format_cells(value: PrintableValue, digits: int | None) -> list[str]:
    return [_format_significant_digits(x, error, digits) for x, error in _pair_entries_with_errors(value)]


def _format_errors(value: PrintableValue, cells: list[str]) -> list[str]:
    pairs = zip(cells, _pair_entries_with_errors(value), strict=True)
    return [_format_error(cell, number, error, value.method) for cell, (number, error) in pairs]


def _format_error(cell: str, number: Any, error: Any, method: str) -> str:
    """Format `error`, including the rounding of `number` to `cell`. A proved bound is rounded up."""
    with use_mpmath_digits(digits := len(cell) + 30):
        printed, unrounded = mpmath.mpf(cell), mpmath.mpf(format_decimal(number, digits))
        rounding = abs(printed - unrounded) if mpmath.isfinite(unrounded) else 0
    if method != "bounded" or not mpmath.isfinite(error):
        return format_decimal(max(mpmath.mpmathify(error), rounding), 2)
    total = format_decimal(mpmath.mpmathify(error) + rounding, DEFAULT_PRINTED_DIGITS)
    return format_decimal(str(decimal.Context(2, decimal.ROUND_UP).create_decimal(total)), 2)


def _arrange_cells(
    value: PrintableValue, cells: list[str], format_matrix: Callable[[list[list[str]]], str]
) -> str:
    if not (shape := getattr(value.value, "shape", ())):
        return cells[0]
    return format_matrix(
        [cells[offset : offset + shape[-1]] for offset in range(0, len(cells), max(shape[-1], 1))]
    )


def _format_text_matrix(rows: list[list[str]]) -> str:
    if len(rows) <= 1:
        return f"[{', '.join(rows[0] if rows else [])}]"
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (f"    [{', '.join(map(str.rjust, row, widths, strict=True))}]" for row in rows)
    return "[\n" + ",\n".join(lines) + "]"


def _format_latex_matrix(rows: list[list[str]]) -> str:
    columns = "r" * max(map(len, rows), default=1)
    body = r" \\ ".join(" & ".join(row) for row in rows)
    return rf"\left[\begin{{array}}{{{columns}}} {body} \end{{array}}\right]"


def _format_exact_cells(value: PrintableValue, format_entry: Callable[[Any], str]) -> list[str] | None:
    numbers = [sympy.sympify(number, strict=True) for number in flatten_entries(value.value)]
    has_large_rational = any(
        max(abs(x.p), x.q).bit_length() > 700 for number in numbers for x in number.atoms(sympy.Rational)
    )
    cells = [] if has_large_rational else [format_entry(to_binary_logarithms(number)) for number in numbers]
    is_symbolic = any(number.free_symbols for number in numbers)
    return cells if cells and (is_symbolic or max(map(len, cells)) <= MAX_EXACT_FORM_WIDTH) else None


def _format_exact_and_decimal(
    value: PrintableValue, digits: int | None, format_entry: Callable[[Any], str]
) -> tuple[list[str] | None, list[str] | None]:
    """Return the exact entries and the decimal entries. Either is None if too long or redundant."""
    exact = _format_exact_cells(value, format_entry)
    numbers = flatten_entries(value.value)
    is_decimal_redundant = all(
        isinstance(x, int) or x.is_Integer or x.is_infinite or x.free_symbols for x in numbers
    )
    return exact, None if exact and is_decimal_redundant else _format_cells(value, digits)


@lock_exact_work()
def format_value_text(value: PrintableValue, digits: int | None = None) -> str:
    """Format the relation sign, value, error and notes that follow the quantity's name."""
    if value.method == "exact":
        exact, rounded = _format_exact_and_decimal(value, digits, format_text)
        parts = [
            f"{sign} {_arrange_cells(value, cells, _format_text_matrix)}"
            for sign, cells in (("=", exact), ("≈", rounded))
            if cells
        ]
        line = " ".join(parts)
    else:
        sign = "<=" if value.method == "upper bound" else "="
        cells = _format_cells(value, digits)
        cells = [f"{cell} ± {error}" for cell, error in zip(cells, _format_errors(value, cells), strict=True)]
        line = f"{sign} {_arrange_cells(value, cells, _format_text_matrix)}"
    remarks = [*format_sizes(value.sizes), *value.notes]
    return "\n".join([f"{line}  ({value.method})", *(f"  {remark}" for remark in remarks)])


@lock_exact_work()
def format_value_latex(value: PrintableValue, digits: int | None = None) -> str:
    """Format the relation sign, value and error that follow the quantity's LaTeX symbol."""
    return _format_number_latex(value, digits) + format_sizes_latex(value.sizes)


def typeset_number(number: str) -> str:
    """Convert the output of `format_decimal` to LaTeX."""
    return re.sub(r"e\+?(-?\d+)$", r"\\times 10^{\1}", number).replace("inf", r"\infty")


def format_value_display(
    symbol: str, value: PrintableValue, digits: int | None, options: LatexOptions
) -> str:
    """Format the display `symbol` = `value`. An exact form that exceeds the width yields to its decimals."""
    text = format_value_latex(value, digits)
    max_width = options.width or float("inf")
    first, *others = re.split(r" (?=\\approx |\\pm |\\q?quad \\text)", text)
    candidates = [[text], [first, *others], *[others] * bool(others and others[0].startswith(r"\approx"))]
    for first, *others in candidates:
        lines = [f"{symbol} &{first}", *(f"&{line}" for line in others)]
        if (width := measure_aligned_lines(lines)) <= max_width:
            return (
                format_lines(lines, options.label) if others or options.label else rf"\[ {symbol} {first} \]"
            )
    raise options.create_width_error(f"The value of {symbol}", width)


def _format_number_latex(value: PrintableValue, digits: int | None) -> str:
    if value.method == "exact":
        exact, rounded = _format_exact_and_decimal(value, digits, format_latex)
        sides = (("=", exact), (r"\approx", rounded and [typeset_number(cell) for cell in rounded]))
        return " ".join(
            f"{sign} {_arrange_cells(value, cells, _format_latex_matrix)}" for sign, cells in sides if cells
        )
    cells = _format_cells(value, digits)
    body = _arrange_cells(value, [*map(typeset_number, cells)], _format_latex_matrix)
    sign = r"\le" if value.method == "upper bound" else "="
    errors = _arrange_cells(value, [*map(typeset_number, _format_errors(value, cells))], _format_latex_matrix)
    return rf"{sign} {body} \pm {errors} \quad \text{{({value.method})}}"
