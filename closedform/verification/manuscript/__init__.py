"""Checking of the equations in LaTeX and Markdown manuscripts."""
