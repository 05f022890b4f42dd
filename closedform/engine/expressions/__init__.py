"""Targets beyond a quantity's name: entries, intermediate results and expressions of quantities."""
