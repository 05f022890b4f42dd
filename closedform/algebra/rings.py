"""The rings of a linear representation's entries: rational functions, residues modulo a prime, and jets."""

from collections.abc import Sequence
from typing import Any, Protocol

import flint

from closedform.algebra.elements import FieldElement
from closedform.algebra.jet import Jet
from closedform.algebra.rational_function import ParentField, RationalFunction


class CoefficientRing[T = RationalFunction, Scalar: FieldElement = RationalFunction](Protocol):
    """A commutative algebra of finite dimension over a field of scalars.

    `get_components` is linear, and component 0 is also multiplicative: it is the value of a jet, the first of
    a pair, or the constant term of a series.
    """

    @property
    def zero(self) -> T: ...
    @property
    def one(self) -> T: ...
    @property
    def base(self) -> CoefficientRing[Scalar, Scalar]:
        """The field of scalars."""

    @property
    def dimension(self) -> int:
        """The number of components of an element."""

    @property
    def nilpotency_index(self) -> int:
        """An n for which every product of n nilpotent elements is zero: 1 for a field, 2 for jets."""

    def get_components(self, element: T) -> tuple[Scalar, ...]: ...
    def from_components(self, components: Sequence[Scalar]) -> T: ...
    def get_multiplication_matrix(self, element: T) -> dict[tuple[int, int], Scalar]:
        """Return the sparse matrix that maps the components of x to those of `element` * x."""

    def change_base[S: FieldElement](self, base: CoefficientRing[S, S]) -> CoefficientRing[Any, S]:
        """Return the same algebra over `base`. Python's types cannot express the type of its elements."""


class ScalarRing[Scalar: FieldElement]:
    """A field, as the algebra of dimension 1 over itself."""

    dimension = 1
    nilpotency_index = 1

    def __init__(self, zero: Scalar, one: Scalar) -> None:
        self.zero, self.one = zero, one

    @property
    def base(self) -> CoefficientRing[Scalar, Scalar]:
        return self

    def get_components(self, element: Scalar) -> tuple[Scalar, ...]:
        return (element,)

    def from_components(self, components: Sequence[Scalar]) -> Scalar:
        return components[0]

    def get_multiplication_matrix(self, element: Scalar) -> dict[tuple[int, int], Scalar]:
        return {(0, 0): element}

    def change_base[S: FieldElement](self, base: CoefficientRing[S, S]) -> CoefficientRing[S, S]:
        return base


class RationalFunctionRing(ScalarRing[RationalFunction]):
    def __init__(self, field: ParentField) -> None:
        super().__init__(field.zero, field.one)


class ResidueRing(ScalarRing[flint.nmod]):
    def __init__(self, prime: int) -> None:
        super().__init__(flint.nmod(0, prime), flint.nmod(1, prime))


class JetRing[Scalar: FieldElement = RationalFunction]:
    """Values with their gradients by `parameter_count` parameters."""

    nilpotency_index = 2

    def __init__(self, base: CoefficientRing[Scalar, Scalar], parameter_count: int) -> None:
        self.base, self.dimension = base, 1 + parameter_count
        zero_gradient = (base.zero,) * parameter_count
        self.zero, self.one = Jet(base.zero, zero_gradient), Jet(base.one, zero_gradient)

    def get_components(self, element: Jet[Scalar]) -> tuple[Scalar, ...]:
        return (element.value, *element.gradient)

    def from_components(self, components: Sequence[Scalar]) -> Jet[Scalar]:
        return Jet(components[0], tuple(components[1:]))

    def get_multiplication_matrix(self, element: Jet[Scalar]) -> dict[tuple[int, int], Scalar]:
        diagonal = {(index, index): element.value for index in range(self.dimension)}
        return diagonal | {(index, 0): derivative for index, derivative in enumerate(element.gradient, 1)}

    def change_base[S: FieldElement](self, base: CoefficientRing[S, S]) -> JetRing[S]:
        return JetRing(base, self.dimension - 1)
