"""The predictive subspace of the beliefs, in floating point (Jurgens and Crutchfield 2021, Appendix B)."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from closedform.algorithms.geometry.generic_orbits import LinearAction
from closedform.representations.dense import FloatArray

_EPSILON = float(np.finfo(float).eps)
_RANK_TOLERANCE = 64 * _EPSILON
_INVARIANCE_TOLERANCE = 1e-11


def compute_future_span(matrices: FloatArray) -> FloatArray:
    """Return an orthonormal basis, in columns, of the vectors T(w)|1>."""
    return _compute_invariant_subspace(np.ones(matrices.shape[1]), matrices)


def compute_past_span(matrices: FloatArray, start: FloatArray) -> FloatArray:
    """Return an orthonormal basis, in columns, of the vectors <start|T(w)."""
    return _compute_invariant_subspace(start, matrices.swapaxes(1, 2))


def _compute_numerical_rank(unit_vectors: FloatArray) -> int:
    return int(np.linalg.matrix_rank(unit_vectors, tol=_RANK_TOLERANCE * np.sqrt(len(unit_vectors))))


def _compute_invariant_subspace(initial_vector: FloatArray, matrices: FloatArray) -> FloatArray:
    """Return the smallest invariant subspace containing `initial_vector`; the full space if uncertain.

    Independence is tested on the words' unorthogonalized vectors. They are sums of positive terms, so each is
    accurate to rounding.
    """
    state_count = len(initial_vector)
    accepted_vectors, queue = np.empty((0, state_count)), deque([initial_vector])
    while queue and len(accepted_vectors) < state_count:
        vector = queue.popleft()
        if vector.any():
            vector = vector / vector.max()
            candidate_vectors = np.vstack([accepted_vectors, vector / np.linalg.norm(vector)])
            if _compute_numerical_rank(candidate_vectors) == len(candidate_vectors):
                accepted_vectors = candidate_vectors
                queue.extend(matrices @ vector)
    basis = np.linalg.qr(accepted_vectors.T)[0]
    return (
        basis
        if len(accepted_vectors) < state_count
        and _compute_invariance_residuals(matrices, basis).max() < _INVARIANCE_TOLERANCE
        else np.eye(state_count)
    )


def _compute_invariance_residuals(matrices: FloatArray, basis: FloatArray) -> FloatArray:
    """Return, for each matrix, the relative size of its image outside the span of `basis`."""
    images = matrices @ basis
    residuals = abs(images - basis @ (basis.T @ images)).max(axis=(1, 2))
    return np.asarray(residuals / np.maximum(matrices.max(axis=(1, 2)), 1e-300))


@dataclass(frozen=True, eq=False)
class MixedStateSpace:
    """The span of a model's mixed states, projected to coordinates, and the matrices induced on it."""

    projection: FloatArray  # [state, coordinate]
    action: LinearAction | None  # None if this is the model's full state space
    is_spanning: bool  # whether the mixed states span the full range of the projection

    @property
    def dimension(self) -> int:
        return int(self.projection.shape[1]) - 1


def compute_mixed_state_space(
    matrices: FloatArray, start: FloatArray, is_predictive: bool
) -> MixedStateSpace:
    """Return the span of the mixed states; if `is_predictive`, modulo non-predictive directions."""
    state_count = len(start)
    past_basis = compute_past_span(matrices, start)
    future_basis = compute_future_span(matrices) if is_predictive else np.eye(state_count)
    left_vectors, singular_values, right_vectors = np.linalg.svd(
        past_basis.T @ future_basis, full_matrices=False
    )
    rank = int((singular_values > _INVARIANCE_TOLERANCE).sum())
    if rank == state_count:
        return MixedStateSpace(np.eye(state_count), None, True)
    projection = future_basis @ right_vectors[:rank].T
    lift = (past_basis @ left_vectors[:, :rank] / singular_values[:rank]).T
    residuals = np.maximum(
        _compute_invariance_residuals(matrices, future_basis),
        _compute_invariance_residuals(matrices.swapaxes(1, 2), past_basis),
    )
    error_scales = matrices.max(axis=(1, 2)) * (1 + residuals / _EPSILON) / singular_values[rank - 1]
    action = LinearAction(
        lift @ matrices @ projection, error_scales[:, None, None] * np.ones((rank, rank)), start @ projection
    )
    return MixedStateSpace(projection, action, rank == future_basis.shape[1])
