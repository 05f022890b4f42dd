"""Maximize a smooth function of θ over a model's domain, in floating point."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import mpmath
import numpy as np
import sympy
from scipy.optimize import minimize, nnls
from sympy import Expr

from closedform.errors import ModelError
from closedform.model.model import Model
from closedform.representations.dense import FloatArray
from closedform.representations.domain import Domain

Objective = Callable[[FloatArray], tuple[float, FloatArray]]  # the value and the gradient

CONSTRAINT_MARGIN = 1e-11  # the margin from each constraint, which keeps logarithms finite
MAX_RESTARTS = 100
TRUST_RADIUS = 0.5  # in scaled coordinates; a longer step could overshoot into a flat region


class OptimizationResult(NamedTuple):
    value: float
    theta: FloatArray
    failure: str | None  # why the optimizer did not converge


def require_estimable_model(model: Model) -> None:
    """Raise ModelError unless `model` has parameters, and no constants or undefined functions."""
    if not model.parameters:
        raise ModelError(
            f"{model.name} has no parameters to estimate.", "Use a parameter in an edge probability."
        )
    names = [f.name for f in model.domain.undefined_functions if not f.is_Derivative]
    if names := names + [name for name in model.symbols if name not in model.parameters]:
        raise ModelError(
            f"{names[0]} needs a value.", f'Give it with --set {names[0]}=... or model.set({names[0]}="...").'
        )


def compile_expressions(domain: Domain, expressions: Sequence[Expr]) -> Callable[[FloatArray], FloatArray]:
    """Return a function that maps θ to an array with a row per expression: its value, then its gradient."""
    symbols = domain.field.parameters
    # Rename the symbols, so that user-supplied names never appear in generated code.
    generated_symbols = sympy.symbols(f"x:{len(symbols)}", real=True)
    renamed_expressions = [
        x.xreplace(dict(zip(symbols, generated_symbols, strict=True))) for x in expressions
    ]
    table, shape = (
        [[x, *(x.diff(s) for s in generated_symbols)] for x in renamed_expressions],
        (len(renamed_expressions), 1 + len(generated_symbols)),
    )
    has_quotient = any(
        x.exp.is_negative and x.base.is_Add for e in renamed_expressions for x in e.atoms(sympy.Pow)
    )
    if domain.field.radicals or (not domain.field.has_only_symbols and has_quotient):
        return _compile_in_extended_precision(generated_symbols, table, shape)
    function = sympy.lambdify(generated_symbols, table, "numpy")
    return lambda theta: np.array(function(*theta), dtype=float).reshape(shape)


def _compile_in_extended_precision(
    symbols: Sequence[Expr], table: list[list[Expr]], shape: tuple[int, int]
) -> Callable[[FloatArray], FloatArray]:
    """Compile quotients that may be 0/0 on the boundary, where rounding errors would create false maxima."""
    context = mpmath.mp.clone()  # the global context is shared between threads
    context.dps = 80
    namespace = {
        name: getattr(context, name) for name in dir(mpmath) if hasattr(context, name) and name[0] != "_"
    }
    function = sympy.lambdify(symbols, [x for row in table for x in row], [namespace, "mpmath"], cse=True)

    def evaluate_table(theta: FloatArray) -> FloatArray:
        try:
            return np.array([float(x) for x in function(*map(context.mpf, theta.tolist()))]).reshape(shape)
        except ArithmeticError, TypeError:  # a pole, or a complex value outside the domain
            return np.full(shape, np.nan)

    return evaluate_table


class ConstrainedOptimizer:
    """Maximizes over `domain`. `extra_constraints` holds further expressions that must be positive."""

    def __init__(self, domain: Domain, extra_constraints: Sequence[Expr] = ()) -> None:
        self.domain = domain
        pairs = zip(domain.constraints, domain.inequalities, strict=True)
        constraint_labels = {x: str(x) for x in extra_constraints if x.free_symbols}
        constraint_labels |= {relation.lhs: c.label for c, relation in pairs if c.relation != "!="}
        self.constraints = list(constraint_labels)
        self.labels, self.evaluate_constraints = (
            list(constraint_labels.values()),
            compile_expressions(domain, list(constraint_labels)),
        )

    @staticmethod
    def select_spread_points(points: FloatArray, count: int) -> list[FloatArray]:
        """Select the first point, then repeatedly the point furthest in rank from those selected."""
        ranks = points.argsort(axis=0).argsort(axis=0)
        selected_indices, distances = [0], np.full(len(points), np.inf)
        while len(selected_indices) < count:
            distances = np.minimum(distances, ((ranks - ranks[selected_indices[-1]]) ** 2).sum(axis=1))
            selected_indices.append(int(distances.argmax()))
        return list(points[selected_indices])

    def is_inside(self, theta: FloatArray) -> bool:
        with np.errstate(all="ignore"):
            return bool(np.all(self.evaluate_constraints(theta)[:, 0] > 0))

    def maximize(
        self, objective: Objective, start: FloatArray, compute_scales: Callable[[FloatArray], FloatArray]
    ) -> OptimizationResult:
        """Find a local maximum by SLSQP with restarts. Each run is bounded, and in scaled coordinates."""
        best = -np.inf, start
        origin, scales, norms = np.zeros_like(start), np.ones_like(start), np.ones((len(self.labels), 1))

        def compute_cost(offset: FloatArray) -> tuple[float, FloatArray]:
            nonlocal best
            theta = origin + scales * offset
            value, gradient = objective(theta) if self.is_inside(theta) else (np.nan, theta)
            if not (np.isfinite(value) and np.all(np.isfinite(gradient))):
                return 1e3 - min(best[0], 0.0) if np.isfinite(best[0]) else 1e10, np.zeros_like(theta)
            if value > best[0]:
                best = value, theta.copy()
            return -value, -gradient * scales

        def evaluate_scaled_constraints(offset: FloatArray) -> FloatArray:
            return np.asarray(
                self.evaluate_constraints(origin + scales * offset) * np.append(1, scales) / norms
            )

        constraints = {
            "type": "ineq",
            "fun": lambda offset: evaluate_scaled_constraints(offset)[:, 0] - CONSTRAINT_MARGIN,
            "jac": lambda offset: np.ascontiguousarray(evaluate_scaled_constraints(offset)[:, 1:]),
        }
        options = {"ftol": 1e-16, "maxiter": 300}
        bounds = [(-TRUST_RADIUS, TRUST_RADIUS)] * len(start)
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            # A restart resets the Hessian approximation. Stop when one gives no improvement.
            for _ in range(MAX_RESTARTS):
                previous_value = best[0]
                origin, scales = best[1], compute_scales(best[1])
                norms = np.abs(self.evaluate_constraints(origin) * np.append(1, scales)).max(
                    axis=1, keepdims=True
                )
                norms = np.where(norms > 0, norms, 1.0)
                initial = np.zeros_like(origin)
                result = minimize(
                    compute_cost,
                    initial,
                    jac=True,
                    method="SLSQP",
                    bounds=bounds,
                    constraints=constraints,
                    options=options,
                )
                if not best[0] > previous_value + 1e-14:
                    break
            if best[0] > previous_value + 1e-10:
                return OptimizationResult(*best, "the likelihood still increased at the last restart")
            # At this tolerance SLSQP often reports rounding as a failure, so the KKT conditions decide.
            offset = (best[1] - origin) / scales
            if result.success or _is_stationary(compute_cost(offset)[1], evaluate_scaled_constraints(offset)):
                return OptimizationResult(*best, None)
        return OptimizationResult(*best, f"SLSQP status {result.status}, {result.message}")


def _is_stationary(cost_gradient: FloatArray, constraints: FloatArray) -> bool:
    """Return whether the gradient is a nonnegative combination of the active constraints' gradients."""
    normals = np.vstack([constraints[constraints[:, 0] < 1e-7, 1:], np.zeros_like(cost_gradient)])
    return bool(np.all(np.isfinite(normals)) and nnls(normals.T, cost_gradient)[1] < 1e-3)
