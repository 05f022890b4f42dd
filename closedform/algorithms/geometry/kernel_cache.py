"""JIT decorators for the geometry kernels, whose cache key includes the source files that they inline."""

from collections.abc import Callable
from hashlib import sha256
from importlib.resources import files
from typing import Any, cast

from numba import njit

from closedform import jit

# numba's cache tracks only the file that defines a kernel, but these files are inlined into other kernels.
_INLINED_FILES = ("kernel_cache.py", "simd_intrinsics.py", "random_streams.py")
_SOURCE_DIGEST = sha256(
    b"".join((files("closedform.algorithms.geometry") / name).read_bytes() for name in _INLINED_FILES)
).hexdigest()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    function.__qualname__ += f"_{_SOURCE_DIGEST[:12]}"  # numba derives cache file names from this
    return jit.compile_kernel(function)


def compile_inline[Function: Callable[..., Any]](function: Function) -> Function:
    return cast(Function, njit(inline="always")(function))
