"""Render a report as a self-contained Markdown document, with $ math and embedded images."""

import base64
import re
from collections.abc import Iterable, Sequence

from closedform.diagrams.api import EDGE_HEADINGS, Diagram, format_edge_rows
from closedform.diagrams.dot import GraphvizError, format_dot, run_graphviz
from closedform.plotting.axes import render_plot
from closedform.plotting.quantity_plots import draw_convergence
from closedform.reports.document import Block, Display, Figure, Heading, Math, Paragraph, Table, Text


def render_markdown(title: str, blocks: Iterable[Block]) -> str:
    parts, images, figure_count = [f"# {_escape_text(title)}"], [], 0
    for block in blocks:
        match block:
            case Heading(heading):
                parts.append(f"## {heading}")
            case Paragraph(text):
                # Escape a leading marker that would start a list or a horizontal rule.
                parts.append(re.sub(r"^([0-9]*)([-+=.)])", r"\1\\\2", _format_text(text).strip()))
            case Display(rows):
                parts.append("$$\n\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}\n$$")
            case Table(rows, alignment):
                parts.append(_format_table(rows, alignment))
            case Figure(content, caption):
                figure_count += 1
                try:
                    data = base64.b64encode(_render_png(block)).decode()
                    images.append(f"[figure-{figure_count}]: data:image/png;base64,{data}")
                    parts.append(f"![Figure {figure_count}][figure-{figure_count}]")
                except GraphvizError:
                    assert isinstance(content, Diagram)
                    edges = (EDGE_HEADINGS, *format_edge_rows(content.automaton))
                    parts.append(_format_table([[(cell,) for cell in row] for row in edges], "llll"))
                parts.append(f"**Figure {figure_count}.** {_format_text(caption)}")
    return "\n\n".join([*parts, *images]) + "\n"


def _render_png(figure: Figure) -> bytes:
    if isinstance(content := figure.content, Diagram):
        return run_graphviz(format_dot(content.automaton, with_legend=False), "png")
    return render_plot(lambda ax: draw_convergence(content, "", ax), "png", dpi=120)


def _escape_text(plain_text: str) -> str:
    """Escape `plain_text`. A dollar sign is wrapped in a span, since MathJax pairs them after Markdown."""
    text = re.sub(r"[\\`*_\[\]|#~]", r"\\\g<0>", re.sub(r"\s+", " ", plain_text))
    for character, entity in {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "<span>&#36;</span>"}.items():
        text = text.replace(character, entity)
    return text


def _format_text(text: Text) -> str:
    return "".join(
        f"${segment.latex}$" if isinstance(segment, Math) else _escape_text(segment) for segment in text
    )


def _format_table(rows: Sequence[Sequence[Text]], alignment: str) -> str:
    # A vertical bar in math would end the cell.
    header, *body = ([re.sub(r"(?<!\\)\|", r"\\vert ", _format_text(cell)) for cell in row] for row in rows)
    delimiter_row = [":--" if side == "l" else "--:" for side in alignment]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, delimiter_row, *body))
