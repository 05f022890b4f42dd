"""Parsers for plain text and LaTeX. Input is never executed as code."""
