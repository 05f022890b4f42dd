"""Initial points, step sizes and boundary tests that do not depend on the parameters' units.

A change of θ is measured by the change that it causes in the edge probabilities, which have no unit.
"""

from collections.abc import Sequence

import numpy as np
import sympy

from closedform.estimation.optimizer import ConstrainedOptimizer, compile_expressions
from closedform.representations.dense import FloatArray

_MAGNITUDES = np.logspace(-40, 40, 321)
MAX_VARIATION = 2.0  # of the probabilities along one line; keeps a periodic parameter near its example
POOL_SIZE = 24


class ParameterScaling:
    def __init__(
        self, optimizer: ConstrainedOptimizer, probabilities: Sequence[sympy.Expr], count: int, seed: int
    ) -> None:
        """Draw `count` initial points, of which the first is the model's example."""
        domain = optimizer.domain
        symbols = domain.field.parameters
        self._optimizer, self._probabilities = optimizer, compile_expressions(domain, probabilities)
        # The generated code sees only these names, never the user's.
        renamed = dict(zip(symbols, sympy.symbols(f"x:{len(symbols)}", real=True), strict=True))
        expressions = [x.xreplace(renamed) for x in (*probabilities, *optimizer.constraints)]
        self._evaluate = sympy.lambdify(list(renamed.values()), expressions, "numpy")
        self._probability_count = len(probabilities)
        example = np.array([float(domain.example[symbol]) for symbol in symbols])
        generator = np.random.default_rng(seed)
        pool = np.array([self._draw_point(example, generator) for _ in range(max(count, POOL_SIZE))])
        self._spreads = np.subtract(*np.percentile(pool, [75, 25], axis=0))
        self.initial_points = optimizer.select_spread_points(np.vstack([example, pool]), count)

    def _evaluate_points(self, points: FloatArray) -> FloatArray:
        """Return the probabilities at each point, with a row of NaN for a point outside the domain."""
        with np.errstate(all="ignore"):
            values = np.array(
                np.broadcast_arrays(points[:, 0], *self._evaluate(*points.T))[1:], dtype=float
            ).T
        probabilities, constraints = np.hsplit(values, [self._probability_count])
        # A probability that has underflowed or rounded to 0 is still a limit of the domain.
        is_inside = np.all(constraints >= 0, axis=1) & np.all(np.isfinite(probabilities), axis=1)
        return np.where(is_inside[:, None], probabilities, np.nan)

    def _draw_point(self, theta: FloatArray, generator: np.random.Generator) -> FloatArray:
        """Run two Gibbs sweeps, each over a common factor of all parameters and then over each of them."""
        for _ in range(2):
            factors = _MAGNITUDES[:, None]
            theta = self._draw_on_line(theta, factors * theta, len(factors) // 2, generator)
            for index in generator.permutation(len(theta)):
                offsets = np.concatenate([-_MAGNITUDES, [0], _MAGNITUDES])
                values = np.unique([offsets, theta[index] + offsets])
                points = np.tile(theta, (len(values), 1))
                points[:, index] = values
                theta = self._draw_on_line(theta, points, int(values.searchsorted(theta[index])), generator)
        return theta

    def _draw_on_line(
        self, theta: FloatArray, points: FloatArray, origin: int, generator: np.random.Generator
    ) -> FloatArray:
        """Draw from the line through `points`, uniformly in the variation of the probabilities."""
        variations = np.nan_to_num(np.abs(np.diff(self._evaluate_points(points), axis=0)).max(axis=1))
        distances = np.concatenate([[0], variations.cumsum()])
        weights = variations * (np.abs(distances - distances[origin])[:-1] <= MAX_VARIATION)
        if weights.sum() < 1e-9:
            return theta
        index = generator.choice(len(weights), p=weights / weights.sum())
        point = points[index] + generator.uniform() * (points[index + 1] - points[index])
        return np.asarray(point) if self._optimizer.is_inside(point) else theta

    def compute_scales(self, theta: FloatArray) -> FloatArray:
        """Return the step in each parameter that changes a probability by 1, to first order."""
        # Where the derivatives vanish, the parameter's magnitude limits the step.
        limits = 4 * np.maximum(self._spreads, np.abs(theta))
        with np.errstate(all="ignore"):
            scales = np.fmin(1 / np.abs(self._probabilities(theta)[:, 1:]).max(axis=0), limits)
        return np.where(scales > 0, scales, 1.0)

    def are_distinct(self, first: FloatArray, second: FloatArray) -> bool:
        return bool(np.any(np.abs(first - second) > 1e-3 * self.compute_scales(first)))

    def find_active_constraints(self, theta: FloatArray, tolerance: float) -> list[int]:
        """Return the constraints that θ can reach while no probability changes by `tolerance`."""
        scales, table = self.compute_scales(theta), self._optimizer.evaluate_constraints(theta)
        gradients = table[:, 1:] * scales
        with np.errstate(all="ignore"):
            steps = table[:, :1] * gradients / (gradients**2).sum(axis=1, keepdims=True)
            reference = self._probabilities(theta)[:, 0]
            changes = [
                self._probabilities(theta - (1 - 1e-9) * step * scales)[:, 0] - reference for step in steps
            ]
        return [index for index, change in enumerate(changes) if np.abs(change).max() < tolerance]

    def find_divergent_parameters(self, theta: FloatArray) -> list[int]:
        """Return the parameters at which the probabilities have reached their limit at infinity."""
        indices = []
        for index, value in enumerate(theta):
            far_value = np.sign(value) * max(abs(value), self._spreads[index])
            points = np.tile(theta, (4, 1))
            points[1:, index] = 1.7 * far_value, 10 * far_value, 1e-20 * value
            reference, *others = self._evaluate_points(points)
            *outward_changes, inward_change = np.abs(others - reference).max(axis=1)
            if np.max(outward_changes) < 1e-6 and not inward_change < 1e-3:
                indices.append(index)
        return indices
