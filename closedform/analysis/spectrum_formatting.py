"""Format a spectral decomposition as text or LaTeX."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import sympy
from sympy import Expr

from closedform.algebra.eigenspaces import Eigenspace
from closedform.algebra.field import AUXILIARY_VARIABLE
from closedform.algebra.roots import Root
from closedform.algebra.sympy_functions import ProductOverRoots
from closedform.printing.api import format_table
from closedform.printing.equation import Equation, Layout
from closedform.printing.line_breaking import replace_unevaluated
from closedform.printing.term_order import collect_root_powers, create_label
from closedform.representations.domain import Domain

MAX_CELL_WIDTH = 44


class Decomposition(Protocol):
    """The members of `Spectrum` that printing needs."""

    @property
    def domain(self) -> Domain: ...
    @property
    def modes(self) -> dict[Eigenspace, list[Expr]]: ...
    @property
    def conditions(self) -> tuple[Any, ...]: ...
    @property
    def jordan_conditions(self) -> tuple[Any, ...]: ...
    def index(self, lam: Expr) -> int: ...
    def build_operator(self, mode: Eigenspace, root: Expr, k: int) -> sympy.ImmutableMatrix: ...
    def jordan(self) -> tuple[sympy.ImmutableMatrix, sympy.ImmutableMatrix]: ...


class EigenvalueRow(NamedTuple):
    """A row of the table: one eigenvalue or, if `root` is VARIABLE, all roots of `polynomial`."""

    number: int
    mode: Eigenspace
    root: Expr
    polynomial: Expr | None


class SpectrumFormatter:
    """Formats a decomposition as blocks of output.

    In LaTeX a block is a complete environment or a comment.
    """

    def __init__(self, spectrum: Decomposition, is_latex: bool) -> None:
        self._spectrum, self._is_latex = spectrum, is_latex
        symbols = [*spectrum.domain.symbols.values()]
        self.layout = (Layout.create_for_latex if is_latex else Layout.create_for_text)(symbols)
        self._printer = self.layout.printer
        self._rows: list[EigenvalueRow] = []
        for mode, roots in spectrum.modes.items():
            table_entries = (
                [(AUXILIARY_VARIABLE, roots[0].polynomial)]
                if isinstance(roots[0], Root)
                else [(x, None) for x in roots]
            )
            self._rows += [
                EigenvalueRow(number, mode, *pair)
                for number, pair in enumerate(table_entries, len(self._rows) + 1)
            ]

    def format_summary(self) -> str:
        """Format the table of eigenvalues and its conditions. The LaTeX is for math mode."""
        format_words = self._printer.format_prose
        rows, definitions = [["", *(format_words(x) for x in ("eigenvalue", "multiplicity", "index"))]], []
        for number, mode, root, polynomial in self._rows:
            value = root if polynomial is None else collect_root_powers(polynomial)
            if self._printer(value).width > MAX_CELL_WIDTH:
                name = self._build_label(AUXILIARY_VARIABLE.name if polynomial is None else "chi", number)
                definitions.append(self._build_equation(name.text, value, name.latex))
                value = create_label("as below", format_words("as below")) if polynomial is None else name
            prefix = "" if polynomial is None else format_words(f"the {mode.degree} roots of ")
            cells = [self._build_label("", number), value]
            first, second = (self._printer(cell).text for cell in cells)
            rows.append([first, prefix + second, str(mode.multiplicity), str(self._get_jordan_index(mode))])
        format_equation = self.layout.format_latex if self._is_latex else self.layout.format_text
        blocks = [self._format_table(rows), *map(format_equation, definitions)]
        blocks += self._format_conditions(
            self._spectrum.conditions, "no two eigenvalues coincide, none becomes 0 and no index decreases"
        )
        if self._is_latex:
            return "\\begin{gathered}\n" + " \\\\\n".join(blocks) + "\n\\end{gathered}"
        return "\n".join(blocks)

    def _build_equation(self, name: str, value: Any, latex: str, *entry: str) -> Equation:
        definitions = self._spectrum.domain.definitions
        return Equation(name, value, entry=entry, latex_symbol=latex, definitions=definitions)

    def _get_jordan_index(self, mode: Eigenspace) -> int:
        return self._spectrum.index(self._spectrum.modes[mode][0])

    def _build_label(self, stem: str, *numbers: int) -> Any:
        """Build a subscripted label: for a polynomial if `stem` is "chi", and for an eigenvalue otherwise."""
        stem = stem if stem == "chi" else self._printer.root_name
        subscript = ",".join(map(str, numbers))
        return create_label(
            f"{stem}_{subscript.replace(',', '_')}", f"{self._printer.format_name(stem)}_{{{subscript}}}"
        )

    def _format_table(self, rows: list[list[str]]) -> str:
        if self._is_latex:
            lines = (" & ".join(row).replace(r"\frac", r"\dfrac") for row in rows)
            separator = " \\\\[1.5ex]\n" if any(r"\frac" in row[1] for row in rows) else " \\\\\n"
            return "\\begin{array}{llcc}\n" + separator.join(lines) + "\n\\end{array}"
        return format_table(rows)

    def _format_conditions(self, conditions: Sequence[Any], summary: str) -> Iterator[str]:
        """Yield lines of `conditions`. `summary` replaces those that are too long to print."""
        printer = self._printer
        boxes = [printer.format_condition(c) for c in conditions if not c.has(ProductOverRoots)]
        short_boxes = [box for box in boxes if box.width <= self.layout.width - 8]
        line: list[Any] = []
        for box in (*short_boxes, None):
            if line and (box is None or sum(x.width + 2 for x in (*line, box)) > self.layout.width - 6):
                yield printer.format_prose("for ") + printer.join_boxes(*line, separator=printer.comma).text
                line = []
            line.append(box)
        if len(short_boxes) < len(conditions):
            yield printer.format_prose(f"wherever {summary}")

    def _wrap_display_math(self, block: str) -> str:
        return f"\\[\n{block}\n\\]" if self._is_latex else block

    def format_eigenvalues(self) -> Iterator[str]:
        yield self._wrap_display_math(self.format_summary())

    def format_matrix(
        self, name: str, latex: str, matrix: Any, roots: dict[Expr, Expr] | None = None
    ) -> Iterator[str]:
        """Yield the full `matrix` if it fits the line width, or else its nonzero entries, indexed from 0."""
        entries = {
            position: replace_unevaluated(x, roots or {}) for position, x in sorted(matrix.todok().items())
        }
        format_equation = self.layout.format_display if self._is_latex else self.layout.format_text
        if matrix.rows <= 10 and not matrix.has(sympy.Piecewise):
            full_matrix = replace_unevaluated(matrix, roots or {})
            if self._printer(full_matrix).width <= self.layout.width - 16:
                yield format_equation(self._build_equation(name, full_matrix, latex))
                return
        equations = (self._build_equation(name, x, latex, str(i), str(j)) for (i, j), x in entries.items())
        yield "\n".join(
            [*map(format_equation, equations), self._format_comment(f"Any other entry of {name} is 0.")]
        )

    def _format_comment(self, text: str) -> str:
        return f"{'%' if self._is_latex else '#'} {text}"

    def format_projectors(self) -> Iterator[str]:
        """Yield the projectors and companions. The roots λ of one polynomial share a formula."""
        for number, mode, root, polynomial in self._rows:
            eigenvalue_label = self._build_label("", number)
            for k in range(self._get_jordan_index(mode)):
                text, latex = (
                    (f"{eigenvalue_label.text},{k}", f"{eigenvalue_label.latex},{k}")
                    if k
                    else (eigenvalue_label.text, eigenvalue_label.latex)
                )
                operator = self._spectrum.build_operator(mode, root, k)
                yield from self.format_matrix(
                    f"W_{{{text}}}", f"W_{{{latex}}}", operator, {AUXILIARY_VARIABLE: eigenvalue_label}
                )
            if polynomial is not None:
                yield self._format_comment(
                    f"{eigenvalue_label.text} denotes any one of its {mode.degree} values."
                )

    def format_jordan_form(self) -> Iterator[str]:
        spectrum = self._spectrum
        names = {
            root: self._build_label("", line.number, k)
            for line in self._rows
            for k, root in enumerate(spectrum.modes[line.mode] if line.polynomial is not None else ())
        }
        for name, matrix in zip("PJ", spectrum.jordan(), strict=True):
            yield from self.format_matrix(name, name, matrix, names)
        if names:
            yield self._format_comment(
                "An eigenvalue's second subscript indexes the roots of its polynomial."
            )
        extra_conditions = [c for c in spectrum.jordan_conditions if c not in spectrum.conditions]
        yield from map(
            self._wrap_display_math, self._format_conditions(extra_conditions, "the eigenvectors are finite")
        )
