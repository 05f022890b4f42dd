"""Timings of closedform compared with its peers. See docs/benchmarks.md."""
