"""Random models with rare edges and states, and their rates by methods that do not sample."""

import numpy as np
from scipy.sparse import csr_array

from closedform.algorithms.geometry.rates import compute_lyapunov_dimension
from tests.algorithms.geometry.machines import build_product, normalize_rows


def draw_two_state_model(generator):
    """Each transition and emission is rare (1e-3 to 1e-9) with probability 1/3; at least one always is."""
    while True:
        weights = generator.uniform(0.05, 1, size=(3, 2, 2))
        is_rare = generator.random(weights.shape) < 1 / 3
        weights[is_rare] = 10 ** -generator.uniform(3, 9, size=is_rare.sum())
        transitions, emissions = weights[0] / weights[0].sum(axis=1, keepdims=True), weights[1:]
        if generator.random() < 0.5:
            emissions = emissions[:, :1]  # the symbol depends on the target state only
        matrices = transitions * emissions / emissions.sum(axis=0)
        if matrices.min() < 1e-3 and transitions[0, 1] + transitions[1, 0] > 1e-5:
            return matrices


def compute_stationary_distribution(matrices):
    """Use the Markov chain tree theorem, which keeps the relative accuracy of small entries."""
    transitions = matrices.sum(axis=0) * (1 - np.eye(matrices.shape[1]))
    laplacian = np.diag(transitions.sum(axis=1)) - transitions
    minors = [np.delete(np.delete(laplacian, i, axis=0), i, axis=1) for i in range(len(laplacian))]
    weights = np.linalg.det(minors)
    return weights / weights.sum()


def _integrate_entropy_rate(matrices, node_count):
    """Iterate the distribution of the belief on a grid in log odds. Return h and its truncation error."""
    odds = np.exp(np.linspace(-45, 45, node_count))
    beliefs = np.column_stack([np.ones(node_count), odds]) / (1 + odds)[:, None]

    def interpolate(vectors):
        """Split each unnormalized belief between two adjacent nodes, preserving its mean."""
        ratios = np.clip(vectors[:, 1] / np.maximum(vectors[:, 0], 1e-200), odds[0], odds[-1])
        lower = np.clip(np.searchsorted(odds, ratios) - 1, 0, node_count - 2)
        fractions = (ratios - odds[lower]) / (odds[lower + 1] - odds[lower])
        fractions *= (1 + odds[lower + 1]) / (1 + ratios)
        weights = np.append(1 - fractions, fractions) * np.tile(vectors.sum(axis=1), 2)
        indices = np.append(lower, lower + 1), np.tile(np.arange(len(vectors)), 2)
        return csr_array((weights, indices), shape=(node_count, len(vectors)))

    operator = sum(interpolate(beliefs @ matrix) for matrix in matrices)
    probabilities = beliefs @ matrices.sum(axis=2).T
    entropies = -(probabilities * np.log2(probabilities)).sum(axis=1)
    stationary = compute_stationary_distribution(matrices)
    # A stationary start bounds h from above, and a start in known states bounds it from below.
    starts = stationary[None], np.diag(stationary)
    distributions = np.column_stack([interpolate(start).sum(axis=1) for start in starts])
    for _ in range(2000):
        distributions = operator @ distributions
        upper, lower = entropies @ distributions
        if abs(upper - lower) < 1e-13:
            break
    return (upper + lower) / 2, abs(upper - lower) / 2


def compute_two_state_rates(matrices):
    """Return (h, λ) and their errors, with λ = 2 h + Σ P(x) log |det T(x)|."""
    (coarse, _), (entropy_rate, error) = (_integrate_entropy_rate(matrices, count) for count in (2001, 6001))
    symbol_probabilities = matrices.sum(axis=2) @ compute_stationary_distribution(matrices)
    exponent = 2 * entropy_rate + symbol_probabilities @ np.log2(abs(np.linalg.det(matrices)))
    return np.array([entropy_rate, exponent]), (error + abs(entropy_rate - coarse) / 2) * np.array([1, 2])


def draw_two_state_case(generator):
    matrices = draw_two_state_model(generator)
    return matrices, *compute_two_state_rates(matrices)


def draw_product_case(generator):
    """Four states: entropy rates add, and the exponents are those of the factors and their sum."""
    first, first_rates, first_errors = draw_two_state_case(generator)
    second = normalize_rows(generator.uniform(0.05, 1, size=(2, 2, 2)) ** 2)
    second_rates, second_errors = compute_two_state_rates(second)
    total, errors = first_rates + second_rates, first_errors + second_errors
    exponents = sorted([first_rates[1], second_rates[1], total[1]], reverse=True)
    return build_product(first, second), np.array([total[0], *exponents]), errors[[0, 1, 1, 1]]


def draw_unifilar_case(generator):
    """Three states and three symbols, of which one resets the belief, so both exponents are -inf."""
    targets = np.array([[0, 0, 0], [1, 2, 0], generator.integers(3, size=3)])
    weights = generator.uniform(0.05, 1, size=(3, 3))
    is_rare = generator.random((3, 3)) < 0.4
    is_rare[0, 1:], is_rare[1, 0] = False, True
    weights[is_rare] = 10 ** -generator.uniform(3, 9, size=is_rare.sum())
    weights /= weights.sum(axis=0)
    matrices = np.eye(3)[targets] * weights[:, :, None]
    entropy_rate = compute_stationary_distribution(matrices) @ -(weights * np.log2(weights)).sum(axis=0)
    return matrices, np.array([entropy_rate, -np.inf, -np.inf]), np.zeros(3)


def compute_deviations(estimates, rates, rate_errors):
    """Return |estimate - reference| / reported error, for h, each finite exponent and d_lyapunov."""
    values, errors = (np.concatenate([np.ravel(x) for x in part]) for part in zip(*estimates, strict=True))
    dimension, shifted = compute_lyapunov_dimension(np.array([rates, rates + rate_errors]))
    expected, tolerances = np.append(rates, dimension), np.append(rate_errors, shifted - dimension)
    is_finite = np.isfinite(expected)
    assert (values[~is_finite] == -np.inf).all()
    differences = abs(values[is_finite] - expected[is_finite])
    return differences / (np.hypot(errors, tolerances)[is_finite] + 1e-300)
