"""Sums over words in Python's fractions. Shares no code with the engine."""

from fractions import Fraction
from itertools import product
from math import log2

import sympy


def _convert_to_fraction(value):
    return Fraction(int(value.p), int(value.q))


def compute_word_table(edges, point, length, start=None):
    """Each word's probability and its gradient, in the order of the point's names.

    `edges` holds (from, symbol, to, text); `start` maps states to text, and is stationary if left out.
    """
    names = [sympy.Symbol(name) for name in point]
    values = {name: sympy.Rational(str(point[name.name])) for name in names}
    scope = {name.name: name for name in names}

    def compute_jet(text):
        expression = sympy.sympify(text, locals=scope, rational=True)
        return [
            _convert_to_fraction(x.subs(values))
            for x in (expression, *(expression.diff(name) for name in names))
        ]

    transitions = [(a, str(x), b, compute_jet(P)) for a, x, b, P in edges]
    initial_weights = (
        {state: compute_jet(P) for state, P in start.items()}
        if start
        else _solve_stationary_jets(transitions, len(names))
    )
    frontier = {(): initial_weights}
    for _ in range(length):
        next_frontier = {}
        for (word, weights), (a, x, b, P) in product(frontier.items(), transitions):
            if a in weights:
                w = weights[a]
                step = [w[0] * P[0], *(w[0] * dP + dw * P[0] for dw, dP in zip(w[1:], P[1:], strict=True))]
                vector = next_frontier.setdefault((*word, x), {})
                vector[b] = [u + v for u, v in zip(vector.get(b, [0] * len(step)), step, strict=True)]
        frontier = next_frontier
    table = {word: [sum(column) for column in zip(*w.values(), strict=True)] for word, w in frontier.items()}
    return {word: row for word, row in table.items() if row[0]}


def _solve_stationary_jets(transitions, parameter_count):
    """Solve π (I - T + J) = 1, and the same differentiated."""
    states = list(dict.fromkeys(a for a, *_ in transitions))
    T = [sympy.zeros(len(states)) for _ in range(parameter_count + 1)]
    for a, _, b, P in transitions:
        for matrix, part in zip(T, P, strict=True):
            matrix[states.index(a), states.index(b)] += sympy.Rational(part.numerator, part.denominator)
    inverse = (sympy.eye(len(states)) - T[0] + sympy.ones(len(states))).inv()
    pi = sympy.ones(1, len(states)) * inverse
    rows = [pi, *(pi * derivative * inverse for derivative in T[1:])]
    return {state: [_convert_to_fraction(row[i]) for row in rows] for i, state in enumerate(states)}


def compute_fisher_information(edges, point, length, start=None):
    """F_L as a SymPy matrix (Riechers 2023, Eq. 2)."""
    rows = compute_word_table(edges, point, length, start).values()
    sums = [
        [sum(r[m + 1] * r[n + 1] / r[0] for r in rows) for n in range(len(point))] for m in range(len(point))
    ]
    return sympy.Matrix([[sympy.Rational(x.numerator, x.denominator) for x in row] for row in sums])


def compute_block_entropy(edges, point, length, start=None):
    """H_L in bits, as a float."""
    return -sum(
        float(row[0]) * log2(row[0]) for row in compute_word_table(edges, point, length, start).values()
    )
