"""The matrices of the mixed-state presentation, and their spectra."""
