"""Random streams that depend only on the seed, the point's index and the orbit's index."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from closedform.algorithms.geometry.kernel_cache import compile_inline
from closedform.errors import ModelError

Streams = NDArray[np.uint64]
Integers = NDArray[np.int64]

ORBIT_COUNT = 16  # per point: two AVX-512 registers of doubles, so that one hides the other's latency
SPLITMIX_INCREMENT = np.uint64(0x9E3779B97F4A7C15)


def mix_bits(z: Any) -> Any:
    """Apply the output function of SplitMix64, for arrays, SIMD lanes and compiled scalars alike."""
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


_mix_bits_inline = compile_inline(mix_bits)


@compile_inline
def draw_uniform(streams: Streams, orbit: int) -> float:
    """Advance the stream of `orbit`, and return a uniform number in [0, 1)."""
    streams[orbit] += SPLITMIX_INCREMENT
    return float(np.int64(_mix_bits_inline(streams[orbit]) >> np.uint64(12))) * 2.0**-52


def check_seed(seed: int) -> int:
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise ModelError(f"seed must be a non-negative integer; got {seed!r}.")
    return int(seed)


def create_streams(seed: int, indices: Integers) -> Streams:
    """Return one stream for each [point, orbit]."""
    key = np.random.SeedSequence(check_seed(seed)).generate_state(1, np.uint64)
    stream_indices = indices[:, None] * ORBIT_COUNT + np.arange(ORBIT_COUNT)
    streams: Streams = mix_bits(key + SPLITMIX_INCREMENT * stream_indices.astype(np.uint64))
    return streams
