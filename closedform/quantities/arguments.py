"""The arguments of a quantity such as P(0 | 1 0^n) or projector(-p), which a request carries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import sympy
from sympy import Expr, S

from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_EXPONENT
from closedform.representations.domain import Point

ANY_SYMBOL = -1  # in a block, the index that matches every symbol of the alphabet


class Block(NamedTuple):
    symbols: tuple[int, ...]
    count: Expr = S.One


@dataclass(frozen=True)
class Word:
    """A word whose blocks may have symbolic repeat counts, such as 1 0^n."""

    blocks: tuple[Block, ...] = ()

    @property
    def count_symbols(self) -> list[Expr]:
        """The symbols in the repeat counts, sorted by name."""
        return sorted({name for block in self.blocks for name in block.count.free_symbols}, key=str)

    @property
    def length(self) -> Expr:
        return sympy.Add(*(len(symbols) * count for symbols, count in self.blocks))

    def substitute_counts(self, point: Point) -> Word:
        blocks = tuple(Block(symbols, count.xreplace(point)) for symbols, count in self.blocks)
        if any(count.is_negative for _, count in blocks):
            raise ModelError(
                "A repeat count in the word is negative.", "Give values that make it at least 0."
            )
        if sum(len(symbols) * count for symbols, count in blocks if count.is_Integer) > MAX_EXPONENT:
            raise TooLarge(
                f"The word is over {MAX_EXPONENT:,} symbols long.", "Use a symbolic count, as in 0^n."
            )
        return Word(blocks)

    def format_text(self, alphabet: Sequence[str]) -> str:
        def format_block(symbols: tuple[int, ...], count: Expr) -> str:
            symbols_text = " ".join(alphabet[symbol] for symbol in symbols)
            if count == 1:
                return symbols_text
            base = f"({symbols_text})" if symbols[1:] else symbols_text
            return f"{base}^{count if count.is_Atom else f'({count})'}"

        return " ".join(format_block(*each) for each in self.blocks)


class ExpansionArguments(NamedTuple):
    """Selects the terms up to (variable - center)^order."""

    variable: sympy.Symbol
    center: Expr
    order: int


@dataclass(frozen=True)
class QuantityArguments:
    word: Word = Word()
    continuation: Word | None = None  # the u of P(u | word)
    eigenvalue: str = ""  # of a projector
    parameter_pair: tuple[str, ...] = ()  # selects one of several information vectors
    with_multiplicity: bool = False  # whether a repeated eigenvalue counts more than once
    as_roots: bool = False  # whether eigenvalues are listed, rather than given by their power sums

    @property
    def full_word(self) -> Word:
        return Word(self.word.blocks + (self.continuation or Word()).blocks)
