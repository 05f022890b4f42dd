"""Worked derivations as LaTeX, PDF or Markdown."""
