"""SIMD orbit kernels, for small models whose matrix products all have the same well-conditioned rank.

Under the k-th compound matrices (the k x k minors) a vector grows at the sum of the k largest exponents of
the matrix product. So no frame needs orthogonalization, and vectors are rescaled only once per block.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations, count
from math import comb
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.random_streams import (
    ORBIT_COUNT,
    SPLITMIX_INCREMENT,
    Integers,
    Streams,
    mix_bits,
)
from closedform.algorithms.geometry.simd_intrinsics import FLOAT_VECTOR, UINT_VECTOR, Lanes, VectorArray
from closedform.representations.dense import FloatArray

MAX_STATES = 5
MAX_SYMBOLS = 64
_MAX_SELECT_SYMBOLS = 8  # with more symbols, a gather is faster than a chain of selects
_MAX_BLOCK_LENGTH = 63
_MAX_BLOCK_CONTRACTION_BITS = 480  # after this contraction a squared norm is still a normal double
_EPSILON = float(np.finfo(float).eps)


def compute_minors(matrix: FloatArray, rows: tuple[int, ...], combine: Any = np.subtract) -> list[FloatArray]:
    """Return the minors of `matrix`, [row, column, ...], on `rows`, for each set of columns.

    With `combine=np.add`, return permanents.
    """
    cache: dict[tuple[int, ...], Any] = {(column,): entry for column, entry in enumerate(matrix[rows[-1]])}
    for order, row in enumerate(reversed(rows[:-1]), 2):
        for columns in combinations(range(len(matrix)), order):
            terms = [matrix[row, j] * cache[columns[:i] + columns[i + 1 :]] for i, j in enumerate(columns)]
            cache[columns] = reduce(lambda accumulator, term: combine(term, accumulator), reversed(terms))
    return [cache[columns] for columns in combinations(range(len(matrix)), len(rows))]


def compute_determinants(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the determinants and permanents of small `matrices`, [point, symbol, from, to]."""
    entries, rows = _move_entry_axes_first(matrices), tuple(range(matrices.shape[2]))
    return compute_minors(entries, rows)[0].T, compute_minors(entries, rows, np.add)[0].T


def _move_entry_axes_first(matrices: FloatArray) -> FloatArray:
    return np.ascontiguousarray(matrices.transpose(2, 3, 1, 0))


class _VolumeFactors(NamedTuple):
    """The contraction per step of the highest-dimensional volume that remains nonzero."""

    ranks: Integers  # [point]: the dimension of that volume
    factors: FloatArray  # [point, symbol]: a lower bound on the contraction factor
    permanents: FloatArray  # [point, symbol]: the sum of the absolute values of that factor's terms


def _compute_volume_factors(matrices: FloatArray) -> _VolumeFactors:
    """If every matrix has structural rank r, the r-th compounds have rank one, so symbol pairs suffice."""
    state_count = matrices.shape[2]
    volume_factors, permanents = compute_determinants(matrices)
    result = _VolumeFactors(np.full(len(matrices), state_count), abs(volume_factors), permanents)
    for rank in range(state_count - 1, 0, -1):
        if not len(points := np.flatnonzero(~result.permanents.any(axis=1) & (result.ranks == rank + 1))):
            break
        entries = _move_entry_axes_first(matrices[points])
        for combine, output in ((np.subtract, result.factors), (np.add, result.permanents)):
            compounds = np.array(
                [compute_minors(entries, rows, combine) for rows in combinations(range(state_count), rank)]
            ).T
            pairs = abs(compounds[:, None] @ compounds[:, :, None]).sum(axis=(3, 4))
            pairs /= np.maximum(abs(compounds).sum(axis=(2, 3)), 1e-300)[:, :, None]
            output[points] = pairs.min(axis=1) if combine is np.subtract else pairs.max(axis=1)
        # Zero products would be mistaken for a lower rank, so continue only where the compounds are zero.
        result.permanents[points[compounds.any(axis=(1, 2, 3))]] += 1e-300
        result.ranks[points] = rank
    return result


def supports_points(matrices: FloatArray) -> NDArray[np.bool_]:
    """Return a mask of the points for which this kernel has neither cancellation nor underflow."""
    point_count, symbol_count, state_count, _ = matrices.shape
    if not (2 <= state_count <= MAX_STATES and symbol_count <= MAX_SYMBOLS):
        return np.zeros(point_count, bool)
    _, volume_factors, permanents = _compute_volume_factors(matrices)
    return np.asarray((volume_factors > np.maximum(1e-10 * permanents, 1e-40)).all(axis=1))


