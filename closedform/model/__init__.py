"""The validated, immutable `Model`, the model file format and the catalog of models."""
