"""A value together with its gradient, so that a model can be differentiated first and substituted last."""

import operator
from collections.abc import Callable

from closedform.algebra.elements import FieldElement
from closedform.algebra.rational_function import RationalFunction


class Jet[Scalar: FieldElement = RationalFunction]:
    """First-order Taylor data at one point. Two jets are equal only if value and gradient both agree."""

    __slots__ = ("gradient", "value")

    def __init__(self, value: Scalar, gradient: tuple[Scalar, ...]) -> None:
        self.value, self.gradient = value, gradient

    def map[S: FieldElement](self, convert: Callable[[Scalar], S]) -> Jet[S]:
        return Jet(convert(self.value), tuple(map(convert, self.gradient)))

    def __repr__(self) -> str:
        return f"Jet({self.value}, {self.gradient})"

    def __bool__(self) -> bool:
        return bool(self.value) or any(self.gradient)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Jet) and self.value == other.value and self.gradient == other.gradient

    def __hash__(self) -> int:
        return hash((self.value, self.gradient))

    def __neg__(self) -> Jet[Scalar]:
        return self.map(lambda part: -part)

    def __add__(self, other: Jet[Scalar] | int) -> Jet[Scalar]:
        if isinstance(other, int):
            return Jet(self.value + other, self.gradient)
        return Jet(
            self.value + other.value, tuple(map(operator.add, self.gradient, other.gradient, strict=True))
        )

    __radd__ = __add__

    def __sub__(self, other: Jet[Scalar] | int) -> Jet[Scalar]:
        return self + -other

    def __rsub__(self, other: int) -> Jet[Scalar]:
        return -self + other

    def __mul__(self, other: Jet[Scalar]) -> Jet[Scalar]:
        x, y = self.value, other.value
        return Jet(x * y, tuple(map(lambda a, b: a * y + x * b, self.gradient, other.gradient, strict=True)))

    def __truediv__(self, other: Jet[Scalar]) -> Jet[Scalar]:
        reciprocal = 1 / other.value
        ratio = self.value * reciprocal
        return Jet(
            ratio,
            tuple((a - ratio * b) * reciprocal for a, b in zip(self.gradient, other.gradient, strict=True)),
        )
