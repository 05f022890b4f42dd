"""The baseline for the sweep of Jurgens and Crutchfield 2021: a plain numba loop with Gram-Schmidt."""

import numpy as np
from numba import njit

from closedform.algorithms.geometry.rates import compute_lyapunov_dimension

BURN_IN = 500


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _simulate_rates(matrices, steps, seed):
    """h and the exponents, in bits, as [point, rate], from one orbit of each [symbol, from, to]."""
    points, symbols, states, _ = matrices.shape
    np.random.seed(seed)
    rates = np.zeros((points, states))
    probabilities, image, tangent_image = np.empty(symbols), np.empty(states), np.empty(states)
    for point in range(points):
        T = matrices[point]
        emissions = T.sum(axis=2)
        belief = np.full(states, 1 / states)
        frame = np.random.randn(states - 1, states)
        for k in range(states - 1):
            frame[k] -= frame[k].mean()
        for t in range(-BURN_IN, steps):
            for x in range(symbols):
                probabilities[x] = 0.0
                for i in range(states):
                    probabilities[x] += belief[i] * emissions[x, i]
                if t >= 0 and probabilities[x] > 0:
                    rates[point, 0] -= probabilities[x] * np.log2(probabilities[x])
            x, remaining_probability = 0, np.random.random() - probabilities[0]
            while remaining_probability >= 0 and x < symbols - 1:
                x += 1
                remaining_probability -= probabilities[x]
            scale = 1 / probabilities[x]
            for j in range(states):
                image[j] = 0.0
                for i in range(states):
                    image[j] += belief[i] * T[x, i, j] * scale
            for k in range(states - 1):
                total = 0.0
                for j in range(states):
                    tangent_image[j] = 0.0
                    for i in range(states):
                        tangent_image[j] += frame[k, i] * T[x, i, j] * scale
                    total += tangent_image[j]
                for j in range(states):
                    tangent_image[j] -= total * image[j]
                for earlier in range(k):
                    projection = 0.0
                    for j in range(states):
                        projection += tangent_image[j] * frame[earlier, j]
                    for j in range(states):
                        tangent_image[j] -= projection * frame[earlier, j]
                length = 0.0
                for j in range(states):
                    length += tangent_image[j] ** 2
                length = np.sqrt(length)
                for j in range(states):
                    frame[k, j] = tangent_image[j] / length
                if t >= 0:
                    rates[point, k + 1] += np.log2(length)
            for j in range(states):
                belief[j] = image[j]
    return rates / steps


def sample_mess3_matrices(points):
    """Eq. 16 at random interior points of the 500 x 500 grid."""
    random = np.random.default_rng(0)
    alpha, x = (random.choice(np.linspace(0, end, 500)[1:-1], (points, 1, 1)) for end in (1, 0.5))
    is_diagonal = np.eye(3, dtype=bool)
    return (
        np.where(is_diagonal, 1 - 2 * x, x)[:, None]
        * np.where(is_diagonal, alpha, (1 - alpha) / 2)[:, :, None]
    )


def estimate_baseline_rates(matrices, steps, seed):
    rates = _simulate_rates(matrices, steps, seed)
    rates[:, 1:] = -np.sort(-rates[:, 1:])
    return np.column_stack([rates, compute_lyapunov_dimension(rates)])
