"""Parse a square matrix that is not part of a model. Its symbols are discovered as for a model."""

from typing import Any

import sympy

from closedform.algebra.field import RationalFunctionField
from closedform.algebra.linear import SparseVector
from closedform.errors import ModelError
from closedform.model.definition import ModelDefinition, check_state_count, extract_matrix_rows
from closedform.model.points import prefix_errors
from closedform.model.symbol_table import SymbolTable
from closedform.parsing.api import Scope
from closedform.parsing.statements import parse_statements
from closedform.printing import api
from closedform.representations.domain import Domain


def is_matrix_literal(source: Any) -> bool:
    """Return whether `source` is a matrix literal, rather than the name or path of a model."""
    return isinstance(source, str) and source.lstrip().startswith(("[", "\\begin", "$", "Matrix("))


def parse_matrix_literal(text: str) -> list[list[str]]:
    """Return the entries, as text, of a matrix literal such as [[1 - p, p], [1, 0]] or a LaTeX matrix."""
    statements = parse_statements(text, Scope({}, is_open=True))
    if len(statements.equations) > 1 or statements.equations[0].conditions:
        raise ModelError(
            "The text contains several equations or a condition.",
            "Give one matrix and nothing else, such as [[1 - p, p], [1, 0]].",
        )
    value = statements.equations[0].right
    rows = value.tolist() if isinstance(value, sympy.MatrixBase) else [[value]]
    return [[api.format_text(entry) for entry in row] for row in rows]


def parse_square_matrix(source: Any) -> tuple[dict[int, SparseVector], Domain]:
    """Return the sparse rows of the matrix `source`, and the domain on which its entries are real."""
    raw_rows = extract_matrix_rows(
        "The matrix", parse_matrix_literal(source) if isinstance(source, str) else source
    )
    check_state_count(len(raw_rows), "Use a smaller matrix.")
    for row_number, row in enumerate(raw_rows, 1):
        if len(row) != len(raw_rows):
            raise ModelError(
                f"The matrix must be square. It has {len(raw_rows)} rows, and row {row_number} has length "
                f"{len(row)}."
            )
    locations = {
        (i, j): f"row {i + 1}, column {j + 1}" for i in range(len(raw_rows)) for j in range(len(raw_rows))
    }
    symbol_table = SymbolTable(
        ModelDefinition({}, ()), {location: raw_rows[i][j] for (i, j), location in locations.items()}
    )
    entries = {}
    for (i, j), location in locations.items():
        with prefix_errors(location):
            entries[i, j] = symbol_table.parse(raw_rows[i][j])
    field = RationalFunctionField(entries.values())
    rows: dict[int, SparseVector] = {i: {} for i in range(len(raw_rows))}
    for (i, j), entry in entries.items():
        try:
            if element := field.convert(entry):
                rows[i][j] = element
        except ZeroDivisionError:
            raise ModelError(f"{locations[i, j]}: {entry} divides by zero.", "Correct the entry.") from None
    return rows, Domain(field, ())
