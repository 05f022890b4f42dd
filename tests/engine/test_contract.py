"""Every algorithm, for every measure and aggregation, agrees with a brute-force reference or declines.

The reference propagates beliefs in floating point, and shares no code with the engine. Its limits are
partial sums up to `Case.max_length`, whose truncation error is below `Case.limit_tolerance`.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import pytest
import sympy

import closedform as cf
from closedform.algebra import balls
from closedform.algebra.infinite_sum import SlowSeries
from closedform.algebra.sympy_functions import L
from closedform.engine.dispatch import find_candidates, solve_request
from closedform.engine.registry import ALGORITHMS
from closedform.errors import NoLimit, NotApplicable
from closedform.quantities.measures.fisher import FISHER
from closedform.quantities.measures.measure import Measure
from closedform.quantities.measures.shannon import SHANNON
from closedform.quantities.metadata import Aggregation, Unit
from closedform.quantities.quantity import get_measure_quantity
from closedform.quantities.request import FORMULA_KINDS, VALUE_KINDS, Request
from closedform.results.formula import Formula
from closedform.results.value import Value

PARAMETER = sympy.Symbol("p")
PARAMETER_VALUE = sympy.Rational(2, 5)
LENGTH = 3
FINITE_TOLERANCE = 1e-9
SPECTRAL_PARTS = (Aggregation.EPHEMERAL, Aggregation.PERSISTENT)
# A batch kernel is neither a formula nor a value; the tests of sweeps cover it.
SCALAR_ALGORITHMS = [x for x in ALGORITHMS if x.result_kind in FORMULA_KINDS | VALUE_KINDS]


class GiniImpurity(Measure):
    """1 - ΣP², which does not obey the chain rule."""

    description = "Gini impurity"
    unit = Unit.DIMENSIONLESS
    quantity_names = frozendict({member: f"gini_{member.name.lower()}" for member in Aggregation})

    def compute_outcome_term(self, components, log2):
        return [[components[0] * (1 - components[0])]]


GINI = GiniImpurity()
REFERENCE_TERMS = {
    FISHER: lambda probability, derivative: derivative**2 / probability,
    SHANNON: lambda probability, derivative: -probability * np.log2(probability),
    GINI: lambda probability, derivative: probability * (1 - probability),
}


@dataclass(frozen=True)
class Case:
    name: str
    edges: str  # "source symbol target probability", separated by commas
    start: tuple[tuple[str, str], ...] = ()  # stationary if empty
    max_length: int = 120
    limit_tolerance: float = 1e-7
    rules: str = ""  # the infinite model, of which `edges` is a truncation

    @cached_property
    def model(self):
        options = {"indices": ["n"], "infinite": True} if self.rules else {}
        return cf.Model.from_edges(
            parse_edges(self.rules or self.edges), start=dict(self.start) or None, **options
        )


def parse_edges(text):
    return [tuple(edge.split(maxsplit=3)) for edge in text.split(", ")]


def create_infinite_case(name, first_edges, tail_edges, level_count=40):
    """`tail_edges` apply for n >= 1. The truncation caps the index at `level_count`."""
    rules = [f"{edge.format(n='n', up='n+1', down='n-1')} when n >= 1" for edge in tail_edges]
    edges = [
        edge.format(n=n, up=min(n + 1, level_count), down=n - 1)
        for n in range(1, level_count + 1)
        for edge in tail_edges
    ]
    return Case(
        name, ", ".join([first_edges, *edges]), (("S[0]", "1"),), rules=", ".join([first_edges, *rules])
    )


SNS = Case("renewal", "A 0 A 1-p, A 0 B p, B 0 B 1/4, B 1 A 3/4")
COMMUTING = Case(
    "commuting", "A 0 A 1-p/8, A 1 A p/8, B 0 B 1/20, B 1 B 19/20", (("A", "p"), ("B", "1-p")), 40
)
GENERIC = Case(
    "generic",
    "A 0 A p/2, A 0 B 1/4, A 1 A 1/4, A 1 B (1-p)/2, B 0 A 1/3, B 0 B 1/3, B 1 A 1/6, B 1 B 1/6",
    max_length=10,
)
CASES = [
    Case("finite MSP", "A 0 A 1-p, A 1 B p, B 1 A 1"),
    Case("unifilar with infinite MSP", "A 0 A 1-p, A 1 B p, B 0 B 1/10, B 1 C 9/10, C 2 A 1"),
    SNS,
    Case("renewal from one state", SNS.edges, (("B", "1"),)),
    COMMUTING,
    Case("periodic start", "A 0 B 1-p, A 1 B p, B 0 A 1", (("A", "1"),)),
    GENERIC,
    create_infinite_case(
        "birth-death rules",
        "S[0] s S[0] 1-p, S[0] u S[1] p",
        ["S[{n}] u S[{up}] p/8", "S[{n}] d S[{down}] 1-p/8"],
    ),
    create_infinite_case(
        "reset rules", "S[0] r S[0] 1/3, S[0] u S[1] 2/3", ["S[{n}] u S[{up}] p", "S[{n}] r S[0] 1-p"]
    ),
    Case(
        "power-law rules",
        ", ".join(
            f"S[{n}] r S[0] (30+p)/{n + 40}, S[{n}] u S[{min(n + 1, 40)}] 1-(30+p)/{n + 40}"
            for n in range(41)
        ),
        (("S[0]", "1"),),
        rules="S[n] r S[0] (30+p)/(n+40), S[n] u S[n+1] 1-(30+p)/(n+40)",
    ),
]
# A floating-point algorithm forced on an unsuitable model runs to its work limit, which takes seconds.
# Selected by name, each gets one model. The algorithm "numeric" selects among them for all of CASES.
DELEGATE_NAMES = {name for algorithm in ALGORITHMS for name in algorithm.delegate_names}
GENERIC_FROM_ONE_STATE = replace(GENERIC, name="generic from one state", start=(("A", "1"),))


def get_cases(algorithm):
    if algorithm.name not in DELEGATE_NAMES:
        return CASES
    return [{"mixture": COMMUTING, "extrapolation": GENERIC}.get(algorithm.name, GENERIC_FROM_ONE_STATE)]


@cache
def evaluate_with_derivative(text):
    expression = sympy.sympify(text)
    return np.array(
        [float(x.subs(PARAMETER, PARAMETER_VALUE)) for x in (expression, expression.diff(PARAMETER))]
    )


def build_arrays(case):
    """Return the start vector and the labelled matrices. Axis 0 holds the value and the derivative."""
    edges = parse_edges(case.edges)
    states, symbols = (sorted({edge[column] for edge in edges}) for column in (0, 1))
    matrices = np.zeros((2, len(symbols), len(states), len(states)))
    for source, symbol, target, probability in edges:
        index = (symbols.index(symbol), states.index(source), states.index(target))
        matrices[:, *index] += evaluate_with_derivative(probability)
    if case.start:
        return np.transpose(
            [evaluate_with_derivative(dict(case.start).get(x, "0")) for x in states]
        ), matrices
    transition, derivative = matrices.sum(axis=1)
    inverse = np.linalg.inv(np.eye(len(states)) - transition + 1)
    stationary = inverse.sum(axis=0)
    return np.array([stationary, stationary @ derivative @ inverse]), matrices


@cache
def compute_increments(case):
    """Return each measure's increments for L = 1 to `case.max_length`, merging equal beliefs."""
    start, (matrices, derivatives) = build_arrays(case)
    weighted_beliefs, increments = [(1.0, start)], {measure: [] for measure in REFERENCE_TERMS}
    for _ in range(case.max_length):
        successors, outcomes = {}, []
        for weight, (belief, gradient) in weighted_beliefs:
            for row, row_gradient in zip(
                belief @ matrices, gradient @ matrices + belief @ derivatives, strict=True
            ):
                if (probability := row.sum()) > 0 and weight > 1e-16:
                    outcomes.append((weight, probability, derivative := row_gradient.sum()))
                    successor = np.array([row, row_gradient - row * derivative / probability]) / probability
                    entry = successors.setdefault((successor.round(12) + 0.0).tobytes(), [0.0, successor])
                    entry[0] += weight * probability
        weighted_beliefs = successors.values()
        weights, *components = np.transpose(outcomes)
        for measure, term in REFERENCE_TERMS.items():
            increments[measure].append(weights @ term(*components))
    return {measure: np.array(values) for measure, values in increments.items()}


