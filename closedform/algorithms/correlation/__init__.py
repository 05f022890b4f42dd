"""The autocorrelation and the power spectrum."""
