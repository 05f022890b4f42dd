"""The covariance of an estimate from the Hessian of the log-likelihood, on a face of the domain."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import null_space

from closedform.estimation.likelihood import MeanLogLikelihood
from closedform.estimation.optimizer import ConstrainedOptimizer
from closedform.representations.dense import FloatArray

RELATIVE_STEP = 1e-4  # of the distance to the nearest inactive constraint
RANK_TOLERANCE = 1e-4  # between unit normals of constraints


def compute_observed_covariance(
    objective: MeanLogLikelihood,
    optimizer: ConstrainedOptimizer,
    theta: FloatArray,
    scales: FloatArray,
    active_constraints: Sequence[int],
    fixed_parameters: Sequence[int],
) -> FloatArray:
    """Invert the observed information along the directions that keep the active constraints at zero.

    A parameter that those constraints determine, or that is in `fixed_parameters`, has NaN in its row and
    column. One that the data do not identify has ∞.
    """
    active, size = list(active_constraints), len(theta)
    table = optimizer.evaluate_constraints(theta)
    norms = np.linalg.norm(table[active, 1:] * scales, axis=1, keepdims=True)

    def compute_normals(point: FloatArray) -> FloatArray:
        gradients = optimizer.evaluate_constraints(point)[active, 1:] * scales / norms
        return np.vstack([gradients, np.eye(size)[list(fixed_parameters)], np.zeros(size)])

    def compute_tangent_gradient(point: FloatArray) -> FloatArray:
        # Newton steps return to a curved face, and the projection accounts for its curvature.
        for _ in range(3):
            residuals = (optimizer.evaluate_constraints(point) - table)[active, 0] / norms[:, 0]
            inverse = np.linalg.pinv(compute_normals(point), rtol=RANK_TOLERANCE)
            point = point - scales * (inverse[:, : len(active)] @ residuals)
        gradient = objective(point)[1] * scales
        return np.asarray(gradient - inverse @ compute_normals(point) @ gradient)

    tangents = null_space(compute_normals(theta), rcond=RANK_TOLERANCE)
    inactive = np.delete(table, active, axis=0)
    differences = np.zeros((tangents.shape[1], size))
    for index, direction in enumerate(tangents.T * scales):
        step = RELATIVE_STEP / np.max(np.abs(inactive[:, 1:] @ direction) / inactive[:, 0], initial=1.0)
        backward, forward = (compute_tangent_gradient(theta + sign * step * direction) for sign in (-1, 1))
        differences[index] = (backward - forward) / (2 * step)
    hessian = differences @ tangents * objective.symbol_count
    eigenvalues, eigenvectors = np.linalg.eigh((hessian + hessian.T) / 2)
    directions = tangents @ eigenvectors
    # The optimizer's residual gradient gives a flat ridge a curvature of about 1e-7 per symbol.
    is_informative = eigenvalues > max(1e-4, 2e-7 * objective.symbol_count)
    informative = directions[:, is_informative] * scales[:, None]
    covariance = informative / eigenvalues[is_informative] @ informative.T
    is_unidentified = np.linalg.norm(directions[:, ~is_informative], axis=1) > 1e-3
    is_fixed = np.linalg.norm(tangents, axis=1) < RANK_TOLERANCE
    covariance[is_unidentified, :] = covariance[:, is_unidentified] = np.inf
    covariance[is_fixed, :] = covariance[:, is_fixed] = np.nan
    return np.asarray(covariance)
