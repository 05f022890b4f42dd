"""Formulas for a family of models, with its sizes as symbols."""
