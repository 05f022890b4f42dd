"""The LaTeX left-hand sides of targets."""

import re

from closedform.engine.expressions.references import QUANTITY_SCOPE, Reference, scan_expression
from closedform.model.model import Model
from closedform.printing.api import format_latex
from closedform.printing.latex_names import escape_latex, format_latex_name
from closedform.quantities.arguments import Word
from closedform.results.labels import format_quantity_latex

_SYMBOLS = {"W": "W", "eigenvalues": r"\Lambda_W", "information": r"\vec{f}", "transition_power": "T^{L}"}
_OPERATORS = {"*": r"\cdot ", "{": "(", "}": ")"}
_TOKEN = re.compile(r"\^\s*(?:-?[\w.]+|\([^()]*\))|[^\W\d]\w*|\s+|.")


def _format_word_latex(word: Word, model: Model) -> str:
    blocks = []
    for symbols, count in word.blocks:
        text = r"\,".join(format_latex_name(model.alphabet[symbol]) for symbol in symbols)
        base = f"({text})" if symbols[1:] else f"{{{text}}}" if "_" in text else text
        blocks.append(text if count == 1 else f"{base}^{{{format_latex(count)}}}")
    return r"\,".join(blocks) or r"\emptyset"


def format_reference_latex(reference: Reference) -> str:
    """Return the symbol of `reference` without its entry, in the notation of Riechers (2023)."""
    target = reference.target
    if target.name in _SYMBOLS:
        return _SYMBOLS[target.name]
    if target.eigenvalue:
        return f"W_{{{_format_tokens(target.eigenvalue, {})}}}"
    if target.name not in ("probability", "belief", "matrix"):
        return format_quantity_latex(reference.label)
    word = _format_word_latex(target.word, target.model)
    if target.continuation is not None:
        word = rf"{_format_word_latex(target.continuation, target.model)} \mid {word}"
    if target.name == "probability":
        return rf"\Pr({word})"
    symbol = "f" if reference.is_map else r"\eta" if target.name == "belief" else "T"
    return f"{symbol}^{{({word})}}" + r"(\eta)" * reference.is_map


def format_target_latex(model: Model, text: str) -> str:
    """Return the symbol of the target `text`, which may be an expression."""
    scanned = scan_expression(model, text)
    symbols = {}
    for identifier, reference in scanned.references.items():
        symbol = format_reference_latex(reference)
        entry = ",".join(map(format_latex_name, reference.target.entry))
        symbol = f"({symbol})" if entry and re.search("[_^]", symbol) else symbol
        symbols[identifier] = f"{symbol}_{{{entry}}}" if entry else symbol
    if "\\" in scanned.text:
        return rf"\text{{{escape_latex(text)}}}"
    return _format_tokens(scanned.text, symbols)


def _format_tokens(text: str, symbols: dict[str, str]) -> str:
    """Typeset `text` token by token. No character of it is interpreted as markup."""

    def format_token(match: re.Match[str]) -> str:
        token = match[0]
        if token[0] == "^" and token[1:]:
            return f"{{}}^{{{_format_tokens(token[1:].strip().strip('()'), symbols)}}}"
        if token in symbols or token in _SYMBOLS:
            return symbols.get(token) or _SYMBOLS[token]
        if token in QUANTITY_SCOPE.names:
            return format_quantity_latex(token) + " "
        if token.isascii() and token.isalpha() and token[1:] and text[match.end() :].startswith("("):
            return rf"\operatorname{{{token}}}"
        if token.isspace():
            return " "
        if token in "0123456789.,+-/()[]|":
            return token
        return _OPERATORS.get(token) or format_latex_name(token) + " "

    return _TOKEN.sub(format_token, text).strip()
