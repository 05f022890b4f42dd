"""The Bayesian filter update with gradients, vectorized over beliefs."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from closedform.quantities.measures.shannon import SHANNON
from closedform.representations.dense import DenseRepresentation, FloatArray


class BeliefUpdate(NamedTuple):
    """The result of `update_beliefs`. The belief after a symbol of probability 0 is zero."""

    probabilities: FloatArray  # [symbol, belief]
    probability_gradients: FloatArray  # [symbol, belief, parameter]
    beliefs: FloatArray  # [symbol, belief, state]
    gradients: FloatArray  # [symbol, belief, parameter, state]


def update_beliefs(
    matrices: FloatArray, matrix_gradients: FloatArray, beliefs: FloatArray, gradients: FloatArray
) -> BeliefUpdate:
    """Update `beliefs[belief, state]` and their `gradients[belief, parameter, state]` by each symbol."""
    joint = beliefs @ matrices
    derivatives = (gradients.reshape(-1, beliefs.shape[1]) @ matrices).reshape(
        len(matrices), *gradients.shape
    )
    derivatives += (beliefs @ matrix_gradients).transpose(1, 2, 0, 3)
    ones = np.ones(beliefs.shape[1])
    P, dP = joint @ ones, derivatives @ ones
    scale = compute_reciprocal(P)[..., None]
    updated = joint * scale
    return BeliefUpdate(
        P, dP, updated, (derivatives - dP[..., None] * updated[:, :, None]) * scale[..., None]
    )


def compute_reciprocal(probabilities: FloatArray) -> FloatArray:
    """Return 1 / `probabilities`, with 0 where a probability is 0."""
    return np.asarray(np.divide(1, probabilities, out=np.zeros_like(probabilities), where=probabilities > 0))


def compute_entropy(probabilities: FloatArray) -> FloatArray:
    """Return the entropy in bits of the distributions along the first axis."""
    ((terms,),) = SHANNON.compute_outcome_term([probabilities], lambda P: np.log2(np.where(P > 0, P, 1)))
    return np.asarray(terms.sum(axis=0))


def compute_fisher_information(weights: FloatArray, gradients: FloatArray) -> FloatArray:
    """Return the sum over outcomes of weight (∂m P)(∂n P), for `gradients[outcome..., parameter]`.

    This is the sum of `FISHER.compute_outcome_term` as one matrix product, without an array for each entry.
    """
    flat = gradients.reshape(-1, gradients.shape[-1])
    return (flat.T * weights.ravel()) @ flat


def remove_gradients(arrays: DenseRepresentation) -> DenseRepresentation:
    """Return `arrays` with no parameters, so that the algorithms compute entropy, not Fisher information."""
    return replace(arrays, gradients=arrays.gradients[:0], initial_gradients=arrays.initial_gradients[:0])


def is_boundary_point(arrays: DenseRepresentation) -> bool:
    """Return whether some probability is 0 and has a nonzero derivative."""
    return bool(
        arrays.gradients[:, arrays.matrices == 0].any()
        or arrays.initial_gradients[:, arrays.initial_vector == 0].any()
    )
