"""Sufficient conditions on the segments for unifilarity, synchronization and minimality."""

from collections.abc import Sequence
from itertools import combinations

from sympy import Expr

from closedform.algorithms.symbolic_sizes.normal_form import normalize
from closedform.algorithms.symbolic_sizes.regions import INDEX, IntegerSymbol, is_nonnegative
from closedform.algorithms.symbolic_sizes.segments import Edge, Segment


def require_unifilar(segments: Sequence[Segment]) -> None:
    for segment in segments:
        for first, second in combinations(segment.edges, 2):
            if first.symbol == second.symbol:
                raise first.rule.create_error(
                    f"emits the same symbol as {second.rule.label}, so the family is not unifilar"
                )


def _get_target_range(segment: Segment, edge: Edge) -> tuple[Expr, Expr]:
    if edge.shift is None:
        return edge.target.level, edge.target.level
    return segment.low + edge.shift, segment.high + edge.shift


def _list_merging_segments(segments: Sequence[Segment], source: Segment, edge: Edge) -> list[Segment]:
    """Return the segments with another state from which the symbol of `edge` leads to the same target."""
    merging = [source] if edge.shift is None and not source.is_single else []
    low, high = _get_target_range(source, edge)
    for segment in segments:
        for other in segment.edges:
            if segment is not source and (other.symbol, other.target.stem) == (edge.symbol, edge.target.stem):
                other_low, other_high = _get_target_range(segment, other)
                if is_nonnegative(other_high - low) and is_nonnegative(high - other_low):
                    merging.append(segment)
    return merging


def is_counifilar(segments: Sequence[Segment]) -> bool:
    """Return whether each state has at most one incoming edge for each symbol."""
    return not any(_list_merging_segments(segments, x, edge) for x in segments for edge in x.edges)


def has_synchronizing_word(segments: Sequence[Segment]) -> bool:
    """Return True if a symbol has one target, or moves every state but the last ones along a single stem."""
    has_one_stem = len({segment.stem for segment in segments}) == 1
    for symbol in {edge.symbol for segment in segments for edge in segment.edges}:
        edges = [(x, edge) for x in segments for edge in x.edges if edge.symbol == symbol]
        if all(edge.shift is None for _, edge in edges) and len({edge.target for _, edge in edges}) == 1:
            return True
        shifts = {edge.target.level - (x.low if x.is_single else INDEX) for x, edge in edges}
        if has_one_stem and shifts in ({1}, {-1}) and len(edges) == len(segments) - 1:
            return True
    return False


def _distinguish_segments(segment: Segment, others: Sequence[Segment]) -> list[Expr] | None:
    """Return expressions that, if nonzero, make the next symbol's distribution differ from all `others`."""
    distribution, differences = {edge.symbol: edge.probability for edge in segment.edges}, []
    for other in others:
        if {edge.symbol for edge in other.edges} != distribution.keys():
            continue
        pairs = ((distribution[edge.symbol], edge.probability) for edge in other.edges)
        candidates = (normalize(a - b) for a, b in pairs if not (a.has(INDEX) or b.has(INDEX)))
        if (difference := next((x for x in candidates if x != 0 and not x.has(IntegerSymbol)), None)) is None:
            return None
        differences.append(difference)
    return differences


def prove_minimality(segments: Sequence[Segment]) -> list[Expr] | None:
    """Return expressions that, if nonzero, make all states inequivalent, or None if there is no proof.

    A state is unique if its next symbol's distribution is. It is also unique if it has an edge to a unique
    state, and differs from every other state that has such an edge.
    """
    proofs: dict[Segment, list[Expr]] = {}
    # A proof without conditions is preferred, so the first pass accepts no other.
    for allows_conditions in (False, True):
        for _ in segments:
            for segment in segments:
                if segment in proofs:
                    continue
                groups = [[x for x in segments if x is not segment]] * segment.is_single
                groups += [
                    _list_merging_segments(segments, segment, edge)
                    for edge, target, _ in segment.exits
                    if target in proofs
                ]
                for differences in (_distinguish_segments(segment, group) for group in groups):
                    if differences is not None and (allows_conditions or not differences):
                        proofs[segment] = differences
                        break
    return [x for proof in proofs.values() for x in proof] if len(proofs) == len(segments) else None
