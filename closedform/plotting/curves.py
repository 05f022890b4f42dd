"""The data for plots, computed from a closed form if there is one and otherwise by `evaluate`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy import Expr

from closedform.algebra.balls import to_float
from closedform.algebra.sympy_functions import OMEGA, L
from closedform.engine.api import evaluate
from closedform.engine.arguments import resolve_quantity
from closedform.engine.dispatch import solve_request
from closedform.errors import ModelError, NoLimit, NotApplicable, TooLarge
from closedform.limits import (
    FALLBACK_TIMEOUT_FRACTION,
    OPTIONAL_TIMEOUT_FRACTION,
    apply_timeout,
    check_deadline,
)
from closedform.model.model import Model
from closedform.model.points import convert_to_exact, parse_integer, parse_point_values
from closedform.printing.latex_names import format_latex_name, format_latex_quantity
from closedform.progress import track_progress
from closedform.quantities.measures.measure import Measure
from closedform.quantities.metadata import Aggregation, Axis
from closedform.quantities.quantity import Quantity, get_measure_quantity
from closedform.quantities.request import Request, ResultKind
from closedform.representations.dense import FloatArray
from closedform.representations.domain import Point
from closedform.results.formula import Formula, flatten_entries
from closedform.results.value import Value
from closedform.sweeps.grid import SweepPlan

MAX_SERIES, MAX_POINTS = 6, 2_000
COLOURS = ("0072B2", "D55E00", "009E73", "CC79A7", "E69F00", "56B4E9")  # colour-blind safe
_DEFAULT_NUMERIC_LENGTH, _DEFAULT_CLOSED_FORM_LENGTH, _MAX_AUTOMATIC_LENGTH = 12, 16, 128
_MIN_LENGTHS = 3
_NUMERIC_POINT_COUNT, _CLOSED_FORM_POINT_COUNT = 15, 199
_CONVERGENCE_TOLERANCE = 0.02  # relative to the largest distance from the limit
_UNBOUNDED_RANGE = 4  # the plotted distance for an unbounded parameter x, in units of max(|x|, 1)

Evaluator = Callable[[str, Point], Value | NotApplicable]  # `solve_value`, for one model


class Series(NamedTuple):
    """The values of one entry of a quantity along the horizontal axis."""

    entry: tuple[str, ...]
    values: FloatArray
    errors: FloatArray
    is_upper_bound: bool = False


@dataclass(frozen=True)
class ConvergenceData:
    """A quantity at L = 1, 2, ... Each list has a series per entry, or is empty if it does not apply."""

    quantity: Quantity
    series: list[Series]
    limits: list[Series]
    persistent: list[Series]
    limit_symbol: str
    limit_label: str


def format_entry_symbol(symbol: str, entry: Sequence[str]) -> str:
    """Return math-mode LaTeX for `symbol` subscripted by `entry`."""
    stem = f"({symbol})" if "_" in symbol or "^" in symbol else symbol
    return f"{stem}_{{{','.join(map(format_latex_name, entry))}}}" if entry else symbol


def complete_point(model: Model, at: Mapping[Any, Any] | None) -> dict[Expr, Expr]:
    """Return the values in `at`, completed by the model's example point."""
    point = parse_point_values(model.example, model.symbols) | parse_point_values(
        {} if at is None else at, model.symbols
    )
    model.domain.find_zero_probabilities(point)  # raises if `point` is outside the domain
    return point


def to_float_array(numbers: Any) -> FloatArray:
    flat = [to_float(x) for x in flatten_entries(numbers)]
    shape: tuple[int, ...] = getattr(numbers, "shape", ())
    return np.reshape(flat, shape[1:] if isinstance(numbers, sympy.MatrixBase) and shape[0] == 1 else shape)


def extract_series(
    model: Model, quantity: Quantity, results: Sequence[Value], entry: Any = None
) -> list[Series]:
    """Return the series for `entry` or, by default, the first vector entries or diagonal matrix entries."""
    values = np.array([to_float_array(value.value) for value in results])
    errors = np.array([np.broadcast_to(to_float_array(value.errors), values.shape[1:]) for value in results])
    is_bound = any(value.method == "upper bound" for value in results)
    return [
        Series(names, values.T[index[::-1]], errors.T[index[::-1]], is_bound)
        for names, index in select_entries(
            _get_axis_labels(model, quantity, values.shape[1:]), values.ndim - 1, entry
        )
    ]


def _get_axis_labels(model: Model, quantity: Quantity, shape: tuple[int, ...]) -> Sequence[str]:
    if quantity.needs_gradients:
        return model.parameters
    return (
        model.states
        if Axis.HIDDEN_STATE in quantity.axes
        else [str(i + 1) for i in range(max(shape, default=0))]
    )


