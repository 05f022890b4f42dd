"""Maximize a product of powers of polynomials on the closure of a model's domain.

Ties are broken by the distance to the model's example point, and then in favour of the smaller value.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import prod
from typing import Any

import flint
import numpy as np
import sympy

from closedform.algebra import balls
from closedform.algebra.balls import Ball
from closedform.algebra.rational_function import Polynomial
from closedform.errors import NoLimit
from closedform.estimation.optimizer import ConstrainedOptimizer, Objective, compile_expressions
from closedform.estimation.scaling import ParameterScaling
from closedform.representations.domain import Domain


def _build_divergence_error() -> NoLimit:
    return NoLimit(
        "For some words the likelihood grows as a parameter goes to infinity, so the estimator has no mean.",
        "Bound the parameter with `domain`, or reparametrize the model by a probability.",
    )


class RootMaximizer:
    """Computes rigorous balls from the roots of the score, for one parameter and rational probabilities."""

    def __init__(self, domain: Domain, factors: Sequence[Polynomial]) -> None:
        (symbol,) = domain.field.parameters
        self._index = domain.field.generators.index(symbol)
        self._factors = [self._to_univariate(factor) for factor in factors]
        self._example = balls.evaluate_ball(domain.example[symbol], {})
        elements = [c.element for c in domain.constraints if c.relation != "!="]
        self._constraints = [self._to_univariate(x.num) * self._to_univariate(x.den) for x in elements]
        boundary_points = _find_real_roots(prod(self._constraints, start=flint.fmpz_poly(1)))
        test_points = (
            [
                boundary_points[0] - 1,
                *((a + b) / 2 for a, b in pairwise(boundary_points)),
                boundary_points[-1] + 1,
            ]
            if boundary_points
            else [self._example]
        )
        interior = [self._is_inside(x) for x in test_points]
        self._endpoints = [
            boundary_point
            for boundary_point, sides in zip(boundary_points, pairwise(interior), strict=True)
            if any(sides)
        ]
        self._is_unbounded = interior[0] or interior[-1]

    def _to_univariate(self, polynomial: Polynomial) -> Any:
        terms = {int(powers[self._index]): c for powers, c in polynomial.terms()}
        return flint.fmpz_poly([terms.get(k, 0) for k in range(max(terms) + 1)])

    def _is_inside(self, x: Ball) -> bool:
        return all(constraint(x) > 0 for constraint in self._constraints)

    def __call__(self, exponents: Sequence[int]) -> list[Ball]:
        powers = [(factor, e) for factor, e in zip(self._factors, exponents, strict=True) if e]
        if not powers:
            return [self._example]
        factor_product = prod(factor for factor, _ in powers)
        score = sum(e * factor.derivative() * (factor_product // factor) for factor, e in powers)
        candidates = [*self._endpoints, *filter(self._is_inside, _find_real_roots(score))]
        likelihoods: list[Ball] = [
            abs(prod((_compute_power(factor(x), e) for factor, e in powers), start=flint.arb(1)))
            for x in candidates
        ]
        max_lower_bound = max((likelihood.lower() for likelihood in likelihoods), default=flint.arb(0))
        if self._is_unbounded and sum(e * factor.degree() for factor, e in powers) == 0:
            limit_at_infinity = abs(
                prod(
                    (flint.arb(factor.leading_coefficient()) ** e for factor, e in powers), start=flint.arb(1)
                )
            )
            if limit_at_infinity > max_lower_bound and not any(
                likelihood.overlaps(limit_at_infinity) for likelihood in likelihoods
            ):
                raise _build_divergence_error()
        tied_points = [
            x
            for x, likelihood in zip(candidates, likelihoods, strict=True)
            if not likelihood < max_lower_bound
        ]
        return [min(tied_points, key=lambda x: (round(float(abs(x - self._example)), 14), float(x)))]


def _compute_power(base: Ball, exponent: int) -> Ball:
    """Return `base**exponent`. Arb's power may be undefined for a ball that contains zero."""
    return flint.arb(0) if exponent > 0 and base.contains(0) else base**exponent


def _find_real_roots(polynomial: Any) -> list[Ball]:
    return sorted((root.real for root, _ in polynomial.complex_roots() if root.imag.is_zero()), key=float)


