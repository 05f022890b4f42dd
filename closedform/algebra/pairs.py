"""The direct product of a field with itself, which holds one word's probabilities under two models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from closedform.algebra.rings import CoefficientRing


@dataclass(frozen=True)
class Pair:
    """An element with componentwise arithmetic. As in a jet, `value` is component 0."""

    value: Any
    reference: Any

    def __bool__(self) -> bool:
        return bool(self.value or self.reference)

    def __neg__(self) -> Pair:
        return Pair(-self.value, -self.reference)

    def __add__(self, other: Pair) -> Pair:
        return Pair(self.value + other.value, self.reference + other.reference)

    def __sub__(self, other: Pair) -> Pair:
        return self + -other

    def __mul__(self, other: Pair) -> Pair:
        return Pair(self.value * other.value, self.reference * other.reference)

    def __truediv__(self, other: Pair) -> Pair:
        return Pair(self.value / other.value, self.reference / other.reference)


class PairRing:
    dimension, nilpotency_index = 2, 1

    def __init__(self, base: CoefficientRing[Any, Any]) -> None:
        self.base, self.zero, self.one = base, Pair(base.zero, base.zero), Pair(base.one, base.one)

    def get_components(self, element: Pair) -> tuple[Any, ...]:
        return element.value, element.reference

    def from_components(self, components: Sequence[Any]) -> Pair:
        return Pair(*components)

    def get_multiplication_matrix(self, element: Pair) -> dict[tuple[int, int], Any]:
        return {(0, 0): element.value, (1, 1): element.reference}

    def change_base(self, base: CoefficientRing[Any, Any]) -> PairRing:
        return PairRing(base)
