"""Transformations that give a different machine for the same process."""


def split_state(edges, state):
    """Return `edges` with `state`, which has two edges, split into two states with distinct futures."""
    first, second = outgoing = [edge for edge in edges if edge[0] == state]
    shift = f"({first[3]})*({second[3]})/3"
    rows = [edge for edge in edges if edge not in outgoing]
    for source, multiplier in ((state, 2), ("twin", -1)):
        for (_, x, b, P), sign in ((first, 1), (second, -1)):
            rows.append((source, x, b, f"{P} + ({multiplier * sign})*{shift}"))
    return [
        (a, x, target, f"({P})*{weight}")
        for a, x, b, P in rows
        for target, weight in ([(state, "1/3"), ("twin", "2/3")] if b == state else [(b, "1")])
    ]
