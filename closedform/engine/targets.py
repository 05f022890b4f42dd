"""The parser of target names, such as f, f[p,q], H_2, W, belief(0^n) and P(0 | 1 0^n)."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import sympy

from closedform.algebra.sympy_functions import L
from closedform.engine.arguments import resolve_quantity
from closedform.engine.word_parser import parse_word
from closedform.errors import ModelError, format_suggestion
from closedform.model.model import Model
from closedform.parsing.api import Scope, parse_expression
from closedform.quantities.arguments import ANY_SYMBOL, Block, QuantityArguments, Word
from closedform.quantities.quantity import Quantity
from closedform.quantities.table import INTERMEDIATE_QUANTITIES, QUANTITIES, WORD_PROBABILITY, WORD_QUANTITIES
from closedform.representations.domain import Point

_WORD_NAMES = tuple(quantity.name for quantity in WORD_QUANTITIES)
_NAMES = Scope({name: sympy.Symbol(name) for name in (*QUANTITIES, *INTERMEDIATE_QUANTITIES)})
_CALL = re.compile(r"(P|\\?Pr|probability|belief|matrix)\s*\((.*)\)")
_PROJECTOR = re.compile(r"projector\s*\((.*)\)")
_FIXED_LENGTH = re.compile(r"(.+?)_\{?([0-9]{1,20})\}?(_.+)?")
_ENTRY = re.compile(r"(.+?)\s*\[(.*)\]")


@dataclass(frozen=True)
class Target:
    """A quantity of a model, with the arguments and the entry that its name selects."""

    model: Model
    name: str
    entry: tuple[str, ...] = ()
    word: Word = field(default_factory=Word)
    continuation: Word | None = None  # the continuation u of P(u | word)
    eigenvalue: str = ""
    length: int | None = None  # the 2 of H_2
    used_names: set[str] = field(
        default_factory=set, compare=False
    )  # the names that the word and a claim use

    @property
    def quantity(self) -> Quantity:
        return INTERMEDIATE_QUANTITIES.get(self.name) or QUANTITIES[self.name]

    @property
    def label(self) -> str:
        if self.eigenvalue:
            return f"{self.name}({self.eigenvalue})"
        if self.quantity not in WORD_QUANTITIES:
            return self.name
        continuation_text = (
            "" if self.continuation is None else f"{self.continuation.format_text(self.model.alphabet)} | "
        )
        name = "P" if self.quantity is WORD_PROBABILITY else self.name
        return f"{name}({continuation_text}{self.word.format_text(self.model.alphabet)})"

    def bind_arguments(self, point: Point) -> QuantityArguments:
        """Return the arguments of a request, with the repeat counts that `point` gives."""
        full_word = QuantityArguments(self.word, self.continuation).full_word.substitute_counts(point)
        word, continuation_blocks = (
            Word(full_word.blocks[: len(self.word.blocks)]),
            full_word.blocks[len(self.word.blocks) :],
        )
        return QuantityArguments(
            word,
            None if self.continuation is None else Word(continuation_blocks),
            self.eigenvalue,
            self.entry,
        )


def parse_target(
    model: Model, quantity: str, entry: Any = None, word: Any = None, symbol: Any = None
) -> Target:
    """Parse `quantity`. Its `entry`, `word` and `symbol` may be given in it or as arguments."""
    name, eigenvalue = str(quantity).strip(), ""
    if match := _ENTRY.fullmatch(name):
        name, entry = match[1], _require_single("entry", match[2], entry)
    if match := _PROJECTOR.fullmatch(name):
        name, eigenvalue = "projector", match[1].strip()
    if match := _CALL.fullmatch(name):
        continuation_text, separator, condition_text = (
            match[2].partition("|") if "|" not in model.alphabet else ("", "", "")
        )
        name = match[1] if match[1] in INTERMEDIATE_QUANTITIES else "probability"
        word = _require_single("word", condition_text if separator else match[2], word)
        symbol = _require_single("symbol", continuation_text, symbol) if separator else symbol
    length = None
    if (match := _FIXED_LENGTH.fullmatch(name)) and _NAMES.find_matches(
        generic_name := f"{match[1]}_L{match[3] or ''}"
    ):
        name, length = generic_name, int(match[2])
    if not (matches := _NAMES.find_matches(name)):
        raise ModelError(
            f"There is no quantity {name}.{format_suggestion(name, _NAMES.names)}",
            f"The quantities are {', '.join(QUANTITIES)}, "
            f"and the intermediate results are {', '.join(INTERMEDIATE_QUANTITIES)}.",
        )
    name = matches[0]
    if (word is None) == (name in _WORD_NAMES) or (symbol is not None and name != "probability"):
        raise ModelError(
            f"Only {', '.join(_WORD_NAMES)} take a word, and they need one. Only probability takes a symbol.",
            "Write, for example, belief(0 1) or P(0 | 1 0^n).",
        )
    if name == "projector" and not eigenvalue:
        raise ModelError("A projector needs its eigenvalue.", "Write, for example, projector(-p).")
    if name in QUANTITIES:
        resolve_quantity(model, name)
    parts = re.findall(r"(?:\[[^]]*\]|[^\s,])+", entry) if isinstance(entry, str) else entry
    parts = () if parts is None else parts if isinstance(parts, list | tuple) else [parts]
    target = Target(model, name, tuple(map(str, parts)), eigenvalue=eigenvalue, length=length)
    if eigenvalue and model.default_sizes:
        with suppress(ModelError):  # the spectrum reports an eigenvalue that cannot be parsed
            parse_expression(eigenvalue, Scope(model.names, used_names=target.used_names))
    if name == "transition_power":
        return replace(target, word=Word((Block((ANY_SYMBOL,), L),)))
    if word is None:
        return target
    following = None if symbol is None else parse_word(symbol, model, target.used_names)
    return replace(target, word=parse_word(word, model, target.used_names), continuation=following)


def _require_single(key: str, inline_value: str, argument_value: Any) -> str:
    if argument_value is not None:
        raise ModelError(f"The {key} is given twice: in the quantity's name and separately.", "Give it once.")
    return inline_value
