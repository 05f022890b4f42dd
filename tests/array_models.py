"""Models as `DenseRepresentation`, and reference values for them that are independent of the package.

Gradients come from a complex step: for a rational function g, Im g(θ + ih) / h is g'(θ) to rounding.
"""

import tomllib
from fractions import Fraction
from pathlib import Path

import numpy as np
import sympy

from closedform.representations.dense import DenseRepresentation

COMPLEX_STEP = 1e-40


def compute_stationary_distribution(matrices):
    """Use state reduction, which has no subtraction and so keeps the relative accuracy of rare states."""
    T = matrices.sum(axis=0)
    for k in range(len(T) - 1, 0, -1):
        T[:k, k] /= T[k, :k].sum()
        T[:k, :k] += np.outer(T[:k, k], T[k, :k])
    weights = np.ones(len(T), dtype=T.dtype)
    for k in range(1, len(T)):
        weights[k] = weights[:k] @ T[:k, k]
    return weights / weights.sum()


def build_arrays(matrices, gradients=None, start=None, start_gradients=None):
    """Return the model's arrays. The start is stationary unless given."""
    matrices = np.array(matrices, dtype=float)
    gradients = np.zeros((0, *matrices.shape)) if gradients is None else np.array(gradients, dtype=float)
    shape = len(gradients), matrices.shape[1]
    if start is None:
        derivatives = [
            compute_stationary_distribution(matrices + 1j * COMPLEX_STEP * each).imag / COMPLEX_STEP
            for each in gradients
        ]
        return DenseRepresentation(
            matrices,
            gradients,
            compute_stationary_distribution(matrices),
            np.reshape(derivatives, shape),
            True,
        )
    derivatives = np.zeros(shape) if start_gradients is None else np.array(start_gradients, dtype=float)
    return DenseRepresentation(matrices, gradients, np.array(start, dtype=float), derivatives, False)


def build_from_edges(edges, at, start=None):
    """`edges` holds (from, symbol, to, formula). The parameters come in the order of `at`."""
    names = {name: sympy.Symbol(name) for name in at}
    point = {names[name]: sympy.Rational(str(Fraction(value))) for name, value in at.items()}

    def evaluate_with_gradient(text):
        formula = sympy.sympify(text, locals=names)
        return [float(each.subs(point)) for each in [formula, *map(formula.diff, point)]]

    states, symbols = (sorted({edge[k] for edge in edges}) for k in (0, 1))
    table = np.zeros((1 + len(at), len(symbols), len(states), len(states)))
    for source, symbol, target, text in edges:
        table[:, symbols.index(symbol), states.index(source), states.index(target)] = evaluate_with_gradient(
            text
        )
    if start is None:
        return build_arrays(table[0], table[1:])
    start = {start: 1} if isinstance(start, str) else start
    start_table = np.array([evaluate_with_gradient(start.get(state, 0)) for state in states]).T
    return build_arrays(table[0], table[1:], start_table[0], start_table[1:])


def load_sample(name, **at):
    """Return the model `name` of tests/models at the point `at`."""
    file = tomllib.loads((Path(__file__).parent / "models" / f"{name}.toml").read_text())
    if "edges" in file:
        edges = [
            (i, x, j, p)
            for i, outgoing in file["edges"].items()
            for x in outgoing
            for j, p in outgoing[x].items()
        ]
    else:
        rows = [(i, x, row) for x, matrix in file["matrices"].items() for i, row in enumerate(matrix)]
        edges = [(i, x, j, p) for i, x, row in rows for j, p in enumerate(row)]
    arrays = build_from_edges(edges, at, file.get("start"))
    if file.get("normalize"):
        return build_arrays(arrays.matrices / arrays.matrices.sum(axis=(0, 2))[:, None])
    return arrays


def draw_edges(rng, shape, parameters=2, concentration=1.0):
    """Return random probabilities, weighted by `shape`, and their gradients."""
    matrices = shape * (rng.gamma(concentration, size=shape.shape) + 1e-9)
    matrices /= matrices.sum(axis=(0, 2))[:, None]
    scores = rng.normal(size=(parameters, *shape.shape))
    return matrices, matrices * (scores - (matrices * scores).sum(axis=(1, 3))[:, None, :, None])


