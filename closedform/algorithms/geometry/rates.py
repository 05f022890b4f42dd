"""The entropy rate and the Lyapunov exponents, as averages along independent orbits."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from closedform.algorithms.geometry import conditioning, simd_orbits, weighted_ensemble
from closedform.algorithms.geometry.generic_orbits import GenericOrbits, LinearAction
from closedform.algorithms.geometry.random_streams import (
    ORBIT_COUNT,
    Integers,
    Streams,
    create_streams,
    mix_bits,
)
from closedform.algorithms.geometry.rare_events import RareEvents
from closedform.errors import ModelError
from closedform.progress import track_progress
from closedform.representations.dense import FloatArray

BoolArray = NDArray[np.bool_]

BURN_IN_BITS = 20  # the contraction, in bits, after which an orbit is considered to be on the attractor
MAX_RELAXATION_TIME = 2**20  # of the hidden chain, in steps
MAX_STEPS = 10**12
_MIN_ORBIT_LENGTH = 32
_ARITHMETIC_ERROR = 1e-11  # the error of the inline logarithm, and of long sums
_MAX_EXTENDED_STEPS = 2**22  # in the SIMD kernel; about the cost of a weighted ensemble
_MIN_ENSEMBLE_WINDOW = 128
_MAX_ENSEMBLE_OPERATIONS = 2**30


class Orbits(Protocol):
    streams: Streams  # [point, orbit]

    @property
    def beliefs(self) -> FloatArray:
        """The current beliefs, [point, orbit, state]."""

    def advance(self, steps: Integers) -> tuple[FloatArray, FloatArray]:
        """Advance each point by its `steps`. Return sums, [point, rate, orbit], and their rounding errors.

        Rate 0 is the next symbol's entropy, and the others are the log expansion factors of the simplex.
        """


@dataclass(frozen=True, eq=False)
class ChainBatch:
    """A batch of models with one closed class each."""

    matrices: FloatArray  # [point, symbol, from, to]
    stationary: FloatArray  # [point, state]
    relaxation_time: FloatArray  # [point]: the approximate relaxation time of the hidden chain, in steps
    cluster_sizes: FloatArray  # [point, state]: the expected number of correlated visits, at least 1

    @classmethod
    def from_matrices(cls, matrices: FloatArray, is_recurrent: BoolArray) -> ChainBatch:
        """Build the batch. `is_recurrent`, [point, state], marks the closed class."""
        uniform_on_class = is_recurrent / is_recurrent.sum(axis=1, keepdims=True)
        transitions = np.where(is_recurrent[:, :, None], matrices.sum(axis=1), uniform_on_class[:, None])
        # The shift keeps a numerically reducible chain solvable; its relaxation time is then large.
        fundamental = np.linalg.inv(
            np.eye(transitions.shape[1]) * (1 + 1e-15) - transitions + uniform_on_class[:, None]
        )
        weights = np.where(
            is_recurrent, np.maximum((uniform_on_class[:, None] @ fundamental)[:, 0], 1e-300), 0
        )
        relaxation_time = abs(fundamental).sum(axis=2).max(axis=1)
        stationary = weights / weights.sum(axis=1, keepdims=True)
        excess_visits = fundamental.diagonal(axis1=1, axis2=2) - (stationary[:, None] @ fundamental)[:, 0]
        return cls(matrices, stationary, relaxation_time, np.maximum(excess_visits, 1))

    def __getitem__(self, points: BoolArray | Integers) -> ChainBatch:
        return ChainBatch(
            self.matrices[points],
            self.stationary[points],
            self.relaxation_time[points],
            self.cluster_sizes[points],
        )

    def find_rare_events(self, *, use_predictions: bool = True) -> RareEvents:
        return RareEvents.from_chains(
            self.matrices, self.stationary, self.cluster_sizes, use_predictions=use_predictions
        )


@dataclass(frozen=True, eq=False)
class RateSamples:
    """Per-orbit averages, in bits per symbol. Rate 0 is the entropy rate; the others are the exponents."""

    samples: FloatArray  # [point, rate, orbit]
    bias: FloatArray  # [point, rate]: the error that the variance between orbits does not include
    is_contracting: BoolArray  # [point]

    @classmethod
    def pool_runs(cls, runs: list[RateSamples]) -> RateSamples:
        """Combine the orbits of several `runs` of the same points."""
        samples = np.concatenate([run.samples for run in runs], axis=2)
        samples[np.isinf(samples).any(axis=2)] = -np.inf
        bias = np.mean([run.bias for run in runs], axis=0)
        return cls(samples, bias, np.all([run.is_contracting for run in runs], axis=0))

    @cached_property
    def estimates(self) -> tuple[FloatArray, FloatArray]:
        """Values and errors, [point, rate], with the exponents largest first."""
        means, errors = compute_mean_and_error(self.samples)
        # Estimates of exponents that differ by less than an orbit's standard deviation are biased apart.
        with np.errstate(invalid="ignore", divide="ignore"):
            differences, difference_errors = compute_mean_and_error(-np.diff(self.samples[:, 1:], axis=1))
            repulsion_bias = (
                abs(differences)
                / 2
                * np.exp(-((differences / difference_errors) ** 2) / (2 * self.samples.shape[2]))
            )
        errors = np.hypot(
            errors, np.maximum(self.bias, _assign_to_adjacent_exponents(repulsion_bias, means.shape[1]))
        )
        means[:, 1:] = np.minimum(-np.sort(-means[:, 1:], axis=1), 0)
        return means, np.where(np.isinf(means), 0, errors)

    @property
    def dimension(self) -> tuple[FloatArray, FloatArray]:
        """The Lyapunov dimension and its error; NaN where the maps do not contract."""
        means, errors = self.estimates
        value = compute_lyapunov_dimension(means)
        # The dimension is the minimum of several smooth branches; a nearby branch may be the true one.
        with np.errstate(invalid="ignore", divide="ignore"):
            branch_samples = np.cumsum(self.samples[:, :-1], axis=1) / abs(self.samples[:, 1:])
        branches, branch_errors = compute_mean_and_error(
            np.where(np.isfinite(branch_samples), branch_samples, 0)
        )
        branch_excess = np.maximum(branches + np.arange(branch_samples.shape[1]) - value[:, None], 0)
        sampling_error = (branch_errors - branch_excess / 3).max(axis=1, initial=0)
        systematic_errors = np.sqrt(np.maximum(errors**2 - compute_mean_and_error(self.samples)[1] ** 2, 0))
        error = np.hypot(sampling_error, abs(compute_lyapunov_dimension(means - systematic_errors) - value))
        return np.where(self.is_contracting, value, np.nan), np.where(self.is_contracting, error, np.nan)


def compute_mean_and_error(samples: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean over the last axis and its standard error, which is 0 for a mean of -inf."""
    sample_count = samples.shape[-1]
    mean = np.einsum("...i->...", samples) / sample_count
    with np.errstate(invalid="ignore"):
        deviations = samples - mean[..., None]
    error = np.sqrt(np.einsum("...i,...i->...", deviations, deviations) / (sample_count * (sample_count - 1)))
    return mean, np.where(np.isinf(mean), 0, error)


