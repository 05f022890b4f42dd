"""The syntax of names, and the equivalence of their spellings."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

_LOWERCASE_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu "
    "nu xi omicron pi rho sigma tau upsilon phi chi psi omega"
)
_GREEK_LETTERS = dict(zip("αβγδεζηθικλμνξοπρστυφχψω", _LOWERCASE_GREEK_NAMES.split(), strict=True))
_GREEK_LETTERS |= {letter.upper(): name.capitalize() for letter, name in _GREEK_LETTERS.items()}
_GREEK_VARIANTS = {"eps": "epsilon", "lamda": "lambda"} | {
    f"var{name}": name for name in ("epsilon", "theta", "kappa", "pi", "rho", "sigma", "phi")
}
GREEK_NAMES = frozenset({*_GREEK_LETTERS.values(), *_GREEK_VARIANTS, "ell"})
# A letter with one of these accents is a distinct name.
ACCENTS = {r"\bar": "\u0304", r"\overline": "\u0304", r"\hat": "\u0302", r"\tilde": "\u0303"}

SEPARATOR_KEYWORDS = {
    **dict.fromkeys(("for", "For", "if", "when"), "for"),
    **dict.fromkeys(("where", "Where", "with"), "where"),
    **dict.fromkeys(("otherwise", "else"), "otherwise"),
    "and": "and",
    "or": "or",
}
_KEYWORDS = {*SEPARATOR_KEYWORDS, "even", "odd", "mod", "in"}

# Python counts superscripts and vulgar fractions as word characters.
LETTER = r"[^\W\d_²³¹¼-¾⁰-₟⅐-⅞ᴸ]"
_NAME_CHARACTER = rf"(?:{LETTER}|[0-9₀-₉\u0300-\u036f])"
WORD_SUFFIX = rf"(?:(?:\\?_){{1,3}}{_NAME_CHARACTER}+){{0,30}}"
WORD = rf"{LETTER}{_NAME_CHARACTER}*{WORD_SUFFIX}"
_MAX_SPLIT_LENGTH = 60


def strip_tex_markup(name: str) -> str:
    r"""Return `name` without TeX markup: alpha_1 for \alpha_{1}."""
    return re.sub(r"[\\{}]", "", unicodedata.normalize("NFC", name))


def is_name(text: str) -> bool:
    """Return whether `text` parses as a single name."""
    commands = re.findall(r"\\([A-Za-z]+)", text)
    unbraced = re.sub(r"_\{([^{}]+)\}$", r"_\1", unicodedata.normalize("NFC", text))
    name = re.sub(r"(^|_)\\(?=[A-Za-z]+(_|$))", r"\1", unbraced)
    return GREEK_NAMES.issuperset(commands) and name not in _KEYWORDS and re.fullmatch(WORD, name) is not None


@lru_cache(maxsize=4096)
def canonicalize_name(name: str) -> str:
    r"""Return the key that equivalent spellings share: α, \alpha and alpha; p1, p_1, p_{1} and p₁."""
    name = unicodedata.normalize("NFKD", strip_tex_markup(name).replace("ℓ", "ell")).replace(",", "_")
    name = re.sub(
        r"[^\W\d_]+",
        lambda match: _GREEK_LETTERS.get(match[0]) or _GREEK_VARIANTS.get(match[0], match[0]),
        name,
    )
    return re.sub(r"(?<=[^\W\d_])_(?=\d)", "", name)


def convert_to_greek_letter(word: str) -> str:
    """Return the Greek letter that `word` names (Δ for Delta), or else `word` unchanged."""
    return next((letter for letter, name in _GREEK_LETTERS.items() if name == canonicalize_name(word)), word)


def find_splits(letters: str, is_valid: Callable[[str, bool], bool]) -> list[list[str]]:
    """Return up to two splits of `letters` into segments that satisfy `is_valid(segment, is_last)`."""
    if len(letters) > _MAX_SPLIT_LENGTH:
        return []
    suffix_splits: dict[int, list[list[str]]] = {len(letters): [[]]}
    for start in reversed(range(len(letters))):
        suffix_splits[start] = [
            [letters[start:end], *suffix]
            for end in range(start + 1, len(letters) + 1)
            if suffix_splits[end]
            and letters[start].isalpha()
            and is_valid(letters[start:end], end == len(letters))
            for suffix in suffix_splits[end]
        ][:2]
    return suffix_splits[0]
