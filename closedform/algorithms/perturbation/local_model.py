"""A model's matrices as power series in t = variable - center, and the rank test at t = 0."""

from functools import cached_property
from itertools import combinations

import sympy
from sympy import Expr

from closedform.algebra.graphs import find_closed_classes
from closedform.algebra.linear import Span, SparseVector, add_to_entry, multiply_vector_matrix
from closedform.algebra.rational_function import RationalFunction
from closedform.algorithms.perturbation.neighborhood import Neighborhood
from closedform.algorithms.perturbation.truncated_series import PowerSeries
from closedform.representations.linear import LinearRepresentation, cache_per_machine

type Matrix = dict[int, SparseVector]
type SeriesVector = dict[int, PowerSeries]
type SeriesMatrix = dict[int, SeriesVector]


class LocalModel:
    """The labelled matrices of the symbols that occur, and the initial vector, near `variable` = `center`."""

    def __init__(self, machine: LinearRepresentation, variable: sympy.Symbol, center: Expr) -> None:
        self.machine, self.state_count = machine, len(machine.states)
        probabilities = {P for edges in machine.edges for *_, P in edges} | {*machine.initial_vector.values()}
        # For each probability: its value, followed by its derivative with respect to each parameter.
        self._components = {P: [*map(machine.field.to_sympy, (P, *P.gradient))] for P in probabilities}
        expressions = [x for components in self._components.values() for x in components]
        self.neighborhood = Neighborhood(machine.domain, variable, center, expressions)
        self.field = self.neighborhood.field

    def _expand(self, probability: RationalFunction, order: int, component: int) -> PowerSeries:
        return self.neighborhood.expand_power_series(self._components[probability][component], order)

    def expand_matrices(self, order: int, component: int = 0) -> list[SeriesMatrix]:
        """Return each symbol's matrix, or its derivative with respect to parameter `component` - 1."""
        matrices: dict[int, SeriesMatrix] = {}
        for source, edges in enumerate(self.machine.edges):
            for symbol, target, probability in edges:
                row = matrices.setdefault(symbol, {}).setdefault(source, {})
                row[target] = self._expand(probability, order, component)
        return [matrices[symbol] for symbol in sorted(matrices)]

    def expand_initial_vector(self, order: int, component: int = 0) -> SeriesVector:
        return {state: self._expand(P, order, component) for state, P in self.machine.initial_vector.items()}

    @cached_property
    def center_matrices(self) -> list[Matrix]:
        return [
            {source: get_constant_terms(row) for source, row in matrix.items()}
            for matrix in self.expand_matrices(0)
        ]

    @cached_property
    def has_finite_memory(self) -> bool:
        """Whether every long enough word has rank at most 1 at t = 0.

        That holds if and only if the matrices of 2×2 minors are jointly nilpotent.
        """
        compounds = [*map(self._compute_compound, self.center_matrices)]
        pairs = combinations(range(self.state_count), 2)
        basis: list[SparseVector] = [{i * self.state_count + j: self.field.one} for i, j in pairs]
        while basis:
            image: Span = Span()
            for vector in basis:
                for compound in compounds:
                    image.add_vector(multiply_vector_matrix(vector, compound))
            if len(image.rows) == len(basis):
                return False
            basis = [*image.rows.values()]
        return True

    def _compute_compound(self, matrix: Matrix) -> Matrix:
        """Return the 2×2 minors of `matrix`. The pair i < j has the index i * state_count + j."""
        compound: Matrix = {}
        for i, j in combinations(sorted(matrix), 2):
            row = compound[i * self.state_count + j] = {}
            for k, x in matrix[i].items():
                for m, y in matrix[j].items():
                    if k != m:
                        add_to_entry(
                            row, min(k, m) * self.state_count + max(k, m), x * y if k < m else -x * y
                        )
        return compound

    @cached_property
    def has_uninformative_symbols(self) -> bool:
        """Whether at t = 0 each matrix is a multiple of the hidden chain's, and that chain is mixing."""
        states = range(self.state_count)
        chain: Matrix = {state: {} for state in states}
        for matrix in self.center_matrices:
            for source, row in matrix.items():
                for target, x in row.items():
                    add_to_entry(chain[source], target, x)
        for matrix in self.center_matrices:
            scale = self.field.sum(matrix.get(0, {}).values())
            if any(matrix.get(i, {}) != {j: scale * x for j, x in chain[i].items()} for i in states):
                return False
        # The chain is mixing if and only if two independent copies of it have one closed class.
        pair_graph = {(i, j): [(k, m) for k in chain[i] for m in chain[j]] for i in states for j in states}
        return len(find_closed_classes(pair_graph)) == 1


def get_constant_terms(vector: SeriesVector) -> SparseVector:
    return {state: series[0,] for state, series in vector.items() if (0,) in series}


@cache_per_machine
def build_local_model(machine: LinearRepresentation, variable: sympy.Symbol, center: Expr) -> LocalModel:
    return LocalModel(machine, variable, center)
