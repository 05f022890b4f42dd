"""A renewal process whose state n resets with probability s/(n + b), and otherwise steps to n + 1.

Let m be the number of steps since a reset, and let B be n + b at m = 0. The survival probability is the ratio
of rising factorials g = (B - s)_m / (B)_m, which decays like m^-s. By Gauss's theorem, its sum is
(B - 1)/(s - 1) for s > 1, and the mean of m under g is (B - s)/(s - 2) for s > 2.
"""

from dataclasses import dataclass
from itertools import islice
from typing import Any

import sympy
from sympy import Expr

from closedform.algebra import balls
from closedform.errors import NoLimit, NotApplicable, Reason
from closedform.model.validation import get_raw_start
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request
from closedform.representations.linear import LinearRepresentation

_SAMPLE_COUNT = 40


@dataclass(frozen=True)
class PowerLaw:
    """The hazard rate `exponent`/(n + `offset`) of the states `stem`[n], from n = `first_index` on."""

    machine: LinearRepresentation  # the first states, which give the domain and the parameters
    stem: str
    first_index: Expr
    exponent: Expr
    offset: Expr
    gradients: list[tuple[Expr, Expr]]  # the derivatives of `exponent` and `offset` by each parameter

    @property
    def first_denominator(self) -> Expr:
        return self.offset + self.first_index

    @property
    def reset_rate(self) -> Expr:
        return sympy.factor((self.exponent - 1) / (self.first_denominator - 1))

    @property
    def mean_age(self) -> Expr:
        return sympy.factor((self.first_denominator - self.exponent) / (self.exponent - 2))

    def find_exponent_conditions(self, threshold: int) -> list[Any] | NotApplicable | None:
        """Return the conditions for `exponent` > `threshold`, or None if it is false on the whole domain."""
        difference, domain = self.exponent - threshold, self.machine.domain
        if not difference.free_symbols:
            return [] if balls.compute_sign(difference, {}) == 1 else None
        condition = sympy.Gt(self.exponent, threshold, evaluate=False)
        has_constant_sign = not domain.build_nonzero_conditions([self.machine.field.convert(difference)])
        samples = islice(domain.generate_points(), _SAMPLE_COUNT)
        signs = {balls.compute_sign(difference, point) for point in samples}
        if 1 in signs:
            return [] if has_constant_sign and signs == {1} else [condition]
        if has_constant_sign and signs == {-1}:
            return None
        return NotApplicable(
            Reason.NO_CLOSED_FORM,
            f"The series converges only for {condition}, which failed at every sampled point.",
            "Evaluate the quantity at a point.",
        )

    def find_limit_conditions(self, request: Request) -> list[Any] | NotApplicable | None:
        """Return the conditions of the series, or None if the limit is 0. Raise NoLimit if it diverges.

        The excess is a multiple of the mean age, plus a series that converges.
        """
        measure = request.measure
        if measure.axes and all(x == (0, 0) for x in self.gradients):
            return None
        if request.aggregation is not Aggregation.EXCESS:
            return self.find_exponent_conditions(1)
        if (conditions := self.find_exponent_conditions(2)) is None:
            raise NoLimit(
                f"{request.quantity.name} diverges: the probability of a waiting time over n decays like "
                f"n^-s with s = {self.exponent}, and a finite excess requires s > 2.",
                f"Request {measure.get_name(Aggregation.BLOCK)} at a fixed L, or "
                f"{measure.get_name(Aggregation.RATE)}.",
            )
        return conditions


def detect_power_law(request: Request) -> PowerLaw | NotApplicable:
    """Return the process at the point of `request`, or decline."""
    model = request.model
    reason = NotApplicable(
        Reason.PRECONDITION,
        "The model is not a power-law renewal process: two rules without conditions and with different "
        "symbols must return from S[n] to the start state with probability s/(n + b), or step to S[n+1].",
    )
    assert model.rules is not None
    starts = [*map(model.rules.parse_state, get_raw_start(model.definition))]
    if len(starts) != 1 or len(starts[0].index) != 1 or len(model.rules.rules) != 2:
        return reason
    reset, step = sorted(model.rules.rules, key=lambda rule: rule.target != starts[0])
    if not (
        reset.target == starts[0]
        and reset.source == step.source
        and reset.source.stem == step.target.stem == starts[0].stem
        and len(reset.source.index) == 1
        and (n := reset.source.index[0]).is_Symbol
        and step.target.index == (n + 1,)
        and reset.symbol != step.symbol
        and reset.condition == step.condition == sympy.true
        and not model.domain.undefined_functions
        and sympy.cancel(reset.probability + step.probability) == 1
    ):
        return reason
    inverse_hazard = sympy.cancel(1 / reset.probability).as_poly(n)
    if inverse_hazard is None or inverse_hazard.degree() != 1:
        return reason
    generic_values = 1 / inverse_hazard.LC(), inverse_hazard.TC() / inverse_hazard.LC()

    def substitute_point(expression: Expr) -> Expr:
        return sympy.factor(sympy.cancel(expression).xreplace(request.point))

    exponent, offset = map(substitute_point, generic_values)
    gradients = [
        (substitute_point(generic_values[0].diff(x)), substitute_point(generic_values[1].diff(x)))
        for x in model.domain.field.parameters
    ]
    process = PowerLaw(
        request.unfold_machine(1), starts[0].stem, starts[0].index[0], exponent, offset, gradients
    )
    margins = (exponent, process.first_denominator - exponent)
    if any(not x.free_symbols and balls.compute_sign(x, {}) != 1 for x in margins):
        return NotApplicable(
            Reason.DEGENERATE_POINT,
            f"The reset probability {reset.probability} must be strictly between 0 and 1 in every state.",
        )
    return process
