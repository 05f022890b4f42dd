"""Plots of quantities, spectra, attractors and sweeps."""