def draw_markov_chain(rng, states, parameters=2, concentration=1.0, shape=1.0):
    """Return a Markov chain whose symbol is the state that it enters."""
    return draw_edges(
        rng, np.eye(states)[:, None, :] * np.ones((states, 1)) * shape, parameters, concentration
    )


def compute_markov_limits(matrices, gradients):
    """Return the limits of a Markov chain from its stationary start, by the textbook formulas."""
    chain = build_arrays(matrices, gradients)
    pi, dpi, T, dT = (
        chain.initial_vector,
        chain.initial_gradients,
        matrices.sum(axis=0),
        gradients.sum(axis=1),
    )
    nonzero = np.where(T > 0, T, 1)
    f, h = np.einsum("i,mij,nij->mn", pi, dT, dT / nonzero), -pi @ (T * np.log2(nonzero)).sum(axis=1)
    E = -pi @ np.log2(pi) - h
    return {"f": f, "eps": (dpi / pi) @ dpi.T - f, "h": h, "E": E, "T": E}


def change_state_basis(rng, matrices, gradients, strength=0.5):
    """Return the same process in a random state basis, in which no word determines the state."""
    size = matrices.shape[1]
    mixing_weight = strength * matrices.sum(axis=0).min()
    transform = (1 - mixing_weight) * np.eye(size) + mixing_weight * rng.dirichlet(np.ones(size), size)
    inverse = np.linalg.inv(transform)
    return inverse @ matrices @ transform, inverse @ gradients @ transform


def compute_block_references(arrays, length):
    """Return F_L and H_L from the probability of every word, with no filter."""
    K = len(arrays.gradients)
    matrices = [arrays.matrices + 1j * COMPLEX_STEP * each for each in arrays.gradients] or [arrays.matrices]
    starts = [arrays.initial_vector + 1j * COMPLEX_STEP * each for each in arrays.initial_gradients] or [
        arrays.initial_vector
    ]
    words = []
    for T, forward in zip(matrices, starts, strict=True):
        forward = forward[None]
        for _ in range(length):
            forward = np.concatenate(forward @ T)
        words.append(forward.sum(axis=1))
    possible = np.array(words)[:, words[0].real > 1e-60]
    P, dP = possible[0].real, possible[:K].imag / COMPLEX_STEP
    return {"F_L": (dP / P) @ dP.T, "H_L": -P @ np.log2(P)}


def draw_unifilar(rng, states, symbols=2, parameters=2, concentration=1.0, period=1):
    """Return a strongly connected unifilar machine. Symbol 0 forms a cycle; `period` divides all cycles."""
    shape = np.zeros((symbols, states, states))
    for i in range(states):
        shape[0, i, (i + 1) % states] = 1
        for x in range(1, symbols):
            shape[x, i, rng.choice(np.arange((i + 1) % period, states, period))] = 1
    return draw_edges(rng, shape, parameters, concentration)


def compute_unifilar_rates(matrices, gradients):
    """Return f and h of a unifilar machine with distinguishable states (Riechers 2023, Eq. 9)."""
    pi, P, dP = compute_stationary_distribution(matrices), matrices.sum(axis=2), gradients.sum(axis=3)
    nonzero = np.where(P > 0, P, 1)
    return {
        "f": np.einsum("i,mxi,nxi->mn", pi, dP, dP / nonzero),
        "h": -(P * np.log2(nonzero)).sum(axis=0) @ pi,
    }


def reverse_time(matrices, gradients):
    """Return the machine that emits each word reversed. Every F_L and H_L is unchanged."""

    def reverse_matrices(T):
        pi = compute_stationary_distribution(T)
        return T.swapaxes(1, 2) * pi / pi[:, None]

    derivatives = [
        reverse_matrices(matrices + 1j * COMPLEX_STEP * each).imag / COMPLEX_STEP for each in gradients
    ]
    return reverse_matrices(matrices), np.reshape(derivatives, gradients.shape)
