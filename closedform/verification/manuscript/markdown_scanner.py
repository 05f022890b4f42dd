"""Extraction of math and annotations from Markdown. markdown-it-py locates the code blocks."""

import re

from markdown_it import MarkdownIt

from closedform.errors import ClosedFormError, ModelError
from closedform.parsing.macros import DEFINITION_COMMANDS, Macro, read_macro_definition
from closedform.verification.manuscript.document import (
    ANNOTATION_PATTERN,
    MATH_ENVIRONMENT,
    Annotation,
    Document,
    LineIndex,
    Location,
    Math,
    ScanError,
)

_TOKEN = re.compile(rf"<!--|<(?:pre|code)\b|`+|\$[$`]?|\\begin\{{{MATH_ENVIRONMENT}\}}|\\[a-zA-Z]+|\\.|\n")
_END_DELIMITERS = {"<!--": "-->", "<pre": "</pre>", "<code": "</code>", "$$": "$$"}
# Inline spans end in their paragraph. The rules for $ are Pandoc's, which exclude prices such as $5 and $6,
# but spaces are accepted if they are on both sides.
_SPAN_CHARACTER = r"(?:[^\n]|\n(?![ \t]*\n))"
_MATH_CHARACTER = r"(?:\\.|[^\n$\\]|\n(?![ \t]*\n))"
_MATH_SPANS = {
    "$": re.compile(rf"((?=\S){_MATH_CHARACTER}++(?<=\S)|(?=\s){_MATH_CHARACTER}++(?<=\s))\$(?![0-9])"),
    "$`": re.compile(r"([^`]+)`\$"),
    r"\(": re.compile(rf"((?:(?!\\\(){_SPAN_CHARACTER})*?)\\\)"),
    r"\[": re.compile(rf"((?:(?!\\\[){_SPAN_CHARACTER})*?)\\\]"),
}
_COMMAND_OR_COMMENT = re.compile(r"\\[a-zA-Z]+|\\.|%.*")
_TRAILING_LABEL = re.compile(r"[ \t]*(?:\{#([\w:.-]+)\}|\(([\w:.-]+)\)(?=[ \t]*(?:\n|\Z)))")


def scan_markdown(document: Document) -> None:
    """Append the items of the Markdown file `document.path` to `document`. An error ends the scan."""
    scanner = _MarkdownScanner(document)
    try:
        scanner.scan_text(document.read_text(document.path))
    except ClosedFormError as error:
        document.items.append(ScanError(scanner.location, error))


class _MarkdownScanner:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.location = Location(str(document.path), 1)
        self.macros: dict[str, Macro] = {}
        self.text, self.line_index = "", LineIndex("")
        self.prose: list[str] = []

    def scan_text(self, text: str) -> None:
        self.text, self.line_index = text, LineIndex(text)
        line_starts = [*self.line_index.line_starts, len(text)]
        code_blocks = {
            line_starts[block.map[0]]: (block, line_starts[block.map[1]])
            for block in MarkdownIt("commonmark").disable("inline").parse(text)
            if block.type in ("fence", "code_block") and block.map
        }
        position = 0
        while position < len(text):
            if position in code_blocks:
                (block, end), line = code_blocks[position], self.line_index.get_line(position)
                self.location = self.location._replace(line=line)
                if block.info.strip() in ("math", "{math}"):
                    lines = [
                        line + n for n, row in enumerate(block.content.split("\n"), 1) for _ in f"{row} "
                    ]
                    self.add_math(block.content, lines, is_display=True)
                position = end
            elif match := _TOKEN.search(text, position):
                self.prose.append(text[position : match.start()])
                self.location = self.location._replace(line=self.line_index.get_line(match.start()))
                position = self.scan_token(match[0], match.end())
            else:
                break
        self.document.end_prose("".join([*self.prose, text[position:]]))

    def scan_token(self, token: str, start: int) -> int:
        """Process the construct that `token` opens at the offset `start`, and return its end offset."""
        text = self.text
        if token in _END_DELIMITERS or token.startswith(r"\begin{"):
            delimiter = _END_DELIMITERS.get(token) or token.replace("begin", "end", 1)
            if (end := text.find(delimiter, start)) < 0:
                raise ModelError(f"{token} is never closed.", f"Add {delimiter}.")
            if token == "<!--" and (match := ANNOTATION_PATTERN.match(text, start, end)):
                self.document.items.append(Annotation(self.location, " ".join(match[1].split("\n"))))
            elif not token.startswith("<"):
                start = start - len(token) if token.startswith("\\") else start
                return self.scan_math(
                    start, end + len(delimiter) * (token != "$$"), end + len(delimiter), True
                )
            return end + len(delimiter)
        if token in _MATH_SPANS and (match := _MATH_SPANS[token].match(text, start)):
            return self.scan_math(
                start, match.end(1), match.end(), is_display=token == r"\[" and "=" in match[1]
            )
        if token in DEFINITION_COMMANDS and re.compile(r"\*?\s*\{?\\").match(text, start):
            return read_macro_definition(text, start - len(token), self.macros)
        self.prose.append(token)
        if token.startswith("`"):
            code_span = re.compile(rf"{_SPAN_CHARACTER}{{0,2000}}?(?<!`){token}(?!`)").match(text, start)
            return code_span.end() if code_span else start
        return start

    def scan_math(self, start: int, end: int, delimiter_end: int, is_display: bool) -> int:
        text = self.text[start:end]
        line_start = self.line_index.line_starts[self.location.line - 1]
        if re.compile(r"[ \t]{0,8}>").match(self.text, line_start):  # a block quote
            text = re.sub(r"(?<=\n)[ \t>]+", lambda match: " " * len(match[0]), text)
        lines = [*map(self.line_index.get_line, range(start, end))]
        if is_display and (match := _TRAILING_LABEL.match(self.text, delimiter_end)):
            label = rf"\label{{{match[1] or match[2]}}}"
            text, lines, delimiter_end = label + text, [self.location.line] * len(label) + lines, match.end()
        self.add_math(text, lines, is_display)
        return delimiter_end

    def add_math(self, text: str, lines: list[int], is_display: bool) -> None:
        """Remove TeX comments, and record definitions, which MathJax and KaTeX keep for later formulas."""
        characters, annotations, position = list(text), [], 0
        definitions = dict(self.macros) if "\\" in text else self.macros
        while match := _COMMAND_OR_COMMENT.search(text, position):
            position = match.end()
            if match[0] in DEFINITION_COMMANDS:
                position = read_macro_definition(text, match.start(), definitions)
            elif match[0].startswith("%"):
                characters[match.start() : position] = " " * len(match[0])
                if annotation := ANNOTATION_PATTERN.match(match[0]):
                    location = self.location._replace(line=lines[match.start()])
                    annotations.append(Annotation(location, annotation[1], match.start()))
        math = Math(self.location, "".join(characters), lines, is_display, "".join(self.prose))
        math.annotations = annotations
        self.document.add_math(math, self.macros)
        self.macros, self.prose = definitions, []
