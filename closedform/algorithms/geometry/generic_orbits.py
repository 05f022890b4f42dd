"""Scalar orbit kernels for any model, with a frame that Gaussian elimination keeps independent.

Elimination, unlike Gram-Schmidt, preserves the relative accuracy of each component. This distinguishes a
vector that cancels to within rounding, whose exponent is -inf, from one that is only small.
"""

from contextlib import suppress
from dataclasses import dataclass
from math import log2

import numpy as np
from numpy.typing import NDArray

from closedform.algorithms.geometry.kernel_cache import compile_inline, compile_kernel
from closedform.algorithms.geometry.random_streams import ORBIT_COUNT, Integers, Streams, draw_uniform
from closedform.representations.dense import FloatArray

_EPSILON = float(np.finfo(float).eps)
_CANCELLATION_TOLERANCE = 128 * _EPSILON
_PROBE_STEPS = 16  # for each state, in each orbit


@dataclass(frozen=True, eq=False)
class LinearAction:
    """The matrices that act on the frame: the model's matrices, or those induced on a derived space."""

    matrices: FloatArray  # [symbol, from, to]
    error_scales: FloatArray  # each entry's rounding error, in units of the machine epsilon
    start: FloatArray  # a belief, in this space's coordinates


def is_invertible(action: LinearAction) -> bool:
    """Return whether every nonzero matrix has full rank, up to the rounding of its entries."""
    return _compute_minimum_rank(action, action.error_scales.max(axis=(1, 2)) > 0) == len(action.start)


def _compute_minimum_rank(action: LinearAction, symbol_mask: NDArray[np.bool_]) -> int:
    return min(
        map(
            _compute_numerical_rank,
            action.matrices[symbol_mask],
            action.error_scales[symbol_mask],
            strict=True,
        )
    )


def _compute_numerical_rank(matrix: FloatArray, error_scales: FloatArray) -> int:
    """Return the rank up to rounding, independently of the scales of the rows and columns."""
    for axis in (1, 0):
        scales = error_scales.max(axis=axis, keepdims=True).clip(1e-300)
        matrix, error_scales = matrix / scales, error_scales / scales
    rank = int(np.linalg.matrix_rank(matrix, tol=_CANCELLATION_TOLERANCE))
    # Scaling fails for small entries next to zeros, so test the componentwise condition number.
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        if (
            rank < len(matrix)
            and _compute_spectral_radius(abs(np.linalg.inv(matrix)) @ error_scales) * _CANCELLATION_TOLERANCE
            < 1e-3
        ):
            return len(matrix)
    return rank


def _compute_spectral_radius(matrix: FloatArray) -> float:
    return float(abs(np.linalg.eigvals(matrix)).max())


class GenericOrbits:
    """`ORBIT_COUNT` orbits for each point. `frames` is [orbit, vector, coordinate]."""

    def __init__(
        self,
        matrices: FloatArray,
        starts: FloatArray,
        frames: FloatArray,
        streams: Streams,
        actions: list[LinearAction],
    ) -> None:
        point_count, dimension = len(matrices), frames.shape[1]
        self._matrices, self._actions = np.ascontiguousarray(matrices), actions
        is_emitted = np.einsum("pi,pxij->px", starts > 0, matrices) > 0
        self._ranks = np.array(list(map(_compute_minimum_rank, actions, is_emitted, strict=True)))
        self._tolerances = np.where(self._ranks < dimension, _CANCELLATION_TOLERANCE, 0.0)
        self._frames = np.tile(frames, (point_count, 1, 1, 1))
        self._frames[:, :, 0] = np.array([action.start for action in actions])[:, None]
        self.beliefs = np.repeat(starts[:, None], ORBIT_COUNT, axis=1)
        self.streams = streams
        self._probe_ranks()

    def _probe_ranks(self) -> None:
        """Sample symbols uniformly: a rank-reducing word makes exponents -inf, however rare it is."""
        beliefs, frames = self.beliefs.copy(), self._frames.copy()
        self._run_kernel(
            np.sign(self._tolerances).astype(np.int64) * _PROBE_STEPS * frames.shape[2], sample_uniformly=True
        )
        self.beliefs, self._frames = beliefs, frames

    def advance(self, steps: Integers) -> tuple[FloatArray, FloatArray]:
        """See `closedform.algorithms.geometry.rates.Orbits`."""
        initial_log_heights = self._compute_log_heights()
        sums, rounding_errors = self._run_kernel(steps, sample_uniformly=False)
        growth = sums[:, 1:] + (self._compute_log_heights() - initial_log_heights)
        growth -= growth[:, :1].copy()
        growth[:, 0] = sums[:, 0]
        is_collapsed = np.arange(growth.shape[1]) >= np.maximum(self._ranks, 1)[:, None]
        growth[is_collapsed], rounding_errors[is_collapsed] = -np.inf, 0
        return growth, rounding_errors

    def _compute_log_heights(self) -> FloatArray:
        """Return the terms that convert the pivots' product to a Euclidean volume, of lower variance."""
        heights = abs(np.linalg.qr(self._frames.swapaxes(2, 3)).R.diagonal(axis1=2, axis2=3))
        return np.asarray(np.log2(np.where(heights > 0, heights, 1)).swapaxes(1, 2))

    def _run_kernel(self, steps: Integers, sample_uniformly: bool) -> tuple[FloatArray, FloatArray]:
        dimension = self._frames.shape[2]
        sums, rounding_errors = (
            np.zeros((len(steps), dimension + 1, ORBIT_COUNT)),
            np.zeros((len(steps), dimension)),
        )
        for i in np.flatnonzero(steps):
            model = self._matrices[i], self._actions[i].matrices, self._actions[i].error_scales
            state = self.beliefs[i], self._frames[i], self.streams[i], sums[i], rounding_errors[i]
            rank, tolerance = self._ranks[i], self._tolerances[i]
            self._ranks[i] = _advance_orbits(*model, *state, rank, tolerance, steps[i], sample_uniformly)
        return sums, rounding_errors


