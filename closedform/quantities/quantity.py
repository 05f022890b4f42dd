"""The declaration of a quantity. It holds data only; the algorithms decide how to compute it."""

from dataclasses import dataclass
from functools import cache

from sympy import Symbol

from closedform.algebra.sympy_functions import L
from closedform.quantities.measures.measure import Measure
from closedform.quantities.metadata import FINITE_AGGREGATIONS, Aggregation, Axis, Unit


@dataclass(frozen=True)
class Quantity:
    name: str
    description: str
    unit: Unit
    axes: tuple[Axis, ...] = ()  # an axis of length 1 over the parameters is dropped from the result
    variables: tuple[Symbol, ...] = ()  # besides the model's symbols: L or omega
    measure: Measure | None = None
    aggregation: Aggregation | None = None
    first_length: int = 1  # the smallest L at which a formula in L holds
    needs_reference: bool = False  # whether the request's model must be a ModelPair
    needs_continuous_time: bool = False

    @property
    def needs_gradients(self) -> bool:
        return Axis.PARAMETER in self.axes

    @property
    def minimum_length(self) -> int | None:
        """`first_length`, or None if the quantity does not depend on L."""
        return self.first_length if L in self.variables else None

    @property
    def is_finite_length(self) -> bool:
        """Whether the words of length L determine it, with no limit taken."""
        return self.aggregation in FINITE_AGGREGATIONS

    @property
    def is_cumulative(self) -> bool:
        """Whether it is a sum over the first L symbols, and so 0 at L = 0, where its formula may not hold."""
        return self.aggregation in (Aggregation.BLOCK, Aggregation.BLOCK_EXCESS)

    @property
    def minimum_input_length(self) -> int:
        """The smallest L that a caller may give."""
        return 0 if self.is_cumulative else self.minimum_length or 0


_DESCRIPTIONS = {
    Aggregation.RATE: "{noun} rate",
    Aggregation.INCREMENT: "myopic {noun} rate at length L",
    Aggregation.BLOCK: "{noun} of the first L symbols",
    Aggregation.EXCESS: "excess {noun}",
    Aggregation.BLOCK_EXCESS: "myopic excess {noun} at length L",
    Aggregation.CESARO_MEAN: "Cesàro mean of {increment}, which also exists where {rate} does not",
    Aggregation.TRANSIENT: "transient information: the sum over L ≥ 1 of L ({increment} - {rate})",
    Aggregation.EPHEMERAL: "contribution of the eigenvalue 0 of W to {increment}",
    Aggregation.PERSISTENT: "contribution of the nonzero eigenvalues of W to {increment}",
}
_LENGTH_AGGREGATIONS = (
    *FINITE_AGGREGATIONS,
    Aggregation.BLOCK_EXCESS,
    Aggregation.EPHEMERAL,
    Aggregation.PERSISTENT,
)


@cache
def get_measure_quantity(measure: Measure, aggregation: Aggregation) -> Quantity:
    """Return the quantity that aggregates `measure` in the given way."""
    description = _DESCRIPTIONS[aggregation].format(
        noun=measure.description,
        increment=measure.get_name(Aggregation.INCREMENT),
        rate=measure.get_name(Aggregation.RATE),
    )
    variables = (L,) if aggregation in _LENGTH_AGGREGATIONS else ()
    name = measure.get_name(aggregation)
    return Quantity(name, description, measure.unit, measure.axes, variables, measure, aggregation)
