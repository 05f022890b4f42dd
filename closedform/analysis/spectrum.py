"""`spectrum`: the spectral decomposition of a model's W, or of any square matrix over Q(θ)."""

import os
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import sympy
lazy import numpy as np

from closedform.algorithms.msp_matrices.decomposition import SpectralDecomposition
from closedform.analysis.mixed_states import msp
from closedform.analysis.spectrum_formatting import SpectrumFormatter
from closedform.engine.arguments import ModelLike, resolve_model, resolve_quantity
from closedform.engine.dispatch import solve_request
from closedform.errors import ModelError, require_applicable
from closedform.model.matrices import is_matrix_literal, parse_square_matrix
from closedform.model.model import Model
from closedform.model.points import parse_point_values
from closedform.quantities.metadata import Aggregation
from closedform.quantities.quantity import get_measure_quantity
from closedform.quantities.request import FORMULA_KINDS, Request
from closedform.representations.domain import Point
from closedform.results.formula import Formula, PickleReduction

type MatrixLike = str | Sequence[Sequence[str | float | sympy.Expr]] | sympy.MatrixBase | np.ndarray


class Spectrum(SpectralDecomposition):
    """The eigenvalues and spectral operators of a matrix W (Riechers 2023, Eqs. 18-21).

    `spectrum` returns it. Each member is computed on first use. The argument ``lam`` is a key of
    ``eigenvalues``, or an equal number, text or SymPy expression; any other value raises `ModelError`.
    """

    def __reduce__(self) -> PickleReduction:
        return spectrum, (self._source, self._point)

    def ephemeral(self, quantity: str = "f_L") -> Formula:
        """Return the contribution of the eigenvalue zero to a quantity (Riechers 2023, Sec. VIII E).

        Parameters
        ----------
        quantity : {"f_L", "h_L"}

        Returns
        -------
        Formula

        Raises
        ------
        ModelError
            If ``quantity`` is another quantity, or the spectrum is not that of a model.
        """
        return self._derive_part(quantity, Aggregation.EPHEMERAL)

    def persistent(self, quantity: str = "f_L") -> Formula:
        """Return the contribution of the nonzero eigenvalues to ``quantity``; see `ephemeral`."""
        return self._derive_part(quantity, Aggregation.PERSISTENT)

    def _derive_part(self, name: str, aggregation: Aggregation) -> Formula:
        if (model := self.model) is None:
            raise ModelError(
                f"{name} is not defined for a matrix without a model.", "Pass a model to spectrum."
            )
        quantity = resolve_quantity(model, name)
        if quantity.aggregation is not Aggregation.INCREMENT:
            raise ModelError(
                f"Only f_L and h_L split into ephemeral and persistent parts, not {quantity.name}."
            )
        part = get_measure_quantity(quantity.measure, aggregation)

        def derive_at(point: Point) -> Formula:
            request = Request(Formula, FORMULA_KINDS, model, part, {**point, **self._point})
            return require_applicable(solve_request(request))

        return replace(
            derive_at({}),
            sizes=model.sizes,
            resolve=lambda point: derive_at(point).expr,
            reduction=(self._derive_part, (name, aggregation)),
        )

    def latex(self) -> str:
        """Return the table of eigenvalues and its conditions, as LaTeX for math mode."""
        return SpectrumFormatter(self, is_latex=True).format_summary()

    def __repr__(self) -> str:
        return SpectrumFormatter(self, is_latex=False).format_summary()

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"


def spectrum(source: ModelLike | MatrixLike, at: Mapping[Any, Any] | None = None) -> Spectrum:
    """Compute the spectral decomposition of a model's transition matrix W, or of any square matrix.

    Parameters
    ----------
    source : Model, str, path-like or matrix
        A model, whose W has its rows in the order of ``msp(model).states``; or a square matrix, as nested
        lists, a NumPy array, a SymPy matrix or text.
    at : mapping, optional
        A point at which to decompose the matrix, where eigenvalues may coincide. By default the
        decomposition is for generic parameters.

    Returns
    -------
    Spectrum

    Raises
    ------
    ModelError
        If the matrix is not square, or the point is invalid.
    NoFormula
        If the model has infinitely many estimation states, or more than the limit.

    Examples
    --------
    >>> decomposition = cf.spectrum([["1 - p", "p"], [1, 0]])
    >>> decomposition.eigenvalues
    {1: 1, -p: 1}
    >>> decomposition.index("-p")
    1
    """
    model = None
    if isinstance(source, Model | str | os.PathLike) and not is_matrix_literal(source):
        model = resolve_model(source)
        rows, domain = msp(model).rows, model.domain
    else:
        rows, domain = parse_square_matrix(source)
    point = parse_point_values({} if at is None else at, domain.symbols)
    if extra_symbols := point.keys() - domain.symbols.values():
        raise ModelError(
            f"The spectrum does not depend on {extra_symbols.pop()}.", "Remove it from the point."
        )
    return Spectrum(rows, domain, model or deepcopy(source), point)
