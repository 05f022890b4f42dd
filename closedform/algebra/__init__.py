"""Exact arithmetic, independent of HMMs: the field Q(θ), linear systems, recurrences and spectra."""
