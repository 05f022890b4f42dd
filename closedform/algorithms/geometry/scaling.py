"""The scaling of cell counts and entropies with cell size (Jurgens and Crutchfield 2021, Eqs. 8 to 11).

Each level halves the side of the cells. A limit may not have converged at the finest level that can be
sampled, so each result includes its drift: the remaining error if convergence is proportional to 1 / level.
"""

from dataclasses import dataclass
from math import floor

import numpy as np

from closedform.algorithms.geometry.ifs import compute_jackknife_entropies, summarize_jackknife
from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.random_streams import ORBIT_COUNT, SPLITMIX_INCREMENT, Integers
from closedform.errors import TooLarge
from closedform.progress import track_progress
from closedform.representations.dense import FloatArray

_MIN_CELL_SIZE = 1e-13  # smaller cells would count rounding errors
_MIN_POINTS_PER_CELL = 24
_MAX_SINGLETON_FRACTION = 0.001  # the fraction of points that may be alone in their cells
_MIN_LEVELS = 4


@dataclass(frozen=True)
class ScalingLimit:
    value: float
    standard_error: float
    drift: float
    level_count: int  # the number of levels sampled


@dataclass(frozen=True)
class ScalingCurve:
    """An entropy or a log2 cell count, with its standard error, for each cell size in decreasing order."""

    sizes: FloatArray
    values: FloatArray
    errors: FloatArray


def _fit_slope(values: FloatArray) -> FloatArray:
    """Return the least-squares slope along the first axis, which has unit steps."""
    centred = np.arange(len(values)) - (len(values) - 1) / 2
    return np.asarray(centred @ values / (centred @ centred))


