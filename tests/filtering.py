"""A floating-point reference filter for sums over very long words. It shares no code with the engine."""

from typing import NamedTuple

import numpy as np
import sympy


class ReferenceFilter(NamedTuple):
    """The first axis of each array holds the value, then the gradient."""

    states: list
    matrices: dict  # by symbol
    start: np.ndarray

    @classmethod
    def from_edges(cls, edges, start, point):
        values = {sympy.Symbol(name): sympy.Rational(str(x)) for name, x in point.items()}

        def evaluate_jet(text):
            P = sympy.sympify(text, locals={s.name: s for s in values}, rational=True)
            return [float(x.xreplace(values)) for x in (P, *(P.diff(name) for name in values))]

        states = list(dict.fromkeys(a for a, *_ in edges))
        n, matrices = len(states), {}
        for a, x, b, P in edges:
            matrix = matrices.setdefault(str(x), np.zeros((len(values) + 1, n, n)))
            matrix[:, states.index(a), states.index(b)] = evaluate_jet(P)
        if start:
            return cls(
                states, matrices, np.array([evaluate_jet(start.get(state, "0")) for state in states]).T
            )
        T = sum(matrices.values())
        inverse = np.linalg.inv(np.eye(n) - T[0] + 1)
        pi = inverse.sum(axis=0)
        stationary_jet = np.array([pi, *(pi @ derivative @ inverse for derivative in T[1:])])
        return cls(states, matrices, np.where(pi > 1e-13, stationary_jet, 0))

    def compute_limiting_distribution(self):
        lazy_transition = (np.eye(len(self.states)) + sum(self.matrices.values())[0]) / 2
        for _ in range(20):
            lazy_transition = lazy_transition @ lazy_transition
            lazy_transition /= lazy_transition.sum(axis=1, keepdims=True)
        return self.start[0] @ lazy_transition

    def compute_causal_states(self):
        """Return a 0-1 matrix from the states to the classes with equal word probabilities."""
        futures = [np.ones(len(self.states))]
        for _ in self.states:
            futures += [T[0] @ future for T in self.matrices.values() for future in futures]
        labels = np.unique(np.round(np.array(futures).T + 1e-3 * np.pi, 11), axis=0, return_inverse=True)[1]
        return np.eye(labels.max() + 1)[labels.ravel()]

    def iterate_levels(self, gradients=True):
        """Yield the words' probabilities and beliefs for L = 0, 1, ..., with equal beliefs merged."""
        parts = slice(None) if gradients else slice(1)
        probabilities, beliefs = np.ones(1), self.start[None, parts]
        while True:
            yield probabilities, beliefs
            updated = np.concatenate(
                [self.apply_transition(beliefs, T[parts]) for T in self.matrices.values()]
            )
            mass = updated.sum(axis=2, keepdims=True)
            probabilities = np.tile(probabilities, len(self.matrices)) * mass[:, 0, 0]
            updated, mass, probabilities = (x[probabilities > 1e-16] for x in (updated, mass, probabilities))
            beliefs = updated / mass[:, :1]
            beliefs[:, 1:] -= beliefs[:, :1] * mass[:, 1:] / mass[:, :1]
            keys = np.round(beliefs.reshape(len(beliefs), -1) + 1e-3 * np.pi, 11)
            _, stationary_jet, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            probabilities, beliefs = np.bincount(group.ravel(), probabilities), beliefs[stationary_jet]

    @staticmethod
    def apply_transition(beliefs, T):
        updated = beliefs @ T[0]
        updated[:, 1:] += np.einsum("bi,mij->bmj", beliefs[:, 0], T[1:])
        return updated

    def compute_myopic_rates(self, probabilities, beliefs):
        """Return the next symbol's entropy in bits, and its Fisher matrix."""
        h, f = 0.0, 0.0
        for T in self.matrices.values():
            P = self.apply_transition(beliefs, T[: beliefs.shape[1]]).sum(axis=2)
            weights, P = probabilities[P[:, 0] > 0], P[P[:, 0] > 0]
            h -= weights @ (P[:, 0] * np.log2(P[:, 0]))
            f += np.einsum("b,bm,bn->mn", weights / P[:, 0], P[:, 1:], P[:, 1:])
        return h, f

    def compute_converged_levels(self, gradients=True, max_length=200, max_belief_count=300):
        """Return the levels until the myopic rates are constant for 12 lengths, or None at either limit."""
        levels, rates = [], []
        for level in self.iterate_levels(gradients):
            if len(levels) > max_length or len(level[0]) > max_belief_count:
                return None
            levels.append(level)
            rates.append(np.append(*self.compute_myopic_rates(*level)))
            if len(rates) > 12 and np.ptp(rates[-12:], axis=0).max() < 1e-10:
                return levels
        return None


def compute_reference_entropy(distribution):
    P = np.ravel(distribution)
    return -np.sum(P[P > 0] * np.log2(P[P > 0]))
