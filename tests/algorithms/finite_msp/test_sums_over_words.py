"""Every closed form against a sum over words, for every kind of eigenvalue."""

import numpy as np
import pytest
import sympy
from hypothesis import assume, find, given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.algebra.generating_functions import KroneckerDeltaTerm, PeriodicTerm, RootSumTerm
from closedform.algorithms.finite_msp.closed_forms import get_closed_forms
from closedform.quantities.measures.fisher import FISHER
from tests.brute_force import compute_fisher_information
from tests.random_machines import MachineCase, has_finite_msp, machines
from tests.sample_models import REFERENCE, convert_to_matrix, load_sample_model

L = sympy.Symbol("L")
LENGTHS = range(1, 8)


@st.composite
def draw_repeated_blocks(draw):
    """Draw two copies of one block, in series or as a mixture, so that its eigenvalues repeat."""
    block = draw(machines(max_states=3, stationary=False))
    copied_edges = [(f"{a}'", x, f"{b}'", P) for a, x, b, P in block.edges]
    if draw(st.booleans()):
        relabelled_edges = [(a, x + 2, b, P) for a, x, b, P in copied_edges]
        return MachineCase(block.edges + relabelled_edges, {"S0": "q", "S0'": "1 - q"}, block.point)
    transient_edges = [
        (a, x, b, f"({P}) * (1 - q)" if a in ("S0", "S0'") else P)
        for a, x, b, P in block.edges + copied_edges
    ]
    exit_edges = [("S0", 2, "S0'", "q"), ("S0'", 2, "End", "q"), ("End", 0, "End", "1")]
    return MachineCase(transient_edges + exit_edges, {"S0": "1"}, block.point)


FINITE_MSP_CASES = st.one_of(machines(), machines(unifilar=False), draw_repeated_blocks()).filter(
    lambda case: has_finite_msp(case.model)
)


def collect_terms(case):
    deviation = get_closed_forms(case.model.machine, FISHER).sequence.deviation
    return {term for series in deviation.values() for term in series.compute_closed_form()}


def build_term_predicate(kind, predicate):
    return lambda case: any(isinstance(term, kind) and predicate(term) for term in collect_terms(case))


KINDS = {
    "a Jordan block at zero": build_term_predicate(KroneckerDeltaTerm, lambda term: term.length > 1),
    "a rational eigenvalue": build_term_predicate(
        PeriodicTerm, lambda term: term.period == 1 and term.ratio != 1
    ),
    "a binomial factor": build_term_predicate(PeriodicTerm, lambda term: term.period > 1 and term.ratio != 1),
    "a repeated rational eigenvalue": build_term_predicate(
        PeriodicTerm, lambda term: term.period == 1 and term.power > 0
    ),
    "a repeated binomial factor": build_term_predicate(
        PeriodicTerm, lambda term: term.period > 1 and term.power > 0
    ),
    "a quadratic factor": build_term_predicate(RootSumTerm, lambda term: len(term.polynomial) == 3),
    "a factor of degree four or more": build_term_predicate(
        RootSumTerm, lambda term: len(term.polynomial) > 4
    ),
    "a repeated irreducible factor": build_term_predicate(RootSumTerm, lambda term: term.power > 0),
    "a periodic process": build_term_predicate(
        PeriodicTerm, lambda term: term.period > 1 and term.ratio == 1
    ),
    "a process that is not ergodic": lambda case: len(case.model.machine.closed_classes) > 1,
    "a machine that is not unifilar": lambda case: not case.model.machine.is_unifilar,
    "beliefs merged by their futures": lambda case: (
        not get_closed_forms(case.model.machine, FISHER).msp.has_one_belief_each
    ),
}


def assert_agrees_with_words(case):
    model, point = case.model, case.point
    totals = [
        sympy.zeros(2),
        *(compute_fisher_information(case.edges, point, length, case.start) for length in LENGTHS),
    ]
    expected = {"F_L": totals[1:], "f_L": [totals[length] - totals[length - 1] for length in LENGTHS]}
    try:
        rate = cf.derive(model, "f").at(point)
        expected["eps_L"] = [totals[length] - length * rate for length in LENGTHS]
    except cf.NoLimit:
        assert KINDS["a periodic process"](case)
    values = {sympy.Symbol(name): sympy.Rational(value) for name, value in point.items()}
    for name, expected_values in expected.items():
        formula = cf.derive(model, name)
        assert [formula.at(point, L=length) for length in LENGTHS] == expected_values
        if formula.is_valid_at(values):
            assert [formula.expr.subs(values).subs(L, length) for length in (1, 2, 7)] == [
                *expected_values[:2],
                expected_values[6],
            ]
        floats = formula.function()(*map(float, values.values()), np.array(LENGTHS))
        np.testing.assert_allclose(floats, np.array(expected_values, dtype=float), rtol=1e-8, atol=1e-9)


@given(FINITE_MSP_CASES)
def test_formulas_match_brute_force(case):
    assert_agrees_with_words(case)


@pytest.mark.parametrize("kind", KINDS)
def test_strategy_covers_each_eigenvalue_kind_and_matches_brute_force(kind):
    assert_agrees_with_words(
        find(FINITE_MSP_CASES, KINDS[kind], settings=settings(max_examples=2_000, phases=["generate"]))
    )


@given(FINITE_MSP_CASES)
def test_limits_match_myopic_formulas_at_large_length(case):
    model, point = case.model, {name: float(sympy.Rational(value)) for name, value in case.point.items()}
    assume(not KINDS["a periodic process"](case))
    for limit, myopic in (("f", "f_L"), ("eps", "eps_L")):
        large_length_value = cf.derive(model, myopic).at(point, L=10**6)
        np.testing.assert_allclose(
            cf.derive(model, limit).at(point), large_length_value, rtol=1e-12, atol=1e-12
        )


FINITE_ROWS = [
    row for row in REFERENCE["finite_length"] if has_finite_msp(load_sample_model(row["model"]), 100)
]


def test_the_reference_has_eleven_finite_models():
    assert len(FINITE_ROWS) == 11


@pytest.mark.parametrize("row", FINITE_ROWS, ids=lambda row: row["model"])
def test_reference_totals(row):
    formula = cf.derive(load_sample_model(row["model"]), "F_L")
    for length, total in row["F_L"].items():
        assert convert_to_matrix(formula.at(row["at"], L=length)) == convert_to_matrix(total)


@pytest.mark.parametrize("row", REFERENCE["limits"][:4], ids=lambda row: row["model"])
def test_reference_limits(row):
    for name in ("f", "eps"):
        assert convert_to_matrix(
            cf.derive(load_sample_model(row["model"]), name).at(row["at"])
        ) == convert_to_matrix(row[name])
