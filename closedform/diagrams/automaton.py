"""The contents of a diagram: the first states of a machine or its MSP, with ellipsis nodes for the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

import sympy
from sympy import Expr

from closedform.algebra.graphs import compute_distances, find_closed_classes, find_strong_components
from closedform.algebra.rational_function import RationalFunction
from closedform.errors import TooLarge
from closedform.limits import check_deadline, get_resource_limits
from closedform.mixed_states.presentation import count_graph_states, explore_estimation_states
from closedform.model.model import Model
from closedform.printing.latex_names import format_latex_name
from closedform.printing.latex_printer import LatexPrinter
from closedform.printing.line_breaking import LineBreaker
from closedform.printing.term_order import create_label
from closedform.representations.linear import LinearRepresentation

MAX_UNTRUNCATED_STATES, DEFAULT_MAX_ARROWS = 16, 36
# The numbers of states drawn for a large graph, an infinite MSP and an infinite model.
LARGE_GRAPH_STATE_COUNT, INFINITE_MSP_STATE_COUNT, INFINITE_MODEL_STATE_COUNT = 10, 7, 5
_MAX_LAYERS, _CROWDED_ARROW_THRESHOLD, _MAX_LOOP_LABEL_WIDTH = 5, 4, 9
MAX_LABEL_LINES = 4  # per arrow label
MAX_LABEL_WIDTH, MAX_MULTILINE_LABEL_WIDTH = 17, 7.5  # in digit widths
MAX_NAME_LENGTH = 20
_MAX_LEGEND_NODES = 250  # nodes of the expression tree
_MIN_UNFOLDING_DEPTH, _MAX_INFINITE_MODEL_MSP_STATES = 12, 200

EMPTY_WORD, ELLIPSIS = "∅", "⋯"
TRANSIENT_FILL, RECURRENT_FILL = "C7E9C0", "FFFFFF"

Successors = Mapping[int, Sequence[int]]
Transition = tuple[int, int, RationalFunction]  # symbol, target, probability


class Node(NamedTuple):
    name: str
    kind: Literal["recurrent", "transient", "undecided", "dots", "start"]


class LabelLine(NamedTuple):
    """One edge in an arrow's label.

    A start arrow has no symbol, and an edge into an ellipsis node may have no probability.
    """

    symbol: str | None
    probability: Expr | None


class Arrow(NamedTuple):
    """All edges from one node to another. `is_final` means that the source is never revisited."""

    source: int
    target: int
    lines: tuple[LabelLine, ...] = ()
    is_final: bool = False


@dataclass(frozen=True)
class Automaton:
    nodes: tuple[Node, ...]
    arrows: tuple[Arrow, ...]
    legend: tuple[tuple[Expr, Expr | None], ...]  # (name, definition); None if it is too long to print
    symbols: tuple[sympy.Symbol, ...]
    definitions: Mapping[str, Expr]  # the model's named expressions
    total: int | None  # the number of states, if known

    @property
    def drawn_count(self) -> int:
        return sum(node.kind in ("recurrent", "transient", "undecided") for node in self.nodes)

    @property
    def needs_vertical_layout(self) -> bool:
        """Whether a left-to-right layout would route arrows through tall labels or those of wide loops."""
        if any(len(arrow.lines) > 2 or self.is_outer_loop(arrow) for arrow in self.arrows):
            return True
        writer = LatexPrinter()
        loops = (arrow.lines for arrow in self.arrows if arrow.source == arrow.target)
        sizes = (sum(len(x or "") + (0 if P is None else writer(P).width) for x, P in loop) for loop in loops)
        return len(self.arrows) > _CROWDED_ARROW_THRESHOLD and max(sizes, default=0) > _MAX_LOOP_LABEL_WIDTH

    def is_outer_loop(self, arrow: Arrow) -> bool:
        """Return whether `arrow` is a loop on the first state that must point away from other arrows."""
        sources = [self.nodes[a.source].kind for a in self.arrows if a.target == 0]
        return (
            arrow.source == arrow.target == 0
            and len(sources) > _CROWDED_ARROW_THRESHOLD
            and "start" not in sources
        )


def exceeds_node_count(expression: Any, max_nodes: int) -> bool:
    """Return whether `expression` has more than `max_nodes` nodes, visiting at most one more than that."""
    return next(islice(sympy.preorder_traversal(expression), max_nodes, None), None) is not None


def truncate_name(name: str) -> str:
    half = MAX_NAME_LENGTH // 2
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= MAX_NAME_LENGTH else f"{name[:half]}...{name[3 - half :]}"


def format_word(word: Sequence[int], alphabet: Sequence[str]) -> str:
    separator = "" if all(len(symbol) == 1 for symbol in alphabet) else " "
    return separator.join(alphabet[symbol] for symbol in word) or EMPTY_WORD


def get_finite_machine(model: Model, depth: int = 0) -> LinearRepresentation:
    """Return the model's machine. An infinite one is truncated, and exact for words up to length `depth`."""
    return model.unfold(max(depth, _MIN_UNFOLDING_DEPTH)) if model.is_infinite else model.machine


