"""Compilation of numba kernels: on first use, without the GIL, and cached on disk where that is possible."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

from numba import njit

# numba invalidates a cache entry only when the kernel's own file changes, and the options are in this one.
_DIGEST = sha256(Path(__file__).read_bytes()).hexdigest()


def compile_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Return `function` as a kernel. Without a writable cache directory, each process compiles it again."""
    function.__qualname__ += f"_{_DIGEST[:8]}"  # which names the cache's files
    kernel = njit(nogil=True, error_model="numpy")(function)
    try:
        kernel.enable_caching()
    except RuntimeError as error:
        if "no locator available" not in str(error):
            raise
    except AttributeError:
        pass  # with NUMBA_DISABLE_JIT=1, `kernel` is the plain function
    return cast(Function, kernel)
