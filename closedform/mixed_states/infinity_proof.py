"""Prove that there are infinitely many estimation states, with a word whose powers give distinct beliefs.

Let M be the word's matrix on a set of d states that it maps onto itself. Let b be a belief on that set after
d repetitions, when the nilpotent part of M has vanished. If the orbit of b is finite, then b M^k and b
predict the same future for some k, so each observable eigenvalue has the spectral radius as its modulus. By
Perron-Frobenius those modes have period K, the least common multiple of the periods in M's graph. So
if b M^K and b predict differently, the orbit is infinite. Gradients double d and change nothing else.
"""

from collections.abc import Iterator
from itertools import islice
from math import lcm
from typing import Any, NamedTuple

from closedform.algebra.elements import FieldElement, RingElement
from closedform.algebra.graphs import compute_class_period, find_strong_components
from closedform.algebra.linear import SparseVector, sum_nonempty
from closedform.algebra.modular_points import ModularPoint
from closedform.algebra.rational_function import RationalFunction
from closedform.mixed_states.belief_graph import apply_word, run_on_modular_image
from closedform.mixed_states.presentation import create_prediction_key, iterate_word_weights, subtract_scaled
from closedform.mixed_states.traversal import BeliefKey, BeliefTraversal
from closedform.representations.linear import LinearRepresentation, ModularRepresentation, cache_per_machine

Word = tuple[int, ...]

_MAX_BELIEFS = 2_000
_MAX_CANDIDATES = 200
_MAX_PERIOD = 1_000


class InfinityWitness(NamedTuple):
    prefix: Word
    word: Word

    def compute_beliefs[T: RingElement, S: FieldElement](
        self, machine: LinearRepresentation[T, S]
    ) -> tuple[SparseVector[T], SparseVector[T]] | None:
        """Return multiples of b and b M^K, or None if K is too large.

        They predict the same future if the orbit is finite.
        """
        weights = apply_word(machine, machine.initial_weights, self.prefix)
        graph = {state: apply_word(machine, {state: machine.one}, self.word).keys() for state in weights}
        cycles = ({s: graph[s] & set(states) for s in states} for states in find_strong_components(graph))
        if (
            common_period := lcm(*(compute_class_period(cycle, list(cycle)) or 1 for cycle in cycles))
        ) > _MAX_PERIOD:
            return None
        first_belief = apply_word(machine, weights, self.word * len(graph) * machine.ring.nilpotency_index)
        return first_belief, apply_word(machine, first_belief, self.word * common_period)


def prove_infinite_states(machine: LinearRepresentation) -> str | None:
    """Return a clause that says why there are infinitely many estimation states, or None if undecided.

    The proof is valid for generic parameter values. A stationary process of finite Markov order has
    finitely many estimation states, so on a machine without gradients that order is infinite too.
    """
    if (infinity_witness := find_infinity_witness(machine)) is None:
        return None
    prefix_clause = (
        f"after the word {_format_word(machine, infinity_witness.prefix)}, "
        if infinity_witness.prefix
        else ""
    )
    return (
        f"{prefix_clause}repeating the word {_format_word(machine, infinity_witness.word)} "
        "never returns a belief to itself"
    )


def find_finiteness_loci(machine: LinearRepresentation) -> list[list[RationalFunction]]:
    """Return lists of elements. The proof fails only where all elements of one list vanish."""
    if not (
        machine.domain.symbols
        and (infinity_witness := find_infinity_witness(machine))
        and (beliefs := infinity_witness.compute_beliefs(machine))
    ):
        return []
    first_belief, second_belief = beliefs
    residual = subtract_scaled(
        first_belief,
        second_belief,
        sum_nonempty(first_belief.values()) / sum_nonempty(second_belief.values()),
    )
    return [[mass for _, mass in iterate_word_weights(machine, [residual]) if mass]]


def _format_word(machine: LinearRepresentation, word: Word) -> str:
    separator = "" if all(len(symbol) == 1 for symbol in machine.alphabet) else " "
    return separator.join(machine.alphabet[symbol] for symbol in word)


@cache_per_machine
def find_infinity_witness(machine: LinearRepresentation) -> InfinityWitness | None:
    """Search for a witness modulo a prime. That is sound, since values that differ modulo a prime differ."""
    return run_on_modular_image(machine, _search_witness)


def _search_witness(machine: ModularRepresentation, point: ModularPoint) -> InfinityWitness | None:
    get_prediction_key = create_prediction_key(machine, point)
    for candidate in islice(_generate_candidates(machine, get_prediction_key), _MAX_CANDIDATES):
        if (beliefs := candidate.compute_beliefs(machine)) and get_prediction_key(
            beliefs[0]
        ) != get_prediction_key(beliefs[1]):
            return candidate
    return None


def _generate_candidates(
    machine: ModularRepresentation, get_prediction_key: BeliefKey[Any]
) -> Iterator[InfinityWitness]:
    """Yield the words, shortest first, that return to an earlier support with a new prediction."""
    traversal = BeliefTraversal(machine, get_prediction_key, normalize=False)
    # For each belief: its first word, and the support after each prefix of that word.
    queue: list[tuple[Word, tuple[frozenset[int], ...]]] = [((), (frozenset(machine.initial_weights),))]
    for index, (word, supports) in enumerate(islice(queue, _MAX_BELIEFS)):
        for symbol, (target, _) in traversal.expand(index).items():
            if target == len(queue):
                extended_word, support = (*word, symbol), frozenset(traversal.beliefs[target])
                queue.append((extended_word, (*supports, support)))
                yield from (
                    InfinityWitness(extended_word[:i], extended_word[i:])
                    for i, s in enumerate(supports)
                    if s == support
                )
