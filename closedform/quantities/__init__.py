"""Declarations of quantities, measures, requests and the algorithm interface."""
