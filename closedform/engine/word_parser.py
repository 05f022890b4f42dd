"""The parser of words with repeat counts, such as 1 0^n."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import sympy
from sympy import Expr, S

from closedform.algebra.sympy_functions import L
from closedform.errors import ModelError
from closedform.model.model import Model
from closedform.model.points import prefix_errors
from closedform.parsing.api import Scope, parse_expression
from closedform.quantities.arguments import Block, Word

_COUNT_PATTERN = re.compile(r"\s*\^\s*(?:\{([^{}]*)\}|\(([^()]*)\)|(\d+|\\[A-Za-z]+|[^\W\d_]))")
_EMPTY_WORD_SPELLINGS = ("", "∅", r"\emptyset", r"\varnothing")


def parse_word(word: Any, model: Model, used_names: set[str]) -> Word:
    """Parse text or a sequence of symbols, and add the names in its repeat counts to `used_names`."""
    if not isinstance(word, Iterable) or isinstance(word, str):
        text = str(word).strip()
        with prefix_errors(f"the word {text}"):
            return Word(
                ()
                if text in _EMPTY_WORD_SPELLINGS and text not in model.alphabet
                else tuple(_parse_blocks(text, model, used_names))
            )
    return Word(tuple(Block((_get_symbol_index(symbol, model),)) for symbol in word))


def _get_symbol_index(symbol: Any, model: Model) -> int:
    if (text := str(symbol).strip()) not in model.alphabet:
        raise ModelError(
            f"{text} is not a symbol of the model.", f"Its symbols are {', '.join(model.alphabet)}."
        )
    return model.alphabet.index(text)


def _parse_blocks(text: str, model: Model, used_names: set[str]) -> Iterator[Block]:
    needs_separator = any(len(symbol) > 1 for symbol in model.alphabet)
    alternatives = "|".join(map(re.escape, sorted(model.alphabet, key=len, reverse=True)))
    symbol_pattern = rf"(?:{alternatives})(?![^\s,^()])" if needs_separator else alternatives
    token_pattern = re.compile(
        rf"(?P<symbol>{symbol_pattern})|\((?P<group>(?:[\s,]*(?:{symbol_pattern}))+)\s*\)|[\s,]|\\[,; ]"
    )
    position = 0
    while position < len(text):
        if not (match := token_pattern.match(text, position)):
            raise ModelError(
                f"Cannot parse the text that starts at {text[position:][:20]}.",
                f"Write the symbols ({', '.join(model.alphabet)})"
                f"{' with spaces between them' * needs_separator}, and a repeat count after ^.",
            )
        position = match.end()
        if match.lastgroup:
            count = _COUNT_PATTERN.match(text, position)
            position = count.end() if count else position
            symbols = tuple(
                model.alphabet.index(x) for x in re.findall(symbol_pattern, match[match.lastgroup])
            )
            yield Block(
                symbols, _parse_count(count[count.lastindex or 0], model, used_names) if count else S.One
            )


def _parse_count(text: str, model: Model, used_names: set[str]) -> Expr:
    count = sympy.expand(
        parse_expression(text, Scope({**model.names, L.name: L}, is_open=True, used_names=used_names))
    )
    names = count.free_symbols
    polynomial = count.as_poly(*names) if names else None
    is_integer = count.is_Integer or (
        polynomial is not None and polynomial.is_linear and polynomial.domain.is_ZZ
    )
    if not is_integer or names & {*model.symbols.values()}:
        raise ModelError(f"The count {text} must be an integer or a new name, as in 0^3, 0^n or 0^(n + 1).")
    return count
