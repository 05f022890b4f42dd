"""Whether the conditions of a proof exclude more of the user's claim than a set of measure zero."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import Any

import sympy
from sympy import Expr, S
from sympy.core.relational import Relational

from closedform.algebra import balls
from closedform.algebra.sympy_functions import OMEGA
from closedform.parsing.bounded_arithmetic import estimate_size
from closedform.verification import enclosures, sample_points
from closedform.verification.comparison import Comparison
from closedform.verification.prover.equality import Prover
from closedform.verification.prover.integer_cases import DISCONTINUOUS_FUNCTIONS

MAX_DEGREE = 40
MAX_OUTSIDE_POINTS = 4
INITIAL_LENGTH_COUNT = 8
INEQUALITIES = (sympy.Lt, sympy.Le, sympy.Gt, sympy.Ge)


def find_uncovered_conditions(comparison: Comparison, conditions: Iterable[Any]) -> list[Any]:
    """Return the conditions that are not proved to hold almost everywhere in the user's claim."""
    return [x for x in dict.fromkeys(conditions) if not _holds_almost_everywhere(comparison, x)]


def holds_at_some_point(comparison: Comparison, conditions: list[Any]) -> bool:
    """Return whether a sample point of the claim is certified to satisfy all `conditions`."""
    integer_range = comparison.integer_range
    lengths = [*comparison.list_initial_lengths(), integer_range.get_point(integer_range.get_steps(1_000))]
    boundaries = sample_points.list_case_boundaries(sympy.Tuple(*conditions), comparison.domain)
    return any(
        all(balls.certify_at(condition, point | length) for condition in (comparison.condition, *conditions))
        for point in comparison.generate_points(boundaries)
        for length in lengths
    )


def _holds_almost_everywhere(comparison: Comparison, condition: Any) -> bool:
    if condition == sympy.true or condition in sympy.And.make_args(comparison.condition):
        return True
    if isinstance(condition, sympy.And):
        return all(_holds_almost_everywhere(comparison, part) for part in condition.args)
    if (
        isinstance(condition, sympy.Or)
        and not condition.free_symbols <= comparison.integer_range.values.keys()
    ):
        return any(_holds_almost_everywhere(comparison, part) for part in condition.args)
    if isinstance(condition, sympy.Ne | sympy.Or):
        if condition in comparison.reference_conditions and not condition.has(
            *comparison.integer_range.values
        ):
            return True  # the engine's exclusions are nonzero elements of the model's field
        return _is_analytic(comparison, condition) and not _fails_at_some_length(comparison, condition)
    return isinstance(condition, INEQUALITIES) and _is_implied(comparison, comparison.condition, condition)


def _is_analytic(comparison: Comparison, condition: Any) -> bool:
    """Return whether `condition` is analytic in the parameters, and so fails everywhere or on a null set."""
    parameters = (*comparison.domain.symbols.values(), OMEGA)
    if isinstance(condition, sympy.Ne) and isinstance(condition.lhs, sympy.Abs) and condition.rhs == 0:
        condition = condition.lhs.args[0]
    if any(
        node.has(*parameters)
        for node in condition.atoms(*DISCONTINUOUS_FUNCTIONS)
        if not _is_piecewise_in_length(node, parameters)
    ):
        return False
    radicands = [x.base for x in condition.atoms(sympy.Pow) if x.exp.is_Rational and not x.exp.is_Integer]
    arguments = [*radicands, *(node.args[0] for node in condition.atoms(sympy.Abs))]
    signs = comparison.prover.signs
    return all(signs.prove_sign(x) for x in arguments if x.has(*parameters))


def _is_piecewise_in_length(node: Expr, parameters: tuple[Expr, ...]) -> bool:
    return isinstance(node, sympy.Piecewise) and not any(case.has(*parameters) for _, case in node.args)


def _fails_at_some_length(comparison: Comparison, condition: Any) -> bool:
    """Return whether, at some length, `condition` fails at generic parameters where the quantity exists."""
    integer_range, domain = comparison.integer_range, comparison.domain
    lengths = [
        integer_range.get_point(integer_range.get_steps(n))
        for n in range(INITIAL_LENGTH_COUNT if integer_range.counts else 1)
    ]
    lengths += [
        case.get_point(case.get_steps(0))
        for case in islice(comparison.prover.generate_covered_cases(), INITIAL_LENGTH_COUNT)
    ]
    symbols = [symbol for symbol in integer_range.values if condition.has(symbol)]
    constants = {abs(n) for n in condition.atoms(sympy.Integer)}
    lengths += [lengths[0] | {x: n} for x in symbols for n in constants if n >= lengths[0][x]]
    # Irregular offsets keep the point off the curves that the condition excludes.
    base_point = next(comparison.generate_points(), None) or {**domain.example, **comparison.fixed_values}
    free_values = {
        symbol: value + sympy.Rational(1, 1_000_003 + 70_001 * position**2)
        for position, (symbol, value) in enumerate({OMEGA: S.One, **base_point}.items())
        if symbol not in comparison.fixed_values
    }
    generic_point = sample_points.compose_points(comparison.fixed_values, free_values)
    for length in lengths:
        point = generic_point | length
        if _is_violated(condition, point) and balls.certify_at(comparison.condition, point) is not False:
            reference = comparison.reference
            if (
                reference is None
                or enclosures.has_infinite_sum(reference)
                or not enclosures.enclose_formula(reference, point).is_nan()
            ):
                return True
    return False