def build_machine_automaton(model: Model, max_states: int | None) -> Automaton:
    machine = get_finite_machine(model, (max_states or 0) + 1)
    graph = {state: [target for _, target, _ in edges] for state, edges in enumerate(machine.edges)}
    start = machine.explicit_initial_vector or {}
    order = [*{**compute_distances(graph, start or [0]), **graph}]
    drawn_states = _select_states(
        graph, order, max_states, _choose_default_state_count(model, len(order), not model.is_infinite)
    )
    builder = _AutomatonBuilder(
        machine, graph, drawn_states, machine.states.__getitem__, not model.is_infinite, model.is_infinite
    )
    if start and len(start) <= MAX_LABEL_LINES and start.keys() <= {*drawn_states}:
        builder.add_start_arrows(start)
    return builder.build(machine.edges.__getitem__)


def build_msp_automaton(model: Model, max_states: int | None) -> Automaton:
    machine = get_finite_machine(model, (max_states or 0) + 1)
    state_limit = _MAX_INFINITE_MODEL_MSP_STATES if model.is_infinite else get_resource_limits().max_states
    rows, _ = explore_estimation_states(machine, state_limit, exact_count=0)
    graph = {state: [*transitions.values()] for state, transitions in enumerate(rows)}
    if not graph:
        raise TooLarge(
            "The enumeration of estimation states stopped at the initial state.",
            "Increase the limit on states.",
        )
    is_complete = len(rows) == count_graph_states(rows) and not model.is_infinite
    drawn_states = _select_states(
        graph, [*graph], max_states, _choose_default_state_count(model, len(graph), is_complete)
    )
    _, presentation = explore_estimation_states(machine, state_limit, exact_count=len(drawn_states))
    assert presentation is not None

    def get_transitions(state: int) -> list[Transition]:
        return [(symbol, rows[state][symbol], P) for symbol, P in presentation.probabilities[state].items()]

    builder = _AutomatonBuilder(
        machine,
        graph,
        drawn_states,
        lambda s: format_word(presentation.words[s], machine.alphabet),
        is_complete,
        model.is_infinite,
    )
    return builder.build(get_transitions)


def _choose_default_state_count(model: Model, count: int, is_complete: bool) -> int:
    if is_complete:
        return count if count <= MAX_UNTRUNCATED_STATES else LARGE_GRAPH_STATE_COUNT
    return INFINITE_MODEL_STATE_COUNT if model.is_infinite else INFINITE_MSP_STATE_COUNT


def _select_states(
    graph: Successors, order: Sequence[int], max_states: int | None, default_count: int
) -> list[int]:
    """Select the states to draw. Without `max_states`, limit the arrows and end at a complete BFS layer."""
    if max_states is not None:
        return [*order[:max_states]]
    drawn_states = [*order[:default_count]]

    def count_arrows() -> int:
        drawn_set = {*drawn_states}
        return len({(s, t if t in drawn_set else None) for s in drawn_states for t in graph[s]})

    while len(drawn_states) > 2 and count_arrows() > DEFAULT_MAX_ARROWS:
        drawn_states.pop()
    if len(drawn_states) < len(order):
        depth = compute_distances(graph, order[:1])
        cutoff_depth = min(depth.get(order[len(drawn_states)], _MAX_LAYERS), _MAX_LAYERS)
        layers = [state for state in drawn_states if depth.get(state, 0) < cutoff_depth]
        drawn_states = layers if len(layers) > 2 else drawn_states
    return drawn_states


