"""A report's section on the eigenvalues of W."""

from collections.abc import Iterator

from closedform.algebra.roots import Root
from closedform.analysis.spectrum import Spectrum
from closedform.printing.latex_names import format_latex_name
from closedform.reports.document import Block, Display, build_paragraph
from closedform.reports.typesetting import MAX_ROWS, Typesetter, build_equation, count_lines

_MAX_FACTORS = 24  # of the characteristic polynomial
_MAX_EIGENVECTORS = 6


def build_spectrum_section(spectrum: Spectrum, typesetter: Typesetter) -> Iterator[Block]:
    count = len(spectrum.eigenvalues)
    summary = spectrum.latex() if len(spectrum.modes) <= _MAX_FACTORS else ""
    if summary and count_lines([summary]) <= MAX_ROWS and len(summary) < 6_000:
        yield build_paragraph("$W$ has these eigenvalues. An index is the size of the largest Jordan block.")
        yield Display([summary])
        yield from _build_eigenvector_blocks(spectrum, typesetter)
    else:
        yield build_paragraph("$W$ has @ distinct eigenvalues, whose list is too long to print.", count)
    yield build_paragraph(
        r"With the projectors $W_\lambda$ (Eq. 21), the powers of $W$ are sums over its eigenvalues "
        r"(Eq. 18). The eigenvalue 1 gives the Cesàro mean. Any other on the unit circle can add a "
        "persistent oscillation, and those inside it add decaying terms. @",
        f"The eigenvalue 0 contributes only up to length {spectrum.index(0)}." * (0 in spectrum.eigenvalues),
    )


def _build_eigenvector_blocks(spectrum: Spectrum, typesetter: Typesetter) -> Iterator[Block]:
    eigenvalues = spectrum.eigenvalues
    if not 1 < len(eigenvalues) == spectrum.matrix.rows <= _MAX_EIGENVECTORS or any(
        isinstance(x, Root) for x in eigenvalues
    ):
        return
    root, axis = format_latex_name(typesetter.layout.printer.root_name), [*map(str, range(len(eigenvalues)))]
    left_equations = [
        build_equation(rf"\langle{root}_{i}|", spectrum.left_eigenvectors(x)[0], axis)
        for i, x in enumerate(eigenvalues, 1)
    ]
    right_equations = [
        build_equation(rf"|{root}_{i}\rangle^\top", spectrum.right_eigenvectors(x)[0].T, axis)
        for i, x in enumerate(eigenvalues, 1)
    ]
    if vectors := typesetter.typeset_equations(
        *left_equations, *right_equations, max_rows=2 * len(eigenvalues) + 4
    ):
        yield build_paragraph(
            r"Each is simple, so "
            r"$W_\lambda = |\lambda\rangle\langle\lambda| / \langle\lambda|\lambda\rangle$. "
            "For generic parameters the eigenvectors are"
        )
        yield vectors