def _is_violated(condition: Any, point: dict[Expr, Expr]) -> bool:
    if isinstance(condition, sympy.Ne):
        if enclosures.has_infinite_sum(condition):
            return not abs(enclosures.enclose_formula(condition.lhs - condition.rhs, point)) > 0
        return balls.compute_sign(sympy.Add(condition.lhs, -condition.rhs, evaluate=False), point) == 0
    return balls.certify_at(condition, point) is False


def _get_margin(inequality: Any) -> Expr:
    return inequality.gts - inequality.lts


def _is_implied(comparison: Comparison, premise: Any, inequality: Any) -> bool:
    if isinstance(premise, sympy.Or):
        return all(_is_implied(comparison, part, inequality) for part in premise.args)
    margin, signs = _get_margin(inequality), comparison.prover.signs
    if signs.prove_sign(margin) == 1:
        return True
    if margin.free_symbols and margin.free_symbols <= comparison.integer_range.values.keys():
        counterexamples = Prover(comparison.integer_range, signs, premise & ~inequality)
        return next(counterexamples.generate_covered_cases(), None) is None
    premise_margins = [
        _get_margin(part) for part in sympy.And.make_args(premise) if isinstance(part, INEQUALITIES)
    ]
    for premise_margin in premise_margins:
        scales = {
            S.One,
            *(
                margin.diff(x) / premise_margin.diff(x)
                for x in premise_margin.free_symbols & margin.free_symbols
            ),
        }
        if signs.prove_sign(margin / premise_margin) == 1 or any(
            signs.prove_sign(margin - scale * premise_margin) in (0, 1)
            for scale in scales
            if scale.is_Rational and scale > 0
        ):
            return True
    return _is_implied_in_one_parameter(comparison, premise, inequality)


def _is_implied_in_one_parameter(comparison: Comparison, premise: Any, inequality: Any) -> bool:
    """Test one point in each interval between the real roots of all rational relations in the parameter."""
    if len(inequality.free_symbols) != 1:
        return False
    (parameter,) = inequality.free_symbols
    if _get_boundary_polynomial(inequality, parameter) is None:
        return False
    constraints = [relation.xreplace(comparison.fixed_values) for relation in comparison.domain.inequalities]
    # Dropping a relation of another kind only weakens the premise.
    premises = [
        part
        for part in (*sympy.And.make_args(premise), *constraints)
        if all(_get_boundary_polynomial(x, parameter) is not None for x in part.atoms(Relational))
    ]
    relations = sympy.Tuple(inequality, *premises).atoms(Relational)
    boundary = sympy.prod(_get_boundary_polynomial(x, parameter) for x in relations).sqf_part()
    intervals = [interval for interval, _ in boundary.intervals(eps=sympy.Rational(1, 10**30))] or [(0, 0)]
    if any(left[1] >= right[0] for left, right in pairwise(intervals)):
        return False
    inner_samples = [(left[1] + right[0]) / 2 for left, right in pairwise(intervals)]
    return all(
        balls.certify_at(inequality, point) or any(balls.certify_at(x, point) is False for x in premises)
        for sample in (intervals[0][0] - 1, *inner_samples, intervals[-1][1] + 1)
        for point in [{parameter: S(sample)}]
    )


def _get_boundary_polynomial(relation: Any, parameter: Expr) -> sympy.Poly | None:
    difference = relation.lhs - relation.rhs
    if difference.free_symbols != {parameter} or estimate_size(difference).degree > MAX_DEGREE:
        return None
    polynomial = sympy.Mul(*sympy.fraction(sympy.together(difference))).as_poly(parameter)
    is_rational = polynomial is not None and (polynomial.domain.is_ZZ or polynomial.domain.is_QQ)
    return polynomial if is_rational and not polynomial.is_zero else None


def sample_outside_points(comparison: Comparison, conditions: list[Any]) -> Iterator[dict[Expr, Expr]]:
    """Yield points of the user's claim at which one of `conditions` fails, with small denominators first."""
    domain = comparison.domain
    boundaries = sample_points.list_case_boundaries(sympy.Tuple(comparison.condition, *conditions), domain)
    candidates = [
        point
        for point in sample_points.generate_domain_points(domain, comparison.fixed_values, boundaries, False)
        if balls.certify_at(comparison.condition, point) is not False
        and any(balls.certify_at(condition, point) is False for condition in conditions)
    ]

    def rank_point(point: dict[Expr, Expr]) -> tuple[bool, int]:
        is_on_boundary = any(balls.compute_sign(boundary, point) == 0 for boundary in boundaries)
        return is_on_boundary, sum(getattr(value, "q", 1) for value in point.values())

    yield from sorted(candidates, key=rank_point)[:MAX_OUTSIDE_POINTS]