class _AutomatonBuilder:
    """Builds an Automaton. An omitted state belongs to the ellipsis node of the first state to reach it."""

    def __init__(
        self,
        machine: LinearRepresentation,
        graph: Successors,
        drawn_states: list[int],
        get_name: Callable[[int], str],
        is_complete: bool,
        is_truncated: bool,
    ) -> None:
        self._machine, self._graph, self._is_complete = machine, graph, is_complete
        self._node_indices = {state: index for index, state in enumerate(drawn_states)}
        self._cyclic_states = {
            s
            for block in find_strong_components(graph)
            for s in block
            if len(block) > 1 or s in graph.get(s, ())
        }
        self._never_revisited = {
            state
            for state in drawn_states
            if state not in self._cyclic_states
            and (
                is_complete or (not is_truncated and graph.keys() >= compute_distances(graph, [state]).keys())
            )
        }
        # A truncated machine has artificial terminal states, so its graph proves nothing about recurrence.
        recurrent = set() if is_truncated else self._find_recurrent_states()
        self._nodes = [
            Node(truncate_name(get_name(s)), self._classify_state(s, recurrent)) for s in drawn_states
        ]
        self._arrows: list[Arrow] = []
        self._ellipsis_indices: dict[int, int] = {}
        self._legend_names: dict[Expr, Expr] = {}
        self._symbols = tuple(machine.domain.symbols.values())
        self._writer = LatexPrinter(machine.domain.symbols)
        self._legend_letter = LineBreaker(self._writer, self._symbols).find_unused_letter("PQRU")

    def _find_recurrent_states(self) -> set[int]:
        """Return the states of the closed classes in which the search expanded every state."""
        classes = (states for states in find_closed_classes(self._graph) if self._graph.keys() >= set(states))
        return {state for states in classes for state in states}

    def _classify_state(
        self, state: int, recurrent: set[int]
    ) -> Literal["recurrent", "transient", "undecided"]:
        """A state is proved transient if it leads into a closed class that does not contain it."""
        if state in recurrent:
            return "recurrent"
        return "undecided" if recurrent.isdisjoint(compute_distances(self._graph, [state])) else "transient"

    def add_start_arrows(self, start: Mapping[int, RationalFunction]) -> None:
        self._nodes.append(Node("", "start"))
        for state, P in start.items():
            lines = (LabelLine(None, self._abbreviate_probability(P)),) if len(start) > 1 else ()
            self._arrows.append(Arrow(len(self._nodes) - 1, self._node_indices[state], lines))

    def build(self, get_transitions: Callable[[int], Sequence[Transition]]) -> Automaton:
        for state, index in self._node_indices.items():
            check_deadline()
            by_target: dict[int, list[Transition]] = {}
            for transition in get_transitions(state):
                target = (
                    self._node_indices[transition[1]]
                    if transition[1] in self._node_indices
                    else self._get_ellipsis_node(state)
                )
                by_target.setdefault(target, []).append(transition)
            for target, group in by_target.items():
                lines = self._build_label_lines(
                    group, _MAX_LOOP_LABEL_WIDTH if target == index else MAX_LABEL_WIDTH
                )
                self._arrows.append(Arrow(index, target, lines, state in self._never_revisited))
        self._arrows += self._build_return_arrows()
        legend = (
            (name, None if exceeds_node_count(x, _MAX_LEGEND_NODES) else x)
            for x, name in self._legend_names.items()
        )
        total = len(self._graph) if self._is_complete else None
        definitions = self._machine.domain.definitions
        return Automaton((*self._nodes,), (*self._arrows,), (*legend,), self._symbols, definitions, total)

    def _get_ellipsis_node(self, state: int) -> int:
        if state not in self._ellipsis_indices:
            self._ellipsis_indices[state] = len(self._nodes)
            self._nodes.append(Node(ELLIPSIS, "dots"))
        return self._ellipsis_indices[state]

    def _build_label_lines(self, group: Sequence[Transition], max_width: float) -> tuple[LabelLine, ...]:
        shown_transitions = group if len(group) <= MAX_LABEL_LINES else group[: MAX_LABEL_LINES - 1]
        available_width = max_width if len(shown_transitions) == 1 else MAX_MULTILINE_LABEL_WIDTH
        symbols = [truncate_name(self._machine.alphabet[symbol]) for symbol, _, _ in shown_transitions]
        expressions = [
            self._abbreviate_probability(P, available_width, allow_legend_name=target in self._node_indices)
            for _, target, P in shown_transitions
        ]
        ellipsis = [ELLIPSIS] * (len(shown_transitions) < len(group))
        if None in expressions:
            return (LabelLine(", ".join([*dict.fromkeys(symbols), *["..."] * len(ellipsis)]), None),)
        return (
            *map(LabelLine, symbols, expressions, strict=True),
            *(LabelLine(dots, None) for dots in ellipsis),
        )

    def _abbreviate_probability(
        self, P: RationalFunction, available_width: float = MAX_LABEL_WIDTH, allow_legend_name: bool = True
    ) -> Expr | None:
        """Return the expression for `P` if it fits, otherwise its legend name, or None if it has none."""
        expression = self._machine.expression_builder.build_expression(P)
        if not exceeds_node_count(expression, 40) and self._writer(expression).width <= available_width:
            return expression
        if allow_legend_name:
            name = f"{self._legend_letter}_{len(self._legend_names) + 1}"
            self._legend_names.setdefault(expression, create_label(name, format_latex_name(name)))
        return self._legend_names.get(expression)

    def _build_return_arrows(self) -> list[Arrow]:
        """Return the arrows from each ellipsis node to the drawn states that its omitted states lead to."""
        ellipsis_by_state = {
            t: dots
            for s, dots in self._ellipsis_indices.items()
            for t in self._graph[s]
            if t not in self._node_indices
        }
        queue, pairs = [*ellipsis_by_state], dict[tuple[int, int], None]()
        for state in queue:
            for target in self._graph.get(state, ()):
                if target in self._node_indices:
                    pairs[ellipsis_by_state[state], self._node_indices[target]] = None
                elif target not in ellipsis_by_state:
                    ellipsis_by_state[target] = ellipsis_by_state[state]
                    queue.append(target)
        return [Arrow(*pair) for pair in pairs]
