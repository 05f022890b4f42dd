"""The functions of formulas that take or return a matrix."""

import sympy

from closedform.errors import ModelError, TooLarge
from closedform.limits import MAX_NESTING
from closedform.parsing.bounded_arithmetic import (
    BuiltinFunction,
    Value,
    add_values,
    is_matrix,
    multiply_values,
)
from closedform.parsing.short_notation import build_outer_square

MAX_DETERMINANT_DIMENSION = 6


def _require_square(value: Value) -> sympy.ImmutableMatrix:
    """Return `value` as a square matrix. With one parameter, a Fisher information matrix is a scalar."""
    matrix = value if is_matrix(value) else sympy.ImmutableMatrix([[value]])
    if not matrix.is_square:
        raise ModelError(f"The matrix has shape {matrix.shape}.", "Give a square matrix.")
    return matrix


def _build_determinant(value: Value) -> Value:
    """Expand along the first row, so that the size limits apply to each product."""
    matrix = _require_square(value)
    if matrix.rows > MAX_DETERMINANT_DIMENSION:
        raise TooLarge(
            f"det supports up to {MAX_DETERMINANT_DIMENSION} rows; this matrix has {matrix.rows}.",
            "Write the determinant explicitly.",
        )
    if matrix.rows == 1:
        return matrix[0]
    return add_values(
        *(
            multiply_values((-1) ** column * entry, _build_determinant(matrix.minor_submatrix(0, column)))
            for column, entry in enumerate(matrix.row(0))
            if entry != 0
        )
    )


def _build_diagonal(*entries: Value) -> Value:
    if len(entries) == 1 and is_matrix(entries[0]) and min(entries[0].shape) == 1:
        entries = tuple(entries[0])
    if any(map(is_matrix, entries)):
        raise ModelError("The arguments of diag must be scalars or one vector.", "List the diagonal entries.")
    return sympy.ImmutableMatrix(sympy.diag(*entries)) if len(entries) > 1 else entries[0]


_TRACE = BuiltinFunction(lambda x: add_values(*_require_square(x).diagonal()), accepts_matrices=True)
MATRIX_FUNCTIONS = {
    "det": BuiltinFunction(_build_determinant, accepts_matrices=True),
    "diag": BuiltinFunction(_build_diagonal, 1, MAX_NESTING, accepts_matrices=True),
    "outer": BuiltinFunction(build_outer_square, 1, MAX_NESTING, accepts_matrices=True),
    **dict.fromkeys(("trace", "tr", "Tr"), _TRACE),
}
