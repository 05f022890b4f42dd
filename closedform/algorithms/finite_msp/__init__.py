"""Closed forms for models with finitely many estimation states."""