def compute_reference(case, measure, aggregation):
    """Return the expected value and its tolerance. The value is None if the limit does not exist."""
    increments = compute_increments(case)[measure]
    block, mean = increments[:LENGTH].sum(), increments[-2:].mean()
    if aggregation in (Aggregation.INCREMENT, *SPECTRAL_PARTS):
        return increments[LENGTH - 1], FINITE_TOLERANCE
    if aggregation is Aggregation.BLOCK:
        return block, FINITE_TOLERANCE
    if aggregation is not Aggregation.CESARO_MEAN and abs(increments[-1] - mean) > 1e-3:
        return None, 0
    limits = {
        Aggregation.RATE: mean,
        Aggregation.CESARO_MEAN: mean,
        Aggregation.BLOCK_EXCESS: block - LENGTH * mean,
        Aggregation.EXCESS: (increments - mean).sum(),
        Aggregation.TRANSIENT: (increments - mean) @ np.arange(1, case.max_length + 1),
    }
    return limits[aggregation], case.limit_tolerance


def create_request(algorithm, case, measure, aggregation):
    """A formula keeps L symbolic if the algorithm supports that."""
    quantity = get_measure_quantity(measure, aggregation)
    length = {L: sympy.Integer(LENGTH)} if L in quantity.variables else {}
    arguments = (algorithm.result_kind, case.model, quantity)
    if algorithm.result_kind not in FORMULA_KINDS:
        point, digits = {PARAMETER: PARAMETER_VALUE, **length}, 1 if algorithm.name == "simulation" else 6
        return Request(Value, *arguments, point, algorithm.name, digits=digits)
    request = Request(Formula, *arguments, {}, algorithm.name)
    return request if algorithm.can_apply(request) else Request(Formula, *arguments, length, algorithm.name)