class NumericMaximizer:
    """Optimizes numerically, for any model.

    A decreasing penalty on the distance to the example point breaks ties. Its effect estimates the error.
    """

    START_COUNT, POOL_SIZE, PENALTY_WEIGHTS = 4, 200, (1e-2, 1e-4, 1e-6)

    def __init__(self, domain: Domain, factors: Sequence[Polynomial]) -> None:
        field = domain.field
        expressions: list[sympy.Expr] = [field.to_sympy(field.from_polynomial(factor)) for factor in factors]
        self._factors, self._optimizer = (
            compile_expressions(domain, expressions),
            ConstrainedOptimizer(domain),
        )
        pairs = zip(domain.constraints, domain.inequalities, strict=True)
        probabilities = [relation.lhs for constraint, relation in pairs if constraint.is_probability]
        self._scaling = scaling = ParameterScaling(
            self._optimizer, probabilities or [sympy.S.One], self.POOL_SIZE, seed=0
        )
        interior = scaling.initial_points
        # Units are powers of 100, so that parameters of order 1, such as probabilities, are not rescaled.
        typical_scales = np.median([scaling.compute_scales(theta) for theta in interior], axis=0)
        self._units = 100.0 ** np.round(np.log10(typical_scales) / 2)
        self._initial_points = interior[: self.START_COUNT]
        # A run can converge to a vertex prematurely, so points on the boundary provide more initial points.
        constraint_indices = range(len(self._optimizer.labels))
        self._pool = np.array(
            [
                *interior,
                *(
                    self._project_onto_constraint(constraint_index, x)
                    for constraint_index in constraint_indices
                    for x in interior[:12]
                ),
            ]
        )
        self._log_factors = np.log(np.abs([self._factors(x)[:, 0] for x in self._pool]) + 1e-300)

    def _maximize(self, objective: Objective, start: Any) -> tuple[float, Any]:
        return self._optimizer.maximize(objective, start, lambda _: self._units)[:2]

    def _project_onto_constraint(self, constraint_index: int, start: Any) -> Any:
        """Return the point nearest to `start` at which the constraint `constraint_index` is active."""
        norm = np.abs(
            self._optimizer.evaluate_constraints(start)[constraint_index] * np.append(1, self._units)
        ).max()

        def objective(theta: Any) -> tuple[float, Any]:
            row, displacement = (
                self._optimizer.evaluate_constraints(theta)[constraint_index] / norm,
                (theta - start) / self._units,
            )
            return -10 * row[0] - displacement @ displacement, -10 * row[1:] - 2 * displacement / self._units

        return self._maximize(objective, start)[1]

    def __call__(self, exponents: Sequence[int]) -> list[Ball]:
        factor_indices = np.flatnonzero(exponents)
        powers, example = np.array(exponents, dtype=float)[factor_indices], self._initial_points[0]

        def maximize_penalized(start: Any, penalty_weight: float) -> tuple[float, Any]:
            def objective(theta: Any) -> tuple[float, Any]:
                table, displacement = self._factors(theta)[factor_indices], (theta - example) / self._units
                value = powers @ np.log(np.abs(table[:, 0])) - penalty_weight * displacement @ displacement
                return value, powers / table[:, 0] @ table[
                    :, 1:
                ] - 2 * penalty_weight * displacement / self._units

            return self._maximize(objective, start)

        first_weight, second_weight, last_weight = self.PENALTY_WEIGHTS
        likelihoods = self._log_factors[:, factor_indices] @ powers - first_weight * (
            ((self._pool - example) / self._units) ** 2
        ).sum(axis=1)
        starts = [*self._initial_points, *self._pool[np.argsort(-likelihoods)[: self.START_COUNT]]]
        coarse_maxima = {
            tuple(np.round(x / self._units, 3)): x
            for _, x in (maximize_penalized(start, first_weight) for start in starts)
        }
        paths = [
            (previous_estimate, *maximize_penalized(previous_estimate, last_weight))
            for _, previous_estimate in (maximize_penalized(x, second_weight) for x in coarse_maxima.values())
        ]
        previous_estimate, _, estimate = max(paths, key=lambda path: (round(path[1], 9), tuple(-path[2])))
        # Where the gradient vanishes there is no drift, even if the supremum is at infinity.
        is_constant = np.ptp(self._log_factors[:, factor_indices] @ powers) < 1e-9
        is_divergent = not is_constant and self._scaling.find_divergent_parameters(estimate)
        if np.max(drift := np.abs(estimate - previous_estimate) / self._units) > 0.5 or is_divergent:
            raise _build_divergence_error()
        errors = (drift + 1e-6) * self._units
        return [flint.arb(x, error) for x, error in zip(estimate.tolist(), errors.tolist(), strict=True)]
