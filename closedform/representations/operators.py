"""Complex operators over a real field, and the real matrices of the maps that they define on states.

A Hermitian matrix has real coordinates in the basis of the projectors on |j>, |j> + |k> and |j> + i|k>. Each
projector has trace 1, so the trace of a matrix is the sum of its coordinates.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from closedform.algebra.field import RationalFunctionField
from closedform.algebra.linear import SparseVector, add_to_entry
from closedform.algebra.rational_function import RationalFunction
from closedform.limits import check_deadline

type EntryKey = tuple[int, int, int]  # row, column, and 0 for the real part or 1 for the imaginary part


class Operator:
    """A sparse complex matrix. The real and imaginary parts are separate, so the field never contains i."""

    def __init__(self, terms: Iterable[tuple[EntryKey, RationalFunction]] = ()) -> None:
        entries: dict[EntryKey, RationalFunction] = {}
        for key, value in terms:
            add_to_entry(entries, key, value)
        self.entries = {key: value for key, value in entries.items() if value}

    def __bool__(self) -> bool:
        return bool(self.entries)

    def __add__(self, other: Operator) -> Operator:
        return Operator([*self.entries.items(), *other.entries.items()])

    def __sub__(self, other: Operator) -> Operator:
        return self + other.map(lambda x: -x)

    def __matmul__(self, other: Operator) -> Operator:
        check_deadline()
        return Operator(
            ((row, column, part ^ other_part), -(x * y) if part & other_part else x * y)
            for (row, inner, part), x in self.entries.items()
            for (other_inner, column, other_part), y in other.entries.items()
            if inner == other_inner
        )

    def map(self, convert: Callable[[RationalFunction], RationalFunction]) -> Operator:
        return Operator((key, convert(x)) for key, x in self.entries.items())

    def differentiate(self, parameter_index: int) -> Operator:
        return self.map(lambda x: x.gradient[parameter_index])

    def multiply_by_i(self) -> Operator:
        return Operator(((j, k, 1 - part), -x if part else x) for (j, k, part), x in self.entries.items())

    @property
    def adjoint(self) -> Operator:
        return Operator(((k, j, part), -x if part else x) for (j, k, part), x in self.entries.items())

    @property
    def hermitian_part(self) -> Operator:
        return (self + self.adjoint).map(lambda x: x / 2)

    def compute_real_trace(self, field: RationalFunctionField) -> RationalFunction:
        return field.sum(x for (j, k, part), x in self.entries.items() if j == k and not part)


def sum_operators(operators: Iterable[Operator]) -> Operator:
    return Operator(term for operator in operators for term in operator.entries.items())


def build_identity(dimension: int, field: RationalFunctionField) -> Operator:
    return Operator(((j, j, 0), field.one) for j in range(dimension))


@dataclass(frozen=True)
class ProjectorBasis:
    """The basis of the Hermitian matrices on the Hilbert space whose basis states are `states`."""

    states: Sequence[str]
    field: RationalFunctionField

    @property
    def labels(self) -> tuple[str, ...]:
        pairs = combinations(self.states, 2)
        return (*self.states, *(f"{a}+{phase}{b}" for a, b in pairs for phase in ("", "i")))

    def __iter__(self) -> Iterator[Operator]:
        half, indices = self.field.from_integers(1, 2), range(len(self.states))
        for j in indices:
            yield Operator([((j, j, 0), self.field.one)])
        for j, k in combinations(indices, 2):
            diagonal = [((j, j, 0), half), ((k, k, 0), half)]
            yield Operator([*diagonal, ((j, k, 0), half), ((k, j, 0), half)])
            yield Operator([*diagonal, ((j, k, 1), -half), ((k, j, 1), half)])

    def compute_coordinates(self, hermitian: Operator) -> SparseVector:
        dimension = len(self.states)
        coordinates = {j: x for (j, k, _), x in hermitian.entries.items() if j == k}
        for pair_index, (j, k) in enumerate(combinations(range(dimension), 2)):
            for part in (0, 1):
                if x := hermitian.entries.get((k, j, part)):
                    coordinates[dimension + 2 * pair_index + part] = x * 2
                    add_to_entry(coordinates, j, -x)
                    add_to_entry(coordinates, k, -x)
        return {index: x for index, x in sorted(coordinates.items()) if x}

    def represent_map(self, pairs: Sequence[tuple[Operator, Operator]]) -> dict[int, SparseVector]:
        """Return the matrix, acting on rows, of ρ ↦ the Hermitian part of Σ A ρ B† over (A, B) in `pairs`."""
        adjoint_pairs = [(left, right.adjoint) for left, right in pairs]
        return {
            index: self.compute_coordinates(
                sum_operators(left @ state @ right for left, right in adjoint_pairs).hermitian_part
            )
            for index, state in enumerate(self)
        }

    def represent_observable(self, observable: Operator) -> SparseVector:
        """Return the column vector of ρ ↦ Re tr(`observable` ρ)."""
        traces = ((observable @ state).compute_real_trace(self.field) for state in self)
        return {index: x for index, x in enumerate(traces) if x}
