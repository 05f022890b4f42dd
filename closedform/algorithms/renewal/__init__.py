"""Models in which every symbol but one resets the belief."""