def compute_result(algorithm, case, measure, aggregation):
    """Return the algorithm's value and its error, or None if it declines."""
    result = solve_request(create_request(algorithm, case, measure, aggregation))
    if isinstance(result, NotApplicable):
        assert result.message
        return None
    assert result.algorithm in (algorithm.name, *algorithm.delegate_names)
    if isinstance(result, Value):
        # A simulation reports one standard error.
        return float(result), float(result.error) * (5 if result.algorithm == "simulation" else 1)
    point = {PARAMETER: PARAMETER_VALUE, L: sympy.Integer(LENGTH)}
    if result.expr.has(SlowSeries):
        partial_sums = {
            x: sympy.Sum(x.function, (*x.limits[0][:2], 60)) for x in result.expr.atoms(SlowSeries)
        }
        return float(balls.compute_enclosure(result.expr.xreplace(partial_sums), point)), 0.0
    if result.kind == "series":
        return float(result.expr.subs(point).evalf(12)), 0.0
    return float(balls.compute_enclosure(result.expr, point)), 0.0


def find_supported_requests(algorithm, measure):
    return [
        (case, aggregation)
        for case in get_cases(algorithm)
        for aggregation in measure.quantity_names
        if any(
            candidate is algorithm or algorithm.name in candidate.delegate_names
            for candidate in find_candidates(create_request(algorithm, case, measure, aggregation))
        )
    ]


def format_id(value):
    return value.description if isinstance(value, Measure) else f"{value.name}-{value.result_kind.name}"


def check_algorithm(algorithm, measure):
    """Return the number of results that match the reference, and a description of each that does not."""
    match_count, mismatches = 0, []
    for case, aggregation in find_supported_requests(algorithm, measure):
        if aggregation is Aggregation.PERSISTENT:
            continue  # checked with EPHEMERAL: the two sum to the increment
        expected, tolerance = compute_reference(case, measure, aggregation)
        parts = SPECTRAL_PARTS if aggregation is Aggregation.EPHEMERAL else (aggregation,)
        try:
            results = [compute_result(algorithm, case, measure, part) for part in parts]
        except NoLimit:
            if expected is not None:
                mismatches.append(f"{case.name}, {aggregation.name}: NoLimit, expected {expected}")
            continue
        if None not in results:
            actual, error = np.sum(results, axis=0)
            if expected is not None and abs(actual - expected) <= tolerance + error:
                match_count += 1
            else:
                mismatches.append(f"{case.name}, {aggregation.name}: {actual} ± {error}, expected {expected}")
    return match_count, mismatches


@pytest.mark.parametrize("measure", REFERENCE_TERMS, ids=format_id)
@pytest.mark.parametrize("algorithm", SCALAR_ALGORITHMS, ids=format_id)
def test_algorithm_matches_reference_or_declines(algorithm, measure):
    match_count, mismatches = check_algorithm(algorithm, measure)
    assert not mismatches, "\n".join(mismatches)
    # An algorithm that claims support for a measure must succeed for at least one model.
    # Quadrature applies only to runs that are too long for the brute-force reference, and has its own tests.
    is_testable = algorithm.name != "renewal_quadrature"
    assert bool(match_count) == bool(is_testable and find_supported_requests(algorithm, measure))


def test_new_measure_does_not_get_shannon_entropy():
    case = Case("sns", "A 0 A 1/2, A 0 B 1/2, B 0 B 1/2, B 1 A 1/2")
    expected, tolerance = compute_reference(case, GINI, Aggregation.RATE)
    assert expected == pytest.approx(0.3267, abs=1e-4)  # the entropy rate is 0.6779
    quantity = get_measure_quantity(GINI, Aggregation.RATE)
    series = solve_request(Request(Formula, FORMULA_KINDS, case.model, quantity))
    assert float(series.expr) == pytest.approx(expected, abs=tolerance)
    value = solve_request(Request(Value, VALUE_KINDS, case.model, quantity))
    assert isinstance(value, NotApplicable) or abs(float(value) - expected) <= tolerance + value.error
