"""SIMD arithmetic for numba intrinsics: each operation on `Lanes` emits one LLVM vector instruction.

Python loops around these operations unroll at compile time. LLVM splits the vectors to fit the processor.
"""

from dataclasses import dataclass
from math import log, sqrt
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba.core import cgutils

from closedform.algorithms.geometry.random_streams import ORBIT_COUNT

FLOAT_VECTOR = ir.VectorType(ir.DoubleType(), ORBIT_COUNT)
UINT_VECTOR = ir.VectorType(ir.IntType(64), ORBIT_COUNT)
_BITS_OF_ONE = 0x3FF << 52


@dataclass(frozen=True)
class Lanes:
    """One double, or one unsigned 64-bit word, for each orbit."""

    builder: Any
    value: Any

    def _convert_operand(self, other: Any) -> Any:
        if isinstance(other, Lanes):
            return other.value
        return self.value.type(
            [float(other) if self.value.type == FLOAT_VECTOR else int(other)] * ORBIT_COUNT
        )

    def _apply(self, operation: str, other: Any) -> Lanes:
        if self.value.type == FLOAT_VECTOR:
            emit = getattr(self.builder, "f" + operation)
            return Lanes(self.builder, emit(self.value, self._convert_operand(other), flags=["contract"]))
        return Lanes(self.builder, getattr(self.builder, operation)(self.value, self._convert_operand(other)))

    def __add__(self, other: Any) -> Lanes:
        return self._apply("add", other)

    def __sub__(self, other: Any) -> Lanes:
        return self._apply("sub", other)

    def __mul__(self, other: Any) -> Lanes:
        return self._apply("mul", other)

    def __truediv__(self, other: Any) -> Lanes:
        return self._apply("div", other)

    def __xor__(self, other: Any) -> Lanes:
        return self._apply("xor", other)

    def __rshift__(self, other: Any) -> Lanes:
        return self._apply("lshr", other)

    def __ge__(self, other: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.fcmp_ordered(">=", self.value, other.value))

    def fill(self, number: float) -> Lanes:
        return Lanes(self.builder, self._convert_operand(number))

    def where(self, if_true: Lanes, if_false: Lanes) -> Lanes:
        return Lanes(self.builder, self.builder.select(self.value, if_true.value, if_false.value))

    def view(self, vector_type: Any) -> Lanes:
        return Lanes(self.builder, self.builder.bitcast(self.value, vector_type))

    def to_uniform(self) -> Lanes:
        """Convert the high 52 bits of each word to a number in [0, 1)."""
        return ((self >> 12) ^ _BITS_OF_ONE).view(FLOAT_VECTOR) - 1

    def sqrt(self) -> Lanes:
        signature = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
        sqrt_function = cgutils.get_or_insert_function(
            self.builder.module, signature, f"llvm.sqrt.v{ORBIT_COUNT}f64"
        )
        return Lanes(self.builder, self.builder.call(sqrt_function, [self.value]))

    def log2(self) -> Lanes:
        """Return log2, accurate to 1e-12 for positive normal numbers. libm's log2 does not vectorize."""
        bits = self.view(UINT_VECTOR)
        exponent = (bits + (_BITS_OF_ONE - int(np.float64(sqrt(0.5)).view(np.int64)))) >> 52
        mantissa = (bits + _BITS_OF_ONE - exponent * (1 << 52)).view(FLOAT_VECTOR)
        s = (mantissa - 1) / (mantissa + 1)
        square, series = s * s, s.fill(2 / log(2) / 13)
        for degree in range(11, 0, -2):
            series = series * square + 2 / log(2) / degree
        return s * series + ((exponent ^ (0x433 << 52)).view(FLOAT_VECTOR) - (2**52 + 1023))


@dataclass(frozen=True)
class VectorArray:
    """A contiguous array. Indexing reads and writes a row of `ORBIT_COUNT` entries."""

    builder: Any
    data: Any
    vector_type: Any

    def _get_row_pointer(self, row: int) -> Any:
        address = self.builder.gep(self.data, [UINT_VECTOR.element(row * ORBIT_COUNT)])
        return self.builder.bitcast(address, self.vector_type.as_pointer())

    def __getitem__(self, row: int) -> Lanes:
        return Lanes(
            self.builder, self.builder.load(self._get_row_pointer(row), align=8, typ=self.vector_type)
        )

    def __setitem__(self, row: int, lanes: Lanes) -> None:
        self.builder.store(lanes.value, self._get_row_pointer(row), align=8)

    def broadcast(self, index: int) -> Lanes:
        """Load the entry at `index` into every lane."""
        entry = self.builder.load(self.builder.gep(self.data, [UINT_VECTOR.element(index)]))
        first = self.builder.insert_element(self.vector_type(ir.Undefined), entry, UINT_VECTOR.element(0))
        shuffle_mask = ir.VectorType(ir.IntType(32), ORBIT_COUNT)(None)
        return Lanes(self.builder, self.builder.shuffle_vector(first, first, shuffle_mask))

    def gather(self, offsets: Lanes, index: int) -> Lanes:
        """Load the entry at `offsets + index` in each lane."""
        value = self.vector_type(ir.Undefined)
        for lane in map(UINT_VECTOR.element, range(ORBIT_COUNT)):
            start = self.builder.gep(self.data, [self.builder.extract_element(offsets.value, lane)])
            entry = self.builder.load(self.builder.gep(start, [UINT_VECTOR.element(index)]))
            value = self.builder.insert_element(value, entry, lane)
        return Lanes(self.builder, value)
