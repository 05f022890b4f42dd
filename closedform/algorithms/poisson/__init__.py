"""Proved enclosures from an approximate solution of the Poisson equation of the filter."""
