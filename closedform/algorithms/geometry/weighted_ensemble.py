"""Weighted-ensemble sampling of the mixed states, for models with rare edges or states.

Each step branches every particle on every symbol, with its exact probability, and then resamples within bins.
Every occupied bin keeps its total weight and at least one particle, so averages are unbiased and a transition
of probability 1e-9 is followed at every step.
"""

from math import log2, sqrt

import numpy as np

from closedform.algorithms.geometry.generic_orbits import FrameBatch, LinearAction
from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.random_streams import ORBIT_COUNT, Integers, Streams, draw_uniform
from closedform.representations.dense import FloatArray

MAX_STATES = 32
_BELIEF_BITS, _BELIEF_LEVELS = 2, 20  # the width of a bin in log2 of a belief's entry, and the bin count
_WEIGHT_BITS, _WEIGHT_LEVELS = 5, 10  # the same for a particle's weight
_EXTRA_PARTICLES = 16  # a bin of weight w gets 1 + 16 sqrt(w) particles


class WeightedEnsemble:
    """`ORBIT_COUNT` independent replicas of one model's ensemble, stored consecutively in flat arrays.

    Even replicas start from the stationary belief, and odd replicas from known states. At every step the
    expected entropy of the former is an upper bound on h, and that of the latter is a lower bound.
    """

    def __init__(
        self,
        matrices: FloatArray,
        stationary: FloatArray,
        action: LinearAction,
        frames: FloatArray,
        rank: int,
        streams: Streams,
    ) -> None:
        self._matrices, self._streams = np.ascontiguousarray(matrices), streams
        self._inverse_stationary = np.where(stationary > 0, 1 / np.maximum(stationary, 1e-300), 0)
        support = np.flatnonzero(stationary)
        counts = np.tile([1, len(support)], ORBIT_COUNT // 2)
        self._offsets = np.append(0, np.cumsum(counts))
        self._beliefs = np.tile(
            np.vstack([stationary, np.eye(len(stationary))[support]]), (ORBIT_COUNT // 2, 1)
        )
        self._weights = np.tile(np.append(1.0, stationary[support]), ORBIT_COUNT // 2)
        self._frames = FrameBatch(action, np.repeat(frames, counts, axis=0), rank)
        self._bin_indices = np.full(len(stationary) ** 2 * _BELIEF_LEVELS * _WEIGHT_LEVELS, -1)
        # Weights far below the rarest edge's frequency come from coincidences of rare events.
        frequencies = stationary[:, None] * matrices
        self._minimum_weight = max(float(frequencies[frequencies > 0].min()) / 1024, 1e-14)
        self.particle_steps = 0

    def advance(self, steps: int, max_particle_steps: int) -> tuple[FloatArray, FloatArray] | None:
        """Return the mean rates, [rate, replica], and their rounding errors, [rate].

        Exponents beyond the frames' rank are NaN. Return None if `max_particle_steps` is exceeded.
        """
        dimension = self._frames.dimension
        entropies, growth, rounding_errors = (
            np.zeros(ORBIT_COUNT),
            np.zeros((dimension, ORBIT_COUNT)),
            np.zeros(dimension),
        )
        for _ in range(steps):
            self._beliefs, self._weights, parents, symbols = _branch_and_resample(
                self._matrices,
                self._inverse_stationary,
                self._beliefs,
                self._weights,
                self._offsets,
                self._minimum_weight,
                self._bin_indices,
                self._streams,
                entropies,
            )
            self._frames.advance(parents, symbols, self._weights, self._offsets, growth, rounding_errors)
            self.particle_steps += len(parents)
            if self.particle_steps > max_particle_steps:
                return None
        rates = np.vstack([entropies, growth[1:] - growth[0]]) / steps
        rates[max(self._frames.rank, 1) :] = np.nan
        return rates, rounding_errors / steps


@compile_kernel
def _compute_bin_key(
    belief: FloatArray, weight: float, inverse_stationary: FloatArray, minimum_weight: float
) -> int:
    """Bin by the likeliest state, the most overrepresented other state, its probability, and the weight."""
    likeliest_state = 0
    for state in range(len(belief)):
        if belief[state] > belief[likeliest_state]:
            likeliest_state = state
    if weight < minimum_weight:
        return (likeliest_state * len(belief) + likeliest_state + 1) * _BELIEF_LEVELS * _WEIGHT_LEVELS - 1
    overrepresented_state, largest_ratio = likeliest_state, 0.0
    for state in range(len(belief)):
        if state != likeliest_state and belief[state] * inverse_stationary[state] > largest_ratio:
            overrepresented_state, largest_ratio = state, belief[state] * inverse_stationary[state]
    belief_level = min(int(-log2(belief[overrepresented_state]) / _BELIEF_BITS), _BELIEF_LEVELS - 1)
    weight_level = min(int(-log2(weight) / _WEIGHT_BITS), _WEIGHT_LEVELS - 1)
    return (
        (likeliest_state * len(belief) + overrepresented_state) * _BELIEF_LEVELS + belief_level
    ) * _WEIGHT_LEVELS + weight_level


@compile_kernel
def _branch_and_resample(
    matrices: FloatArray,
    inverse_stationary: FloatArray,
    beliefs: FloatArray,
    weights: FloatArray,
    offsets: Integers,
    minimum_weight: float,
    bin_indices: Integers,
    streams: Streams,
    entropies: FloatArray,
) -> tuple[FloatArray, FloatArray, Integers, Integers]:
    """Return the new particles' beliefs, weights, parents and symbols. Update `offsets` and `entropies`."""
    symbol_count, state_count = matrices.shape[0], matrices.shape[1]
    capacity = len(weights) * symbol_count
    children, child_weights = np.empty((capacity, state_count)), np.empty(capacity)
    child_bins, child_parents = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    child_symbols, bin_keys = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    bin_weights, bin_replicas = np.empty(capacity), np.empty(capacity, np.int64)
    child_count = bin_count = 0
    for replica in range(ORBIT_COUNT):
        first_bin = bin_count
        for symbol in range(symbol_count):
            for parent in range(offsets[replica], offsets[replica + 1]):
                probability = 0.0
                for j in range(state_count):
                    entry = 0.0
                    for i in range(state_count):
                        entry += beliefs[parent, i] * matrices[symbol, i, j]
                    children[child_count, j] = entry
                    probability += entry
                weight = weights[parent] * probability
                if weight < 1e-280:
                    continue
                entropies[replica] -= weight * log2(probability)
                for j in range(state_count):
                    children[child_count, j] /= probability
                key = _compute_bin_key(children[child_count], weight, inverse_stationary, minimum_weight)
                if bin_indices[key] < 0:
                    bin_indices[key], bin_keys[bin_count] = bin_count, key
                    bin_weights[bin_count], bin_replicas[bin_count] = 0.0, replica
                    bin_count += 1
                bin_weights[bin_indices[key]] += weight
                child_weights[child_count], child_bins[child_count] = weight, bin_indices[key]
                child_parents[child_count], child_symbols[child_count] = parent, symbol
                child_count += 1
        for index in range(first_bin, bin_count):
            bin_indices[bin_keys[index]] = -1

    # Systematic resampling: a bin selects a child each time its cumulative weight passes its threshold.
    thresholds, remaining = np.empty(bin_count), np.empty(bin_count, np.int64)
    total = 0
    for index in range(bin_count):
        remaining[index] = 1 + int(_EXTRA_PARTICLES * sqrt(bin_weights[index]))
        bin_weights[index] /= remaining[index]
        thresholds[index] = draw_uniform(streams, bin_replicas[index]) * bin_weights[index]
        total += remaining[index]
    new_beliefs, new_weights = np.empty((total, state_count)), np.empty(total)
    parents, symbols = np.empty(total, np.int64), np.empty(total, np.int64)
    count = 0
    for child in range(child_count):
        index = child_bins[child]
        thresholds[index] -= child_weights[child]
        while thresholds[index] < 0 and remaining[index] > 0:
            thresholds[index] += bin_weights[index]
            remaining[index] -= 1
            for j in range(state_count):
                new_beliefs[count, j] = children[child, j]
            new_weights[count] = bin_weights[index]
            parents[count], symbols[count] = child_parents[child], child_symbols[child]
            count += 1
        offsets[bin_replicas[index] + 1] = count
    return new_beliefs[:count], new_weights[:count], parents[:count], symbols[:count]
