"""The items that a scanner extracts from a manuscript, and the files that it may read."""

import os
import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from closedform.errors import ClosedFormError, ModelError, TooLarge
from closedform.limits import MAX_FILE_BYTES
from closedform.parsing.macros import Macro, expand_macros_with_offsets

MAX_FILE_READS = 1_000
MAX_EXPANDED_CHARACTERS = 1_000_000  # added by the macro calls of one manuscript
ANNOTATION_PATTERN = re.compile(r"[%\s]*closedform\s*:(.*)", re.DOTALL | re.IGNORECASE)
MATH_ENVIRONMENT = (
    r"(?:equation|align|alignat|flalign|gather|multline|eqnarray|IEEEeqnarray"
    r"|displaymath|math|dmath|empheq)\*?"
)


class Location(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Annotation:
    """The text after `closedform:` in a comment. `offset` is its position in the enclosing math, if any."""

    location: Location
    text: str
    offset: int = 0


@dataclass
class Math:
    """Displayed or inline math, without its delimiters. `lines[i]` is the source line of `text[i]`."""

    location: Location
    text: str
    lines: Sequence[int]
    is_display: bool
    preceding_prose: str = ""  # since the previous math
    following_prose: str = ""
    annotations: list[Annotation] = field(default_factory=list)
    expansion_error: ModelError | None = None  # if set, `text` is not expanded


class ScanError(NamedTuple):
    location: Location
    error: ClosedFormError


class SkippedFile(NamedTuple):
    location: Location
    reason: str


class LineIndex:
    def __init__(self, text: str) -> None:
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    def get_line(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)


class Document:
    """The items of the manuscript at `path` in reading order, and the limits on reading it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.items: list[Annotation | Math | ScanError | SkippedFile] = []
        self.input_paths = [path]
        self.last_math: Math | None = None
        self.remaining_bytes = MAX_FILE_BYTES
        self.remaining_expansion = MAX_EXPANDED_CHARACTERS

    def register_input(self, path: Path) -> None:
        """Record that the manuscript refers to `path`. Raise ModelError if it is outside the directory."""
        self.input_paths.append(path)
        if "\0" in str(path) or not Path(os.path.realpath(path)).is_relative_to(self.path.parent.resolve()):
            raise ModelError(
                f"{path} is outside the directory of {self.path.name}, so it is not read.",
                "Copy it into that directory.",
            )
        if len(self.input_paths) > MAX_FILE_READS:
            raise TooLarge(f"The manuscript refers to files over {MAX_FILE_READS:,} times.", "Split it.")

    def read_text(self, path: Path) -> str:
        """Return the text of `path`. A byte that is not UTF-8 becomes U+FFFD, which no formula accepts."""
        try:
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(self.remaining_bytes + 1)
        except OSError as error:
            raise ModelError(f"{path} cannot be read: {error.strerror}.", "Check the path.") from None
        self.remaining_bytes -= len(text)
        if self.remaining_bytes < 0:
            raise TooLarge(f"The manuscript is over the limit of {MAX_FILE_BYTES:,} characters.", "Split it.")
        if "\0" in text:
            raise ModelError(f"{path} is not UTF-8 text.", "Save it as UTF-8.")
        return text

    def charge_expansion(self, character_count: int) -> None:
        self.remaining_expansion -= character_count
        if self.remaining_expansion < 0:
            raise TooLarge(
                f"The macros of the manuscript expand to over {MAX_EXPANDED_CHARACTERS:,} characters.",
                "Simplify them, and check them for recursion.",
            )

    def add_math(self, math: Math, macros: Mapping[str, Macro]) -> None:
        """Expand the macros in `math`, and append it to `items`."""
        try:
            expansion = expand_macros_with_offsets(math.text, macros)
        except ModelError as error:
            math.expansion_error = error
        else:
            self.charge_expansion(expansion.token_count)
            math.annotations = [
                Annotation(x.location, x.text, sum(offset < x.offset for offset in expansion.offsets))
                for x in math.annotations
            ]
            math.text, math.lines = expansion.text, [math.lines[offset] for offset in expansion.offsets]
        self.end_prose(math.preceding_prose)
        self.items.append(math)
        self.last_math = math

    def end_prose(self, prose: str) -> None:
        if self.last_math is not None:
            self.last_math.following_prose = prose
