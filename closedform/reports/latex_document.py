"""Render a report as a self-contained LaTeX document, and compile it to PDF."""

import re
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from closedform.diagrams.api import Diagram
from closedform.diagrams.tikz import format_tikz
from closedform.errors import ClosedFormError
from closedform.plotting.curves import COLOURS, ConvergenceData, Series, format_entry_symbol
from closedform.printing.latex_names import escape_latex, format_latex_quantity
from closedform.reports.document import Block, Display, Figure, Heading, Math, Paragraph, Table, Text

_MAX_UNBROKEN_LENGTH = 24
_MARKERS = ("*", "square*", "diamond*", "triangle*", "pentagon*", "oplus*")
_PREAMBLE = r"""\documentclass[10pt]{article}
\usepackage[T1]{fontenc}
\usepackage{lmodern, amsmath, amssymb, booktabs, graphicx, tikz, pgfplots}
\usepackage[margin=1in]{geometry}
\pgfplotsset{compat=1.16}
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt plus 2pt}
\frenchspacing
\sloppy
\setlength{\emergencystretch}{0.5\textwidth}
\raggedbottom
\allowdisplaybreaks
\setlength{\jot}{6pt}
% \fit centres its argument, and shrinks it if it would not fit the page.
\newsavebox{\fitted}
\newcommand{\narrow}[2]{\sbox{\fitted}{#2}%
  \ifdim\wd\fitted>#1\linewidth \sbox{\fitted}{\resizebox{#1\linewidth}{!}{\usebox{\fitted}}}\fi}
\newcommand{\inline}[1]{\leavevmode\narrow{0.8}{#1}\usebox{\fitted}}
\newcommand{\fit}[1]{\par\narrow{0.999}{#1}%
  \ifdim\dimexpr\ht\fitted+\dp\fitted>0.7\textheight
    \sbox{\fitted}{\resizebox*{!}{0.7\textheight}{\usebox{\fitted}}}\fi
  {\centering\usebox{\fitted}\par}}
% \display is align*, unless that would be too wide.
\newcommand{\display}[1]{\sbox{\fitted}{$\begin{aligned}#1\end{aligned}$}%
  \ifdim\wd\fitted>0.98\linewidth \fit{\usebox{\fitted}}\else\begin{align*}#1\end{align*}\fi}
"""


def render_latex(title: str, blocks: Iterable[Block]) -> str:
    title_block = rf"\begin{{center}}\LARGE {_escape_text(title)}\end{{center}}"
    parts, figure_count = [_PREAMBLE + r"\begin{document}", title_block], 0
    for block in blocks:
        figure_count += isinstance(block, Figure)
        # A display continues the preceding paragraph, so no blank line precedes it.
        parts.append("\n" * (not isinstance(block, Display)) + _format_block(block, figure_count))
    return "\n".join([*parts, "\n\\end{document}\n"])


def _format_block(block: Block, figure_number: int) -> str:
    match block:
        case Heading(heading):
            return rf"\section{{{escape_latex(heading)}}}"
        case Paragraph(text):
            return _format_text(text)
        case Display(rows):
            return "\\display{\n" + " \\\\\n".join(rows) + "\n}"
        case Table(rows, alignment):
            header, *body = (" & ".join(map(_format_text, row)) + r" \\" for row in rows)
            lines = [rf"\fit{{\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
            # The {} prevents a leading * from being parsed as part of the preceding line break.
            return "\n".join(
                [*lines, *(f"{{}}{row}" for row in body), r"\bottomrule", r"\end{tabular}}\medskip"]
            )
        case Figure(content, caption):
            picture = (
                format_tikz(content.automaton, False)
                if isinstance(content, Diagram)
                else _format_plot(content)
            )
            return (
                f"\\medskip\\begin{{minipage}}{{\\linewidth}}\\raggedright\n\\fit{{%\n{picture.strip()}}}\n\\medskip\n"
                f"{{\\small\\textbf{{Figure {figure_number}.}} {_format_text(caption)}\\par}}\n"
                "\\end{minipage}\\medskip"
            )


def _escape_text(plain_text: str) -> str:
    """Escape `plain_text`. Long words may break anywhere, and braces suppress dash and quote ligatures."""
    parts = re.split(rf"(\S{{{_MAX_UNBROKEN_LENGTH},}})", plain_text)
    text = "".join(
        r"\allowbreak{}".join(map(escape_latex, x)) if i % 2 else escape_latex(x) for i, x in enumerate(parts)
    )
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)


def _format_text(text: Text) -> str:
    return "".join(
        _format_inline_math(segment.latex) if isinstance(segment, Math) else _escape_text(segment)
        for segment in text
    )


