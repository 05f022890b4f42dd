"""Checks that a map which the floating-point kernels treat as singular is singular at the exact point."""

from functools import cache, cached_property
from typing import Any

import flint
import numpy as np
import sympy
from numpy.typing import NDArray
from sympy.polys.matrices import DomainMatrix

from closedform.representations.dense import FloatArray
from closedform.representations.domain import Point
from closedform.sweeps.grid import SweepPlan
from closedform.sweeps.result import PointResults

_RANK_TOLERANCE = 1e-9  # above the kernels' tolerance, so that this rank never exceeds theirs
_MAX_SYMBOLIC_STATES = 4  # symbolic elimination on a larger matrix can take longer than the sweep


def compute_numerical_ranks(matrices: FloatArray) -> NDArray[np.intp]:
    """Return [point, symbol, 2]: each matrix's numerical rank, and the upper bound from its zero entries."""
    is_nonzero = matrices != 0
    upper_bounds = np.minimum(is_nonzero.any(axis=2).sum(axis=2), is_nonzero.any(axis=3).sum(axis=2))
    for axis in (3, 2):
        matrices = matrices / matrices.max(axis=axis, keepdims=True).clip(1e-300)
    ranks = (np.linalg.svd(matrices, compute_uv=False) > _RANK_TOLERANCE).sum(axis=2)
    return np.stack([ranks, upper_bounds], axis=2)


class RankValidator:
    def __init__(self, plan: SweepPlan) -> None:
        self._plan = plan
        self._exact_ranks: dict[int, list[int] | None] = {}

    def drop_unconfirmed(self, result: PointResults) -> PointResults:
        """Keep the points whose numerical ranks are exact. The others stay pending, for `evaluate`."""
        if result.ranks is None or not len(result.points):
            return result
        ranks, upper_bounds = np.moveaxis(result.ranks, 2, 0)
        is_confirmed = (ranks == upper_bounds).all(axis=1)
        if not is_confirmed.all():
            is_confirmed = (ranks == np.minimum(upper_bounds, self._generic_ranks)).all(axis=1)
        coordinates = self._plan.get_coordinates(result.points)
        for index in np.flatnonzero(~is_confirmed).tolist():
            if (grid_index := int(result.points[index])) not in self._exact_ranks:
                point = {symbol: coordinate.get_exact(index) for symbol, coordinate in coordinates.items()}
                self._exact_ranks[grid_index] = self._compute_exact_ranks(point)
            is_confirmed[index] = self._exact_ranks[grid_index] == ranks[index].tolist()
        points, values, errors = (x[is_confirmed] for x in (result.points, result.values, result.errors))
        return PointResults(result.quantity, points, result.outcome, values, errors)

    @cached_property
    def _generic_ranks(self) -> list[int]:
        """For each symbol, the rank over the field of the parameters, which no point exceeds."""
        model = self._plan.model
        ranks = []
        for entries in self._entries:
            matrix = sympy.zeros(len(model.states))
            for position, probability in entries.items():
                matrix[position] = probability
            ranks.append(
                DomainMatrix.from_Matrix(matrix).to_field().rank()
                if len(model.states) <= _MAX_SYMBOLIC_STATES
                and all(x.is_rational_function() for x in entries.values())
                else len(model.states)
            )
        return ranks

    @cached_property
    def _entries(self) -> list[dict[tuple[int, int], Any]]:
        """For each symbol, its matrix's non-zero entries by row and column."""
        model = self._plan.model
        entries: dict[str, dict[tuple[int, int], Any]] = {symbol: {} for symbol in model.alphabet}
        for source, symbol, target, probability in model.edges:
            entries[symbol][model.states.index(source), model.states.index(target)] = probability
        return [*entries.values()]

    def _compute_exact_ranks(self, point: Point) -> list[int] | None:
        """Return each symbol's exact rank at `point`, or None if a probability is irrational."""
        substitute = cache(lambda probability: probability.xreplace(point))
        state_count, ranks = len(self._plan.model.states), []
        for entries in self._entries:
            matrix = flint.fmpq_mat(state_count, state_count)
            for position, probability in entries.items():
                if not (value := substitute(probability)).is_Rational:
                    return None
                matrix[position] = flint.fmpq(value.p, value.q)
            ranks.append(matrix.rank())
        return ranks