class SimdOrbits:
    """`ORBIT_COUNT` orbits for each point. `frames` is [orbit, vector, state]."""

    def __init__(
        self, matrices: FloatArray, starts: FloatArray, frames: FloatArray, streams: Streams
    ) -> None:
        point_count, symbol_count, state_count, _ = matrices.shape
        entries = _move_entry_axes_first(matrices)
        ranks, volume_factors, permanents = (array.T for array in _compute_volume_factors(matrices))
        self._is_collapsed = np.arange(state_count) >= ranks[:, None]
        emissions = entries.sum(axis=1)
        columns, wedges = [*emissions, *emissions.cumsum(axis=1)], []
        for order in range(1, state_count):
            for rows in combinations(range(state_count), order):
                columns += compute_minors(entries, rows)
            wedge = np.array(compute_minors(frames.transpose(1, 2, 0), tuple(range(order))))
            wedges.append(wedge / np.linalg.norm(wedge, axis=0))
        self._tables = np.array([*columns, np.log2(volume_factors)]).T.copy()
        self._vectors = np.tile(np.concatenate(wedges), (point_count, 1, 1))
        self._vectors[:, :state_count] = starts[:, :, None]
        safe_lengths = _MAX_BLOCK_CONTRACTION_BITS / (state_count - np.log2(volume_factors.min(axis=0)))
        # Entropy is sampled at every second step, so an odd block visits both phases of a period.
        self._block_lengths = (np.minimum(safe_lengths, _MAX_BLOCK_LENGTH).astype(np.int64) - 1) | 1
        self._rounding_errors = state_count * _EPSILON * (permanents / volume_factors).max(axis=0)
        self._shape = (0,) * state_count, (0,) * symbol_count
        self.streams = streams

    @property
    def beliefs(self) -> FloatArray:
        """[point, orbit, state]"""
        return self._vectors[:, : len(self._shape[0])].transpose(0, 2, 1).copy()

    def advance(self, steps: Integers) -> tuple[FloatArray, FloatArray]:
        """See `closedform.algorithms.geometry.rates.Orbits`."""
        sums = np.zeros((len(steps), len(self._shape[0]) + 1, ORBIT_COUNT))
        _advance_orbits(
            self._tables, self._vectors, self.streams, sums, steps, self._block_lengths, *self._shape
        )
        volumes = sums[:, 1:]
        for order in range(volumes.shape[1] - 1, 0, -1):
            volumes[:, order] -= volumes[:, order - 1] + volumes[:, 0]
        volumes[:, 0] = sums[:, 0]
        volumes[self._is_collapsed] = -np.inf
        return volumes, (self._rounding_errors * steps)[:, None]


def _compute_dot_product(left: Sequence[Lanes], right: Sequence[Lanes]) -> Lanes:
    return reduce(add, (a * b for a, b in zip(left, right, strict=True)))


