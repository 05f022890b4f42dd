"""Products of labelled transition matrices along a word."""
