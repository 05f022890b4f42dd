from numba.core.caching import CacheImpl

from closedform.jit import compile_kernel


def test_kernel_runs_without_a_cache_directory(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])  # as when no candidate directory is writable
    kernel = compile_kernel(lambda x: x + 1)
    assert kernel(1) == 2
    assert kernel.stats.cache_path is None


def test_kernel_is_cached_where_possible():
    assert compile_kernel(lambda x: x + 1).stats.cache_path is not None