class _BlockEmitter:
    """A generator of the LLVM code for one block of steps.

    A symbol's row of the table holds its probability from each state, the cumulative sums of those
    probabilities over the symbols, its compound matrices, and the log of its determinant.
    """

    def __init__(self, builder: Any, arrays: Sequence[Any], state_count: int, symbol_count: int) -> None:
        self.builder, self.state_count, self.symbol_count = builder, state_count, symbol_count
        self.table, self.stored_vectors, self.stream, self.sums = (
            VectorArray(builder, data, vector_type)
            for data, vector_type in zip(
                arrays, (FLOAT_VECTOR, FLOAT_VECTOR, UINT_VECTOR, FLOAT_VECTOR), strict=True
            )
        )
        sizes = [comb(state_count, order) for order in range(1, state_count)]
        self.row_width = 2 * state_count + sum(size**2 for size in sizes) + 1
        rows = count()
        self.vector_rows = [[next(rows) for _ in range(size)] for size in sizes]
        self.entropy_row, self.volume_row = next(rows), next(rows)
        self.stack_slots = {
            row: cgutils.alloca_once(builder, FLOAT_VECTOR) for row in range(self.volume_row + 1)
        }

    def load_row(self, row: int) -> Lanes:
        return Lanes(self.builder, self.builder.load(self.stack_slots[row]))

    def store_row(self, row: int, lanes: Lanes) -> None:
        self.builder.store(lanes.value, self.stack_slots[row])

    def emit(self, steps: Any) -> None:
        builder, one = self.builder, steps.type(1)
        for row in self.stack_slots:
            self.store_row(
                row, self.stored_vectors[row] if row < self.entropy_row else self.stored_vectors[0].fill(0)
            )
        with cgutils.for_range(builder, steps) as loop:
            with builder.if_then(builder.icmp_signed("!=", builder.and_(loop.index, one), one)):
                self.add_entropy()
            self.apply_matrices(self.draw_symbols())
        self.rescale_vectors()

    def load_belief(self) -> list[Lanes]:
        return [self.load_row(row) for row in self.vector_rows[0]]

    def compute_weights(self, column_offset: int, symbol_count: int) -> list[Lanes]:
        return [
            _compute_dot_product(
                self.load_belief(),
                [
                    self.table.broadcast(x * self.row_width + column_offset + i)
                    for i in range(self.state_count)
                ],
            )
            for x in range(symbol_count)
        ]

    def add_entropy(self) -> None:
        weights = self.compute_weights(0, self.symbol_count)
        scale = weights[0].fill(1) / reduce(add, self.load_belief())
        probabilities = [weight * scale for weight in weights]
        self.store_row(
            self.entropy_row,
            self.load_row(self.entropy_row)
            - _compute_dot_product(probabilities, [p.log2() for p in probabilities]),
        )

    def draw_symbols(self) -> Callable[[int], Lanes]:
        """Draw each lane's symbol. Return a function that loads a column of that symbol's table row."""
        # This store to memory also stops LLVM from hoisting the whole table into unaligned spill slots.
        self.stream[0] = stream = self.stream[0] + SPLITMIX_INCREMENT
        threshold = mix_bits(stream).to_uniform() * reduce(add, self.load_belief())
        exceeds_bound = [
            threshold >= bound for bound in self.compute_weights(self.state_count, self.symbol_count - 1)
        ]

        def select(load_option: Callable[[int], Lanes]) -> Lanes:
            selected = load_option(0)
            for x, mask in enumerate(exceeds_bound, 1):
                selected = mask.where(load_option(x * self.row_width), selected)
            return selected

        if self.symbol_count <= _MAX_SELECT_SYMBOLS:
            return lambda column: select(lambda offset: self.table.broadcast(offset + column))
        offsets = select(stream.fill)
        return lambda column: self.table.gather(offsets, column)

    def apply_matrices(self, load_entry: Callable[[int], Lanes]) -> None:
        column_offset = 2 * self.state_count
        for rows in self.vector_rows:
            vector, size = [self.load_row(row) for row in rows], len(rows)
            for j, row in enumerate(rows):
                self.store_row(
                    row,
                    _compute_dot_product(
                        vector, [load_entry(column_offset + i * size + j) for i in range(size)]
                    ),
                )
            column_offset += size**2
        self.store_row(self.volume_row, self.load_row(self.volume_row) + load_entry(column_offset))

    def rescale_vectors(self) -> None:
        for order, rows in enumerate(self.vector_rows, 1):
            vector = [self.load_row(row) for row in rows]
            norm = reduce(add, vector) if order == 1 else _compute_dot_product(vector, vector).sqrt()
            self.sums[order] += norm.log2()
            for row, lanes in zip(rows, vector, strict=True):
                self.stored_vectors[row] = lanes / norm
        self.sums[0] = self.load_row(self.entropy_row)
        self.sums[self.state_count] += self.load_row(self.volume_row)


@intrinsic  # type: ignore[untyped-decorator]
def _run_block(
    _: Any, table: Any, vectors: Any, stream: Any, sums: Any, steps: Any, state_shape: Any, symbol_shape: Any
) -> Any:
    signature = types.void(table, vectors, stream, sums, steps, state_shape, symbol_shape)

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        arrays = [context.make_array(signature.args[i])(context, builder, values[i]).data for i in range(4)]
        _BlockEmitter(builder, arrays, len(state_shape), len(symbol_shape)).emit(values[4])

    return signature, emit


@compile_kernel
def _advance_orbits(
    tables: FloatArray,
    vectors: FloatArray,
    streams: Streams,
    sums: FloatArray,
    steps: Integers,
    block_lengths: Integers,
    state_shape: tuple[int, ...],
    symbol_shape: tuple[int, ...],
) -> None:
    """Advance all points. Tuple lengths are part of numba's types, so each model size is specialized."""
    entropy = np.empty(ORBIT_COUNT)
    for point in range(len(steps)):
        table, vector, stream, total = tables[point], vectors[point], streams[point], sums[point]
        for orbit in range(ORBIT_COUNT):
            entropy[orbit] = 0.0
        for completed_steps in range(0, steps[point], block_lengths[point]):
            length = min(block_lengths[point], steps[point] - completed_steps)
            _run_block(table, vector, stream, total, length, state_shape, symbol_shape)
            for orbit in range(ORBIT_COUNT):
                entropy[orbit] += total[0, orbit] * (length / ((length + 1) // 2))
        for orbit in range(ORBIT_COUNT):
            total[0, orbit] = entropy[orbit]
