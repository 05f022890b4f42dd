"""The mixed-state presentation as a place-dependent iterated function system on the simplex."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.random_streams import ORBIT_COUNT, Integers, Streams, draw_uniform
from closedform.algorithms.geometry.rates import (
    MAX_RELAXATION_TIME,
    BoolArray,
    ChainBatch,
    check_steps,
    run_burn_in,
    start_orbits,
)
from closedform.algorithms.numeric.closed_classes import ClosedClass, analyze_closed_classes
from closedform.errors import ModelError, TooLarge
from closedform.representations.dense import DenseRepresentation, FloatArray

MAX_STATES = 300
MAX_STORED_VALUES = 2**28  # in the arrays that one call returns
MAX_CELLS = 4096
_MIN_BURN_IN_STEPS = 64


@dataclass(frozen=True, eq=False)
class Orbit:
    """A sampled sequence of mixed states.

    Attributes
    ----------
    symbols : numpy.ndarray
        Symbol indices, with shape (steps,). ``symbols[t]`` is the symbol that led to ``beliefs[t]``.
    beliefs : numpy.ndarray
        The mixed states, with shape (steps, states).
    """

    symbols: Integers
    beliefs: FloatArray


@dataclass(frozen=True, eq=False)
class CoarseGraining:
    """The finite Markov chain whose states are the grid cells that intersect the attractor.

    Attributes
    ----------
    size : float
        The side length of a cell.
    beliefs : numpy.ndarray
        The mean of the mixed states in each cell, with shape (cells, states).
    weights : numpy.ndarray
        The probability of each cell.
    entropy : float
        The entropy of ``weights``, in bits.
    entropy_error : float
        The estimated error of ``entropy``.
    """

    size: float
    beliefs: FloatArray
    weights: FloatArray
    entropy: float
    entropy_error: float
    _transitions: Integers  # [step, (symbol, from, to)]

    @property
    def matrices(self) -> FloatArray:
        """The chain's labelled matrices, with shape (symbols, cells, cells).

        Raises
        ------
        TooLarge
            If there are more than 4096 cells.
        """
        cell_count = len(self.weights)
        if cell_count > MAX_CELLS:
            raise TooLarge(
                f"matrices supports at most {MAX_CELLS} cells; this coarse-graining has {cell_count}.",
                "Increase size.",
            )
        counts = np.zeros((self._transitions[:, 0].max() + 1, cell_count, cell_count))
        np.add.at(counts, tuple(self._transitions.T), 1)
        return np.asarray(counts / counts.sum(axis=(0, 2))[:, None])


@dataclass(frozen=True, eq=False)
class IteratedFunctionSystem:
    """The maps and probabilities of a model. Beliefs may be stacked along any leading axes."""

    arrays: DenseRepresentation

    @property
    def matrices(self) -> FloatArray:
        """The labelled transition matrices, with shape (symbols, states, states)."""
        return self.arrays.matrices

    def probabilities(self, belief: ArrayLike) -> FloatArray:
        """Return each symbol's probability, ``<η|T(x)|1>`` (Jurgens and Crutchfield 2021, Eq. 6).

        Parameters
        ----------
        belief : array_like
            A distribution η over the hidden states, along the last axis.

        Returns
        -------
        numpy.ndarray
            The probabilities, with the symbols along the last axis.

        Raises
        ------
        ModelError
            If ``belief`` is not a distribution over the hidden states.
        """
        return np.asarray(self._validate_belief(belief) @ self.matrices.sum(axis=2).T)

    def map(self, symbol: int | str, belief: ArrayLike) -> FloatArray:
        """Return the belief after ``symbol``, ``<η|T(x) / <η|T(x)|1>`` (Eq. 7).

        Parameters
        ----------
        symbol : str or int
            The name of the symbol x, or its index in ``alphabet``.
        belief : array_like
            A distribution η over the hidden states, along the last axis.

        Returns
        -------
        numpy.ndarray
            The updated belief, with the shape of ``belief``.

        Raises
        ------
        ModelError
            If ``belief`` is invalid, or ``symbol`` is unknown or has probability 0 at ``belief``.
        """
        T = self.matrices[self._get_symbol_index(symbol)]
        return np.asarray(
            self._validate_belief(belief) @ T / self._compute_symbol_probability(symbol, belief)
        )

    def jacobian(self, symbol: int | str, belief: ArrayLike) -> FloatArray:
        """Return the Jacobian of the map of ``symbol`` at ``belief``.

        Parameters
        ----------
        symbol : str or int
            The name of the symbol, or its index in ``alphabet``.
        belief : array_like
            A distribution over the N hidden states, along the last axis.

        Returns
        -------
        numpy.ndarray
            Entry ``[i, j]`` is the derivative of entry i of the image with respect to entry j of ``belief``.
            Normalization determines the last entry, so the matrix has dimension N - 1.

        Raises
        ------
        ModelError
            If ``belief`` is invalid, or ``symbol`` is unknown or has probability 0 at ``belief``.
        """
        T = self.matrices[self._get_symbol_index(symbol)]
        derivatives = T.T - self.map(symbol, belief)[..., None] * T.sum(axis=1)
        return np.asarray(
            (derivatives[..., :-1, :-1] - derivatives[..., :-1, -1:])
            / self._compute_symbol_probability(symbol, belief)[..., None]
        )

    def orbit(self, steps: int, seed: int = 0) -> Orbit:
        """Sample one orbit on the attractor, after a burn-in.

        Parameters
        ----------
        steps : int
            The length of the orbit.
        seed : int, default 0
            The random seed.

        Returns
        -------
        Orbit
            The symbols and the mixed states.

        Raises
        ------
        ModelError
            If ``steps`` or ``seed`` is invalid, or the process is not ergodic.
        TooLarge
            If the orbit or the model is too large, or the hidden chain mixes too slowly.
        """
        symbols, beliefs = self.sample_orbits(steps, seed, orbit_count=1)
        return Orbit(symbols[0], beliefs[0])

    def sample_orbits(
        self, steps: int, seed: int = 0, orbit_count: int = ORBIT_COUNT
    ) -> tuple[Integers, FloatArray]:
        """Sample independent orbits. Return symbols [orbit, step] and beliefs [orbit, step, state].

        :meta private:
        """
        steps, state_count = check_steps(steps), self.matrices.shape[1]
        if orbit_count * steps * (state_count + 1) > MAX_STORED_VALUES:
            raise TooLarge(
                f"The orbits would store more than {MAX_STORED_VALUES:,} values with steps={steps}.",
                "Reduce steps.",
            )
        beliefs, streams, _ = burn_in_chains(self.chain, seed, np.zeros(1, np.int64))
        return record_orbits(self.chain.matrices[0], beliefs[0, :orbit_count], streams[0], steps)

    def coarse_grain(self, size: float, steps: int = 2**18, seed: int = 0) -> CoarseGraining:
        """Partition the simplex into grid cells, and group sampled mixed states by cell (Eq. 9).

        Parameters
        ----------
        size : float
            The side length of a cell, from 1e-12 to 1.
        steps : int, default 2**18
            The total number of steps, divided among independent orbits.
        seed : int, default 0
            The random seed.

        Returns
        -------
        CoarseGraining
            The Markov chain on the cells, and the entropy of their weights.

        Raises
        ------
        ModelError
            If an argument is out of range, or the process is not ergodic.
        TooLarge
            If the orbits or the model are too large, or the hidden chain mixes too slowly.
        """
        if not 1e-12 <= size <= 1:
            raise ModelError(f"size must be between 1e-12 and 1; got {size}.")
        symbols, beliefs = self.sample_orbits(-(-check_steps(steps) // ORBIT_COUNT) + 1, seed)
        cell_coordinates = np.ceil(beliefs / size - 1e-3 * min(1, 1e-9 / size)).astype(np.int64).clip(1)
        cells = _label_distinct_rows(cell_coordinates)
        counts = np.array([np.bincount(orbit, minlength=cells.max() + 1) for orbit in cells])
        totals = counts.sum(axis=0)
        sums = [np.bincount(cells.ravel(), entry.ravel()) for entry in np.moveaxis(beliefs, 2, 0)]
        # Treating each orbit as cyclic gives every cell an outgoing transition.
        transitions = np.stack([symbols, np.roll(cells, 1, axis=1), cells], axis=2).reshape(-1, 3)
        value, error = summarize_jackknife(compute_jackknife_entropies(counts))
        error = np.hypot(error, np.count_nonzero(totals == 1) / totals.sum() * np.log2(len(totals)))
        return CoarseGraining(
            size, (sums / totals).T, totals / totals.sum(), value, float(error), transitions
        )

    @cached_property
    def closed_class(self) -> ClosedClass:
        """The unique closed class reachable from the initial distribution.

        :meta private:
        """
        classes = analyze_closed_classes(self.arrays)
        if len(classes) > 1:
            raise ModelError(
                f"The process is not ergodic: its initial distribution reaches {len(classes)} closed classes "
                "of states, each with its own attractor.",
                "Start the model in one class to measure that class.",
            )
        return classes[0]

    @cached_property
    def chain(self) -> ChainBatch:
        """The model as a batch of one chain, validated for orbit sampling.

        :meta private:
        """
        state_count = self.matrices.shape[1]
        if state_count > MAX_STATES:
            raise TooLarge(
                f"Orbit sampling supports at most {MAX_STATES} hidden states; this model has {state_count}."
            )
        recurrent = np.isin(np.arange(state_count), self.closed_class.states)
        chain = ChainBatch.from_matrices(np.ascontiguousarray(self.matrices[None], float), recurrent[None])
        if not chain.relaxation_time[0] <= MAX_RELAXATION_TIME:
            raise TooLarge(
                f"The relaxation time of the hidden chain exceeds {MAX_RELAXATION_TIME:,} steps, "
                "the limit for orbit sampling.",
                "Choose a point at which the chain is not nearly reducible.",
            )
        return chain

    def _validate_belief(self, belief: ArrayLike) -> FloatArray:
        eta, state_count = np.asarray(belief, float), self.matrices.shape[1]
        if eta.shape[-1:] != (state_count,) or not (
            (eta >= -1e-12).all() and np.allclose(eta.sum(axis=-1), 1)
        ):
            raise ModelError(
                f"belief must be {state_count} probabilities, one for each state, that sum to 1."
            )
        return eta

    def _get_symbol_index(self, symbol: int | str) -> int:
        return int(symbol)

    def _compute_symbol_probability(self, symbol: int | str, belief: ArrayLike) -> FloatArray:
        probability = self.probabilities(belief)[..., self._get_symbol_index(symbol), None]
        if not (probability > 0).all():
            raise ModelError(f"The symbol {symbol!r} has probability 0 at this belief, so it has no image.")
        return probability


def _label_distinct_rows(cell_coordinates: Integers) -> Integers:
    """Assign consecutive integer labels, from 0, to the distinct rows."""
    labels = np.zeros(cell_coordinates.shape[:-1], np.int64)
    for column in np.moveaxis(cell_coordinates, -1, 0):
        ranks = np.unique(column, return_inverse=True)[1]
        labels = np.unique(labels * (ranks.max() + 1) + ranks, return_inverse=True)[1]
    return labels


def compute_jackknife_entropies(counts: Integers) -> FloatArray:
    """Return the entropy of the pooled `counts`, [orbit, cell], then the leave-one-orbit-out entropies.

    Each includes the Miller-Madow bias correction.
    """
    total = counts.sum(axis=0)
    tables = np.concatenate([total[None], total - counts])
    sample_sizes = tables.sum(axis=1)
    plugin_entropies = (
        np.log2(sample_sizes) - (tables * np.log2(np.maximum(tables, 1))).sum(axis=1) / sample_sizes
    )
    return np.asarray(
        plugin_entropies + (np.count_nonzero(tables, axis=1) - 1) / (2 * sample_sizes * np.log(2))
    )


def summarize_jackknife(estimates: FloatArray) -> tuple[float, float]:
    """Return the value and standard error, given the full estimate and then the leave-one-out estimates."""
    return float(estimates[0]), float(estimates[1:].std() * np.sqrt(len(estimates) - 2))


def burn_in_chains(chains: ChainBatch, seed: int, indices: Integers) -> tuple[FloatArray, Streams, BoolArray]:
    """Burn in each point's orbits. Return their beliefs, their streams, and a mask of contracting points."""
    point_count, state_count = chains.stationary.shape
    beliefs, streams = (
        np.empty((point_count, ORBIT_COUNT, state_count)),
        np.empty((point_count, ORBIT_COUNT), np.uint64),
    )
    is_contracting = np.empty(point_count, bool)
    for selected, orbits in start_orbits(chains, seed, indices):
        is_contracting[selected] = run_burn_in(
            orbits, np.full(selected.sum(), _MIN_BURN_IN_STEPS), state_count
        )[1]
        beliefs[selected], streams[selected] = orbits.beliefs, orbits.streams
    return beliefs, streams, is_contracting


