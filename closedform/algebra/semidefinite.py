"""Ranks, null spaces and inverses of positive semidefinite matrices, over exact numbers or Arb balls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import flint

from closedform.algebra import balls
from closedform.algebra.elements import FieldElement
from closedform.algebra.linear import sum_nonempty
from closedform.algebra.rational_function import RationalFunction
from closedform.limits import check_deadline

type DenseMatrix[T = RationalFunction] = list[list[T]]


def is_zero(number: FieldElement) -> bool:
    """Return whether `number` is zero. A ball counts as zero if it contains 0."""
    if isinstance(number, flint.arb):
        return bool(number.contains(0))
    if isinstance(number, RationalFunction) and number and not number.field.has_only_symbols:
        # A field may miss a relation between constants, such as one between logarithms.
        value = number.field.to_sympy(number)
        return not value.free_symbols and balls.compute_sign(value, {}) == 0
    return not number


def multiply_matrices[T: FieldElement](left: DenseMatrix[T], right: DenseMatrix[T]) -> DenseMatrix[T]:
    columns = transpose_dense(right)
    return [
        [sum_nonempty(a * b for a, b in zip(row, column, strict=True)) for column in columns] for row in left
    ]


def transpose_dense[T: FieldElement](matrix: DenseMatrix[T]) -> DenseMatrix[T]:
    return [list(column) for column in zip(*matrix, strict=True)]


def compute_echelon_form[T: FieldElement](vectors: Iterable[Sequence[T]]) -> dict[int, list[T]]:
    """Return the nonzero rows of the reduced row echelon form of `vectors`, by pivot column."""
    rows: dict[int, list[T]] = {}
    for vector in vectors:
        check_deadline()
        remainder = list(vector)
        for pivot, row in rows.items():
            remainder = _subtract_multiple(remainder, remainder[pivot], row)
        if (new_pivot := next((i for i, x in enumerate(remainder) if not is_zero(x)), None)) is not None:
            remainder = [x / remainder[new_pivot] for x in remainder]
            rows = {
                pivot: _subtract_multiple(row, row[new_pivot], remainder) for pivot, row in rows.items()
            } | {new_pivot: remainder}
    return dict(sorted(rows.items()))


def _subtract_multiple[T: FieldElement](vector: list[T], multiple: T, other: list[T]) -> list[T]:
    return [x - multiple * y for x, y in zip(vector, other, strict=True)]


def invert_matrix[T: FieldElement](matrix: DenseMatrix[T]) -> DenseMatrix[T]:
    """Return the inverse of `matrix`. Raise ZeroDivisionError if it is singular or, with balls, may be."""
    size, first_entry = len(matrix), matrix[0][0]
    if isinstance(first_entry, flint.arb):
        return cast(DenseMatrix[T], flint.arb_mat(cast(DenseMatrix[flint.arb], matrix)).inv().tolist())
    rows = compute_echelon_form(
        [*row, *(first_entry * 0 + int(m == n) for n in range(size))] for m, row in enumerate(matrix)
    )
    if max(rows) >= size:
        raise ZeroDivisionError("the matrix is singular")
    return [row[size:] for row in rows.values()]


class RankProfile(NamedTuple):
    """The pivot columns of a matrix, and which of them have a nonzero entry in a null vector."""

    size: int
    pivots: tuple[int, ...]
    dependencies: tuple[tuple[int, int], ...]  # (pivot, a non-pivot column that depends on it)

    @classmethod
    def from_vectors[T: FieldElement](cls, vectors: Iterable[Sequence[T]], size: int) -> RankProfile:
        """Return the profile of a matrix whose range is spanned by `vectors`, such as its rows."""
        rows = compute_echelon_form(vectors)
        free_columns = [n for n in range(size) if n not in rows]
        dependencies = {
            m: n for m, row in rows.items() for n in reversed(free_columns) if not is_zero(row[n])
        }
        return cls(size, tuple(rows), tuple(dependencies.items()))

    @property
    def rank(self) -> int:
        return len(self.pivots)

    @property
    def identified_indices(self) -> tuple[int, ...]:
        """The indices of the coordinate axes that lie in the range."""
        return tuple(m for m in self.pivots if m not in dict(self.dependencies))

    def extract_pivot_block[T: FieldElement](self, matrix: DenseMatrix[T]) -> DenseMatrix[T]:
        return [[matrix[m][n] for n in self.pivots] for m in self.pivots]

    def compute_column_coefficients[T: FieldElement](self, matrix: DenseMatrix[T]) -> DenseMatrix[T]:
        """Return R with `matrix` = Rᵀ B R, where B is the pivot block."""
        if not self.pivots:
            return []
        solution, zero = (
            multiply_matrices(
                invert_matrix(self.extract_pivot_block(matrix)), [matrix[m] for m in self.pivots]
            ),
            matrix[0][0] * 0,
        )
        return [
            [
                zero + int(m == n) if n in self.pivots or m in self.identified_indices else x
                for n, x in enumerate(row)
            ]
            for m, row in zip(self.pivots, solution, strict=True)
        ]

    def compute_null_space[T: FieldElement](self, matrix: DenseMatrix[T]) -> DenseMatrix[T]:
        """Return a basis of the null space: for each non-pivot column, a vector with entry 1 there."""
        rows, zero = (
            dict(zip(self.pivots, self.compute_column_coefficients(matrix), strict=True)),
            matrix[0][0] * 0,
        )
        return [
            [-rows[m][n] if m in rows else zero + int(m == n) for m in range(self.size)]
            for n in range(self.size)
            if n not in rows
        ]

    def compute_partial_inverse[T: FieldElement](self, matrix: DenseMatrix[T]) -> DenseMatrix[T | None]:
        """Return the entries on which all generalized inverses agree (both axes in the range), else None."""
        entries: DenseMatrix[T | None] = [[None] * self.size for _ in range(self.size)]
        block_inverse = invert_matrix(self.extract_pivot_block(matrix)) if self.identified_indices else []
        for m in self.identified_indices:
            for n in self.identified_indices:
                entries[m][n] = block_inverse[self.pivots.index(m)][self.pivots.index(n)]
        return entries

    def compute_pseudo_inverse[T: FieldElement](self, matrix: DenseMatrix[T]) -> DenseMatrix[T]:
        """Return the Moore–Penrose inverse, which for a symmetric `matrix` equals the Drazin inverse."""
        if self.rank == self.size:
            return invert_matrix(matrix)
        if self.rank == 0:
            return [[x * 0 for x in row] for row in matrix]
        if self.rank == 1:
            trace = sum_nonempty(row[m] for m, row in enumerate(matrix))
            return [[x / trace / trace for x in row] for row in matrix]
        rows = self.compute_column_coefficients(matrix)
        dual = multiply_matrices(invert_matrix(multiply_matrices(rows, transpose_dense(rows))), rows)
        return multiply_matrices(
            transpose_dense(dual), multiply_matrices(invert_matrix(self.extract_pivot_block(matrix)), dual)
        )


def compute_characteristic_coefficients[T: FieldElement](matrix: DenseMatrix[T], rank: int) -> list[T]:
    """Return the c_k of λ^rank + c_1 λ^(rank-1) + ..., whose roots are the nonzero eigenvalues.

    This is the Faddeev–LeVerrier algorithm.
    """
    coefficients, power = [], matrix
    for k in range(1, rank + 1):
        coefficients.append(-sum_nonempty(row[m] for m, row in enumerate(power)) / k)
        if k < rank:
            shifted = [
                [x + coefficients[-1] if m == n else x for n, x in enumerate(r)] for m, r in enumerate(power)
            ]
            power = multiply_matrices(matrix, shifted)
    return coefficients
