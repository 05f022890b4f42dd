"""The quantum Fisher information, and the algorithms that are valid for the records of Kraus models."""