def record_orbits(
    matrices: FloatArray, beliefs: FloatArray, streams: Streams, steps: int
) -> tuple[Integers, FloatArray]:
    """Continue orbits from `beliefs` [orbit, state], and record their symbols and beliefs."""
    orbit_count, state_count = beliefs.shape
    symbols, path = np.empty((orbit_count, steps), np.int64), np.empty((orbit_count, steps + 1, state_count))
    path[:, 0] = beliefs
    cumulative_emissions = matrices.sum(axis=2).cumsum(axis=0)
    chunk_size = max(2**26 // state_count**2, 1)
    for start_step in range(0, steps, chunk_size):
        _record_steps(
            matrices,
            cumulative_emissions,
            streams,
            symbols,
            path,
            start_step,
            min(start_step + chunk_size, steps),
            (0,) * state_count,
        )
    return symbols, path[:, 1:]


@compile_kernel
def _record_steps(
    matrices: FloatArray,
    cumulative_emissions: FloatArray,
    streams: Streams,
    symbols: Integers,
    path: FloatArray,
    start_step: int,
    stop_step: int,
    shape: tuple[int, ...],
) -> None:
    """Record steps. `len(shape)` is the compile-time state count; interleaved orbits hide latency."""
    state_count = len(shape)
    for t in range(start_step, stop_step):
        for orbit in range(len(path)):
            threshold, symbol = draw_uniform(streams, orbit), 0
            for x in range(len(cumulative_emissions) - 1):
                cumulative_probability = 0.0
                for i in range(state_count):
                    cumulative_probability += path[orbit, t, i] * cumulative_emissions[x, i]
                symbol += threshold >= cumulative_probability
            symbols[orbit, t] = symbol
        for orbit in range(len(path)):
            symbol, total = symbols[orbit, t], 0.0
            for j in range(state_count):
                weight = 0.0
                for i in range(state_count):
                    weight += path[orbit, t, i] * matrices[symbol, i, j]
                path[orbit, t + 1, j] = weight
                total += weight
            scale = 1 / total
            for j in range(state_count):
                path[orbit, t + 1, j] *= scale
