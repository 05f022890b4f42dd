"""Closed forms at points where an eigenvalue vanishes or two eigenvalues coincide."""

from fractions import Fraction

import pytest
import sympy
from hypothesis import assume, example, given, settings

import closedform as cf
from closedform.algebra.sympy_functions import L
from tests.algorithms.test_correlation import compute_reference_correlation
from tests.brute_force import compute_block_entropy, compute_fisher_information
from tests.random_machines import MachineCase, has_finite_msp, machines

p, q = sympy.symbols("p q")
ZERO_ROOT = [
    ("A", 1, "B", "p"),
    ("A", 0, "C", "1 - p"),
    ("B", 0, "A", "1"),
    ("C", 1, "B", "1/2"),
    ("C", 0, "C", "1/2"),
]
COORDINATES = [sympy.Rational(x) for x in ("1/2", "1/3", "2/3", "1/4", "3/4")]


def find_degenerate_points(spectrum):
    """Return p = q = 1/2, and grid points where an eigenvalue vanishes or two eigenvalues coincide."""
    variable = sympy.Dummy()
    polynomial = sympy.Poly(sympy.together(spectrum.characteristic_polynomial(variable) * variable), variable)
    grid = [{p: first, q: second} for first in COORDINATES for second in COORDINATES]
    root_counts = [
        sympy.Poly([c.xreplace(point) for c in polynomial.all_coeffs()], variable).sqf_part().degree()
        for point in grid
    ]
    points = [
        point for point, count in zip(grid[1:], root_counts[1:], strict=True) if count < max(root_counts)
    ]
    return [{str(name): str(x) for name, x in point.items()} for point in (grid[0], *points[:2])]


def assert_formula_matches(formula, point, length, expected):
    values = {sympy.Symbol(name): sympy.Rational(x) for name, x in point.items()}
    results = [formula.at(point, L=length), formula.at(point).xreplace({L: sympy.Integer(length)})]
    if all(condition.xreplace(values) == sympy.true for condition in formula.conditions):
        results.append(formula.expr.xreplace({L: sympy.Integer(length)}).xreplace(values))
    for result in results:
        actual = [float(entry.doit()) for entry in sympy.Matrix([result])]
        assert actual == pytest.approx([float(entry) for entry in sympy.Matrix([expected])], abs=1e-10)


def test_zero_root_under_a_negative_exponent():
    formula = cf.derive(cf.Model.from_edges(ZERO_ROOT), "autocorrelation_L")
    assert formula.at(p="1/2", L=0) == sympy.Rational(1, 3)
    assert formula.function()(0.5, 0) == pytest.approx(1 / 3)
    assert sympy.Ne(2 * p, 1) in formula.conditions


@given(machines(max_states=4, unifilar=False, stationary=True))
@example(MachineCase(ZERO_ROOT, None, {"p": "1/2", "q": "1/2"}))
@settings(max_examples=15)
def test_autocorrelation_matches_brute_force_at_degenerate_points(case):
    model = case.model
    formula = cf.derive(model, "autocorrelation_L")
    transition = sum(model.matrices.values(), sympy.zeros(len(model.states)))
    for point in find_degenerate_points(cf.spectrum(transition)):
        for length in range(3):
            assert_formula_matches(
                formula, point, length, Fraction(compute_reference_correlation(case.edges, point, length))
            )


@given(machines(max_states=3))
@settings(max_examples=8)
def test_myopic_rates_match_brute_force_at_degenerate_points(case):
    assume(has_finite_msp(model := case.model, max_states=12))
    for point in find_degenerate_points(cf.spectrum(model)):
        for name, compute_total in (("f_L", compute_fisher_information), ("h_L", compute_block_entropy)):
            formula = cf.derive(model, name)
            totals = [compute_total(case.edges, point, length, case.start) for length in range(4)]
            for length in range(1, 4):
                assert_formula_matches(formula, point, length, totals[length] - totals[length - 1])


@pytest.mark.parametrize(("power", "zero"), [("sqrt(p)", 0), ("p^(1/3)", 0), ("sqrt(1 - p^2)", 1)])
def test_conditions_exclude_the_zero_of_a_root(power, zero):
    edges = [(0, 0, 0, f"1/2 + {power}/4"), (0, 1, 1, f"1/2 - {power}/4"), (1, 0, 0, "1/2"), (1, 1, 1, "1/2")]
    model = cf.Model.from_edges(edges)
    for name in ("C_mu", "markov_order"):
        assert cf.derive(model, name).at(p=zero) == 0  # the process is a fair coin there
    conditions = cf.spectrum([[power, 1], [0, 0]]).conditions
    assert sympy.false in [condition.xreplace({p: sympy.Integer(zero)}) for condition in conditions]
