"""Exact and floating-point representations of a model."""
