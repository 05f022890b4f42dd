"""The traversal of the beliefs that words lead to, with a key function that decides which ones merge."""

from collections.abc import Callable, Hashable

from closedform.algebra.elements import FieldElement, RingElement
from closedform.algebra.linear import SparseVector, sum_nonempty
from closedform.algebra.rational_function import RationalFunction
from closedform.limits import check_deadline
from closedform.representations.linear import LinearRepresentation

type BeliefKey[T = RationalFunction] = Callable[[SparseVector[T]], Hashable]


def get_exact_key[T](belief: SparseVector[T]) -> Hashable:
    """Return a key that merges only equal beliefs. Jets are equal only if their gradients are too."""
    return frozenset(belief.items())


class BeliefTraversal[T: RingElement = RationalFunction, S: FieldElement = RationalFunction]:
    """Indexes beliefs in order of discovery, from the initial belief at index 0.

    `beliefs` holds the first belief found for each key, and grows as `expand` is called, so expanding the
    indices in order is a breadth-first search. `normalize=False` saves the divisions, and requires a
    `get_key` that is invariant under scaling.
    """

    def __init__(
        self,
        machine: LinearRepresentation[T, S],
        get_key: BeliefKey[T] = get_exact_key,
        *,
        normalize: bool = True,
    ) -> None:
        self._machine, self._get_key, self._normalize = machine, get_key, normalize
        self._indices: dict[Hashable, int] = {}
        self.beliefs: list[SparseVector[T]] = []
        self.add_belief(machine.initial_vector if normalize else machine.initial_weights)

    def add_belief(self, belief: SparseVector[T]) -> int:
        """Return the index of the belief's key, which is `len(self.beliefs)` before the call if it is new."""
        index = self._indices.setdefault(self._get_key(belief), len(self.beliefs))
        if index == len(self.beliefs):
            self.beliefs.append(belief)
        return index

    def expand(self, index: int) -> dict[int, tuple[int, T]]:
        """Map each possible symbol to the next belief's index and its probability (0 if not normalizing)."""
        check_deadline()
        transitions = {}
        for symbol, successor in self._machine.compute_successors(self.beliefs[index]).items():
            probability = self._machine.ring.zero
            if self._normalize:
                probability = sum_nonempty(successor.values())
                successor = {state: x / probability for state, x in successor.items()}
            transitions[symbol] = self.add_belief(successor), probability
        return transitions
