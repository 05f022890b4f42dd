"""A model whose names have special characters of LaTeX, DOT, HTML and Markdown, and skip markers."""

import shutil

import pytest
import sympy

import closedform as cf

STATES = ["a_b%", r"\input{x}", '"q\'"', "<b>x</b>", "$x$", "=1+1", r"\N&amp;\\", "*[é]日#"]
SYMBOLS = ["_", "$x$", "<b>", "%|\\"]
TITLE = r'<b>50% of \input{x} "a_b" $x$ =1+1'
PARAMETER = "débit_a_b"  # parameter names cannot contain other special characters

needs_graphviz = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
needs_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def build_special_names_model(state_count=None, parameter=PARAMETER):
    states, p = STATES[:state_count], sympy.Symbol(parameter)
    edges = []
    for i, state in enumerate(states):
        edges.append((state, SYMBOLS[i % 2], states[(i + 1) % len(states)], p))
        edges.append((state, SYMBOLS[2 + i % 2], states[0], 1 - p))
    return cf.Model.from_edges(edges, title=TITLE, description=f"- {TITLE} {'x' * 200} ![a](b) `c`")
