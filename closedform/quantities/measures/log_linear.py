"""Exact arithmetic for a measure's term: linear combinations of 1 and logarithms over Q(θ)."""

from dataclasses import dataclass
from fractions import Fraction

from closedform.algebra import logarithms
from closedform.algebra.factored_expressions import ExpressionBuilder
from closedform.algebra.logarithms import LogarithmSum, combine_linearly
from closedform.algebra.rational_function import RationalFunction

type Operand = LogLinear | int | Fraction


@dataclass(frozen=True, eq=False)
class LogLinear:
    """`coefficients` maps each logarithm to its nonzero coefficient, and None to the rational part."""

    coefficients: LogarithmSum
    expression_builder: ExpressionBuilder

    @classmethod
    def from_rational(cls, value: RationalFunction, expression_builder: ExpressionBuilder) -> LogLinear:
        return cls({None: value} if value else {}, expression_builder)

    def convert(self, operand: Operand) -> LogLinear:
        if isinstance(operand, LogLinear):
            return operand
        if not isinstance(operand, int | Fraction):
            raise TypeError(f"The constant {operand!r} in an outcome term is inexact. Use an integer ratio.")
        value = self.expression_builder.field.from_integers(operand.numerator) / operand.denominator
        return self.from_rational(value, self.expression_builder)

    @property
    def is_rational(self) -> bool:
        return self.coefficients.keys() <= {None}

    def to_rational(self) -> RationalFunction:
        if not self.is_rational:
            raise TypeError(
                "The outcome term is not linear in its logarithms, so it has no exact form. "
                "Declare `has_exact_term = False` on the measure."
            )
        return self.coefficients.get(None, self.expression_builder.field.zero)

    def log2(self) -> LogLinear:
        multiplicities = logarithms.expand_log2(self.to_rational(), self.expression_builder)
        return LogLinear(
            combine_linearly([(self.expression_builder.field.one, multiplicities)]), self.expression_builder
        )

    def __add__(self, other: Operand) -> LogLinear:
        one = self.expression_builder.field.one
        return LogLinear(
            combine_linearly((one, x.coefficients) for x in (self, self.convert(other))),
            self.expression_builder,
        )

    __radd__ = __add__

    def __neg__(self) -> LogLinear:
        return self * -1

    def __sub__(self, other: Operand) -> LogLinear:
        return self + -self.convert(other)

    def __rsub__(self, other: Operand) -> LogLinear:
        return -self + other

    def __mul__(self, other: Operand) -> LogLinear:
        scale, vector = (self, self.convert(other)) if self.is_rational else (self.convert(other), self)
        return LogLinear(
            combine_linearly([(scale.to_rational(), vector.coefficients)]), self.expression_builder
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Operand) -> LogLinear:
        return self * self.convert(other) ** -1

    def __rtruediv__(self, other: Operand) -> LogLinear:
        return self**-1 * other

    def __pow__(self, exponent: int) -> LogLinear:
        if not isinstance(exponent, int):
            raise TypeError(
                f"The exponent {exponent!r} in the outcome term is not an integer, so the term has no exact "
                "form. Declare `has_exact_term = False` on the measure."
            )
        return (
            self
            if exponent == 1
            else self.from_rational(self.to_rational() ** exponent, self.expression_builder)
        )
