"""The Kullback-Leibler divergence of a model from a reference model, in bits."""

from collections.abc import Callable, Sequence
from typing import Any

from closedform.algebra.rational_function import RationalFunction
from closedform.quantities.measures.measure import Measure, Scalar
from closedform.quantities.metadata import Aggregation, Unit


class KullbackLeibler(Measure):
    """Its machines are over a `PairRing`. The rate is the limit of kl_L / L, which is a Cesàro mean."""

    description = "Kullback-Leibler divergence"
    unit = Unit.BITS
    quantity_names = frozendict(
        {
            Aggregation.RATE: "kl_rate",
            Aggregation.CESARO_MEAN: "kl_rate",
            Aggregation.INCREMENT: "kl_increment_L",
            Aggregation.BLOCK: "kl_L",
            Aggregation.EXCESS: "kl_excess",
            Aggregation.BLOCK_EXCESS: "kl_excess_L",
        }
    )
    obeys_chain_rule = True

    def get_components(self, probability: Any) -> tuple[RationalFunction, ...]:
        return probability.value, probability.reference

    def compute_outcome_term[T: Scalar](
        self, components: Sequence[T], log2: Callable[[T], T]
    ) -> list[list[T]]:
        probability, reference = components
        return [[probability * (log2(probability) - log2(reference))]]


KULLBACK_LEIBLER = KullbackLeibler()
