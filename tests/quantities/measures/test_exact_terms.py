"""A measure that defines only its outcome term gets correct results from the exact algorithms."""

from itertools import islice

import numpy as np
import pytest
import sympy
from hypothesis import given, settings

import closedform as cf
from closedform.algebra.sympy_functions import L
from closedform.engine.dispatch import solve_request
from closedform.errors import Reason
from closedform.quantities.measures.fisher import FISHER, FisherInformation
from closedform.quantities.measures.measure import Measure
from closedform.quantities.measures.shannon import SHANNON
from closedform.quantities.metadata import Aggregation, Unit
from closedform.quantities.quantity import get_measure_quantity
from closedform.quantities.request import FORMULA_KINDS, Request
from closedform.results.formula import Formula
from tests.filtering import ReferenceFilter
from tests.random_machines import machines
from tests.sample_models import load_sample_model, read_edges

NAMES = {aggregation: f"a_{aggregation.name.lower()}" for aggregation in Aggregation}
POINT = {"p": "1/3", "q": "1/5"}


class ScalarMeasure(Measure):
    description = "test measure"
    unit = Unit.DIMENSIONLESS
    quantity_names = NAMES

    def __init__(self, term, has_exact_term=True):
        self.term, self.has_exact_term = term, has_exact_term

    def compute_outcome_term(self, components, log2):
        return [[self.term(components[0], log2)]]


COLLISION = ScalarMeasure(lambda P, log2: P**2)  # not 0 on a deterministic distribution
LOG_LINEAR = ScalarMeasure(lambda P, log2: P * (1 - P) / 3 - P**2 * log2(P / 2) / (1 + P) + P * log2(2 - P))


def derive_formula(model, measure, aggregation, algorithm, length=None):
    point = {} if length is None else {L: sympy.Integer(length)}
    quantity = get_measure_quantity(measure, aggregation)
    return solve_request(Request(Formula, FORMULA_KINDS, model, quantity, point, algorithm))


def get_point(model):
    return {name: POINT[name] for name in model.symbols}


def compute_reference_increments(edges, point, measure, count):
    reference_filter, increments = ReferenceFilter.from_edges(edges, None, point), []
    for weights, beliefs in islice(reference_filter.iterate_levels(gradients=False), count):
        columns = [(beliefs[:, 0] @ T[0]).sum(axis=1) for T in reference_filter.matrices.values()]
        increments.append(sum(weights[P > 0] @ measure.term(P[P > 0], np.log2) for P in columns))
    return np.array(increments)


@settings(max_examples=15)
@given(machines(max_states=3, unifilar=False))
def test_overrides_equal_the_default_exact_term(case):
    symbolic = case.model.machine
    point = {case.model.symbols[name]: sympy.Rational(x) for name, x in case.point.items()}
    for machine in (symbolic, symbolic.substitute_point(point, gradients=True)):
        for edges in machine.edges:
            row = [P for *_, P in edges]
            for measure in (FISHER, SHANNON):
                assert measure.compute_exact_term(row, machine) == Measure.compute_exact_term(
                    measure, row, machine
                )


@pytest.mark.parametrize("measure", [COLLISION, LOG_LINEAR])
def test_finite_msp_matches_the_sums_over_words(measure):
    model = load_sample_model("even")
    point = get_point(model)
    increments = compute_reference_increments(read_edges("even"), point, measure, 80)
    deviations = increments - increments[-1]
    for aggregation, length, expected in [
        (Aggregation.RATE, {}, increments[-1]),
        (Aggregation.EXCESS, {}, deviations.sum()),
        (Aggregation.TRANSIENT, {}, deviations @ np.arange(1, 81)),
        (Aggregation.INCREMENT, {"L": 4}, increments[3]),
        (Aggregation.BLOCK, {"L": 5}, increments[:5].sum()),
    ]:
        formula = derive_formula(model, measure, aggregation, "finite_msp")
        assert float(formula.at({**point, **length})) == pytest.approx(expected)


@pytest.mark.parametrize("measure", [COLLISION, LOG_LINEAR])
@pytest.mark.parametrize("name", ["even", "sns"])
def test_word_enumeration_matches_the_sums_over_words(name, measure):
    model = load_sample_model(name)
    expected = compute_reference_increments(read_edges(name), get_point(model), measure, 4).sum()
    formula = derive_formula(model, measure, Aggregation.BLOCK, "word_enumeration", 4)
    assert float(formula.at(get_point(model))) == pytest.approx(expected)


def test_unifilar_rate_needs_no_chain_rule():
    expected = compute_reference_increments(read_edges("even"), {"p": "1/3"}, COLLISION, 80)[-1]
    formula = derive_formula(load_sample_model("even"), COLLISION, Aggregation.RATE, "unifilar")
    assert float(formula.at(p="1/3")) == pytest.approx(expected)


def test_unifilar_excess_and_time_reversal_need_the_chain_rule():
    excess = derive_formula(load_sample_model("even"), COLLISION, Aggregation.EXCESS, "unifilar")
    assert excess.reason is Reason.UNSUPPORTED_REQUEST
    edges = [("A", 0, "A", "p"), ("A", 1, "B", "(1 - p)*q"), ("A", 1, "C", "(1 - p)*(1 - q)")]
    model = cf.Model.from_edges([*edges, ("B", 1, "A", "1"), ("C", 0, "B", "1")])
    assert isinstance(derive_formula(model, SHANNON, Aggregation.RATE, "unifilar"), Formula)
    assert derive_formula(model, COLLISION, Aggregation.RATE, "unifilar").reason is Reason.PRECONDITION


def test_transient_of_fisher_information():
    class NamedFisher(FisherInformation):
        quantity_names = NAMES

    reference_filter = ReferenceFilter.from_edges(read_edges("even"), None, {"p": "1/3"})
    increments = np.array(
        [
            reference_filter.compute_myopic_rates(*level)[1][0, 0]
            for level in islice(reference_filter.iterate_levels(), 80)
        ]
    )
    formula = derive_formula(load_sample_model("even"), NamedFisher(), Aggregation.TRANSIENT, "finite_msp")
    assert float(formula.at(p="1/3")) == pytest.approx((increments - increments[-1]) @ np.arange(1, 81))


@pytest.mark.parametrize("term", [lambda P, log2: P * log2(P) * log2(P), lambda P, log2: P**0.5])
def test_a_term_that_is_not_log_linear_gives_no_exact_result(term):
    with pytest.raises(TypeError, match="has_exact_term"):
        derive_formula(load_sample_model("even"), ScalarMeasure(term), Aggregation.RATE, "finite_msp")
    declared = ScalarMeasure(term, has_exact_term=False)
    for algorithm, aggregation, length in [
        ("finite_msp", Aggregation.RATE, None),
        ("unifilar", Aggregation.RATE, None),
        ("word_enumeration", Aggregation.BLOCK, 2),
    ]:
        result = derive_formula(load_sample_model("even"), declared, aggregation, algorithm, length)
        assert result.reason is Reason.UNSUPPORTED_REQUEST
