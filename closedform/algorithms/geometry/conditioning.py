"""Detection of Lyapunov exponents that are discontinuous in the matrix entries.

If all matrices share an invariant subspace, each block has its own exponents. Where a slow hidden chain
reverses their order for a long time, the frame must retain a component far below the rounding error. It
follows the locally larger exponent instead, and the estimated exponents are too far apart.
"""

import numpy as np
from numpy.typing import NDArray

from closedform.algorithms.geometry.generic_orbits import LinearAction, compute_segment_growth
from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.simd_orbits import compute_determinants
from closedform.representations.dense import FloatArray

_MIXING_STEPS = 32
_SEGMENT_COUNT = 16
_PERTURBATION = 1e-6
_TRANSIENT_COUPLING = 1e-15  # the relative weight of added edges into transient states


def compute_slow_fraction(matrices: FloatArray, stationary: FloatArray) -> FloatArray:
    """Return each point's mean total variation distance from `stationary`, 32 steps after a known state."""
    transitions = np.linalg.matrix_power(np.einsum("pxij->pij", matrices), _MIXING_STEPS)
    return np.asarray(np.einsum("pi,pij->p", stationary, abs(transitions - stationary[:, None])) / 2)


def may_be_reducible(matrices: FloatArray) -> NDArray[np.bool_]:
    """Test a necessary condition: with three states, an invariant subspace makes commutators singular."""
    if matrices.shape[2] != 3:
        return np.ones(len(matrices), bool)
    coefficients = np.random.default_rng(0).random((3, matrices.shape[1]))
    first, second, third = np.einsum("kx,pxij->kpij", coefficients, matrices)
    forward, backward = first @ second @ third, second @ third @ first
    values, magnitudes = compute_determinants(np.stack([forward - backward, forward + backward], axis=1))
    return np.asarray(abs(values[:, 0]) <= 1e-14 * magnitudes[:, 1])


def estimate_unstable_spread(
    matrices: FloatArray,
    stationary: FloatArray,
    relaxation_time: float,
    action: LinearAction | None,
    rank: int,
) -> float:
    """Bound the local difference between exponents whose order reverses; return 0 if well-conditioned.

    Compare the growth of a frame under the matrices and under perturbed ones, along one word that visits the
    metastable sets of states in turn.
    """
    generator = np.random.default_rng(0)
    segment_length = int(np.clip(2 * relaxation_time, 64, 8192))
    uniforms = generator.random((_SEGMENT_COUNT, segment_length))
    word = _sample_switching_word(np.ascontiguousarray(matrices), int(stationary.argmax()), uniforms)
    original = action or LinearAction(matrices, matrices, np.ones(len(stationary)))
    perturbed = original.matrices * (1 + _PERTURBATION * generator.normal(size=original.matrices.shape))
    if action is None:
        perturbed += _TRANSIENT_COUPLING * matrices.sum(axis=2, keepdims=True) * (stationary == 0)
    frame = generator.normal(size=original.matrices.shape[1:])
    frame[0] = original.start
    growth, perturbed_growth = (
        compute_segment_growth(np.ascontiguousarray(entries), original.error_scales, frame.copy(), rank, word)
        for entries in (original.matrices, perturbed)
    )
    # The margin allows for a different choice of pivots, which changes a log volume slightly.
    if abs((growth - perturbed_growth).cumsum(axis=1)).max() <= 1 + rank:
        return 0.0
    return float(np.ptp(growth, axis=1).max() / segment_length)


@compile_kernel
def _sample_switching_word(matrices: FloatArray, state: int, uniforms: FloatArray) -> NDArray[np.int64]:
    """Follow the hidden chain. In the first steps of each segment, all possible edges are equally likely."""
    symbol_count, state_count = matrices.shape[0], matrices.shape[1]
    word = np.zeros(uniforms.shape, np.int64)
    for segment in range(uniforms.shape[0]):
        for step in range(uniforms.shape[1]):
            is_uniform, source, threshold = step < state_count, state, uniforms[segment, step]
            if is_uniform:
                threshold *= np.count_nonzero(matrices[:, source])
            for symbol in range(symbol_count):
                for target in range(state_count):
                    if threshold >= 0 and matrices[symbol, source, target] > 0:
                        threshold -= 1.0 if is_uniform else matrices[symbol, source, target]
                        word[segment, step], state = symbol, target
    return word
