"""The stationary distribution, and the entropies and orders of the causal states."""