class FrameBatch:
    """One frame for each particle of a weighted ensemble. `frames` is [particle, vector, coordinate]."""

    def __init__(self, action: LinearAction, frames: FloatArray, rank: int) -> None:
        self._action, self._frames = action, frames
        self._frames[:, 0] = action.start
        self.dimension, self.rank = len(action.start), rank
        self._tolerance = _CANCELLATION_TOLERANCE if rank < self.dimension else 0.0

    def advance(
        self,
        parents: Integers,
        symbols: Integers,
        weights: FloatArray,
        offsets: Integers,
        growth: FloatArray,
        rounding_errors: FloatArray,
    ) -> None:
        """Map each parent's frame by its symbol. Add weighted log pivots to `growth`, [vector, replica]."""
        matrices, error_scales = self._action.matrices, self._action.error_scales
        arguments = self._frames, parents, symbols, weights, offsets, growth, rounding_errors
        self._frames, self.rank = _advance_batch(
            matrices, error_scales, *arguments, self.rank, self._tolerance
        )


@compile_inline
def _multiply_frame(
    frame: FloatArray,
    rank: int,
    action: FloatArray,
    action_error_scales: FloatArray,
    symbol: int,
    error_scales: FloatArray,
    product: FloatArray,
) -> None:
    """Multiply the first `rank` vectors in place, and write their rounding bounds to `error_scales`."""
    dimension = frame.shape[1]
    for k in range(rank):
        for j in range(dimension):
            product[j] = error_scales[k, j] = 0.0
        for i in range(dimension):
            component = frame[k, i]
            if component != 0:
                for j in range(dimension):
                    product[j] += component * action[symbol, i, j]
                    error_scales[k, j] += abs(component) * action_error_scales[symbol, i, j]
        for j in range(dimension):
            frame[k, j] = product[j]


@compile_kernel
def _reduce_to_echelon_form(
    frame: FloatArray, error_scales: FloatArray, rank: int, tolerance: float, pivots: FloatArray
) -> int:
    """Reduce the first `rank` vectors to echelon form with unit pivots, and return the new rank.

    Vectors that cancel are removed. `error_scales` bounds each component's rounding error. The rows of
    `pivots` receive each pivot's column, magnitude and relative error.
    """
    pivot_count, dimension = 0, frame.shape[1]
    for k in range(rank):
        for i in range(pivot_count):
            column = int(pivots[0, i])
            factor, factor_error = frame[k, column], error_scales[k, column]
            for j in range(dimension):
                frame[k, j] -= factor * frame[i, j]
                error_scales[k, j] = max(
                    error_scales[k, j], abs(factor) * error_scales[i, j], factor_error * abs(frame[i, j])
                )
            frame[k, column] = error_scales[k, column] = 0.0
        column, max_magnitude = 0, 0.0
        for j in range(dimension):
            if abs(frame[k, j]) > max_magnitude and abs(frame[k, j]) > tolerance * error_scales[k, j]:
                column, max_magnitude = j, abs(frame[k, j])
        if max_magnitude > 0:
            pivots[0, pivot_count], pivots[1, pivot_count], pivots[2, pivot_count] = (
                column,
                max_magnitude,
                error_scales[k, column] / max_magnitude,
            )
            pivot = frame[k, column]
            for j in range(dimension):
                is_cancelled = abs(frame[k, j]) <= tolerance * error_scales[k, j]
                frame[pivot_count, j] = 0.0 if is_cancelled else frame[k, j] / pivot
                # A worst-case bound doubles with each vector, and would classify large frames as singular.
                error_scales[pivot_count, j] = (
                    0.0 if is_cancelled else error_scales[k, j] / max_magnitude / (pivot_count + 1)
                )
            pivot_count += 1
    return pivot_count


