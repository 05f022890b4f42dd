"""Printers for plain text, LaTeX and Python."""
