"""Quantities over a grid of points."""
