"""Floating-point algorithms for any finite model."""
