"""Random models with edges of probability 1e-3 to 1e-9, and reference values that use no filter."""

from typing import NamedTuple

import mpmath
import numpy as np

from closedform.representations.dense import DenseRepresentation
from tests import array_models as models
from tests.array_models import COMPLEX_STEP, build_arrays, compute_block_references


class Case(NamedTuple):
    arrays: DenseRepresentation
    expected: dict  # by quantity
    length: int | None = None


def draw_rare_edges(rng, support):
    """Return matrices and gradients in which about a third of the edges are rare.

    In 30% of the models every change of state is rare too.
    The score of the parameter is of order 1 on every edge or, in half of the models, 1/sqrt(P) on an edge
    of probability P. Then each rare edge carries as much Fisher information as a common one.
    """
    factors = np.where(rng.random(support.shape) < 0.35, 10 ** -rng.uniform(3, 9, support.shape), 1)
    if rng.random() < 0.3:
        size = support.shape[1]
        factors = factors * np.where(np.eye(size), 1, 10 ** -rng.uniform(3, 7)) ** (factors == 1)
    matrices = support * factors * rng.uniform(0.2, 1, support.shape)
    matrices /= matrices.sum(axis=(0, 2))[:, None]
    scores = rng.normal(size=support.shape)
    if rng.random() < 0.5:
        scores /= np.sqrt(np.where(matrices > 0, matrices, 1))
    gradients = matrices * scores
    for state in range(support.shape[1]):
        symbol, target = np.unravel_index(matrices[:, state].argmax(), matrices[:, state].shape)
        gradients[symbol, state, target] = 0
        gradients[symbol, state, target] = -gradients[:, state].sum()
    return matrices, gradients[None]


def draw_reversed_markov(rng):
    """A Markov chain of order 1 or 2, reversed in time so that each state predicts the next symbols."""
    symbol_count, order = [(2, 1), (3, 1), (2, 2)][rng.integers(3)]
    size = symbol_count**order
    support = np.zeros((symbol_count, size, size))
    for symbol, state in np.ndindex(symbol_count, size):
        support[symbol, state, (state * symbol_count + symbol) % size] = 1
    machine = draw_rare_edges(rng, support)
    expected = models.compute_unifilar_rates(*machine)
    totals = [compute_block_references(build_arrays(*machine), length) for length in range(order + 1)]
    expected["eps"] = totals[order]["F_L"] - order * expected["f"]
    expected["E"] = totals[order]["H_L"] - order * expected["h"]
    expected["T"] = sum(expected["E"] + n * expected["h"] - totals[n]["H_L"] for n in range(order))
    return Case(build_arrays(*models.reverse_time(*machine)), expected)


def draw_reversed_unifilar(rng):
    support = models.draw_unifilar(rng, rng.integers(2, 6))[0] > 0
    machine = draw_rare_edges(rng, support)
    return Case(build_arrays(*models.reverse_time(*machine)), models.compute_unifilar_rates(*machine))


def draw_renewal(rng):
    """Symbol 1 resets the state, so each rate is that of one interval divided by the mean interval."""
    size = rng.integers(2, 5)
    support = np.ones((2, size, size))
    support[1, :, 1:] = 0
    while True:
        matrices, gradients = draw_rare_edges(rng, support)
        stay, reset = matrices + 1j * COMPLEX_STEP * gradients[0]
        rows, power = np.eye(size)[:1], stay
        while len(rows) < 2**14 and rows[-1].real.sum() > 1e-40:
            rows, power = np.vstack([rows, rows @ power]), power @ power
        survival = rows.sum(axis=1)
        hazards = np.array([rows @ matrix.sum(axis=1) for matrix in (reset, stay)]) / survival
        P, dP, weights = hazards.real, hazards.imag / COMPLEX_STEP, survival.real.copy()
        is_geometric = np.allclose(
            [P[0, -1], dP[0, -1]], [P[0, -len(rows) // 2], dP[0, -len(rows) // 2]], 1e-11, 0
        )
        if is_geometric or weights[-1] <= 1e-40:
            break
    weights[-1] /= P[0, -1]  # the sum of the geometric tail
    weights /= weights.sum()
    derivative = np.where(P[0] < P[1], dP[0], dP[1])
    expected = {"h": -(P * np.log2(P)).sum(axis=0) @ weights, "f": derivative**2 / P.prod(axis=0) @ weights}
    return Case(build_arrays(matrices, gradients), expected)


def draw_finite_length(rng):
    """Any edge may occur, and the start is stationary or uniform."""
    size, length = rng.integers(2, 5), 12
    machine = draw_rare_edges(rng, np.ones((2, size, size)))
    arrays = build_arrays(*machine, np.full(size, 1 / size) if rng.random() < 0.5 else None)
    return Case(arrays, compute_block_references(arrays, length), length)


def draw_arbitrary_start(rng):
    """A Markov chain that emits the state that it leaves, from a uniform start.

    The reference values are sums of powers of its transition matrix, in 60-digit arithmetic.
    """
    size = int(rng.integers(2, 4))
    support = np.eye(size)[:, :, None] * np.ones(size)  # the symbol is the state that is left
    matrices, gradients = draw_rare_edges(rng, support)
    T, dT = matrices.sum(axis=0), gradients[0].sum(axis=0)
    expected = {}
    with mpmath.workdps(60):
        chain = mpmath.matrix(T.tolist())
        for state in range(size):
            chain[state, state] += 1 - sum(chain[state, :])
        ones, start = mpmath.ones(size, 1), mpmath.ones(1, size) / size
        pi = start * (mpmath.eye(size) - chain + ones * start) ** -1
        visits = (start - pi) * (mpmath.eye(size) - chain + ones * pi) ** -1
        entropies = [-sum(P * mpmath.log(P, 2) for P in chain[state, :]) for state in range(size)]
        for name, first, terms in [("E", np.log2(size), entropies), ("eps", 0, (dT**2 / T).sum(axis=1))]:
            expected[name] = first + float(((visits - pi) * mpmath.matrix(list(terms)))[0])
    return Case(build_arrays(matrices, gradients, np.full(size, 1 / size)), expected)


FAMILIES = [
    draw_reversed_markov,
    draw_reversed_unifilar,
    draw_renewal,
    draw_finite_length,
    draw_arbitrary_start,
]


def draw_case(seed):
    return FAMILIES[seed % len(FAMILIES)](np.random.default_rng(seed))
