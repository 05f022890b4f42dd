"""Expansions of a quantity in one parameter, with coefficients that are exact in the others."""
