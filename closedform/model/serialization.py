"""Convert a linear representation to a `Model`, and a `Model` to the text of a model file."""

import json
import re
from collections.abc import Iterable
from typing import Any

import sympy

from closedform.model.files import FORMAT
from closedform.model.model import Model
from closedform.printing.api import format_text
from closedform.representations.linear import LinearRepresentation


def build_model(machine: LinearRepresentation, original: Model, suffix: str) -> Model:
    """Build a model from `machine`, which was derived from the model `original`.

    The result keeps the free symbols and their domain. `suffix` is appended to the name and the title.
    """
    to_expr, states, symbols = (
        machine.expression_builder.build_expression,
        machine.states,
        machine.domain.symbols,
    )
    start = machine.explicit_initial_vector and machine.initial_vector
    probabilities = {*(P for edges in machine.edges for _, _, P in edges), *(start or {}).values()}
    is_specialized = machine.domain is not original.domain
    return Model.from_edges(
        [
            (state, machine.alphabet[symbol], states[target], to_expr(P))
            for state, edges in zip(states, machine.edges, strict=True)
            for symbol, target, P in sorted(edges, key=lambda edge: edge[:2])
        ],
        start=start and {states[state]: to_expr(P) for state, P in sorted(start.items())},
        parameters=[symbols[name] for name in original.parameters if name in symbols],
        constants=[symbol for name, symbol in symbols.items() if name not in original.parameters],
        functions=original.definition.functions,
        domain=[
            sympy.Rel(to_expr(c.element), 0, ">=" if c.is_probability else c.relation, evaluate=False)
            for c in machine.domain.constraints
            if c.element not in probabilities and to_expr(c.element).free_symbols
        ],
        example=original.example if original.definition.example and not is_specialized else {},
        name=f"{original.name}-{suffix}",
        title=f"{original.title}, {suffix}",
    )


def format_model_file(model: Model) -> str:
    """Return the text of a model file that loads as `model`, which must come from `build_model`."""
    definition = model.definition
    conditions = [f"{format_text(c.lhs)} {c.rel_op} {format_text(c.rhs)}" for c in definition.domain]
    lists = {"constants": definition.constants, "functions": definition.functions, "domain": conditions}
    tables = {"example": definition.example, "start": definition.start}
    lines = [
        f"format = {FORMAT}",
        f"title = {_format_string(model.title)}",
        f"parameters = {_format_array(model.parameters)}",
    ]
    lines += [f"{key} = {_format_array(items)}" for key, items in lists.items() if items]
    for key, table in tables.items():
        if table:
            lines.append(
                f"{key} = {{ {', '.join(_format_assignment([name], x) for name, x in table.items())} }}"
            )
    lines += ["", "[edges]  # from.symbol.to = probability"]
    return "\n".join([*lines, *(_format_assignment(edge_keys, P) for *edge_keys, P in model.edges), ""])


def _format_string(content: str) -> str:
    """Quote `content` for TOML, which accepts JSON's escapes but forbids an unescaped DEL."""
    return json.dumps(content, ensure_ascii=False).replace("\x7f", r"\u007f")


def _format_array(items: Iterable[Any]) -> str:
    return f"[{', '.join(_format_string(str(item)) for item in items)}]"


def _format_assignment(keys: Iterable[str], value: sympy.Expr) -> str:
    path = ".".join(key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _format_string(key) for key in keys)
    return f"{path} = {_format_string(format_text(value))}"
