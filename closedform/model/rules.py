"""Rules for indexed states, such as "S[n]".1."S[n+1]" = "p when n < M".

They define families of models with sizes, and models with infinitely many states.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
from sympy import Expr

from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_LENGTH
from closedform.model.definition import ModelDefinition, RawTransitions, RawValue, check_state_count
from closedform.model.points import prefix_errors
from closedform.model.symbol_table import SymbolTable
from closedform.parsing.api import parse_condition
from closedform.parsing.bounded_arithmetic import substitute_within_limits


@dataclass(frozen=True)
class IndexedState:
    stem: str
    index: tuple[Expr, ...] = ()

    def __str__(self) -> str:
        return f"{self.stem}[{','.join(map(str, self.index))}]" if self.index else self.stem


class Rule(NamedTuple):
    """A transition pattern. Each component of `source.index` is an index variable or an integer."""

    source: IndexedState
    symbol: str
    target: IndexedState
    probability: Expr
    condition: Any
    label: str  # the rule's key in a model file


def split_clauses(raw_value: RawValue) -> list[tuple[RawValue, str | None]]:
    """Split the value of a rule into (probability, condition) pairs. The condition may be None."""
    clauses: list[tuple[RawValue, str | None]] = []
    for clause in raw_value if isinstance(raw_value, list) else [raw_value]:
        parts = re.split(r"\s(?:when|if)\s", clause, maxsplit=1) if isinstance(clause, str) else [clause]
        clauses.append((parts[0], parts[1] if len(parts) > 1 else None))
    return clauses


class RuleSet:
    """The parsed rules of a model, which generate its transitions on demand."""

    def __init__(self, definition: ModelDefinition, symbol_table: SymbolTable) -> None:
        self._symbol_table = symbol_table
        self.indices = symbol_table.indices
        self.rules: list[Rule] = []
        for source_name, transitions in definition.transitions.items():
            for (symbol, target), raw_value in transitions.items():
                with prefix_errors(f"{source_name}.{symbol}.{target}"):
                    self.rules += [
                        self._parse_rule(source_name, str(symbol), target, *clause)
                        for clause in split_clauses(raw_value)
                    ]

    def parse_state(self, text: str) -> IndexedState:
        if not (match := re.fullmatch(r"([^\[\]]*)\[(.+)\]", text)):
            return IndexedState(text)
        components = re.split(r",(?![^()]*\))", match[2])
        return IndexedState(match[1], tuple(map(self._symbol_table.parse, components)))

    def _parse_rule(
        self, source_name: str, symbol: str, target: str, probability: RawValue, condition_text: str | None
    ) -> Rule:
        bracketed_names = re.findall(r"[^\W\d]\w*", " ".join(re.findall(r"\[(.*?)\]", symbol)))
        if index := next((index for index in self.indices if index.name in bracketed_names), None):
            raise ModelError(
                f"the symbol {symbol} depends on the index {index}, but the alphabet is finite and fixed. "
                "Write one rule for each symbol, and select its states with `when`."
            )
        condition = (
            sympy.true
            if condition_text is None
            else parse_condition(condition_text, self._symbol_table.scope)
        )
        rule = Rule(
            self.parse_state(source_name),
            symbol,
            self.parse_state(target),
            self._symbol_table.parse(probability),
            condition,
            f"{source_name}.{symbol}.{target}",
        )
        sizes = {*self._symbol_table.size_symbols}
        bound_indices = [
            x for x in rule.source.index if not (x.is_Integer or (x.free_symbols and x.free_symbols <= sizes))
        ]
        if not set(self.indices).issuperset(bound_indices) or len(set(bound_indices)) < len(bound_indices):
            raise ModelError(
                "each index of the source state must be a distinct index variable or an integer, as in S[n]."
            )
        used_symbols = sympy.Tuple(condition, *rule.target.index).free_symbols - sizes
        if unbound := (used_symbols | rule.probability.free_symbols & {*self.indices}) - {*bound_indices}:
            raise ModelError(
                f"{min(map(str, unbound))} is not an index of the source state, so it is unbound in "
                "this rule."
            )
        return rule

    def compute_transitions(self, state: IndexedState) -> dict[tuple[str, IndexedState], Expr]:
        """Return the nonzero probability of each (symbol, target) transition out of `state`."""
        transitions: dict[tuple[str, IndexedState], Expr] = {}
        for source, symbol, target, probability, condition, _ in self.rules:
            if source.stem != state.stem or len(source.index) != len(state.index):
                continue
            values = dict(zip(source.index, state.index, strict=True))
            if any(
                component.is_Integer and component != value
                for component, value in zip(source.index, state.index, strict=True)
            ):
                continue
            if not substitute_within_limits(condition, values):
                continue
            successor = IndexedState(
                target.stem, tuple(substitute_within_limits(component, values) for component in target.index)
            )
            if not all(component.is_Integer for component in successor.index):
                raise ModelError(
                    f"{state} has a transition to {successor}, whose index is not an integer.",
                    "Correct the rule.",
                )
            if any(abs(component) > MAX_LENGTH for component in successor.index):
                raise TooLarge(
                    f"The index of {target.stem} exceeds {MAX_LENGTH:.0e}.", "Bound it with `when`."
                )
            if (symbol, successor) in transitions:
                raise ModelError(
                    f"Two rules define the edge {state}.{symbol}.{successor}.",
                    "Make them mutually exclusive with `when`.",
                )
            transitions[symbol, successor] = substitute_within_limits(probability, values)
        return {key: probability for key, probability in transitions.items() if probability != 0}

    def unfold(self, initial_states: Iterable[str], depth: int | None) -> RawTransitions:
        """Return the transitions of the states that are reachable from `initial_states`.

        If `depth` is None, the rules' states with integer indices are initial states too. Otherwise each
        state at distance `depth` gets a single self-loop.
        """
        concrete_states = [
            rule.source for rule in self.rules if all(component.is_Integer for component in rule.source.index)
        ]
        first_source = self.rules[0].source
        roots = [*map(self.parse_state, initial_states), *(concrete_states if depth is None else ())]
        depths = dict.fromkeys(
            roots or [IndexedState(first_source.stem, (sympy.S.Zero,) * len(first_source.index))], 0
        )
        queue, transitions = list(depths), {}
        for state in queue:
            if depths[state] == depth:
                transitions[state] = {(self.rules[0].symbol, state): sympy.S.One}
                continue
            with prefix_errors(f"the edges out of {state}"):
                transitions[state] = self.compute_transitions(state)
            for _, target in transitions[state]:
                if target not in depths:
                    depths[target] = depths[state] + 1
                    queue.append(target)
            check_state_count(len(depths), "If the model is meant to be infinite, set infinite = true.")
        stems = list(dict.fromkeys(state.stem for state in queue))
        queue.sort(key=lambda state: (stems.index(state.stem), [int(component) for component in state.index]))
        return {str(s): {(symbol, str(t)): P for (symbol, t), P in transitions[s].items()} for s in queue}
