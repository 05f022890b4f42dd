"""The estimation states and their matrices as SymPy objects."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr

from closedform.algebra.linear import SparseVector
from closedform.algorithms.finite_msp.closed_forms import compute_state_vector
from closedform.locking import lock_exact_work
from closedform.mixed_states.presentation import Presentation
from closedform.quantities.measures.fisher import FISHER
from closedform.results.formula import PickleReduction


@dataclass(frozen=True, eq=False, repr=False)
class EstimationState:
    """One state of a `MixedStatePresentation`."""

    _presentation: Presentation
    _index: int

    @property
    def word(self) -> str | tuple[str, ...]:
        """The first shortest word that leads to the state.

        It is a string if every symbol is one character, and a tuple otherwise.
        """
        alphabet = self._presentation.machine.alphabet
        symbols = tuple(alphabet[symbol] for symbol in self._presentation.words[self._index])
        return "".join(symbols) if all(len(symbol) == 1 for symbol in alphabet) else symbols

    @cached_property
    @lock_exact_work()
    def belief(self) -> sympy.ImmutableMatrix:
        """The distribution over hidden states after `word`, as a row vector (Riechers 2023, Eq. 31)."""
        machine = self._presentation.machine
        belief = self._presentation.compute_belief(self._index)
        return _build_matrix(self._presentation, [belief], len(machine.states))

    @property
    def is_recurrent(self) -> bool:
        """Whether the state belongs to a closed class of W."""
        return self._index in self._presentation.recurrent_states

    def __repr__(self) -> str:
        return f"<after {self.word!r}: {list(self.belief)}>"


class MixedStatePresentation:
    """The estimation states of a model and their transitions, as returned by `msp`.

    Attributes
    ----------
    states : tuple of EstimationState
        The initial state, then the transient states, then the recurrent states. Each group is in the order
        of its words.
    """

    def __init__(self, presentation: Presentation, reduction: PickleReduction | None = None) -> None:
        self._presentation, self._reduction = presentation, reduction
        self._order = sorted(
            range(len(presentation.graph)),
            key=lambda state: state > 0 and state in presentation.recurrent_states,
        )
        self._state_indices = {state: index for index, state in enumerate(self._order)}
        self.states = tuple(EstimationState(presentation, state) for state in self._order)

    def __reduce__(self) -> PickleReduction:
        assert self._reduction is not None
        return self._reduction

    @property
    def rows(self) -> dict[int, SparseVector]:
        """W as sparse rows over the model's field.

        :meta private:
        """
        W, indices = self._presentation.W, self._state_indices
        return {
            indices[state]: {indices[target]: P for target, P in W[state].items()} for state in self._order
        }

    @cached_property
    def W(self) -> sympy.ImmutableMatrix:
        """The transition matrix of the estimation states (Riechers 2023, Eq. 11)."""
        return _build_matrix(self._presentation, [*self.rows.values()], len(self.states))

    @cached_property
    @lock_exact_work()
    def edges(self) -> tuple[tuple[int, str, int, Expr], ...]:
        """Each edge as ``(from, symbol, to, probability)``, where a state is its index in ``states``."""
        presentation, machine = self._presentation, self._presentation.machine
        return tuple(
            (
                index,
                machine.alphabet[symbol],
                self._state_indices[presentation.graph[state][symbol]],
                machine.expression_builder.build_expression(P),
            )
            for index, state in enumerate(self._order)
            for symbol, P in presentation.probabilities[state].items()
        )

    @cached_property
    @lock_exact_work()
    def information(self) -> Any:
        """The information vector (Riechers 2023, Eq. 17), as a column vector.

        With several parameters, it is a dict of column vectors keyed by pairs of parameter names.
        """
        presentation, names = self._presentation, self._presentation.machine.parameters
        vector, zero = compute_state_vector(presentation, FISHER), presentation.machine.field.zero

        def build_column(m: int, n: int) -> sympy.ImmutableMatrix:
            label = (min(m, n), max(m, n)), None
            return _build_matrix(
                presentation, [{0: vector[state].get(label, zero)} for state in self._order], 1
            )

        columns = {(a, b): build_column(m, n) for m, a in enumerate(names) for n, b in enumerate(names)}
        return build_column(0, 0) if len(names) == 1 else columns

    def __repr__(self) -> str:
        return (
            f"<{len(self.states)} estimation states, "
            f"{len(self._presentation.recurrent_states)} of them recurrent>"
        )


@lock_exact_work()
def _build_matrix(
    presentation: Presentation, rows: list[SparseVector], column_count: int
) -> sympy.ImmutableMatrix:
    entries = {
        (i, j): presentation.machine.expression_builder.build_expression(x)
        for i, row in enumerate(rows)
        for j, x in row.items()
        if x
    }
    return sympy.ImmutableMatrix.from_dok(len(rows), column_count, entries)