@compile_kernel
def _advance_orbits(
    matrices: FloatArray,
    action: FloatArray,
    action_error_scales: FloatArray,
    beliefs: FloatArray,
    frames: FloatArray,
    streams: Streams,
    sums: FloatArray,
    rounding_errors: FloatArray,
    rank: int,
    tolerance: float,
    steps: int,
    sample_uniformly: bool,
) -> int:
    """Accumulate each orbit's entropies and log pivots in `sums`. Return the frames' minimum rank."""
    symbol_count, state_count, dimension = matrices.shape[0], matrices.shape[1], action.shape[1]
    emissions, cumulative_weights, image = (
        np.zeros((symbol_count, state_count)),
        np.zeros(symbol_count),
        np.zeros(state_count),
    )
    product, error_scales, pivots = (
        np.zeros(dimension),
        np.zeros((dimension, dimension)),
        np.zeros((3, dimension)),
    )
    for x in range(symbol_count):
        for i in range(state_count):
            for j in range(state_count):
                emissions[x, i] += matrices[x, i, j]
    for orbit in range(ORBIT_COUNT):
        belief, frame = beliefs[orbit], frames[orbit]
        for _ in range(steps):
            total = 0.0
            for x in range(symbol_count):
                probability = 0.0
                for i in range(state_count):
                    probability += belief[i] * emissions[x, i]
                if probability > 0:
                    sums[0, orbit] -= probability * log2(probability)
                total += (probability > 1e-290) if sample_uniformly else probability
                cumulative_weights[x] = total
            threshold, symbol = draw_uniform(streams, orbit) * total, 0
            for x in range(symbol_count - 1):
                symbol += threshold >= cumulative_weights[x]
            total = 0.0
            for j in range(state_count):
                weight = 0.0
                for i in range(state_count):
                    weight += belief[i] * matrices[symbol, i, j]
                image[j] = weight
                total += weight
            for j in range(state_count):
                belief[j] = image[j] / total
            _multiply_frame(frame, rank, action, action_error_scales, symbol, error_scales, product)
            rank = _reduce_to_echelon_form(frame, error_scales, rank, tolerance, pivots)
            for k in range(rank):
                sums[k + 1, orbit] += log2(pivots[1, k])
                rounding_errors[k] += pivots[2, k] * (_EPSILON / ORBIT_COUNT)
    return rank


@compile_kernel
def _advance_batch(
    action: FloatArray,
    action_error_scales: FloatArray,
    frames: FloatArray,
    parents: Integers,
    symbols: Integers,
    weights: FloatArray,
    offsets: Integers,
    growth: FloatArray,
    rounding_errors: FloatArray,
    rank: int,
    tolerance: float,
) -> tuple[FloatArray, int]:
    dimension = frames.shape[1]
    children = np.empty((len(parents), dimension, dimension))
    product, error_scales, pivots = (
        np.zeros(dimension),
        np.zeros((dimension, dimension)),
        np.zeros((3, dimension)),
    )
    for replica in range(ORBIT_COUNT):
        for index in range(offsets[replica], offsets[replica + 1]):
            frame = children[index]
            for k in range(rank):
                for j in range(dimension):
                    frame[k, j] = frames[parents[index], k, j]
            _multiply_frame(frame, rank, action, action_error_scales, symbols[index], error_scales, product)
            rank = _reduce_to_echelon_form(frame, error_scales, rank, tolerance, pivots)
            for k in range(rank):
                growth[k, replica] += weights[index] * log2(pivots[1, k])
                rounding_errors[k] += weights[index] * pivots[2, k] * (_EPSILON / ORBIT_COUNT)
    return children, rank


@compile_kernel
def compute_segment_growth(
    action: FloatArray, action_error_scales: FloatArray, frame: FloatArray, rank: int, word: Integers
) -> FloatArray:
    """Map `frame` by `word`, [segment, step]. Return the summed log pivots, [segment, vector]."""
    dimension = frame.shape[1]
    growth = np.zeros((len(word), rank))
    product, error_scales, pivots = (
        np.zeros(dimension),
        np.zeros((dimension, dimension)),
        np.zeros((3, dimension)),
    )
    for segment in range(len(word)):
        for symbol in word[segment]:
            _multiply_frame(frame, rank, action, action_error_scales, symbol, error_scales, product)
            rank = _reduce_to_echelon_form(frame, error_scales, rank, 0.0, pivots)
            for k in range(rank):
                growth[segment, k] += log2(pivots[1, k])
    return growth
