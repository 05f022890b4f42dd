"""Limits of closed forms. SymPy proposes a limit, and ball arithmetic checks it independently."""

from itertools import islice, pairwise

import sympy
from sympy import Expr, S

from closedform.algebra import balls
from closedform.algebra.sympy_functions import SumOverRoots, to_natural_logarithms
from closedform.errors import ModelError, NoFormula, NoLimit
from closedform.representations.domain import Domain, Point

_SAMPLE_POINT_COUNT = 4
_SEARCH_POINT_COUNT = 40
_DISTANCE_EXPONENTS = (30, 60, 120)  # the check evaluates at the distances 10^-k from the limit point
_INFINITE_EXPONENTS = (2, 3, 4)  # towards infinity it evaluates near 100^k, where exponentials are feasible
_CHECK_DIGITS = 40
_TOLERANCE = 1e-20
_REMEDY = "Evaluate the expression at points near the limit."


def compute_limit(expression: Expr, variable: Expr, location: Expr, domain: Domain) -> Expr:
    """Return the limit of `expression` as `variable` tends to `location` from inside `domain`."""
    label = f"{variable} → {location}"
    if not expression.has(variable):
        return expression
    if expression.has(sympy.Piecewise, sympy.KroneckerDelta, SumOverRoots) or domain.undefined_functions:
        raise NoFormula(
            f"The limit {label} requires a formula without cases, sums over roots or undefined functions.",
            "Fix L and the repeat counts.",
        )
    expression = to_natural_logarithms(expression)
    sides = (-1,) if location is S.Infinity else (1,) if location is S.NegativeInfinity else (1, -1)
    limits = []
    for side in sides:
        if not (samples := _find_samples(expression, variable, location, side, domain)):
            continue
        try:
            limit = sympy.limit(expression, variable, location, "+" if side > 0 else "-")
        except NotImplementedError, ValueError, TypeError, RecursionError, sympy.PoleError:
            limit = S.NaN
        is_explicit = not limit.has(S.NaN, S.ComplexInfinity, sympy.Limit, sympy.AccumBounds)
        # Samples cannot prove the sign of an infinite limit that depends on other symbols.
        is_explicit &= limit.is_Atom or not limit.has(S.Infinity, S.NegativeInfinity)
        if not (is_explicit and all(_is_confirmed(expression, limit, points) for points in samples)):
            raise NoFormula(f"No limit {label} was found that a numeric check confirms.", _REMEDY)
        limits.append(limit)
    if not limits:
        raise ModelError(
            f"The limit {label} cannot be approached from inside the model's domain.",
            "Choose a point of the domain or of its boundary.",
        )
    first, last = limits[0], limits[-1]
    if first != last and (
        first.is_infinite or last.is_infinite or not balls.is_identically_zero(first - last)
    ):
        raise NoLimit(f"The limit {label} is {first} from above and {last} from below.")
    return first


def find_leading_coefficients(expression: Expr, variable: Expr, location: Expr) -> list[Expr]:
    """Return the leading coefficient at `location` of each polynomial in `variable` within `expression`.

    Where one of them is zero, the limit may differ from the generic limit.
    """
    if not expression.has(variable):
        return []
    coefficients = []
    for part in sympy.fraction(sympy.together(to_natural_logarithms(expression))):
        for factor in sympy.Mul.make_args(part):
            if not factor.is_polynomial(variable):
                for argument in factor.args:
                    is_expression = isinstance(argument, Expr)
                    coefficients += (
                        find_leading_coefficients(argument, variable, location) if is_expression else []
                    )
            elif location.is_infinite:
                coefficients.append(sympy.Poly(factor, variable).LC())
            else:
                coefficients.append(
                    sympy.Poly(factor.xreplace({variable: variable + location}), variable).EC()
                )
    return [x for x in coefficients if x.free_symbols]


def _find_samples(
    expression: Expr, variable: Expr, location: Expr, side: int, domain: Domain
) -> list[list[Point]]:
    """Return sequences of points of `domain` along which `variable` tends to `location` from `side`."""
    samples: list[list[Point]] = []
    other_symbols = (expression.free_symbols | location.free_symbols) - {*domain.symbols.values(), variable}
    for index, sample in enumerate(islice(domain.generate_points(), _SEARCH_POINT_COUNT)):
        sample = sample | dict.fromkeys(other_symbols, S(index % 5 + 1))
        if location.is_infinite:
            # Both parities occur, so that an alternating sequence fails the check.
            values = [-side * (S(100) ** k + k + index) for k in _INFINITE_EXPONENTS]
        else:
            values = [location.xreplace(sample) + side * S(10) ** -k for k in _DISTANCE_EXPONENTS]
        points: list[Point] = [sample | {variable: value} for value in values]
        if all(_is_interior(domain, point) for point in points):
            samples.append(points)
        if len(samples) == _SAMPLE_POINT_COUNT:
            break
    return samples


def _is_interior(domain: Domain, point: Point) -> bool:
    return all(balls.decide_at(relation, point) for relation in domain.inequalities)


def _is_confirmed(expression: Expr, limit: Expr, points: list[Point]) -> bool:
    """Return whether the values at `points` converge to `limit`, or grow steadily towards it."""
    if limit.is_infinite:
        signed = expression if limit is S.Infinity else -expression
        values = [balls.compute_enclosure(signed, point, _CHECK_DIGITS) for point in points]
        return all(0 < 1.2 * earlier < later for earlier, later in pairwise(values))
    errors = [abs(balls.compute_enclosure(expression - limit, point, _CHECK_DIGITS)) for point in points]
    scale = 1 + abs(balls.compute_enclosure(limit, points[-1]))
    is_negligible = errors[-1] < scale * _TOLERANCE
    return bool(is_negligible or all(later * 20 < earlier for earlier, later in pairwise(errors)))