def compute_lyapunov_dimension(rates: FloatArray) -> FloatArray:
    """Return j + (h + λ_1 + ... + λ_j) / |λ_(j+1)|, at most N - 1, for the last j with a positive sum.

    `rates` is [point, rate, ...]. Jurgens and Crutchfield 2021, Eqs. 13 and 15, with the index corrected.
    """
    remaining_entropy = np.maximum(rates[:, 0], 0)
    dimension = np.zeros_like(remaining_entropy)
    for i in range(1, rates.shape[1]):
        contraction_rate = np.maximum(-rates[:, i], 1e-300)
        dimension += np.minimum(remaining_entropy, contraction_rate) / contraction_rate
        remaining_entropy = np.maximum(remaining_entropy - contraction_rate, 0)
    return dimension


def _assign_to_adjacent_exponents(difference_errors: FloatArray, rate_count: int) -> FloatArray:
    """Add the error of each difference between consecutive exponents to both exponents."""
    errors = np.zeros((len(difference_errors), rate_count))
    difference_errors = np.where(np.isfinite(difference_errors), difference_errors, 0)
    errors[:, 1:-1] += difference_errors
    errors[:, 2:] += difference_errors
    return errors


def _draw_frames(seed: int, dimension: int) -> FloatArray:
    frames = np.random.default_rng(seed).normal(size=(ORBIT_COUNT, dimension, dimension))
    frames[:, 0] = 1
    return frames