def _estimate_limit_and_drift(series: FloatArray, use_slope: bool) -> tuple[FloatArray, float]:
    """Return the slope or value of `series`, [level, sample], at the finest levels, and its drift."""
    last_level = len(series) - 1
    if last_level + 1 < _MIN_LEVELS:
        raise TooLarge(
            f"The scaling fit requires {_MIN_LEVELS} grid levels, but the mixed states occupy so many "
            f"cells that only {len(series)} could be sampled.",
            "Increase steps, or request d_lyapunov, an upper bound on the information dimension.",
        )
    window = max(last_level // 3, 1)
    coarse_start = max(last_level - 2 * window, 0)
    if use_slope:
        fine_estimate = _fit_slope(series[last_level - window :])
        change, level = (
            fine_estimate - _fit_slope(series[coarse_start : coarse_start + window + 1]),
            last_level - 1.5 * window,
        )
    else:
        fine_estimate, change, level = (
            series[last_level],
            series[last_level] - series[last_level - window],
            last_level - window,
        )
    return fine_estimate, float(abs(change.mean()) * max(level / window, 1))


class CellCounts:
    """Counts of orbit points in nested grids, by orbit and by last symbol."""

    def __init__(self, symbols: Integers, points: FloatArray) -> None:
        """`points` is [orbit, step, coordinate]."""
        codes, level_count, grid_side = _compute_morton_codes(points.reshape(-1, points.shape[2]))
        order = np.argsort(codes)
        differing_bits = np.append(np.int64(1) << 62, np.bitwise_xor(codes[order[1:]], codes[order[:-1]]))
        shifts = [points.shape[2] * level for level in reversed(range(level_count))]
        shifts = shifts[: max(_count_sampled_levels(differing_bits, shifts), 1)]
        starts_cell, symbol_count = differing_bits >> shifts[-1] > 0, int(symbols.max()) + 1
        labels = (np.arange(ORBIT_COUNT)[:, None] * symbol_count + symbols).ravel()[order]
        entries = (np.cumsum(starts_cell) - 1) * ORBIT_COUNT * symbol_count + labels
        table = np.bincount(entries, minlength=starts_cell.sum() * ORBIT_COUNT * symbol_count).reshape(
            -1, ORBIT_COUNT, symbol_count
        )
        cell_starts = [np.flatnonzero(differing_bits[starts_cell] >> shift) for shift in shifts]
        self._tables = [np.add.reduceat(table, starts).swapaxes(0, 1) for starts in cell_starts]
        self._sizes = grid_side / 2.0 ** np.arange(1, len(shifts) + 1)

    def _compute_entropies(self) -> FloatArray:
        return np.array([compute_jackknife_entropies(table.sum(axis=2)) for table in self._tables])

    def compute_entropy_curve(self) -> ScalingCurve:
        """Return the cell entropy at each level, in bits (Eq. 11)."""
        values, errors = np.transpose([summarize_jackknife(level) for level in self._compute_entropies()])
        return ScalingCurve(self._sizes, values, errors)

    def estimate_information_dimension(self) -> ScalingLimit:
        """Estimate the increase in cell entropy per level, in bits (Eq. 9)."""
        slopes, drift = _estimate_limit_and_drift(self._compute_entropies(), use_slope=True)
        return ScalingLimit(*summarize_jackknife(slopes), drift, len(self._tables))

    def estimate_ambiguity_rate(self) -> ScalingLimit:
        """Estimate the entropy of the last symbol given the cell, which decreases with the cell size."""
        joint = np.array(
            [compute_jackknife_entropies(table.reshape(ORBIT_COUNT, -1)) for table in self._tables]
        )
        values, drift = _estimate_limit_and_drift(joint - self._compute_entropies(), use_slope=False)
        return ScalingLimit(*summarize_jackknife(values), drift, len(self._tables))


def _count_sampled_levels(differing_bits: Integers, shifts: list[int]) -> int:
    """Count the levels with enough points per cell. `differing_bits` is the XOR of adjacent codes."""
    bit_lengths = np.frexp(differing_bits.astype(float))[1]

    def count_above_shifts(bits: Integers) -> Integers:
        return np.cumsum(np.bincount(bits, minlength=65)[::-1])[::-1][np.add(shifts, 1)]

    cell_counts, singleton_counts = (
        count_above_shifts(bit_lengths),
        count_above_shifts(np.minimum(bit_lengths[1:], bit_lengths[:-1])),
    )
    return int(
        (
            (cell_counts * _MIN_POINTS_PER_CELL <= len(differing_bits))
            & (singleton_counts <= _MAX_SINGLETON_FRACTION * len(differing_bits))
        ).sum()
    )


def _compute_morton_codes(points: FloatArray) -> tuple[Integers, int, float]:
    """Return codes whose leading bits identify a point's cells, the level count and the grid's side."""
    columns = np.ascontiguousarray(points.T)
    extent, dimension = max(np.ptp(columns, axis=1).max(), _MIN_CELL_SIZE), len(columns)
    bits = max(min(52 // dimension, floor(np.log2(extent / _MIN_CELL_SIZE))), 1)
    # An irrational scale and offset prevent alignment of the grid with a lattice in the attractor.
    scaled = (columns - columns.min(axis=1, keepdims=True)) / extent * (np.e / 3) + np.pi / 100
    interleave_table = sum((np.arange(256) >> bit & 1) << bit * dimension for bit in range(min(bits, 8)))
    codes = np.zeros(len(points), np.int64)
    for axis, coordinates in enumerate((scaled[:52] * 2**bits).astype(np.int64)):
        for bit_offset in range(0, bits, 8):
            codes |= np.asarray(interleave_table)[coordinates >> bit_offset & 255] << (
                bit_offset * dimension + axis
            )
    return codes, bits, float(extent / (np.e / 3))


@dataclass(frozen=True)
class BoxCounts:
    """The side of the cells and log2 of their count, [level, grid]."""

    sizes: FloatArray
    log_counts: FloatArray

    def estimate_dimension(self) -> ScalingLimit:
        """Estimate the increase in log2 of the cell count per level (Eq. 8)."""
        slopes, drift = _estimate_limit_and_drift(self.log_counts, use_slope=True)
        standard_error = float(slopes.std(ddof=1) / np.sqrt(len(slopes)))
        return ScalingLimit(float(slopes.mean()), standard_error, drift, len(self.log_counts))

    def compute_curve(self) -> ScalingCurve:
        """Return the geometric means over the grids of each level (Eq. 10)."""
        errors = self.log_counts.std(axis=1, ddof=1) / np.sqrt(self.log_counts.shape[1])
        return ScalingCurve(2 ** np.log2(self.sizes).mean(axis=1), self.log_counts.mean(axis=1), errors)


def count_boxes(matrices: FloatArray, initial_beliefs: FloatArray, max_cells: int, seed: int) -> BoxCounts:
    """Count the cells that intersect the attractor, at each level with fewer than `max_cells` of them.

    An orbit misses cells of small measure, which count equally here. So each grid is searched from one orbit
    of `initial_beliefs`, [orbit, step, state], by applying every map to one mixed state in each cell.
    """
    generator = np.random.default_rng(seed)
    sizes = 2 ** (-np.arange(len(initial_beliefs)) / len(initial_beliefs))
    counts: list[list[int]] = []
    with track_progress("Counting boxes") as report_progress:
        while sizes[0] > _MIN_CELL_SIZE:
            offsets = generator.random((len(initial_beliefs), matrices.shape[1]))
            level_counts = [
                _count_reachable_cells(matrices, *grid, max_cells)
                for grid in zip(initial_beliefs, sizes, offsets, strict=True)
            ]
            if max(level_counts) >= max_cells:
                break
            # Discard the levels at which the attractor fits in one cell.
            counts = [*counts, level_counts] if min(level_counts) > 1 else [level_counts]
            sizes = sizes / 2
            report_progress(1)
    level_sizes = np.outer(2.0 ** np.arange(len(counts), 0, -1), sizes)
    return BoxCounts(level_sizes, np.log2(counts).reshape(level_sizes.shape))


@compile_kernel
def _count_reachable_cells(
    matrices: FloatArray, initial_beliefs: FloatArray, size: float, offsets: FloatArray, max_cells: int
) -> int:
    """Count the cells reachable from `initial_beliefs`, up to `max_cells`."""
    symbol_count, state_count = matrices.shape[0], matrices.shape[1]
    representatives, hash_table = np.empty((max_cells + 1, state_count)), np.zeros(2 * max_cells, np.uint64)
    count, cursor = 0, -len(initial_beliefs)
    while cursor < count * symbol_count and count < max_cells:
        total = 0.0
        for j in range(state_count):
            weight = initial_beliefs[cursor, j] if cursor < 0 else 0.0
            for i in range(state_count * (cursor >= 0)):
                weight += representatives[cursor // symbol_count, i] * matrices[cursor % symbol_count, i, j]
            representatives[count, j] = weight
            total += weight
        cursor += 1
        if total > 0:
            key = SPLITMIX_INCREMENT
            for j in range(state_count):
                representatives[count, j] /= total
            for j in range(state_count - 1):
                key = (
                    key ^ (key >> np.uint64(29)) ^ np.uint64(representatives[count, j] / size + offsets[j])
                ) * SPLITMIX_INCREMENT
            slot = np.int64(key >> np.uint64(24)) % len(hash_table)
            while hash_table[slot] != 0 and hash_table[slot] != key:
                slot = (slot + 1) % len(hash_table)
            count += hash_table[slot] == 0
            hash_table[slot] = key
    return count