def _format_inline_math(latex: str) -> str:
    """Format inline math. Math with a long name is scaled to fit, since TeX cannot break it."""
    is_unbreakable = len(latex) > 2 * _MAX_UNBROKEN_LENGTH and re.search(r"\\(mathit|text)\{", latex)
    return rf"\inline{{${latex}$}}" if is_unbreakable else f"${latex}$"


def _format_plot(convergence_data: ConvergenceData) -> str:
    symbol, count = (
        format_latex_quantity(convergence_data.quantity.name),
        len(convergence_data.series[0].values),
    )
    unit = "" if convergence_data.quantity.needs_gradients else " (bits)"
    marker_size = 1.6 if count < 40 else 0.8
    fill = ", mark options={fill=white, scale=1.3}" * bool(convergence_data.persistent)
    lines = [
        rf"\definecolor{{track{i}}}{{HTML}}{{{COLOURS[i]}}}" for i in range(len(convergence_data.series))
    ]
    lines += [
        r"\begin{tikzpicture}",
        rf"\begin{{axis}}[width=11cm, height=6.5cm, xlabel={{length $L$}}, ylabel={{${symbol}${unit}}},",
        rf"  xmin=0, xmax={count + 1}, xtick distance={2 if count < 20 else count // 8},",
        "  scaled y ticks=false,",
        r"  yticklabel style={/pgf/number format/precision=4}, legend pos=outer north east,",
        r"  legend cell align=left, legend style={draw=none, font=\small}]",
    ]
    for i, series in enumerate(convergence_data.series):
        error_bar_options = ", error bars/.cd, y dir=both, y explicit" * bool(series.errors.any())
        style = f"track{i}, mark={_MARKERS[i]}, mark size={marker_size}pt{fill}{error_bar_options}"
        lines.append(
            _format_addplot(
                style, _format_coordinates(series), f"${format_entry_symbol(symbol, series.entry)}$"
            )
        )
    for i, series in enumerate(convergence_data.persistent):
        style = f"black, only marks, mark=x, mark size={1.5 * marker_size:g}pt"
        lines.append(_format_addplot(style, _format_coordinates(series), "persistent part" * (i == 0)))
    for i, series in enumerate(convergence_data.limits):
        if np.isfinite(value := series.values[0]):
            name = f"{escape_latex(convergence_data.limit_label)} ${convergence_data.limit_symbol}$" * (
                i == 0
            )
            lines.append(
                _format_addplot(f"track{i}, dashed", f"(0,{value:.7g}) ({count + 1},{value:.7g})", name)
            )
    return "\n".join([*lines, r"\end{axis}", r"\end{tikzpicture}"])


def _format_coordinates(series: Series) -> str:
    return " ".join(
        f"({length},{value:.7g})" + f" +- (0,{error:.2g})" * bool(error)
        for length, (value, error) in enumerate(zip(series.values, series.errors, strict=True), 1)
    )


def _format_addplot(style: str, coordinates: str, name: str) -> str:
    plot = rf"\addplot[{'forget plot, ' * (not name)}{style}] coordinates {{{coordinates}}};"
    return plot + f"\n\\addlegendentry{{{name}}}" * bool(name)


def compile_latex(source: str) -> tuple[bytes, str]:
    """Run pdflatex on `source`, and return the PDF and the log."""
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    with tempfile.TemporaryDirectory() as build_directory:
        Path(build_directory, "report.tex").write_text(source, encoding="utf-8")
        try:
            process = subprocess.run(
                command, cwd=build_directory, stdin=subprocess.DEVNULL, capture_output=True, check=False
            )
        except FileNotFoundError:
            raise ClosedFormError(
                "A report in PDF needs pdflatex, which was not found.",
                "Install TeX Live (apt install "
                "texlive-latex-recommended texlive-pictures lmodern), or write a .tex or .md file.",
            ) from None
        except OSError as error:
            raise ClosedFormError(
                f"pdflatex cannot be run: {error.strerror}.", "Reinstall it, or write a .tex or .md file."
            ) from None
        log = process.stdout.decode(errors="replace")
        if process.returncode or not Path(build_directory, "report.pdf").is_file():
            log_tail = " ".join((log + process.stderr.decode(errors="replace"))[-200:].split())
            cause = next((line for line in log.splitlines() if line.startswith("!")), log_tail)
            cause = cause or f"it exited with status {process.returncode} and no message."
            raise ClosedFormError(f"pdflatex failed: {cause.lstrip('! ')}", "Write a .tex file to debug it.")
        return Path(build_directory, "report.pdf").read_bytes(), log
