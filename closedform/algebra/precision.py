"""The only module that changes FLINT's and mpmath's global precisions. It holds the lock while it does."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from math import ceil, log2

import flint
import mpmath

from closedform.locking import lock_exact_work

_GUARD_BITS = 200  # for rounding, and for the difference of two totals


def convert_digits_to_bits(digits: int) -> int:
    """Return the relative accuracy in bits that guarantees `digits` decimal digits."""
    return ceil(digits * log2(10)) + 4


@contextmanager
def use_precision(bits: int) -> Iterator[None]:
    """Set the precision of ball arithmetic to `bits` within the block."""
    with lock_exact_work(), flint.ctx.workprec(bits):
        yield


def use_digits(digits: int) -> AbstractContextManager[None]:
    """Set a working precision, with guard bits, for a result of `digits` decimal digits."""
    return use_precision(convert_digits_to_bits(digits) * 5 // 4 + _GUARD_BITS)


@contextmanager
def add_precision(extra_bits: int) -> Iterator[None]:
    """Increase the precision of ball arithmetic by `extra_bits` within the block."""
    with lock_exact_work(), use_precision(flint.ctx.prec + extra_bits):
        yield


@contextmanager
def use_series_order(term_count: int) -> Iterator[None]:
    """Truncate FLINT's power series to `term_count` terms within the block."""
    with lock_exact_work():
        previous_count, flint.ctx.cap = flint.ctx.cap, term_count
        try:
            yield
        finally:
            flint.ctx.cap = previous_count


@contextmanager
def use_mpmath_precision(bits: int) -> Iterator[None]:
    """Set mpmath's precision to `bits` within the block."""
    with lock_exact_work(), mpmath.workprec(bits):
        yield


def use_mpmath_digits(digits: int) -> AbstractContextManager[None]:
    return use_mpmath_precision(convert_digits_to_bits(digits))
