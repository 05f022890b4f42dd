"""Sums over all words of one length."""
