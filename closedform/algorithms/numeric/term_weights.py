"""Every quantity as a weighted sum of the terms f_L or h_L.

An algorithm computes the first terms, and the limit cycle that later terms repeat. The cycle has one value
unless the hidden chain is periodic. A term is a K x K array for Fisher information and 1 x 1 for entropy.
"""

from dataclasses import dataclass

import numpy as np

from closedform.quantities.metadata import Aggregation
from closedform.representations.dense import FloatArray
from closedform.results.value import Method, count_digits

UNIT_ROUNDOFF = 2.0**-53
NEGLIGIBLE_ERROR = 1e-10


@dataclass(frozen=True, eq=False)
class NumericResult:
    """Row 0 is the quantity. Any later rows are the limit cycle's deviations from its mean."""

    value: FloatArray  # [row, parameter, parameter]
    error: FloatArray
    method: Method
    notes: tuple[str, ...]

    @property
    def magnitude(self) -> float:
        return float(np.abs(self.value[0]).max())

    @property
    def max_error(self) -> float:
        return float(self.error[0].max())

    @property
    def digit_count(self) -> float:
        """The fewest digits of any entry. An entry that is 0 within a negligible error does not count."""
        value, error = self.value[0], self.error[0]
        is_zero = np.abs(value) <= error
        if is_zero.all() and self.max_error > NEGLIGIBLE_ERROR:
            return 0
        is_negligible = is_zero & (error <= NEGLIGIBLE_ERROR * (1 if is_zero.all() else self.magnitude))
        return count_digits(value.ravel().tolist(), np.where(is_negligible, 0, error).ravel().tolist())

    def has_digits(self, digits: int) -> bool:
        return self.digit_count >= digits


@dataclass(frozen=True)
class NumericRequest:
    """A request to one algorithm. If the limit cycle is not constant, a limit means the Cesàro mean."""

    aggregation: Aggregation
    length: int | None
    digits: int
    work_multiplier: float  # scales each algorithm's work budget
    seed: int
    period: int = 1
    may_oscillate: bool = False

    @property
    def last_term(self) -> int | None:
        """The index of the last required term, or None if the quantity involves a limit."""
        return self.length if self.aggregation in (Aggregation.INCREMENT, Aggregation.BLOCK) else None

    def compute_weights(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Return the weights [row, term] of `count` terms' deviations from the cycle, and of the cycle."""
        deviation_weights, cycle_weights = (
            self._compute_deviation_weights(count)[None],
            self._compute_cycle_weights()[None],
        )
        if self.may_oscillate:
            deviation_weights = np.vstack([deviation_weights, np.zeros((self.period, count))])
            cycle_weights = np.vstack([cycle_weights, np.eye(self.period) - 1 / self.period])
        return deviation_weights, cycle_weights

    def compute_net_weights(self, count: int) -> tuple[FloatArray, FloatArray]:
        """Return the weights of the first `count` terms themselves, and of the cycle."""
        term_weights, cycle_weights = self.compute_weights(count)
        padded = np.pad(term_weights, [(0, 0), (0, -count % self.period)])
        return term_weights, cycle_weights - padded.reshape(len(padded), -1, self.period).sum(axis=1)

    def combine_terms(
        self, terms: FloatArray, rounding: FloatArray, tail_error: FloatArray, time_constant: float
    ) -> tuple[FloatArray, FloatArray]:
        """Return the value and its error, with the last period of `terms` as the limit cycle.

        Each term has an error of at most `rounding`. Later terms lie within `tail_error` of the cycle, and
        converge to it with `time_constant`.
        """
        term_weights, cycle_weights = self.compute_net_weights(len(terms))
        value = np.tensordot(term_weights, terms, 1)
        error = np.multiply.outer(np.abs(term_weights).sum(axis=1), rounding)
        if self.last_term is None or self.last_term > len(terms):
            value += np.tensordot(cycle_weights, terms[-self.period :], 1)
            error += np.multiply.outer(np.abs(cycle_weights).sum(axis=1), rounding + tail_error)
            if self.aggregation not in (Aggregation.RATE, Aggregation.INCREMENT):
                error[0] += (
                    tail_error
                    * time_constant
                    * (len(terms) + time_constant if self.aggregation is Aggregation.TRANSIENT else 1)
                )
        return value, error

    def _compute_deviation_weights(self, count: int) -> FloatArray:
        L = np.arange(1.0, count + 1)
        match self.aggregation:
            case Aggregation.RATE:
                return 0 * L
            case Aggregation.INCREMENT:
                return np.asarray(self.length == L, dtype=float)
            case Aggregation.TRANSIENT:
                return L
        return np.asarray((count if self.length is None else self.length) >= L, dtype=float)

    def _compute_cycle_weights(self) -> FloatArray:
        D, length = self.period, self.length or 0
        phase = np.arange(D)
        match self.aggregation:
            case Aggregation.RATE:
                return np.full(D, 1 / D)
            case Aggregation.INCREMENT:
                return np.asarray(phase == (length - 1) % D, dtype=float)
            case Aggregation.BLOCK:
                return np.asarray(length // D + (phase < length % D), dtype=float)
        # Row L: each phase's count among the first L terms, minus L / D.
        excess_counts: FloatArray = (phase < phase[:, None]) - phase[:, None] / D
        if self.aggregation is Aggregation.TRANSIENT:
            excess_counts = np.cumsum(excess_counts.mean(axis=0) - excess_counts, axis=0)
        return np.asarray(excess_counts.mean(axis=0) if self.length is None else excess_counts[length % D])


def compute_entry_scales(diagonal: FloatArray) -> FloatArray:
    """Return the Cauchy-Schwarz bound on each entry of an information matrix with this `diagonal`."""
    root = np.sqrt(np.abs(diagonal) + 1e-30)
    return np.outer(root, root)
