"""Estimates of the dimensions and the ambiguity rate of one ergodic model's attractor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot
from typing import NamedTuple

import numpy as np

from closedform.algorithms.geometry import scaling, simd_orbits
from closedform.algorithms.geometry.generic_orbits import LinearAction, is_invertible
from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.algorithms.geometry.predictive_subspace import MixedStateSpace, compute_mixed_state_space
from closedform.algorithms.geometry.random_streams import ORBIT_COUNT, Integers
from closedform.algorithms.geometry.rates import ChainBatch, RateSamples, estimate_orbit_rates
from closedform.algorithms.geometry.separation import Separation, classify_separation, merge_equal_maps
from closedform.errors import NoLimit, NotApplicable
from closedform.representations.dense import DenseRepresentation, FloatArray
from closedform.results.value import Value

_RUN_COUNT = 2  # each run has `ORBIT_COUNT` orbits
_MAX_STEP_MULTIPLIER = 64  # the largest multiple of the default steps that `digits` may require
_DEFAULT_CELL_STEPS = 2**21
_GRID_COUNT = 8
_CONVERGENCE_TOLERANCE = 0.01

type EntropyRateEstimator = Callable[[DenseRepresentation], Value | NotApplicable]


@dataclass(frozen=True)
class SamplingOptions:
    steps: int | None
    seed: int
    digits: int | None


class Bound(NamedTuple):
    value: float
    error: float = 0.0


def estimate_pooled_rates(
    chain: ChainBatch, options: SamplingOptions, action: LinearAction | None = None
) -> RateSamples:
    """Estimate one model's rates. Without `options.steps`, extend the orbits for `options.digits`."""
    state_count = chain.stationary.shape[1]
    uses_simd = action is None and simd_orbits.supports_points(chain.matrices)[0]
    default_steps = (
        2**25 // 3 ** max(state_count - 3, 0)
        if uses_simd
        else max(min(2**28 // (state_count + 1) ** 3, 2**21), 2**12)
    )

    def sample_rates(steps: int) -> RateSamples:
        steps_per_run, run_indices = -(-steps // _RUN_COUNT), np.arange(_RUN_COUNT)[:, None]
        return RateSamples.pool_runs(
            [
                estimate_orbit_rates(chain, steps_per_run, options.seed, run_index, action)
                for run_index in run_indices
            ]
        )

    rates = sample_rates(options.steps or default_steps)
    if options.steps is None and options.digits is not None:
        error_ratio = float(rates.estimates[1].max()) * 10.0 ** min(options.digits, 20)
        if error_ratio > 1:
            return sample_rates(int(default_steps * min(2 * error_ratio**2, _MAX_STEP_MULTIPLIER)))
    return rates


def build_noncontraction_error(quantity: str) -> NoLimit:
    return NoLimit(
        f"{quantity} is undefined: the maps do not contract, or contract too slowly to measure, so the mixed "
        "states depend on the initial belief and have no unique attractor.",
        "Request d_mu, which ignores non-predictive directions, or increase steps.",
    )


@dataclass(frozen=True, eq=False)
class Attractor:
    """The attractor of `arrays`, which must be one closed class.

    If `is_predictive` is true, beliefs that predict the same future are identified.
    """

    arrays: DenseRepresentation
    is_predictive: bool
    options: SamplingOptions

    @cached_property
    def _system(self) -> IteratedFunctionSystem:
        return IteratedFunctionSystem(self.arrays)

    @cached_property
    def _space(self) -> MixedStateSpace:
        return compute_mixed_state_space(
            self._system.chain.matrices[0], self.arrays.initial_vector, self.is_predictive
        )

    @cached_property
    def rates(self) -> RateSamples:
        return estimate_pooled_rates(self._system.chain, self.options, self._space.action)

    @cached_property
    def _finiteness_reason(self) -> str | None:
        """The reason why the attractor is finite, or None if no simple criterion shows it."""
        if (np.count_nonzero(self.arrays.matrices, axis=2) <= 1).all():
            return "The model is unifilar, so it has finitely many recurrent mixed states."
        if self._space.dimension == 0:
            if self.is_predictive:
                return "The output is IID, up to rounding, so there is one causal state."
            return "There is one recurrent mixed state, up to rounding."
        return None

    @cached_property
    def _countability_reason(self) -> str | None:
        """The reason why the measure has countable support, or None if no criterion shows it."""
        if self._finiteness_reason is None and np.isinf(self.rates.estimates[0][0, 1]):
            return "A word has rank one, up to rounding, so the states are countable."
        return self._finiteness_reason

    @cached_property
    def _action(self) -> LinearAction:
        return self._space.action or LinearAction(
            self.arrays.matrices, self.arrays.matrices, self.arrays.initial_vector
        )

    @cached_property
    def _is_invertible(self) -> bool:
        return is_invertible(self._action)

    @cached_property
    def _deduplicated(self) -> Attractor:
        """The same attractor, with one symbol for each distinct map."""
        matrices = merge_equal_maps(self.arrays.matrices, self._action.matrices, self._action.error_scales)
        if len(matrices) == len(self.arrays.matrices):
            return self
        start_and_gradients = (
            np.zeros((0, *matrices.shape)),
            self.arrays.initial_vector,
            self.arrays.initial_gradients[:0],
        )
        return replace(self, arrays=DenseRepresentation(matrices, *start_and_gradients, True))

    @cached_property
    def _is_unambiguous(self) -> bool:
        """Whether almost every mixed state has a unique preimage."""
        if not self._is_invertible:
            return False
        separation = classify_separation(self.arrays.matrices, self._space.projection)
        return separation is Separation.DISJOINT or (
            separation is Separation.TOUCHING and self._space.is_spanning
        )

    def _sample_orbits(self, steps: int) -> tuple[Integers, FloatArray]:
        return self._system.sample_orbits(-(-steps // ORBIT_COUNT), self.options.seed)

    @property
    def _cell_steps(self) -> int:
        return self.options.steps or min(_DEFAULT_CELL_STEPS, 2**24 // len(self.arrays.initial_vector))

    def _add_rare_event_error(
        self, limit: scaling.ScalingLimit, bits_per_unit: float = 1
    ) -> scaling.ScalingLimit:
        """Add the error of counting cells along unweighted orbits, which may miss rare events."""
        (error,) = self._system.chain.find_rare_events().estimate_rate_error(np.array([self._cell_steps]))
        return replace(limit, standard_error=hypot(limit.standard_error, error / bits_per_unit))

    @cached_property
    def _cells(self) -> scaling.CellCounts:
        symbols, beliefs = self._sample_orbits(self._cell_steps)
        points = beliefs @ self._space.projection
        sample = points[:, :1024].reshape(-1, points.shape[2])
        # Projection onto more axes than the dimension preserves it; fewer axes allow finer cells.
        axis_count = min(self._space.dimension, int(self._upper_bound.value) + 3)
        axes = np.linalg.svd(sample - sample.mean(axis=0), full_matrices=False)[2][:axis_count]
        return scaling.CellCounts(symbols, points @ axes.T)

    def _require_contraction(self, quantity: str) -> None:
        if not self.rates.is_contracting[0]:
            raise build_noncontraction_error(quantity)

    def estimate_ambiguity_rate(self, estimate_entropy_rate: EntropyRateEstimator) -> Value | NotApplicable:
        """Estimate the entropy of the last transition, conditioned on its target state."""
        if self._countability_reason:
            if isinstance(h := estimate_entropy_rate(self.arrays), NotApplicable):
                return h
            note = "With countably many states the ambiguity rate equals the entropy rate."
            return replace(h, notes=(self._countability_reason, note, *h.notes))
        return self._sample_ambiguity_rate()

    def _sample_ambiguity_rate(self) -> Value:
        self._require_contraction("ambiguity_rate")
        if not self._is_invertible:
            raise NoLimit(
                "The estimator of ambiguity_rate requires invertible maps, so that the last symbol "
                "determines the last transition; this model has a singular map.",
                "Request d_information instead.",
            )
        if self._is_unambiguous:
            return _build_zero_estimate(
                "The open set condition holds, up to rounding, so each state has one preimage."
            )
        # The dimension is at most that of the space, so the rate is at least h + λ_1 + λ_2 + ...
        values, errors = (row[0] for row in self.rates.estimates)
        lower_bound = Bound(values.sum(), errors.sum()) if values.sum() > 0 else Bound(0)
        limit = self._add_rare_event_error(self._cells.estimate_ambiguity_rate())
        return _clamp_to_bounds(limit, lower_bound, Bound(values[0], errors[0]), generic_value=lower_bound)

    def estimate_information_dimension(self) -> Value:
        """Estimate Eq. 9 from the exponents if they determine it, and otherwise from cell entropies."""
        if self._countability_reason:
            return _build_zero_estimate(self._countability_reason)
        if self._deduplicated is not self:
            return self._deduplicated.estimate_information_dimension()
        self._require_contraction("d_information")
        if conformal_estimate := self._estimate_conformal_dimension():
            return conformal_estimate
        lower_bound = self._lower_bound if self._is_unambiguous else Bound(0)
        contraction = max(-self.rates.estimates[0][0, 1], 1e-300)
        limit = self._add_rare_event_error(self._cells.estimate_information_dimension(), contraction)
        return _clamp_to_bounds(
            self._add_staircase_error(limit), lower_bound, self._upper_bound, self._upper_bound
        )

    def estimate_complexity_dimension(self) -> Value:
        """Return the information dimension if the exponents determine it, or else the bound of Eq. 14."""
        if self._countability_reason:
            return _build_zero_estimate(self._countability_reason)
        if self._deduplicated is not self:
            return self._deduplicated.estimate_complexity_dimension()
        if not self.rates.is_contracting[0]:
            note = (
                "The maps do not contract, or contract too slowly to measure; "
                "this is the dimension of their space."
            )
            return Value(float(self._space.dimension), 0, "upper bound", (note,))
        # Cells bound the ambiguity only from above: nearly equal maps may separate at a finer scale.
        conformal_estimate = self._estimate_conformal_dimension()
        if (
            conformal_estimate
            and (difference := self._upper_bound.value - conformal_estimate.value) < _CONVERGENCE_TOLERANCE
        ):
            return replace(conformal_estimate, errors=max(conformal_estimate.error, difference))
        if self._is_unambiguous:
            note = (
                f"The open set condition holds, so the dimension is at least {self._lower_bound.value:.4f}. "
                "The exponents differ, so the Lyapunov dimension is guaranteed only for generic maps."
            )
        else:
            note = "The maps may overlap or be singular, so the Lyapunov dimension is only an upper bound."
        return Value(*self._upper_bound, "upper bound", (note,))

    @property
    def _upper_bound(self) -> Bound:
        (value,), (error,) = self.rates.dimension
        return Bound(float(value), float(error))

    @property
    def _lower_bound(self) -> Bound:
        """h / |λ_min|, a lower bound on the dimension if the ambiguity rate is 0."""
        values, errors = (row[0] for row in self.rates.estimates)
        lower_bound = values[0] / -values[-1]
        return Bound(float(lower_bound), float((errors[0] + lower_bound * errors[-1]) / -values[-1]))

    def _estimate_conformal_dimension(self) -> Value | None:
        """Return (h - ambiguity rate) / |λ| if all exponents are equal; compare Eq. 15."""
        values, errors = (row[0] for row in self.rates.estimates)
        if not self._is_invertible or values[1] - values[-1] > 2 * (errors[1] + errors[-1]):
            return None
        upper_bound, error = self._upper_bound
        if self._is_unambiguous:
            note = "The open set condition holds and all exponents are equal, so this is h / |λ|."
            return Value(
                float(upper_bound),
                float(error + abs(upper_bound - self._lower_bound.value)),
                "estimated",
                (note,),
            )
        ambiguity, contraction_rate = self._sample_ambiguity_rate(), -values[1:].mean()
        value = min((values[0] - ambiguity.value) / contraction_rate, upper_bound)
        error = (ambiguity.error + errors[0] + value * errors[1:].max()) / contraction_rate
        notes = ("All exponents are equal, so this is (h - ambiguity rate) / |λ|.", *ambiguity.notes)
        return (
            Value(float(value), float(error), "estimated", notes) if error < _CONVERGENCE_TOLERANCE else None
        )

    def estimate_box_dimension(self) -> Value:
        """Estimate Eq. 8. Only finite sets skip the count: a countable set may have positive dimension."""
        if self._finiteness_reason:
            return _build_zero_estimate(self._finiteness_reason)
        self._require_contraction("d_box")
        limit = self.count_boxes().estimate_dimension()
        return _clamp_to_bounds(self._add_staircase_error(limit), Bound(0), Bound(self._space.dimension))

    def compute_entropy_curve(self) -> scaling.ScalingCurve:
        """Return Eq. 11 for cells in a belief's first N - 1 entries, the coordinates of `count_boxes`."""
        symbols, beliefs = self._sample_orbits(self._cell_steps)
        return scaling.CellCounts(
            symbols, beliefs[..., : max(beliefs.shape[2] - 1, 1)]
        ).compute_entropy_curve()

    def count_boxes(self) -> scaling.BoxCounts:
        matrices = self.arrays.matrices
        default_steps = min(_DEFAULT_CELL_STEPS // 2, 2**26 // matrices.size)
        initial_beliefs = np.ascontiguousarray(self._sample_orbits(64 * ORBIT_COUNT)[1][:_GRID_COUNT])
        max_cells = min(
            max((self.options.steps or default_steps) // _GRID_COUNT, 2**10), 2**26 // matrices.shape[1]
        )
        return scaling.count_boxes(matrices, initial_beliefs, max_cells, self.options.seed)

    def _add_staircase_error(self, limit: scaling.ScalingLimit) -> scaling.ScalingLimit:
        """Widen the drift: strong contraction makes cell counts a step function, which biases slopes."""
        period, window = -self.rates.estimates[0][0, 1], limit.level_count / 3
        staircase_error = (
            np.log2(len(self.arrays.matrices)) / max(period, window) * min(period / window, 1) ** 2
        )
        return replace(limit, drift=max(limit.drift, staircase_error))


def _build_zero_estimate(reason: str) -> Value:
    """Return 0 as an estimate. Exact zeros come from `closedform.algorithms.geometry.formulas`."""
    return Value(0.0, 0.0, "estimated", (reason,))


def _clamp_to_bounds(
    limit: scaling.ScalingLimit, lower_bound: Bound, upper_bound: Bound, generic_value: Bound | None = None
) -> Value:
    """Clamp `limit` to the theoretical bounds, and restrict its error to their range.

    If `limit` has not converged, the error also covers `generic_value`, the value for generic maps.
    """
    value = min(max(limit.value, lower_bound.value), upper_bound.value)
    max_error = max(
        value - lower_bound.value + lower_bound.error, upper_bound.value - value + upper_bound.error
    )
    drift = max(limit.drift, abs(value - limit.value))
    notes: tuple[str, ...] = (
        f"The cell size was halved {limit.level_count} times; finer structure is not resolved.",
    )
    if min(drift, max_error) > max(_CONVERGENCE_TOLERANCE, 2 * limit.standard_error):
        notes = ("The estimate has not converged, and the error covers its drift.", *notes)
        drift = max(drift, abs(generic_value.value - value) if generic_value else 0)
    error = min(hypot(limit.standard_error, drift, lower_bound.error, upper_bound.error), max_error)
    return Value(float(value), float(error), "estimated", notes)
