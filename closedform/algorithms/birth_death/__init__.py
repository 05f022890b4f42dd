"""Models with infinitely many hidden states, given by rules."""
