"""Models whose labelled transition matrices commute."""
