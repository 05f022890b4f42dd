"""`draw`: the state diagram of a machine or its MSP, in the style of Riechers 2023, Table I."""

import html
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from closedform.atomic_write import write_atomically
from closedform.diagrams.automaton import Automaton, build_machine_automaton, build_msp_automaton
from closedform.diagrams.dot import TOO_LONG_LABEL, GraphvizError, format_dot, format_unicode, run_graphviz
from closedform.diagrams.tikz import format_tikz
from closedform.engine.arguments import ModelLike, resolve_model
from closedform.errors import ModelError, TooLarge, format_suggestion
from closedform.limits import apply_timeout
from closedform.model.points import parse_integer

EXTENSIONS = {".dot": "dot", ".gv": "dot", ".tex": "tikz", ".tikz": "tikz"}
EXTENSIONS |= {".svg": "svg", ".pdf": "pdf", ".png": "png"}
MAX_DRAWN_STATES, MAX_ARROWS = 100, 400
EDGE_HEADINGS = ("from", "symbol", "to", "probability")
_AUTOMATON_BUILDERS = {"machine": build_machine_automaton, "msp": build_msp_automaton}


def get_file_format(path: str | os.PathLike[str], extensions: Mapping[str, str]) -> str:
    """Return the format that `extensions` assigns to the extension of `path`."""
    if (suffix := Path(path).suffix.lower()) not in extensions:
        raise ModelError(
            f"The extension of {path} is not a supported format.", f"Use {', '.join(extensions)}."
        )
    return extensions[suffix]


@dataclass(frozen=True, repr=False)
class Diagram:
    """A state diagram, as returned by `draw`. Jupyter displays it inline.

    SVG, PDF and PNG require Graphviz, and raise `ClosedFormError` without it. DOT and TikZ do not.

    Attributes
    ----------
    title : str
        The model's title.
    """

    title: str
    automaton: Automaton

    def dot(self) -> str:
        """Return the diagram's source in Graphviz's DOT language."""
        return format_dot(self.automaton, with_legend=True)

    def tikz(self) -> str:
        """Return a ``tikzpicture``, for a document that loads ``tikz``, ``amsmath`` and ``amssymb``."""
        return format_tikz(self.automaton, with_legend=True)

    def svg(self) -> str:
        """Render the diagram as SVG."""
        return run_graphviz(self.dot(), "svg").decode()

    def pdf(self) -> bytes:
        """Render the diagram as PDF."""
        return run_graphviz(self.dot(), "pdf")

    def png(self) -> bytes:
        """Render the diagram as PNG, at 300 dpi."""
        return run_graphviz(format_dot(self.automaton, with_legend=True, dpi=300), "png")

    def render(self, format_name: str) -> str | bytes:
        """Return the diagram in the format "dot", "tikz", "svg", "pdf" or "png".

        :meta private:
        """
        renderers: dict[str, Callable[[], str | bytes]] = {
            "dot": self.dot,
            "tikz": self.tikz,
            "svg": self.svg,
            "pdf": self.pdf,
            "png": self.png,
        }
        return renderers[format_name]()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the diagram to a file atomically.

        Parameters
        ----------
        path : str or path-like
            The extension selects the format: ``.dot``, ``.gv``, ``.tex``, ``.tikz``, ``.svg``, ``.pdf`` or
            ``.png``.
        """
        write_atomically(path, self.render(get_file_format(path, EXTENSIONS)))

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        try:
            return {"image/svg+xml": self.svg()}
        except GraphvizError:
            return {"text/html": self._format_html_table()}

    def _format_html_table(self) -> str:
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for tag, row in (
                ("th", EDGE_HEADINGS),
                *(("td", row) for row in format_edge_rows(self.automaton)),
            )
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        # The classes prevent MathJax from parsing dollar signs in names.
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f"<caption>{html.escape(self.title)}</caption>{body}</table>"
        )

    def __repr__(self) -> str:
        drawn_count, total = self.automaton.drawn_count, self.automaton.total
        count = (
            f"{drawn_count}"
            if drawn_count == total
            else f"{drawn_count} of {total}"
            if total
            else f"the first {drawn_count}"
        )
        return f"<Diagram of {self.title}: {count} state{'s' * (count != '1')}>"


def format_edge_rows(automaton: Automaton) -> Iterator[tuple[str, str, str, str]]:
    """Yield the source, symbol, target and probability of each edge, as text."""
    names, definitions = [node.name or "(start)" for node in automaton.nodes], dict(automaton.legend)
    for source, target, lines, _ in automaton.arrows:
        for symbol, P in lines:
            expression = definitions.get(P, P)
            formatted = (
                "" if P is None else TOO_LONG_LABEL if expression is None else format_unicode(expression)
            )
            yield names[source], symbol or "", names[target], formatted


def draw(model: ModelLike, what: str = "machine", *, states: int | None = None) -> Diagram:
    """Draw the state diagram of a model or of its mixed-state presentation.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    what : {"machine", "msp"}
        Whether to draw the hidden states or the estimation states.
    states : int, optional
        The number of states to draw, starting with those nearest to the initial state. By default a large or
        infinite diagram is truncated to at most 10 states. Dots represent the omitted states.

    Returns
    -------
    Diagram
        The diagram, which can be rendered as DOT, TikZ, SVG, PDF or PNG.

    Raises
    ------
    TooLarge
        If the diagram has more than 100 states or 400 arrows.

    Examples
    --------
    >>> cf.draw("even", "msp")
    <Diagram of Even process: 4 states>
    """
    if (build_automaton := _AUTOMATON_BUILDERS.get(str(what).lower())) is None:
        raise ModelError(
            f"There is no diagram of {what}.",
            f"Draw machine or msp.{format_suggestion(str(what), _AUTOMATON_BUILDERS)}",
        )
    max_states = None if states is None else parse_integer("states", states, 1)
    model = resolve_model(model)
    with apply_timeout():
        automaton = build_automaton(model, max_states and min(max_states, MAX_DRAWN_STATES + 1))
    if automaton.drawn_count > MAX_DRAWN_STATES or len(automaton.arrows) > MAX_ARROWS:
        raise TooLarge(
            f"A diagram supports at most {MAX_DRAWN_STATES} states and {MAX_ARROWS} arrows.",
            "Reduce `states`.",
        )
    return Diagram(model.title, automaton)
