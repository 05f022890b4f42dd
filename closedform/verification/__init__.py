"""Verification of formulas from papers and notes, and of the claims in model files."""
