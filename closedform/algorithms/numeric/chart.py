"""Coordinate charts and Chebyshev interpolation on a box of beliefs that is invariant under the filter."""

from itertools import product

import numpy as np

from closedform.representations.dense import DenseRepresentation, FloatArray

MIN_BOX_WIDTH = 1e-14  # an axis of the box up to this width has a single node
# If both of two states are left at a lower rate, a linear chart converges slowly and a logarithmic one is
# unstable.
STIFF_RATE = 1e-3
STIFF_SMOOTHINGS: tuple[float, ...] = (0.003, 0.03)


def is_stiff(arrays: DenseRepresentation) -> bool:
    """Return whether the model has two states, positive matrices, and only rare transitions."""
    stay_probabilities = arrays.matrices.sum(axis=0).diagonal()
    return (
        len(stay_probabilities) == 2
        and not arrays.has_zero_entries
        and float(stay_probabilities.min()) > 1 - STIFF_RATE
    )


def build_charts(arrays: DenseRepresentation) -> list[Chart]:
    """Return charts from nearly linear (best for noisy symbols) to logarithmic (best near the boundary)."""
    box = _compute_invariant_box(arrays)
    is_interior = bool(np.isfinite(box).all())
    endpoints = _from_log_odds(box, 0)
    smoothings: tuple[float, ...] = (1, 0.03, 0 if is_interior else 1e-3)
    if is_stiff(arrays):
        smoothings = STIFF_SMOOTHINGS
    return [Chart(_to_log_odds(*endpoints, smoothing), smoothing, is_interior) for smoothing in smoothings]


class Chart:
    """Coordinate k is the log odds of state k against the states after it.

    `smoothing` times the sum of the two probabilities is added to each before their ratio is taken.
    """

    def __init__(self, box: FloatArray, smoothing: float, is_interior: bool) -> None:
        self.low, self.high = box
        self.size, self.smoothing, self.is_interior = len(self.low) + 1, smoothing, is_interior

    def get_node_counts(self, order: int) -> list[int]:
        return [order if width > MIN_BOX_WIDTH else 1 for width in self.high - self.low]

    def compute_nodes(self, order: int) -> FloatArray:
        """Return the beliefs [node, state] at Chebyshev points, with the endpoints for boundary layers."""
        sides = zip(self.low, self.high, self.get_node_counts(order), strict=True)
        axes = [low + (high - low) * (1 + _compute_chebyshev_points(count)) / 2 for low, high, count in sides]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        return _to_beliefs(grid.reshape(-1, len(axes)), self.smoothing)

    def compute_interpolation_weights(self, beliefs: FloatArray, order: int) -> FloatArray:
        """Return the weights [belief, node] that interpolate a function from the nodes to `beliefs`."""
        relative_position = (_to_coordinates(beliefs, self.smoothing) - self.low) / np.maximum(
            self.high - self.low, MIN_BOX_WIDTH
        )
        unit_coordinates = np.clip(np.nan_to_num(2 * relative_position - 1), -1, 1)
        first, *others = (
            _compute_barycentric_weights(unit_coordinates[:, k], count)
            for k, count in enumerate(self.get_node_counts(order))
        )
        return (first[:, :, None] * others[0][:, None]).reshape(len(beliefs), -1) if others else first

    def compute_tangent_basis(self, beliefs: FloatArray) -> FloatArray:
        """Return a tangent basis [belief, direction, state]: log ratios, if the box is in the interior."""
        eye = np.eye(self.size)
        if not self.is_interior:
            return np.broadcast_to(eye[:-1] - eye[-1], (len(beliefs), self.size - 1, self.size))
        complements = beliefs @ (1 - eye)  # 1 - belief, without cancellation
        return beliefs[:, :-1, None] * np.where(eye[:-1], complements[:, None], -beliefs[:, None])

    def to_tangent_basis(self, beliefs: FloatArray, changes: FloatArray) -> FloatArray:
        """Return `changes[..., k, state]` in the basis of `compute_tangent_basis`."""
        if not self.is_interior:
            return changes[..., :-1]
        relative = changes / np.where(beliefs > 0, beliefs, 1)[..., None, :]
        return relative[..., :-1] - relative[..., -1:]


def _compute_invariant_box(arrays: DenseRepresentation) -> FloatArray:
    """Return the minimum and maximum log odds. Odds are linear-fractional, so extrema are at corners."""
    size = len(arrays.initial_vector)
    low, high = np.full(size - 1, -np.inf), np.full(size - 1, np.inf)
    for _ in range(30):
        corners = _to_beliefs(np.array(list(product(*zip(low, high, strict=True)))), 0)
        odds = _to_coordinates(
            (np.vstack([corners, arrays.initial_vector]) @ arrays.matrices).reshape(-1, size), 0
        )
        width = high - low
        low, high = np.fmin.reduce(odds), np.fmax.reduce(odds)
        if np.all(high - low >= 0.98 * width):
            break
    # The odds between states with probability 0 in every belief are arbitrary.
    return np.where(np.isnan(low), 0, [low, high])


def _to_coordinates(beliefs: FloatArray, smoothing: float) -> FloatArray:
    tail_sums = np.cumsum(beliefs[:, :0:-1], axis=1)[:, ::-1]
    return _to_log_odds(beliefs[:, :-1], tail_sums, smoothing)


def _to_beliefs(coordinates: FloatArray, smoothing: float) -> FloatArray:
    probability, remainder = _from_log_odds(coordinates, smoothing)
    ones = np.ones((len(coordinates), 1))
    return np.asarray(np.hstack([probability, ones]) * np.hstack([ones, np.cumprod(remainder, axis=1)]))


def _to_log_odds(probability: FloatArray, remainder: FloatArray, smoothing: float) -> FloatArray:
    shift = smoothing * (probability + remainder)
    return np.log((probability + shift) / (remainder + shift))


def _from_log_odds(coordinates: FloatArray, smoothing: float) -> tuple[FloatArray, FloatArray]:
    probability, remainder = (
        (1 + 2 * smoothing) / (1 + np.exp(sign * coordinates)) - smoothing for sign in (-1, 1)
    )
    # On the boundary, the subtraction leaves a rounding error instead of 0.
    threshold = smoothing * MIN_BOX_WIDTH
    return np.where(probability > threshold, probability, 0), np.where(remainder > threshold, remainder, 0)


def _compute_chebyshev_points(count: int) -> FloatArray:
    return np.cos(np.linspace(0, np.pi, count))


def _compute_barycentric_weights(unit_coordinates: FloatArray, count: int) -> FloatArray:
    signs = (-1.0) ** np.arange(count)
    signs[[0, -1]] /= 2
    differences = unit_coordinates[:, None] - _compute_chebyshev_points(count)
    weights = signs / np.where(differences == 0, 1e-100, differences)
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
