"""Format a diagram as TikZ. It requires the packages tikz, amsmath and amssymb, and no TikZ library."""

from collections.abc import Iterator

from closedform.diagrams.automaton import ELLIPSIS, EMPTY_WORD, TRANSIENT_FILL, Automaton, LabelLine, Node
from closedform.diagrams.dot import TOO_LONG_LABEL
from closedform.diagrams.layout import Curve, Link, Size, compute_placement
from closedform.printing.equation import Equation, Layout
from closedform.printing.latex_names import escape_latex
from closedform.printing.latex_printer import LatexPrinter
from closedform.printing.term_order import create_label

_DIGIT_WIDTH = 4.6  # in points, for the label font
_SPECIAL_NAMES = {EMPTY_WORD: r"$\varnothing$", ELLIPSIS: r"$\cdots$"}
_OPTIONS = (
    r"x=1pt, y=1pt, font=\small, line width=0.5pt, every node/.style={inner sep=0pt, align=center},"
    "\n  edge/.style={-latex}, final/.style={edge, dashed, gray}, recurrent/.style={},"
    "\n  transient/.style={fill=transient}, undecided/.style={}"
)


def _format_name(name: str) -> str:
    return _SPECIAL_NAMES.get(name) or escape_latex(name)


def _estimate_text_width(name: str) -> float:
    """Overestimate the width of `name` in points. Unsupported characters are typeset as code points."""
    return _DIGIT_WIDTH * sum(
        9 if "U+" in _format_name(c) else 1.6 if c.isupper() or c in "mw%&#<>=+∅" else 1.1 for c in name
    )


def _estimate_node_size(node: Node) -> Size:
    if node.kind in ("dots", "start"):
        return complex(20, 14) if node.kind == "dots" else complex(2, 2)
    return complex(max(24, 1.1 * _estimate_text_width(node.name) + 10), 24)


def _format_label(lines: tuple[LabelLine, ...], writer: LatexPrinter) -> tuple[str, Size]:
    texts, width, height = [], 0.0, 0.0
    for symbol, probability in lines:
        parts, line_width, is_tall = (
            [] if symbol is None else [_format_name(symbol)],
            _estimate_text_width(symbol or ""),
            False,
        )
        if probability is not None:
            box = writer(probability)
            parts.append(rf"$\displaystyle {box.text}$" if len(lines) == 1 else f"${box.text}$")
            line_width, is_tall = line_width + _DIGIT_WIDTH * box.width + 8, box.is_tall
        texts.append(r"\,:\,".join(parts))
        width, height = (
            max(width, line_width),
            height + (11 if not is_tall else 24 if len(lines) == 1 else 14),
        )
    # An unlabelled arrow gets a minimum label size, or it would overlap the reverse arrow.
    return r" \\[1pt] ".join(texts), complex(width + 6, max(height, 8) + 3)


def _format_point(point: complex) -> str:
    return f"({point.real:.1f},{point.imag:.1f})"


def _format_path(curve: Curve) -> str:
    first, *remainder = map(_format_point, curve.points)
    segments = zip(remainder[::3], remainder[1::3], remainder[2::3], strict=True)
    return first + "".join(f" .. controls {a} and {b} .. {end}" for a, b, end in segments)


def build_legend_equations(automaton: Automaton) -> Iterator[Equation]:
    for name, definition in automaton.legend:
        body = (
            create_label(TOO_LONG_LABEL, rf"\text{{({TOO_LONG_LABEL})}}")
            if definition is None
            else definition
        )
        yield Equation(name.text, body, latex_symbol=name.latex, definitions=automaton.definitions)


def format_tikz(automaton: Automaton, with_legend: bool) -> str:
    layout = Layout.create_for_latex(automaton.symbols)
    writer = LatexPrinter([symbol.name for symbol in automaton.symbols])
    sizes = [_estimate_node_size(node) for node in automaton.nodes]
    labels = [_format_label(arrow.lines, writer) for arrow in automaton.arrows]
    links = [
        Link(a.source, a.target, size, automaton.is_outer_loop(a))
        for a, (_, size) in zip(automaton.arrows, labels, strict=True)
    ]
    centres, curves = compute_placement(sizes, links, automaton.needs_vertical_layout)
    lines = [rf"\definecolor{{transient}}{{HTML}}{{{TRANSIENT_FILL}}}"]
    for node, size, centre in zip(automaton.nodes, sizes, centres, strict=True):
        outline = f" ellipse ({size.real / 2:.1f} and {size.imag / 2:.1f})"
        command, outline = (
            (r"\path", "") if node.kind in ("dots", "start") else (rf"\draw[{node.kind}]", outline)
        )
        lines.append(f"{command} {_format_point(centre)}{outline} node {{{_format_name(node.name)}}};")
    for arrow, curve, (text, _) in zip(automaton.arrows, curves, labels, strict=True):
        lines.append(rf"\draw[{'final' if arrow.is_final else 'edge'}, overlay] {_format_path(curve)};")
        lines += [rf"\node at {_format_point(curve.label)} {{{text}}};"] * bool(text)
    # The curves are overlays, since TikZ would include their control points in the bounding box.
    xs, ys = zip(*((z.real, z.imag) for curve in curves for z in _sample_curve(curve)), strict=True)
    lines.append(
        rf"\path {_format_point(complex(min(xs), min(ys)))} {_format_point(complex(max(xs), max(ys)))};"
    )
    if with_legend and automaton.legend:
        rows = " \\\\\n    ".join(
            row for x in build_legend_equations(automaton) for row in layout.format_latex_lines(x)
        )
        legend_node = r"\node[below=10pt, align=none] at (current bounding box.south)"
        lines.append(f"{legend_node} {{$\\begin{{aligned}}\n    {rows}\n  \\end{{aligned}}$}};")
    body = "".join(f"  {line}\n" for line in lines)
    return f"\\begin{{tikzpicture}}[{_OPTIONS}]\n{body}\\end{{tikzpicture}}\n"


def _sample_curve(curve: Curve) -> Iterator[complex]:
    """Yield points on each cubic Bézier segment of `curve`."""
    for first in range(0, len(curve.points) - 1, 3):
        a, b, c, d = curve.points[first : first + 4]
        for t in (0.25, 0.5, 0.75, 1):
            yield (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
