"""Values with an error bar, such as 0.918(2) and 0.918 ± 0.002."""

import re
from collections.abc import Collection
from decimal import Decimal

import sympy
from sympy import Expr

from closedform.errors import ModelError
from closedform.parsing.source_text import SourceText

_DIGITS = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)"
_EXPONENT = r"[eE][-+−]?[0-9]+"
_SPACE = r"(?:\s|~|\\[,;:! ])*"
_POWER_OF_TEN = rf"{_SPACE}(?:\\times|\\cdot|[×·*]){_SPACE}10\s*(?:\^|\*\*|[⁻⁰¹²³⁴-⁹])"
_PLUS_MINUS = r"(?:±|\\pm|\+/?[-−])"
# An error bar is parsed only where the value is an entire entry, apart from its sign and a power of ten.
_ENTRY_START = rf"(?P<prefix>(?:^|[=\[(,;&$}}]|\\\\){_SPACE}[-−+]?\s*)"
_ENTRY_END = rf"{_SPACE}(?:$|[\]),;&$#]|\.(?![0-9])|\\\\|\\(?:end|right|text|q?quad|tag|[\])])|for\b)"
_CONCISE = re.compile(
    rf"{_ENTRY_START}(?P<value>{_DIGITS}){_SPACE}\(\s*(?P<error>{_DIGITS})\s*\)(?P<exponent>{_EXPONENT})?"
    rf"(?={_ENTRY_END}|{_POWER_OF_TEN})"
)
_EXPLICIT = re.compile(
    rf"{_ENTRY_START}(?P<value>{_DIGITS}(?:{_EXPONENT})?){_SPACE}{_PLUS_MINUS}{_SPACE}"
    rf"(?P<error>{_DIGITS}(?:{_EXPONENT})?)(?={_ENTRY_END})"
)
_BRACKET_EXPONENT = re.compile(r"(?<=[0-9]\)\))[eE]([-+−]?[0-9]+)")
_MEMBERSHIP = re.compile(r"\\in\b|∈|\bin\b")


def replace_error_bars(source: SourceText, is_set: bool) -> tuple[SourceText, dict[str, Expr]]:
    """Rewrite each value with an error bar as (value + error * u). Return the text and each u by name.

    In a set, a ± b denotes two members and is not rewritten.
    """
    symbols: dict[str, Expr] = {}

    def format_entry(prefix: str, value: str, error: str) -> str:
        name = f"errorbar{len(symbols)}"
        symbols[name] = sympy.Dummy(name)
        return f"{prefix}({value} + {error}*{name})"

    def replace_concise(match: re.Match[str]) -> str:
        value, error, exponent = match["value"], match["error"], match["exponent"] or ""
        decimals = value.partition(".")[2]
        if decimals and error.isdigit():
            return format_entry(
                match["prefix"], value + exponent, f"{Decimal(f'{error}e-{len(decimals)}'):f}{exponent}"
            )
        if match["prefix"].lstrip().startswith("(") or match["prefix"].startswith("}"):
            return match[0]  # part of a larger expression
        raise ModelError(
            f"{value}({error}) could be a product or a value with an error bar.",
            f"Write {value}*{error} or {value} ± {error}.",
        )

    source = source.substitute(_CONCISE, replace_concise)
    if not (is_set or _MEMBERSHIP.search(source.text)):
        source = source.substitute(
            _EXPLICIT, lambda match: format_entry(*match.group("prefix", "value", "error"))
        )
    if symbols:
        source = source.substitute(_BRACKET_EXPONENT, lambda match: f"*10^({match[1]})")
    return source, symbols


def apply_tolerance(value: Expr, tolerance: Expr, symbol: Expr) -> Expr:
    """Return `value` with the error bar `tolerance` on each entry, if all entries are rational numbers."""
    if not all(entry.is_Rational for entry in (value if value.is_Matrix else [value])):
        return value
    return (
        value.applyfunc(lambda x: x + tolerance * symbol) if value.is_Matrix else value + tolerance * symbol
    )


def split_error_bar(entry: Expr, symbols: Collection[Expr]) -> tuple[Expr, Expr] | None:
    """Return the value and the error of an entry, or None if it has no error bar."""
    if not entry.free_symbols & {*symbols}:
        return None
    value, error_term = entry.as_coeff_Add()
    error, symbol = error_term.as_coeff_Mul()
    if symbol not in symbols:
        raise ModelError(
            "A value with an error bar must be an entire entry, as in 0.918(2) or 0.918 ± 0.002.",
            "For a product, write * before the bracket.",
        )
    return value, abs(error)


def format_error_bar(value: Expr, error: Expr) -> str:
    return " ± ".join(str(Decimal(number.p) / Decimal(number.q)) for number in (value, error))
