"""Edges and states that an orbit visits too few times for the sample variance to reflect them."""

from dataclasses import dataclass

import numpy as np

from closedform.algorithms.geometry.random_streams import Integers
from closedform.representations.dense import FloatArray

_COUNT_SCALE = 4  # an event with expected count c is treated as undersampled with weight exp(-c / 4)
_COMMON_FRACTION = 1 / 16  # of the uniform probability; an event always predicted above it is not rare
_MAX_SURPRISAL = 64
_TINY = 1e-300


@dataclass(frozen=True, eq=False)
class RareEvents:
    """The events are the edges, and the clusters of consecutive visits to each state."""

    frequencies: FloatArray  # [point, event]: occurrences per step
    influences: (
        FloatArray  # [point, event]: the bits by which one occurrence may change a sum along the orbit
    )
    sampling_rates: FloatArray  # [point, event]: occurrences per step, with those of equivalent events

    @classmethod
    def from_chains(
        cls,
        matrices: FloatArray,
        stationary: FloatArray,
        cluster_sizes: FloatArray,
        *,
        use_predictions: bool = True,
    ) -> RareEvents:
        """Find the events. Disabling `use_predictions` is faster, but gives larger error bounds.

        An edge does not count as rare if its symbol and target state are likely after every past.
        """
        point_count, symbol_count, state_count, _ = matrices.shape
        minimum_predictions = np.zeros((point_count, symbol_count, 1, state_count))
        if use_predictions:
            minimum_predictions[:, :, 0] = _compute_minimum_predictions(matrices)
        minimum_state_predictions = minimum_predictions.sum(axis=(1, 2))
        surprisals = -np.log2(np.where(matrices > 0, np.maximum(matrices, minimum_predictions), 1))
        surprisals = 1 + np.minimum(surprisals, _MAX_SURPRISAL).reshape(point_count, -1)
        edge_frequencies = stationary[:, None, :, None] * matrices
        edge_rates = np.maximum(edge_frequencies, minimum_predictions)
        edge_frequencies *= minimum_predictions < _COMMON_FRACTION / (state_count * symbol_count)
        cluster_rates = stationary / cluster_sizes
        cluster_frequencies = cluster_rates * (minimum_state_predictions < _COMMON_FRACTION / state_count)
        return cls(
            np.hstack([edge_frequencies.reshape(point_count, -1), cluster_frequencies]),
            np.hstack([surprisals, cluster_sizes * surprisals.max(axis=1, keepdims=True)]),
            np.hstack([edge_rates.reshape(point_count, -1), cluster_rates]),
        )

    def __getitem__(self, points: Integers) -> RareEvents:
        return RareEvents(self.frequencies[points], self.influences[points], self.sampling_rates[points])

    def estimate_rate_error(self, steps: Integers) -> FloatArray:
        """Return each point's error, in bits per symbol, from events undersampled in `steps` steps."""
        exponents = np.minimum(self.sampling_rates * (steps[:, None] / _COUNT_SCALE), 100)
        contributions = self.frequencies * np.exp(-exponents) * self.influences
        # Many events that are each rare are frequent together, and then act as noise, not as bias.
        deviation = np.sqrt(np.einsum("pe,pe->p", contributions, self.influences) / steps)
        return np.asarray(np.minimum(np.einsum("pe->p", contributions), deviation))

    def estimate_fraction_error(self, orbit_length: int, orbit_count: int) -> FloatArray:
        """Return each point's error in the mean of a value in [0, 1] that one event can change fully."""
        hit_probabilities = -np.expm1(-self.frequencies * orbit_length)
        miss_probabilities = np.exp(-np.minimum(self.sampling_rates * orbit_length * orbit_count, 100))
        return np.asarray(np.minimum((hit_probabilities * miss_probabilities).sum(axis=1), 0.5))


def _compute_minimum_predictions(matrices: FloatArray) -> FloatArray:
    """Return a lower bound, [symbol, to] per point, on P(next symbol, next state | past) over all pasts."""
    totals = matrices.sum(axis=3, keepdims=True)
    beliefs = matrices / np.maximum(totals, _TINY)
    minimum = np.ones(matrices.shape[:3])
    for symbol in range(matrices.shape[1]):
        predictions = np.where(totals[:, symbol, None] > 0, beliefs[:, symbol, None] @ matrices, 1)
        minimum = np.minimum(minimum, predictions.min(axis=2))
    return minimum
