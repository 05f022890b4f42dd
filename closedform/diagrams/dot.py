"""Format a diagram in the DOT language, and render it with Graphviz."""

import re
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

import graphviz
from sympy import Expr

from closedform.diagrams.automaton import RECURRENT_FILL, TRANSIENT_FILL, Automaton, LabelLine, Node
from closedform.errors import ClosedFormError
from closedform.printing.api import format_text
from closedform.printing.line_breaking import LineBreaker
from closedform.printing.text_printer import TextPrinter

TOO_LONG_LABEL = "too long to print"
_SUPERSCRIPTS, _SUBSCRIPTS = (
    str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"),
    str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"),
)
OUTER_LOOP_PORTS = ", tailport=nw, headport=ne"
_MAX_HORIZONTAL_STATES = 6  # with more states, the layout is top to bottom
_FONT = 'fontname="Times-Roman"'


class GraphvizError(ClosedFormError):
    """The `dot` executable is not installed, or it failed."""


def run_graphviz(source: str, format_name: str) -> bytes:
    try:
        return bytes(graphviz.pipe("dot", format_name, source.encode(), quiet=True))
    except graphviz.ExecutableNotFound:
        raise GraphvizError(
            f"A diagram in {format_name.upper()} needs Graphviz, and its program `dot` was not found.",
            "Install it (apt install graphviz, brew install graphviz or conda install graphviz), "
            "or ask for DOT or TikZ.",
        ) from None
    except graphviz.CalledProcessError as error:
        detail = " ".join(error.stderr.decode(errors="replace").split())[:200].rstrip(".") or "no message"
        raise GraphvizError(
            f"Graphviz's `dot` exited with status {error.returncode} ({detail}).",
            "Check its installation, or ask for DOT or TikZ.",
        ) from None
    except OSError as error:
        raise GraphvizError(
            f"Graphviz's `dot` cannot be run: {error.strerror}.", "Reinstall it, or ask for DOT or TikZ."
        ) from None


def format_unicode(expression: Expr) -> str:
    """Format `expression` with Unicode Greek letters, superscripts, subscripts and minus signs."""
    formatted = re.sub(r"[a-z]{2,}", _replace_greek_name, format_text(expression))
    formatted = re.sub(
        r"(?<![^\W\d])([^\W\d_])_?([0-9]+)\b", lambda m: m[1] + m[2].translate(_SUBSCRIPTS), formatted
    )
    return re.sub(r"\^(\d+)", lambda m: m[1].translate(_SUPERSCRIPTS), formatted).replace("-", "−")


def _replace_greek_name(match: re.Match[str]) -> str:
    """Replace the name of a Greek letter by the letter. Unicode spells lambda as "lamda"."""
    try:
        return unicodedata.lookup(f"GREEK SMALL LETTER {match[0].replace('lambda', 'lamda').upper()}")
    except KeyError:
        return match[0]


def _format_label_line(line: LabelLine) -> str:
    probability = None if line.probability is None else format_unicode(line.probability)
    return " : ".join(part for part in (line.symbol, probability) if part is not None)


def _quote_label(lines: Iterable[str], separator: str = r"\n") -> str:
    """Escape and quote `lines`. Graphviz interprets backslashes and HTML entities even inside quotes."""
    escaped_lines = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return f'"{separator.join(escaped_lines)}"'


def _format_node(node: Node) -> str:
    if node.kind in ("dots", "start"):
        return f"label={_quote_label([node.name])}, shape=none, style=solid, width=0.1, height=0.45"
    fill = TRANSIENT_FILL if node.kind == "transient" else RECURRENT_FILL
    return f'label={_quote_label([node.name])}, fillcolor="#{fill}"'


def _format_legend(automaton: Automaton) -> Iterator[str]:
    fitter = LineBreaker(TextPrinter(), automaton.symbols)
    names_by_expression = {x: name for name, x in automaton.definitions.items()}
    legend = [
        (name, x if x is None else fitter.substitute_model_names(x, names_by_expression))
        for name, x in automaton.legend
    ]
    for name, definition in (*legend, *fitter.definitions):
        line = (
            f"{format_unicode(name)}: {TOO_LONG_LABEL}"
            if definition is None
            else f"{format_unicode(name)} = {format_unicode(definition)}"
        )
        yield from textwrap.wrap(line, 90, subsequent_indent="\u2003\u2003")


def format_dot(automaton: Automaton, with_legend: bool, dpi: int | None = None) -> str:
    direction = (
        "TB" if automaton.needs_vertical_layout or automaton.drawn_count > _MAX_HORIZONTAL_STATES else "LR"
    )
    lines = [
        f"graph [rankdir={direction}, nodesep=0.3, ranksep=0.3, {_FONT}, fontsize=12, labeljust=l]",
        f"node [shape=ellipse, style=filled, width=0.45, height=0.45, margin=0.02, {_FONT}, fontsize=13]",
        f"edge [arrowsize=0.7, {_FONT}, fontsize=12]",
    ]
    lines += [f"dpi={dpi}"] * bool(dpi)
    if with_legend and automaton.legend:
        lines.append("label=" + _quote_label(["", *_format_legend(automaton), ""], r"\l"))
    lines += [f"n{index} [{_format_node(node)}]" for index, node in enumerate(automaton.nodes)]
    for arrow in automaton.arrows:
        source, target, edges, is_final = arrow
        style = ", style=dashed, color=gray50" * is_final + OUTER_LOOP_PORTS * automaton.is_outer_loop(arrow)
        # An unlabelled arrow gets a blank label, or it would overlap the reverse arrow.
        label = _quote_label([f" {_format_label_line(edge)} " for edge in edges] or [" "])
        lines.append(f"n{source} -> n{target} [label={label}{style}]")
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"