def select_entries(
    axis: Sequence[str], rank: int, entry: Any
) -> list[tuple[tuple[str, ...], tuple[int, ...]]]:
    """Return the names and array indices of `entry`, or of the default entries if it is None."""
    if entry is None:
        return [((name,) * rank, (i,) * rank) for i, name in enumerate(axis[:MAX_SERIES] if rank else [""])]
    raw_names = (
        entry.split(",") if isinstance(entry, str) else entry if isinstance(entry, Iterable) else [entry]
    )
    names = tuple(str(name).strip() for name in raw_names)
    names *= 2 if rank == 2 and len(names) == 1 else 1
    if not {*names} <= {*axis} or (rank and len(names) != rank):
        remedy = f"Give {rank} of: {', '.join(axis)}." if rank else "The quantity is a scalar."
        raise ModelError(f"There is no entry {','.join(names)}.", remedy)
    return [(names[:rank], tuple(map(axis.index, names[:rank])))]


def compute_convergence_data(
    model: Model, name: str | None, point: Point, length: int | None, entry: Any, evaluate_quantity: Evaluator
) -> ConvergenceData | NotApplicable:
    """Compute a convergence plot's data. Without `length`, extend a closed form until it converges."""
    quantity = resolve_quantity(model, name or ("f_L" if model.parameters else "h_L"))
    if (measure := quantity.measure) is None or quantity.aggregation not in (
        Aggregation.INCREMENT,
        Aggregation.BLOCK_EXCESS,
    ):
        raise ModelError(f"A plot of convergence shows f_L, h_L, eps_L or E_L, not {quantity.name}.")
    if length is not None and (length := parse_integer("length", length, 1)) > MAX_POINTS:
        raise TooLarge(f"A plot has at most {MAX_POINTS:,} points, but `length` is {length:,}.", "Reduce it.")

    def select_series(values: Sequence[Value] | None) -> list[Series]:
        return extract_series(model, quantity, values, entry) if values else []

    closed_form_values = _evaluate_closed_form(model, quantity, point, length or _DEFAULT_CLOSED_FORM_LENGTH)
    is_closed, is_increment = closed_form_values is not None, quantity.aggregation is Aggregation.INCREMENT
    if isinstance(
        values := closed_form_values
        or _evaluate_numerically(evaluate_quantity, quantity.name, point, length),
        NotApplicable,
    ):
        return values
    results = values
    limit_aggregation = Aggregation.RATE if is_increment else Aggregation.EXCESS
    limit_name = measure.get_name(limit_aggregation)
    limit, limit_label = _evaluate_limit(evaluate_quantity, measure, limit_aggregation, point)
    is_extendable = is_closed and not length and limit_label == "limit"
    while (
        is_extendable
        and len(results) < _MAX_AUTOMATIC_LENGTH
        and _is_unconverged(select_series(results), select_series(limit))
    ):
        if (extended_results := _evaluate_closed_form(model, quantity, point, 2 * len(results))) is None:
            break
        results = extended_results
    persistent = None
    if is_increment and Aggregation.PERSISTENT in measure.quantity_names:
        persistent = _evaluate_closed_form(
            model, get_measure_quantity(measure, Aggregation.PERSISTENT), point, len(results)
        )
    symbol = (
        format_latex_quantity(limit_name)
        if limit_label == "limit"
        else rf"\bar{{{format_latex_quantity(limit_name)}}}"
    )
    return ConvergenceData(
        quantity, select_series(results), select_series(limit), select_series(persistent), symbol, limit_label
    )


def _evaluate_closed_form(model: Model, quantity: Quantity, point: Point, length: int) -> list[Value] | None:
    with suppress(TooLarge), apply_timeout(FALLBACK_TIMEOUT_FRACTION):
        request = Request(Formula, ResultKind.CLOSED_FORM, model, quantity, point).remove_length()
        if isinstance(formula := solve_request(request), NotApplicable):
            return None
        values = []
        for n in range(1, length + 1):
            check_deadline()
            values.append(Value(formula.evaluate_floats({L: sympy.Integer(n)}, trust_formula=True)))
        return values
    return None


def _evaluate_numerically(
    evaluate_quantity: Evaluator, name: str, point: Point, length: int | None
) -> list[Value] | NotApplicable:
    """Without `length`, the values may end early, once there are `_MIN_LENGTHS` of them."""
    values: list[Value] = []
    with track_progress(f"Evaluating {name}", length or _DEFAULT_NUMERIC_LENGTH) as advance:
        for n in range(1, (length or _DEFAULT_NUMERIC_LENGTH) + 1):
            is_required = length is not None or n <= _MIN_LENGTHS
            try:
                check_deadline()
                value = evaluate_quantity(name, {**point, L: sympy.Integer(n)})
            except TooLarge:
                if is_required:
                    raise
                break
            if isinstance(value, NotApplicable):
                return value if is_required else values
            values.append(value)
            advance(1)
    return values