def start_orbits(
    chains: ChainBatch, seed: int, indices: Integers, action: LinearAction | None = None
) -> Iterator[tuple[BoolArray, Orbits]]:
    """Start each point's orbits in a kernel that supports it. Yield each kernel's point mask and orbits."""
    streams = create_streams(seed, indices)
    dimension = chains.stationary.shape[1] if action is None else len(action.start)
    frames = _draw_frames(seed, dimension)
    uses_simd = simd_orbits.supports_points(chains.matrices) & (action is None)
    if uses_simd.any():
        yield (
            uses_simd,
            simd_orbits.SimdOrbits(
                chains.matrices[uses_simd], chains.stationary[uses_simd], frames, streams[uses_simd]
            ),
        )
    if not uses_simd.all():
        generic_chains = chains[~uses_simd]
        actions = [
            action or LinearAction(matrices, matrices, frames[0, 0]) for matrices in generic_chains.matrices
        ]
        yield (
            ~uses_simd,
            GenericOrbits(
                generic_chains.matrices, generic_chains.stationary, frames, streams[~uses_simd], actions
            ),
        )


def _advance_in_chunks(orbits: Orbits, steps: Integers, state_count: int) -> tuple[FloatArray, FloatArray]:
    """Advance `orbits` in chunks, so that KeyboardInterrupt is handled promptly."""
    chunk_size = max(2**22 // state_count**3, 1)
    sums, rounding_errors = orbits.advance(np.minimum(steps, chunk_size))
    with track_progress("Sampling orbits", int(steps.max())) as report_progress:
        for completed_steps in range(chunk_size, steps.max(), chunk_size):
            chunk_result = orbits.advance(np.clip(steps - completed_steps, 0, chunk_size))
            sums, rounding_errors = sums + chunk_result[0], rounding_errors + chunk_result[1]
            report_progress(chunk_size)
    return sums, rounding_errors


def run_burn_in(orbits: Orbits, min_steps: Integers, state_count: int) -> tuple[Integers, BoolArray]:
    """Advance until the maps contract by `BURN_IN_BITS`. Return the step counts and a success mask."""
    max_steps = np.maximum(np.clip(2**28 // state_count**3, 2**9, 2**16), 32 * min_steps)
    steps, total_steps, contraction_bits = min_steps, np.zeros_like(min_steps), np.zeros(len(min_steps))
    while steps.any():
        sums, _ = _advance_in_chunks(orbits, steps, state_count)
        contraction_bits -= sums[:, 1].mean(axis=1) if sums.shape[1] > 1 else -np.inf
        total_steps = total_steps + steps
        # Extrapolate the observed rate to 1.2 times the target, with a limit on the extrapolation.
        required_steps = total_steps * (
            1.2 * BURN_IN_BITS / np.clip(contraction_bits, BURN_IN_BITS / 4, BURN_IN_BITS) - 1
        )
        steps = np.where(
            contraction_bits < BURN_IN_BITS,
            np.minimum(required_steps.astype(np.int64) + 1, max_steps - total_steps),
            0,
        )
    return total_steps, contraction_bits >= BURN_IN_BITS


def check_steps(steps: int) -> int:
    if not (isinstance(steps, int | float | np.number) and 1 <= steps <= MAX_STEPS and steps == int(steps)):
        raise ModelError(f"steps must be an integer from 1 to {MAX_STEPS:.0e}; got {steps!r}.")
    return int(steps)


def estimate_orbit_rates(
    chains: ChainBatch, steps: int, seed: int, indices: Integers, action: LinearAction | None = None
) -> RateSamples:
    """Average over `steps` steps per point, divided among its orbits; more if the chain mixes slowly.

    If rare events may exceed the sampling error, extend the orbits or use a weighted ensemble.
    """
    lengths = np.maximum(max(-(-steps // ORBIT_COUNT), _MIN_ORBIT_LENGTH), 2 * chains.relaxation_time).astype(
        np.int64
    )
    rates = _average_orbits(chains, lengths, seed, indices, action)
    rare_errors = chains.find_rare_events(use_predictions=False).estimate_rate_error(lengths * ORBIT_COUNT)
    tolerances = _compute_rare_error_tolerances(rates)
    if len(pending := np.flatnonzero(rare_errors > tolerances)):
        events = chains[pending].find_rare_events()
        max_lengths = np.where(
            simd_orbits.supports_points(chains.matrices[pending]) & (action is None),
            _MAX_EXTENDED_STEPS // ORBIT_COUNT,
            _MAX_EXTENDED_STEPS * 8 // _count_step_operations(chains) // ORBIT_COUNT,
        )
        while True:
            required = _find_sufficient_lengths(events, lengths[pending], tolerances[pending], max_lengths)
            if not (is_extended := required > lengths[pending]).any():
                break
            extended = pending[is_extended]
            lengths[extended] = required[is_extended]
            rerun = _average_orbits(chains[extended], lengths[extended], seed, indices[extended], action)
            rates.samples[extended], rates.bias[extended] = rerun.samples, rerun.bias
            rates.is_contracting[extended] = rerun.is_contracting
            tolerances[extended] = _compute_rare_error_tolerances(rerun)
        rare_errors[pending] = events.estimate_rate_error(lengths[pending] * ORBIT_COUNT)
    rates.bias[:] += rare_errors[:, None] * _get_rare_error_factors(rates)
    for point in np.flatnonzero(rare_errors > tolerances).tolist():
        _refine_with_ensemble(rates, point, chains, steps, seed, indices, action)
    if rates.bias.shape[1] > 2:
        _add_conditioning_error(rates, chains, action)
    return rates


def _add_conditioning_error(rates: RateSamples, chains: ChainBatch, action: LinearAction | None) -> None:
    """Add the error of a frame that misorders the exponents outside the dominant metastable set."""
    means, errors = compute_mean_and_error(rates.samples[:, 1:])
    is_finite = np.isfinite(means)
    slow_fractions = conditioning.compute_slow_fraction(chains.matrices, chains.stationary)
    magnitudes = np.where(is_finite, abs(means), 0).max(axis=1)
    points = np.flatnonzero(slow_fractions * magnitudes > np.hypot(errors, rates.bias[:, 1:])[:, 0] / 4)
    if action is None and len(points):
        points = points[conditioning.may_be_reducible(chains.matrices[points])]
    for point in points:
        model = chains.matrices[point], chains.stationary[point], chains.relaxation_time[point]
        spread = conditioning.estimate_unstable_spread(*model, action, 1 + int(is_finite[point].sum()))
        rates.bias[point, 1:] += slow_fractions[point] * spread


def _count_step_operations(chains: ChainBatch) -> int:
    """Return the approximate cost of one step of a belief and its frame in the scalar kernels."""
    _, symbol_count, state_count, _ = chains.matrices.shape
    return int((state_count + 2) ** 3 + symbol_count * (state_count + 2) ** 2)


def _get_rare_error_factors(rates: RateSamples) -> FloatArray:
    """An exponent is the difference of two growth rates, and a rare event may change both."""
    return np.where(np.arange(rates.bias.shape[1]) == 0, 1.0, 2.0)


def _compute_rare_error_tolerances(rates: RateSamples) -> FloatArray:
    means, errors = compute_mean_and_error(rates.samples)
    errors = np.where(np.isinf(means), np.inf, np.hypot(errors, rates.bias)) / _get_rare_error_factors(rates)
    return np.asarray(errors.min(axis=1))


def _find_sufficient_lengths(
    events: RareEvents, lengths: Integers, tolerances: FloatArray, max_lengths: Integers
) -> Integers:
    """Increase `lengths` until rare events are within tolerance, unless that exceeds `max_lengths`."""
    result, pending, factor = lengths.copy(), np.arange(len(lengths)), 1.0
    while len(pending):
        candidates = (lengths[pending] * factor).astype(np.int64)
        errors = events[pending].estimate_rate_error(candidates * ORBIT_COUNT)
        is_sufficient = errors <= tolerances[pending] / np.sqrt(factor)
        result[pending[is_sufficient]] = candidates[is_sufficient]
        factor = max(2, factor * 1.4)
        pending = pending[~is_sufficient & (lengths[pending] * factor <= max_lengths[pending])]
    return result


def _refine_with_ensemble(
    rates: RateSamples,
    point: int,
    chains: ChainBatch,
    steps: int,
    seed: int,
    indices: Integers,
    action: LinearAction | None,
) -> None:
    """Replace the point's entropy rate or exponents where a weighted ensemble has the smaller error."""
    matrices, stationary = chains.matrices[point], chains.stationary[point]
    if len(stationary) > weighted_ensemble.MAX_STATES:
        return
    means, errors = compute_mean_and_error(rates.samples[point])
    rank, frames = int(np.isfinite(means).sum()), _draw_frames(seed, len(means))
    action = action or LinearAction(matrices, matrices, frames[0, 0])
    streams = mix_bits(create_streams(seed, indices[point : point + 1])[0])
    ensemble = weighted_ensemble.WeightedEnsemble(matrices, stationary, action, frames, rank, streams)
    max_particle_steps = max(_MAX_ENSEMBLE_OPERATIONS // _count_step_operations(chains), steps // 2)
    if (result := _average_ensemble(ensemble, rank, steps // 8, max_particle_steps)) is None:
        return
    samples, bias = result
    orbit_errors = np.hypot(errors, rates.bias[point])
    ensemble_errors = np.hypot(compute_mean_and_error(samples)[1], bias)
    for group in (slice(0, 1), slice(1, rank if rates.is_contracting[point] else 1)):
        if ensemble_errors[group].sum() < orbit_errors[group].sum():
            rates.samples[point, group], rates.bias[point, group] = samples[group], bias[group]


def _average_ensemble(
    ensemble: weighted_ensemble.WeightedEnsemble, rank: int, min_particle_steps: int, max_particle_steps: int
) -> tuple[FloatArray, FloatArray] | None:
    """Average over windows of doubling length. Return the last one's samples, [rate, replica], and bias."""
    window = _MIN_ENSEMBLE_WINDOW // 4
    ensemble.advance(window, max_particle_steps)
    previous, result = ensemble.advance(window, max_particle_steps), None
    while previous and (current := ensemble.advance(window := 2 * window, max_particle_steps)):
        samples, rounding_errors = current
        drift, drift_error = compute_mean_and_error(samples - previous[0])
        # A transient that decays as 1 / sqrt(t) leaves 2.4 times the drift between consecutive windows.
        bias = 2.5 * np.maximum(abs(drift) - 1.5 * drift_error, 0)
        bracket, bracket_error = compute_mean_and_error(samples[0, ::2] - samples[0, 1::2])
        bias[0] = abs(bracket) / 2
        bias[1:rank] += _estimate_alignment_bias(samples[None, :rank] * window, np.ones(1))[0, 1:] / window
        result, previous = (samples, bias + rounding_errors + _ARITHMETIC_ERROR), current
        is_converged = abs(bracket) <= 3 * bracket_error + _ARITHMETIC_ERROR and not np.any(
            abs(drift) > 3 * drift_error + _ARITHMETIC_ERROR
        )
        is_long_enough = window >= _MIN_ENSEMBLE_WINDOW and ensemble.particle_steps >= min_particle_steps
        if (is_converged and is_long_enough) or 2 * ensemble.particle_steps > max_particle_steps:
            break
    return result


def _average_orbits(
    chains: ChainBatch, lengths: Integers, seed: int, indices: Integers, action: LinearAction | None
) -> RateSamples:
    """The bias of the result does not include rare events."""
    point_count, state_count = chains.stationary.shape
    rate_count = state_count if action is None else len(action.start)
    samples, bias = np.empty((point_count, rate_count, ORBIT_COUNT)), np.empty((point_count, rate_count))
    is_contracting = np.empty(point_count, bool)
    for selected, orbits in start_orbits(chains, seed, indices, action):
        length = lengths[selected]
        burn_in_steps, is_contracting[selected] = run_burn_in(orbits, length // 8, state_count)
        sums, rounding_errors = _advance_in_chunks(orbits, length, state_count)
        samples[selected] = sums / length[:, None, None]
        bias[selected] = (rounding_errors + _estimate_alignment_bias(sums, burn_in_steps / length)) / length[
            :, None
        ]
    # From a stationary start, the entropies of an orbit exceed h by at most log N in all.
    is_noncontracting = ~is_contracting
    bias[is_noncontracting] += (
        np.log2(state_count) / lengths[is_noncontracting]
        + abs(samples[is_noncontracting, 1:2].mean(axis=2)).sum(axis=1)
    )[:, None]
    return RateSamples(samples, bias + _ARITHMETIC_ERROR, is_contracting)


def estimate_rank(chain: ChainBatch, action: LinearAction | None = None) -> int:
    """Return the minimum rank, up to rounding, of the words that short orbits of one model generate."""
    lengths, indices = np.array([_MIN_ORBIT_LENGTH]), np.zeros(1, np.int64)
    return int(np.isfinite(_average_orbits(chain, lengths, 0, indices, action).samples[0, :, 0]).sum())


def estimate_structural_rank(chain: ChainBatch) -> int:
    """Return an upper bound on one model's minimum word rank that depends only on its zero pattern."""
    matrices = np.random.default_rng(0).uniform(0.5, 1, chain.matrices.shape) * (chain.matrices > 0)
    matrices /= matrices.sum(axis=(1, 3), keepdims=True)
    return estimate_rank(ChainBatch.from_matrices(matrices, chain.stationary > 0))


def _estimate_alignment_bias(sums: FloatArray, burn_in_fraction: FloatArray) -> FloatArray:
    """Bound the bias, at most one bit, from the frame's alignment with the least contracting direction.

    The frame aligns at a rate equal to the difference between exponents. Before it has aligned, that
    difference appears only in the variance between orbits, and not in their mean.
    """
    with np.errstate(invalid="ignore"):
        mean_differences, error = compute_mean_and_error(np.diff(sums[:, 1:], axis=1))
    differences = np.array([abs(mean_differences), abs(mean_differences) + np.sqrt(ORBIT_COUNT) * error])
    bias_bits = np.minimum(differences / 2, 1) * np.exp2(-differences * burn_in_fraction[:, None])
    return _assign_to_adjacent_exponents(bias_bits.max(axis=0), sums.shape[1])
