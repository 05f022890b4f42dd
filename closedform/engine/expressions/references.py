"""Find the quantities with arguments in an expression, such as f[p,q], H_2 and P(0 | 1 0^n)."""

import re
from dataclasses import dataclass
from itertools import product
from string import ascii_lowercase

import sympy
from sympy import Expr

from closedform.engine.targets import Target, parse_target
from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_FORMULA_CHARACTERS
from closedform.model.model import Model
from closedform.parsing.api import Scope
from closedform.quantities.arguments import QuantityArguments
from closedform.quantities.table import INTERMEDIATE_QUANTITIES, QUANTITIES, split_length
from closedform.results.target_formula import TargetVariables

QUANTITY_SCOPE = Scope({name: sympy.Dummy(name) for name in (*QUANTITIES, *INTERMEDIATE_QUANTITIES)})
_MAX_REFERENCE_COUNT = 100
_CALL_NAMES = ("P", "Pr", r"\Pr", "probability", "belief", "matrix", "projector", "map")
_NAME = re.compile(r"\\?[^\W\d](?:\w|(?<=_)\{\w+\})*")
_BRACKETS = {"(": ")", "[": "]"}


@dataclass(frozen=True)
class Reference:
    target: Target
    is_map: bool = False  # map(w), the belief update by the word w. Its target is matrix(w).

    @property
    def label(self) -> str:
        """The name without its entry."""
        label = self.target.label
        if self.target.length is not None:
            return label.replace("_L", f"_{self.target.length}")
        return label.replace("matrix", "map", 1) if self.is_map else label


@dataclass(frozen=True)
class ScannedExpression:
    text: str  # with an identifier in place of each reference
    references: dict[str, Reference]  # by identifier
    variables: TargetVariables
    source_texts: dict[str, str]  # by identifier: the reference as the user wrote it

    def restore_text(self, text: str) -> str:
        """Return `text`, a prefix of `self.text`, with the references as the user wrote them."""
        for identifier, source_text in self.source_texts.items():
            text = text.replace(f" {identifier}", identifier).replace(identifier, source_text)
        return text

    @property
    def single_reference(self) -> Reference | None:
        return self.references.get(self.text.strip())


def get_belief_symbols(model: Model) -> tuple[Expr, ...]:
    """Return the coordinates eta_1, eta_2, ... of a belief, in the order of the hidden states."""
    if model.is_infinite:
        raise ModelError("map(w) requires finitely many hidden states.", "Use belief(w).")
    stem = "eta"
    while any(re.fullmatch(rf"{stem}_?\d+", name) for name in model.names):
        stem += "x"
    return tuple(sympy.Symbol(f"{stem}_{index + 1}") for index in range(len(model.machine.states)))


def scan_expression(model: Model, text: str) -> ScannedExpression:
    """Replace each quantity that the formula grammar cannot parse, such as P(1 0^n), by an identifier."""
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise TooLarge(f"The expression has over {MAX_FORMULA_CHARACTERS:,} characters.", "Shorten it.")
    candidates = (f"term{a}{b}" for a, b in product(ascii_lowercase, repeat=2))
    identifiers = (name for name in candidates if name not in text and name not in model.names)
    references: dict[str, Reference] = {}
    source_texts: dict[str, str] = {}
    parts, position = [], 0
    while match := _NAME.search(text, position):
        name, end = match[0], match.end()
        is_call = name in _CALL_NAMES and name not in model.names and text[end:].lstrip().startswith("(")
        is_call |= name == "P" and match.start() == 0 and _skip_brackets(text, end, "(") == len(text) > end
        has_length = split_length(re.sub("[{}]", "", name))[1] is not None and text[end : end + 1] != "("
        has_length &= not Scope(model.names).find_matches(name)
        is_quantity = bool(QUANTITY_SCOPE.find_matches(name))
        call_end = _skip_brackets(text, end, "(") if is_call else end
        entry_end = call_end
        if (is_call or has_length or is_quantity) and re.match(r"\[(?!\[)", text[call_end:]):
            entry_end = _skip_brackets(text, call_end, "[")
        if is_call or has_length or entry_end > call_end or (is_quantity and name == text):
            if len(references) == _MAX_REFERENCE_COUNT:
                raise TooLarge(f"The expression has over {_MAX_REFERENCE_COUNT} quantities.", "Split it.")
            target = parse_target(model, ("matrix" if name == "map" else name) + text[end:entry_end])
            references[identifier := next(identifiers)] = Reference(target, name == "map")
            source_texts[identifier] = text[match.start() : entry_end]
            parts.append(f"{text[position : match.start()]} {identifier}")
        else:
            parts.append(text[position:entry_end])
        position = entry_end
    words = (QuantityArguments(x.target.word, x.target.continuation).full_word for x in references.values())
    counts = dict.fromkeys(block.count for word in words for block in word.blocks if block.count.free_symbols)
    beliefs = get_belief_symbols(model) if any(x.is_map for x in references.values()) else ()
    variables = TargetVariables(tuple(counts), beliefs)
    return ScannedExpression("".join([*parts, text[position:]]).strip(), references, variables, source_texts)


def _skip_brackets(text: str, start: int, opening: str) -> int:
    """Return the index after the bracketed group at `start`, or `start` if no group begins there."""
    if not text[start:].lstrip().startswith(opening):
        return start
    depth = 0
    for index in range(text.index(opening, start), len(text)):
        depth += (text[index] == opening) - (text[index] == _BRACKETS[opening])
        if not depth:
            return index + 1
    raise ModelError(f"A bracket {opening} in {text[:60]} is not closed.", f"Add {_BRACKETS[opening]}.")
