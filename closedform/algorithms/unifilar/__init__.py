"""Rates and excesses of unifilar models."""
