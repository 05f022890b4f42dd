"""The base class of measures. A subclass defines its outcome term, its unit and its quantities' names."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any, Protocol, Self

from sympy import Expr

from closedform.algebra.factored_expressions import ExpressionBuilder
from closedform.algebra.logarithms import Logarithm, combine_linearly
from closedform.algebra.rational_function import RationalFunction
from closedform.quantities.metadata import Aggregation, Axis, Unit
from closedform.representations.linear import LinearRepresentation
lazy from closedform.quantities.measures.log_linear import LogLinear

# Identifies a coefficient: the matrix entry (m, n) with m ≤ n, and the logarithm that it multiplies.
TermKey = tuple[tuple[int, int], Logarithm]
TermCoefficients = dict[TermKey, RationalFunction]  # without zeros


class Scalar(Protocol):
    """The operations that an outcome term may use. The other operand is of the same type, or an integer."""

    def __neg__(self) -> Any: ...
    def __add__(self, other: Self, /) -> Any: ...
    def __sub__(self, other: Self, /) -> Any: ...
    def __mul__(self, other: Self, /) -> Any: ...
    def __truediv__(self, other: Self, /) -> Any: ...


class Measure(ABC):
    """A function of the next symbol's distribution: the sum of `compute_outcome_term` over the symbols."""

    description: str
    unit: Unit
    axes: tuple[Axis, ...] = ()
    quantity_names: Mapping[Aggregation, str]

    # The default of each property below is the one that assumes least about a log-linear term.

    # Whether the measure of a joint distribution is that of the marginal plus the mean of the conditionals.
    # Only then is the block quantity also the sum of the outcome terms of whole words, and so invariant
    # under time reversal.
    obeys_chain_rule = False
    # Whether the term is a rational function plus a linear combination of logarithms of rational functions.
    has_exact_term = True
    # Whether the term may call `log2`. An exact logarithm costs a factorization.
    has_logarithms = True
    # Whether `compute_unexpanded_term` is cheaper than `compute_exact_term` for large polynomials.
    has_unexpanded_term = False
    # Whether a unifilar model's rate is the mean over its hidden states only if the observer synchronizes.
    rate_requires_synchronization = True

    @abstractmethod
    def compute_outcome_term[T: Scalar](
        self, components: Sequence[T], log2: Callable[[T], T]
    ) -> list[list[T]]:
        """Return the symmetric matrix that one outcome contributes, in the arithmetic of `components`.

        `components` is the outcome's probability, followed by its gradient if the measure has parameter axes.
        The term must tend to 0 with the components, because algorithms omit impossible outcomes.
        """

    def get_components(self, probability: RationalFunction) -> tuple[RationalFunction, ...]:
        """Return the `components` of one of a machine's probabilities."""
        return (probability.value, *(probability.gradient if Axis.PARAMETER in self.axes else ()))

    def compute_exact_term(
        self, row: Collection[RationalFunction], machine: LinearRepresentation
    ) -> TermCoefficients:
        """Return the sum of the outcome terms of the distribution `row`. Override it only for speed."""
        terms: list[TermCoefficients] = []
        for probability in row:
            components = [
                LogLinear.from_rational(x, machine.expression_builder)
                for x in self.get_components(probability)
            ]
            matrix = self.compute_outcome_term(components, LogLinear.log2)
            for m, n in combinations_with_replacement(range(len(matrix)), 2):
                coefficients = components[0].convert(matrix[m][n]).coefficients
                terms.append({((m, n), logarithm): x for logarithm, x in coefficients.items()})
        return combine_linearly((machine.field.one, term) for term in terms)

    def compute_unexpanded_term(
        self, row: Collection[RationalFunction], machine: LinearRepresentation
    ) -> TermCoefficients:
        """Return the value of `compute_exact_term`, without a common denominator if the measure can."""
        return self.compute_exact_term(row, machine)

    def build_compact_sum(
        self,
        weighted_rows: Iterable[tuple[RationalFunction, Sequence[RationalFunction]]],
        expression_builder: ExpressionBuilder,
    ) -> Expr | None:
        """Return the weighted sum of the rows' terms in a measure-specific notation, if there is one."""
        return None

    def get_name(self, aggregation: Aggregation) -> str:
        return self.quantity_names[aggregation]

    def get_dimension(self, machine: LinearRepresentation) -> int:
        """Return the dimension of the quantity's matrix; 1 for a scalar."""
        return len(machine.parameters) if self.axes else 1