def _evaluate_limit(
    evaluate_quantity: Evaluator, measure: Measure, aggregation: Aggregation, point: Point
) -> tuple[list[Value] | None, str]:
    """Return the limit and its label. A rate that has no limit is replaced by its Cesàro mean."""
    with suppress(NoLimit, TooLarge):
        try:
            value, label = evaluate_quantity(measure.get_name(aggregation), point), "limit"
        except NoLimit:
            if aggregation is not Aggregation.RATE:
                raise
            value, label = evaluate_quantity(measure.get_name(Aggregation.CESARO_MEAN), point), "Cesàro mean"
        if isinstance(value, Value):
            return [value], label
    return None, ""


def _is_unconverged(series_list: list[Series], limits: list[Series]) -> bool:
    residuals = [abs(series.values - limit.values) for series, limit in zip(series_list, limits, strict=True)]
    return any(
        residual[-4:].max() > _CONVERGENCE_TOLERANCE * residual.max() + 1e-12 for residual in residuals
    )


def evaluate_along_parameter(
    model: Model, quantity: Quantity, symbol: Expr, point: Point, values: Any, seed: int
) -> tuple[FloatArray, list[Value]]:
    """Return the values of `symbol`, and the value of `quantity` at each."""
    requested_values = None if values is None else _parse_axis_values(model, quantity, symbol, point, values)
    with suppress(TooLarge), apply_timeout(OPTIONAL_TIMEOUT_FRACTION):
        formula = solve_request(Request(Formula, ResultKind.CLOSED_FORM, model, quantity))
        if (
            isinstance(formula, Formula)
            and formula.kind == "closed form"
            and not model.domain.undefined_functions
        ):
            xs = requested_values or _generate_axis_values(model, symbol, point, _CLOSED_FORM_POINT_COUNT)
            points = ({**point, symbol: x} for x in xs)
            results = [
                formula.evaluate_floats(sample_point, _is_generic(formula, sample_point))
                for sample_point in points
            ]
            return np.array(xs, float), [*map(Value, results)]
    xs, results = requested_values or _generate_axis_values(model, symbol, point, _NUMERIC_POINT_COUNT), []
    with track_progress(f"Evaluating {quantity.name}", len(xs)) as advance:
        for x in xs:
            results.append(evaluate(model, quantity.name, {**point, symbol: x}, seed=seed))
            advance(1)
    return np.array(xs, float), results


def _is_generic(formula: Formula, point: Point) -> bool:
    check_deadline()
    return formula.is_valid_at(point) and not formula.domain.find_zero_probabilities(point)


def _parse_axis_values(
    model: Model, quantity: Quantity, symbol: Expr, point: Point, values: Any
) -> list[Expr]:
    """Parse `values` in the syntax of a sweep axis, and validate them against the domain."""
    fixed = {name: x for name, x in point.items() if name != symbol}
    if (
        plan := SweepPlan.from_arguments(model, [quantity.name], {symbol: values}, fixed, None, 0)
    ).size > MAX_POINTS:
        raise TooLarge(f"A plot has at most {MAX_POINTS:,} points.", "Give fewer values, or plot a sweep.")
    xs = sorted(convert_to_exact(plan.get_point(index, quantity)[symbol.name]) for index in range(plan.size))
    for x in xs:
        if model.domain.find_zero_probabilities({**point, symbol: x}) and quantity.needs_gradients:
            raise ModelError(
                f"{symbol} = {x} is on the boundary of the domain, where {quantity.name} may be infinite.",
                "Give values inside it.",
            )
    return xs


def _generate_axis_values(model: Model, symbol: Expr, point: Point, count: int) -> list[Expr]:
    """Return up to `count` evenly spaced values of `symbol`, in the domain interval that contains `point`."""

    def is_inside(x: Expr) -> bool:
        try:
            return not model.domain.find_zero_probabilities({**point, symbol: x})
        except ModelError:
            return False

    def find_endpoint(step: Expr) -> Expr:
        inside, outside = middle, middle + step
        for _ in range(0 if is_inside(outside) else 24):
            inside, outside = (
                (midpoint, outside) if is_inside(midpoint := (inside + outside) / 2) else (inside, midpoint)
            )
        return outside.limit_denominator(1000)

    if symbol in model.domain.size_symbols:
        sizes = map(sympy.Integer, range(max(2 * int(point[symbol]), _DEFAULT_CLOSED_FORM_LENGTH) + 1))
        return [*islice(filter(is_inside, sizes), MAX_POINTS)]
    if symbol == OMEGA:
        low, high = sympy.S.Zero, sympy.Rational(355, 113)
    else:
        middle = convert_to_exact(float(point[symbol]))
        low, high = (find_endpoint(side * _UNBOUNDED_RANGE * max(abs(middle), 1)) for side in (-1, 1))
    xs = [x for i in range(1, count + 1) if is_inside(x := low + (high - low) * i / (count + 1))]
    if len(xs) < 2:
        raise ModelError(
            f"The domain contains no interval of {symbol} around this point.",
            "Specify `values`, or another point.",
        )
    return xs
