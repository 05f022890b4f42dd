"""The divergence of a model from a reference model."""
