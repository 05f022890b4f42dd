"""The formulas of a family for all sizes, and its values at given sizes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import combinations_with_replacement
from typing import Any

import sympy
from sympy import Expr, S

from closedform.algebra.sympy_functions import L
from closedform.algorithms.symbolic_sizes.family import Family, RegionFunction, get_family
from closedform.algorithms.symbolic_sizes.presentation import FormulaPresenter
from closedform.algorithms.symbolic_sizes.region_formulas import MeasureEntry, RegionChain
from closedform.algorithms.symbolic_sizes.regions import INDEX, OutsideClass, resolve_cases
from closedform.errors import ModelError, NotApplicable, Reason, require_applicable
from closedform.model.model import Model
from closedform.quantities.algorithm import Solver
from closedform.quantities.arguments import QuantityArguments
from closedform.quantities.measures.shannon import SHANNON
from closedform.quantities.metadata import Aggregation, Unit
from closedform.quantities.quantity import Quantity, get_measure_quantity
from closedform.quantities.request import Request, ResultKind
from closedform.representations.domain import Point
from closedform.results.formula import Formula, flatten_entries, substitute_exactly

_METHODS = {
    Aggregation.RATE: RegionChain.compute_rate,
    Aggregation.EXCESS: RegionChain.compute_excess,
    Aggregation.INCREMENT: RegionChain.compute_myopic_difference,
    None: RegionChain.compute_complexity,
}


def list_entry_functions(
    family: Family, quantity: Quantity, arguments: QuantityArguments
) -> dict[tuple[str, ...], RegionFunction]:
    """Return the function that derives each entry. For a myopic rate, it is the difference from the rate."""
    if quantity.name == "pi":
        return {(stem,): partial(_compute_distribution, family, stem) for stem in family.stems}
    if family.has_start:
        raise OutsideClass("The model has a `start`, so it may not be stationary.")
    if quantity.name == "probability":
        return {(): _build_probability_function(family.model, arguments)}
    model, method = family.model, _METHODS[quantity.aggregation]
    keys = combinations_with_replacement(model.parameters, 2) if quantity.needs_gradients else [()]
    return {
        key: partial(
            method, entry=MeasureEntry(quantity.measure or SHANNON, tuple(model.symbols[x] for x in key))
        )
        for key in keys
    }


def _compute_distribution(family: Family, stem: str, chain: RegionChain) -> Expr:
    distribution = chain.compute_distribution(stem)
    return distribution if family.stems[stem] else resolve_cases(distribution, {INDEX: S.Zero})


def _build_probability_function(model: Model, arguments: QuantityArguments) -> RegionFunction:
    """Return the function for the probability of x^n, of x^n y, or of y given x^n."""
    blocks = arguments.full_word.blocks
    if arguments.continuation is not None and len(arguments.continuation.blocks) != 1:
        blocks = ()
    if not (
        0 < len(blocks) <= 2
        and all(len(block.symbols) == 1 for block in blocks)
        and all(block.count == 1 for block in blocks[1:])
        and (
            blocks[0].count.is_Integer
            or (blocks[0].count.is_Symbol and blocks[0].count not in model.symbols.values())
        )
        and (arguments.continuation is None or len(blocks) == 2)
    ):
        raise OutsideClass("The word is not of the form x^n or x^n y, for symbols x and y.")
    symbol = model.alphabet[blocks[0].symbols[0]]
    following = model.alphabet[blocks[1].symbols[0]] if blocks[1:] else None
    count = blocks[0].count

    def compute_probability(chain: RegionChain) -> Expr:
        if count == 1 and following is None:
            return chain.compute_symbol_probability(symbol)
        value = chain.compute_run_probability(symbol, following, arguments.continuation is not None)
        return resolve_cases(value, {INDEX: count}) if count.is_Integer else value

    return compute_probability


@lru_cache(maxsize=32)
def derive_generic_formula(model: Model, quantity: Quantity, arguments: QuantityArguments) -> Formula:
    family, counts = get_family(model), arguments.full_word.count_symbols
    presenter = FormulaPresenter(family, *counts[:1])
    entries = {
        key: presenter.build_entry(family.derive_cases(function, bool(counts)))
        for key, function in list_entry_functions(family, quantity, arguments).items()
    }
    body: Any = next(iter(entries.values()))
    axis: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    if quantity.name == "pi":
        states = [
            f"{stem}[{presenter.index}]" if has_index else stem for stem, has_index in family.stems.items()
        ]
        notes = (f"The long-run probability of the state{'s' * (len(states) > 1)} {', '.join(states)}.",)
        if len(entries) > 1:
            body, axis = sympy.ImmutableMatrix([[*entries.values()]]), tuple(family.stems)
    elif len(entries) > 1:
        axis = model.parameters
        body = sympy.ImmutableMatrix([[entries.get((a, b), entries.get((b, a))) for b in axis] for a in axis])
    formula = Formula(
        quantity.name,
        body,
        model.domain,
        axis,
        quantity.unit is Unit.BITS,
        "finite sum"
        if sympy.Tuple(body, *presenter.abbreviations.values()).has(sympy.Sum)
        else "closed form",
        notes,
        abbreviations=presenter.abbreviations,
        find_conditions=partial(tuple, presenter.conditions),
    )
    if quantity.aggregation is Aggregation.INCREMENT:
        rate = derive_generic_formula(
            model, get_measure_quantity(quantity.measure, Aggregation.RATE), arguments
        )
        formula = formula.add_named_term(S.One, rate)
        formula = replace(formula, kind=rate.kind) if rate.kind != "closed form" else formula
    return formula


def derive_formula(request: Request, solve: Solver) -> Formula | NotApplicable:
    model = request.model
    try:
        formula = derive_generic_formula(model, request.quantity, request.arguments)
    except OutsideClass as error:
        example = ",".join(f"{name}={model.example[name]}" for name in model.symbolic_sizes)
        return NotApplicable(Reason.NO_CLOSED_FORM, str(error), f"Give the sizes numbers, such as {example}.")
    if formula.kind != "closed form" and ResultKind.SUM not in request.result_kinds:
        return NotApplicable(
            Reason.NO_CLOSED_FORM, f"{formula.name} is a sum whose length depends on the sizes."
        )
    if request.quantity.name == "pi":
        formula = replace(formula, resolve=partial(_resolve_distribution, request, solve, formula))
    if not (point := {symbol: value for symbol, value in request.point.items() if symbol != L}):
        return formula
    if model.domain.find_zero_probabilities(point) or not formula.is_valid_at(point):
        return NotApplicable(
            Reason.DEGENERATE_POINT, "The formula for all sizes does not hold at this point."
        )
    body = substitute_exactly(formula.assembled_expr, request.point)
    if body.has(S.NaN, S.ComplexInfinity):
        return NotApplicable(Reason.DEGENERATE_POINT, "The formula for all sizes has no value at this point.")
    conditions = [x.xreplace(point) for x in formula.assembled_conditions]
    return replace(
        formula,
        body=body,
        named_terms=(),
        abbreviations={},
        length=request.length,
        find_conditions=lambda: [x for x in conditions if x.free_symbols],
    )


def create_member_request(request: Request) -> Request:
    """Return `request` for the member of the family whose sizes are in its point."""
    model = request.model
    model.domain.find_zero_probabilities(request.point)  # raises if the sizes are outside the domain
    sizes = {name: request.point[model.symbols[name]] for name in model.symbolic_sizes}
    member = _get_member(model, tuple(sizes.items()))
    point = {symbol: value for symbol, value in request.point.items() if symbol.name not in sizes}
    return replace(request, model=member, point=point)


@lru_cache(maxsize=64)
def _get_member(model: Model, sizes: Sequence[tuple[str, Expr]]) -> Model:
    return model.set(**dict(sizes))


def _resolve_distribution(request: Request, solve: Solver, formula: Formula, point: Point) -> Any:
    """Return `pi` as a function of the index, from the member of the family at `point`."""
    model = request.model
    if missing := [x for x in model.symbolic_sizes if not point.get(model.symbols[x], L).is_Integer]:
        raise ModelError(
            f"The formula for pi does not hold at {model.domain.format_point(point)}.",
            f"Give a number for {', '.join(missing)}.",
        )
    index = FormulaPresenter(family := get_family(model)).index
    values = {symbol: value for symbol, value in point.items() if symbol in model.symbols.values()}
    member_request = create_member_request(
        replace(request, point=values).create_formula_request(request.quantity)
    )
    member = member_request.model
    assert member.rules is not None
    probabilities = flatten_entries(require_applicable(solve(member_request)).expr)
    rows: dict[str, list[Any]] = {stem: [] for stem in family.stems}
    for name, probability in zip(member.states, probabilities, strict=True):
        state = member.rules.parse_state(name)
        level = next((value for symbol, value in point.items() if symbol.name == index.name), index)
        rows[state.stem].append((probability, sympy.Eq(level, state.index[0]) if state.index else S.true))
    entries = [sympy.Piecewise(*cases, (0, True)) for cases in rows.values()]
    return sympy.ImmutableMatrix([entries]) if formula.axis else entries[0]
