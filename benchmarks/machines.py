"""Generated models for the benchmarks."""

import random
from collections.abc import Iterator
from itertools import product

import closedform as cf

Edges = list[tuple[str, str, str, str]]


def build_markov_chain(order: int) -> Edges:
    """Every binary Markov chain of this order, with one parameter for each history."""
    edges = []
    for history_index, history in enumerate(map("".join, product("01", repeat=order))):
        edges += [
            (history, "0", history[1:] + "0", f"1 - p{history_index}"),
            (history, "1", history[1:] + "1", f"p{history_index}"),
        ]
    return edges


def generate_unifilar_machines(seed: int) -> Iterator[Edges]:
    """Yield binary unifilar machines of 4 to 10 states and 1 to 3 parameters, each with a finite MSP."""
    generator = random.Random(seed)
    while True:
        state_count = generator.randint(4, 10)
        names = dict(zip(generator.sample(range(state_count), generator.randint(1, 3)), "pqr", strict=False))
        edges = []
        for state in range(state_count):
            symbol, successor = generator.randint(0, 1), f"S{(state + 1) % state_count}"
            edges.append((f"S{state}", str(symbol), successor, names.get(state, "1")))
            if state in names:
                edges.append(
                    (
                        f"S{state}",
                        str(1 - symbol),
                        f"S{generator.randrange(state_count)}",
                        f"1 - {names[state]}",
                    )
                )
        try:
            with cf.allow(states=200):
                cf.msp(cf.Model.from_edges(edges))
        except cf.NoFormula:
            continue
        yield edges


def build_dense_model(states: int, seed: int) -> cf.Model:
    """Random transitions and emissions, with two parameters that mix in uniform noise."""
    generator = random.Random(seed)

    def build_row(size: int, name: str) -> list[str]:
        weights = [generator.randint(1, 9) ** 3 for _ in range(size)]
        return [f"(1 - {name}) * {weight}/{sum(weights)} + {name}/{size}" for weight in weights]

    return cf.Model.from_emissions(
        [build_row(states, "p") for _ in range(states)], [build_row(3, "q") for _ in range(states)]
    )
