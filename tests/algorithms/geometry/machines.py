"""The machines of Jurgens and Crutchfield 2021, and others, as arrays."""

import tomllib
from pathlib import Path

import numpy as np

from closedform.representations.dense import DenseRepresentation


def build_arrays(matrices, start=None):
    matrices = np.array(matrices, float)
    state_count = matrices.shape[1]
    start = np.full(state_count, 1 / state_count) if start is None else np.array(start, float)
    return DenseRepresentation(
        matrices, np.zeros((0, *matrices.shape)), start, np.zeros((0, state_count)), False
    )


def normalize_rows(matrices):
    return matrices / matrices.sum(axis=(0, 2))[:, None]


def draw_dense_model(seed, state_count, symbol_count):
    return normalize_rows(
        np.random.default_rng(seed).exponential(size=(symbol_count, state_count, state_count)) ** 2
    )


def build_mess3(alpha, x):
    """Eq. 16."""
    is_diagonal = np.eye(3, dtype=bool)
    return np.where(is_diagonal, 1 - 2 * x, x) * np.where(is_diagonal, alpha, (1 - alpha) / 2)[:, None, :]


def build_baker(p, s0, s1):
    """Appendix C: the maps x / s0 and (x + s1 - 1) / s1, with probabilities p and 1 - p."""
    first, second = [[1, 0], [1 - 1 / s0, 1 / s0]], [[1 / s1, 1 - 1 / s1], [0, 1]]
    return np.array([first, second]) * np.array([p, 1 - p])[:, None, None]


def build_cantor(s):
    return build_baker(0.5, s, s)


def build_sierpinski(s=2, a=1 / 6):
    """Eq. S6, with its last entry corrected."""
    probabilities = {2: a * s, 0: (1 - a * s) / 2, 1: (1 - a * s) / 2}
    return np.array(
        [p * (np.eye(3) / s + (1 - 1 / s) * np.eye(3)[vertex]) for vertex, p in probabilities.items()]
    )


def load_published_model(name):
    """Eqs. S1 and S2."""
    document = tomllib.loads((Path(__file__).parents[2] / "models" / f"{name}.toml").read_text())
    return normalize_rows(np.array(list(document["matrices"].values()), float))


def build_sns(p, q):
    return np.array([[[1 - p, p], [0, 1 - q]], [[0, 0], [q, 0]]])


def build_even(p):
    return np.array([[[p, 0], [0, 0]], [[0, 1 - p], [1, 0]]])


def build_noisy_markov(flip, noise):
    transitions = np.array([[1 - flip, flip], [flip, 1 - flip]])
    return np.array([transitions * [1 - noise, noise], transitions * [noise, 1 - noise]])


def build_product(first, second):
    """Return the Kronecker product of two independent machines."""
    return np.array([np.kron(a, b) for a in first for b in second])
