"""Recode a Markov renewal process, in which each change of symbol resets the belief, as a renewal process.

Each symbol is replaced by a repeat, or by the pair of the previous and the new symbol. The recoding is a
bijection between the words of each length, so it preserves the sums of every measure. It does not preserve
the causal states.
"""

from dataclasses import replace

from closedform.algebra.linear import SparseVector, sum_nonempty
from closedform.representations.linear import LinearRepresentation

_REPEAT = 0  # the recoded symbol for a repeat of the previous symbol


def recode_symbol_changes(machine: LinearRepresentation, states: list[int]) -> LinearRepresentation:
    """Return the recoded `machine`, restricted to the reachable `states`.

    A recoded state is a symbol and the state that emitted it. The last recoded state is the start.
    """
    rows = {
        (state, symbol): row
        for state in states
        for symbol, row in machine.compute_successors({state: machine.one}).items()
    }
    emission_probabilities = {key: sum_nonempty(row.values()) for key, row in rows.items()}
    index_by_key = {key: index for index, key in enumerate(rows)}
    index_by_name = {"the same symbol": _REPEAT}

    def encode_symbol(previous: int | None, symbol: int) -> int:
        if previous == symbol:
            return _REPEAT
        name = (
            f"the first symbol {machine.alphabet[symbol]!r}"
            if previous is None
            else f"a change from {machine.alphabet[previous]!r} to {machine.alphabet[symbol]!r}"
        )
        return index_by_name.setdefault(name, len(index_by_name))

    sources: list[tuple[int | None, SparseVector]] = [
        (key[1], {target: P / emission_probabilities[key] for target, P in row.items()})
        for key, row in rows.items()
    ]
    sources.append((None, machine.initial_vector))
    edges = tuple(
        tuple(
            sorted(
                (encode_symbol(previous, symbol), index_by_key[state, symbol], belief[state] * P)
                for (state, symbol), P in emission_probabilities.items()
                if state in belief
            )
        )
        for previous, belief in sources
    )
    return replace(
        machine,
        states=(*(f"{machine.states[state]}:{machine.alphabet[x]}" for state, x in rows), "start"),
        alphabet=tuple(index_by_name),
        edges=edges,
        explicit_initial_vector={len(rows): machine.one},
    )
