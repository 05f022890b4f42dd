"""Formulas for the Cramér–Rao bounds in terms of the entries of F_L, with one case for each of its ranks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import sympy
from sympy import Expr, S
lazy import numpy as np

from closedform.algebra import balls
from closedform.algebra.factored_expressions import ExpressionBuilder, assemble_product, assemble_sum
from closedform.algebra.semidefinite import DenseMatrix, RankProfile, compute_characteristic_coefficients
from closedform.algebra.sympy_functions import L
from closedform.algorithms.cramer_rao import matrices
from closedform.algorithms.cramer_rao.rank_profiles import RankProfilesByLength, compute_rank_profiles
from closedform.algorithms.cramer_rao.values import (
    compute_exact_bound,
    describe_singularity,
    divide_by_samples,
    invert_information,
    parse_sample_count,
)
from closedform.errors import ModelError, NotApplicable, TooLarge, require_applicable
from closedform.limits import NUMERIC_REMEDY, apply_timeout
from closedform.model.model import Model
from closedform.model.points import parse_integer
from closedform.printing.latex_names import format_latex_name, format_latex_quantity
from closedform.printing.term_order import create_label
from closedform.quantities.table import CRAMER_RAO_BOUND
from closedform.representations.domain import Point
from closedform.results.formula import Formula, flatten_entries, reshape_like
lazy from closedform.printing.equation import Equation

# A determinant has factorially many terms, and a singular matrix's pseudo-inverse far more.
_MAX_ENTRY_COUNT, _MAX_SINGULAR_ENTRY_COUNT = 21, 10
_MAX_INLINE_OPERATION_COUNT = 60  # a longer scalar F_L is referred to by name


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoundFormula(Formula):
    """`body` and `divisors` hold labels, each of which stands for an entry of `information`."""

    information: Formula
    label_definitions: Mapping[Expr, Expr] = field(default_factory=dict)
    divisors: tuple[Expr, ...] = ()  # the formula holds where none is zero
    samples: Expr = S.One

    @cached_property
    def _scaled_body(self) -> Any:
        return divide_by_samples(self.body, self.samples)

    @cached_property
    def assembled_expr(self) -> Any:
        return substitute_labels(self._scaled_body, self.label_definitions)

    @cached_property
    def assembled_conditions(self) -> tuple[Any, ...]:
        rank_conditions = [
            substitute_labels(condition, self.label_definitions) for condition in self._rank_conditions
        ]
        return (
            *self.information.assembled_conditions,
            *(condition for condition in rank_conditions if condition.free_symbols),
        )

    @property
    def _rank_conditions(self) -> list[Any]:
        """The conditions on the rank. A scalar bound needs none, since it has a pole where F_L is 0."""
        is_pole_expected = self.name == CRAMER_RAO_BOUND.name and not self.information.axis
        return [] if is_pole_expected else [sympy.Ne(x, 0, evaluate=False) for x in self.divisors]

    def is_valid_at(self, point: Point) -> bool:
        signs = (
            balls.compute_sign(substitute_labels(divisor, self.label_definitions), point)
            for divisor in self.divisors
        )
        return self.information.is_valid_at(point) and all(signs)

    def evaluate_floats(self, point: Point, trust_formula: bool) -> Any:
        """Evaluate the infinite entries separately, because a ball cannot represent ∞."""
        if not (trust_formula and self.body.has(S.Infinity)):
            return super().evaluate_floats(point, trust_formula)
        case = self.body.xreplace({L: point.get(L, L)})
        finite = replace(self, body=case.xreplace({S.Infinity: S.Zero})).evaluate_floats(point, True)
        infinite = np.reshape([entry is S.Infinity for entry in flatten_entries(case)], self.shape)
        return np.where(infinite, np.inf, finite)[()]

    def build_equation(self) -> Equation:
        information, rank_conditions = self.information.build_equation(), self._rank_conditions
        names = {c.lhs: create_label("D_L", "D_L") for c in rank_conditions if c.lhs.is_Piecewise}
        return replace(
            super().build_equation(),
            body=self._scaled_body,
            # A zero multiple adds nothing, and has F_L defined below the equation.
            named=((S.Zero, information),)
            if rank_conditions or self.body.has(*self.label_definitions)
            else (),
            abbreviations={name: cases for cases, name in names.items()},
            conditions=(
                *self.information.assembled_conditions,
                *(substitute_labels(condition, names) for condition in rank_conditions),
                *self.size_conditions,
            ),
        )

    def at(self, values: Mapping[Any, Any] | None = None, /, **more: Any) -> Any:
        if self.samples == 1:
            return super().at(values, **more)
        arguments, sample_count = (
            {str(name): x for name, x in {**(values or {}), **more}.items()},
            self.samples,
        )
        if sample_count.is_Symbol and sample_count.name in arguments:
            sample_count = sympy.Integer(
                parse_integer(sample_count.name, arguments.pop(sample_count.name), 1)
            )
        single_sample_bound = self._single_sample_bound.at(arguments)
        if isinstance(single_sample_bound, sympy.Basic):
            return divide_by_samples(single_sample_bound, sample_count)
        if sample_count.is_Symbol:
            raise ModelError(f"A value in floats needs a number for {sample_count} too.")
        return single_sample_bound / int(sample_count)

    def function(self) -> Callable[..., Any]:
        """Return a NumPy function of the parameters, the constants, L and a named number of samples."""
        return super().function() if self.samples == 1 else self._evaluate_with_samples

    def _evaluate_with_samples(self, /, *positional: Any, **keyword_arguments: Any) -> Any:
        argument_count = len(self.domain.symbols) + 1
        arguments = [
            *positional[argument_count:],
            *([keyword_arguments.pop(n)] if (n := str(self.samples)) in keyword_arguments else []),
        ]
        if len(arguments) != self.samples.is_Symbol:
            raise ModelError(f"The function for {self.name} takes a named number of samples once, last.")
        counts = np.asarray(arguments[0] if arguments else self.samples, dtype=float)
        if not np.all(counts >= 1):
            raise ModelError("The number of samples must be at least 1.")
        single_sample_bound = self._single_sample_bound.function()(
            *positional[:argument_count], **keyword_arguments
        )
        return single_sample_bound / counts.reshape(counts.shape + (1,) * len(self.shape))

    @cached_property
    def _single_sample_bound(self) -> BoundFormula:
        return replace(self, samples=S.One)


def substitute_labels(expression: Any, definitions: Mapping[Expr, Expr]) -> Any:
    """Replace the labels by their `definitions`. `xreplace` would evaluate every Piecewise again."""
    if isinstance(expression, sympy.MatrixBase):
        return reshape_like(
            expression, [substitute_labels(entry, definitions) for entry in flatten_entries(expression)]
        )
    if expression in definitions or not expression.has(*definitions):
        return definitions.get(expression, expression)
    arguments = [substitute_labels(argument, definitions) for argument in expression.args]
    if isinstance(expression, sympy.Piecewise | sympy.Ne):
        return expression.func(*arguments, evaluate=False)
    return expression.func(*arguments)


def build_label_matrix(information: Formula) -> tuple[Any, dict[Expr, Expr]]:
    """Return a matrix with a label for each nonzero entry of `information`, and the labels' definitions."""
    names, flat, base_symbol = (
        information.axis,
        flatten_entries(information.assembled_expr),
        format_latex_quantity(information.name),
    )
    if not names:
        return (scalar_label := create_label(information.name, base_symbol)), {scalar_label: flat[0]}
    matrix, definitions = sympy.zeros(len(names)), {}
    for m, first in enumerate(names):
        for n, second in enumerate(names[m:], m):
            if (entry := flat[m * len(names) + n]) != 0:
                subscript = f"{format_latex_name(first)},{format_latex_name(second)}"
                matrix[m, n] = matrix[n, m] = create_label(
                    f"F_L[{first},{second}]", f"({base_symbol})_{{{subscript}}}"
                )
                definitions[matrix[m, n]] = entry
    return matrix, definitions


def derive_bound(
    model: Model, name: str, information: Formula, length: Point, samples: Any
) -> BoundFormula | NotApplicable:
    """Return the bound `name`. `length` maps L to its value if `information` is F_L at a fixed length."""
    sample_count = parse_sample_count(model, samples)
    with apply_timeout():
        if isinstance(
            all_profiles := compute_rank_profiles(model, {}, int(length[L]) if length else None),
            NotApplicable,
        ):
            return all_profiles
        profiles = {1: all_profiles[max(all_profiles)]} if length else all_profiles
        label_matrix, definitions = build_label_matrix(information)
        body, divisors = _build_cases(name, profiles, label_matrix)
    is_plain = information.kind == "closed form" and not (information.axis or information.abbreviations)
    if (
        is_plain
        and profiles[1].rank
        and sympy.count_ops(information.assembled_expr) <= _MAX_INLINE_OPERATION_COUNT
    ):
        body = _build_reciprocal(information.assembled_expr)

    def resolve(point: Point) -> Any:
        information_at_point = information.at(point)
        if length or L in point:
            return compute_exact_bound(name, information_at_point)[0]
        labelled_entries = zip(
            flatten_entries(label_matrix), flatten_entries(information_at_point), strict=True
        )
        with apply_timeout():
            label_values = {entry: x for entry, x in labelled_entries if entry in definitions}
            return substitute_labels(
                _build_cases(name, require_applicable(compute_rank_profiles(model, point)), label_matrix)[0],
                label_values,
            )

    notes = [
        note
        for first, profile in profiles.items()
        for note in describe_singularity(
            name, profile, model.parameters, "" if length else _describe_length_range(first, profiles)
        )
    ]
    return BoundFormula(
        name,
        body,
        information.domain,
        information.axis,
        kind=information.kind,
        notes=(*information.notes, *notes),
        resolve=resolve,
        information=information,
        label_definitions=definitions,
        divisors=divisors,
        samples=sample_count,
    )


def _describe_length_range(first: int, profiles: RankProfilesByLength) -> str:
    last = min((at - 1 for at in profiles if at > first), default=None)
    return f" for L ≥ {first}" if last is None else f" at L = {first}" + f" to {last}" * (last > first)


def _build_cases(
    name: str, profiles: RankProfilesByLength, label_matrix: Any
) -> tuple[Any, tuple[Expr, ...]]:
    """Return the bound for all lengths, and the expressions that must be nonzero for `profiles` to hold."""
    rows, builder = matrices.convert_to_exact_rows(label_matrix)
    bounds, divisors = [], []
    for profile in profiles.values():
        _check_entry_count(name, profile, rows)
        bounds.append(
            flatten_entries(matrices.convert_to_sympy(invert_information(name, profile, rows), builder))
        )
        divisors.append(_build_divisor(name, profile, rows, builder))
    flat = [_build_piecewise_in_length(profiles, values) for values in zip(*bounds, strict=True)]
    divisor = _build_piecewise_in_length(profiles, tuple(divisors))
    return reshape_like(label_matrix, flat), (divisor,) if divisor.free_symbols else ()


def _check_entry_count(name: str, profile: RankProfile, rows: DenseMatrix) -> None:
    is_singular = name != CRAMER_RAO_BOUND.name and 1 < profile.rank < profile.size
    block, max_entry_count = (
        (rows, _MAX_SINGULAR_ENTRY_COUNT)
        if is_singular
        else (profile.extract_pivot_block(rows), _MAX_ENTRY_COUNT)
    )
    if (entry_count := len({x for row in block for x in row if x})) > max_entry_count:
        raise TooLarge(
            f"A formula for {name} would hold {entry_count} entries of F_L; the limit is {max_entry_count}.",
            NUMERIC_REMEDY,
        )


def _build_divisor(name: str, profile: RankProfile, rows: DenseMatrix, builder: ExpressionBuilder) -> Expr:
    """Return an expression that is nonzero where the rank and the unidentified parameters are generic."""
    if not profile.rank:
        return S.One
    parts = [compute_characteristic_coefficients(profile.extract_pivot_block(rows), profile.rank)[-1]]
    if name == CRAMER_RAO_BOUND.name and profile.dependencies:
        coefficients = dict(zip(profile.pivots, profile.compute_column_coefficients(rows), strict=True))
        parts += [coefficients[m][n] for m, n in profile.dependencies]
    factors = {
        f.expr: None for x in parts for f, power in builder.factor_element(x).powers.items() if power > 0
    }
    return assemble_product(factors)


def _build_piecewise_in_length(profiles: RankProfilesByLength, values: tuple[Expr, ...]) -> Expr:
    transitions = zip(values, values[1:], list(profiles)[1:], strict=False)
    cases = [(x, sympy.Le(L, first - 1)) for x, following, first in transitions if x != following]
    return sympy.Piecewise(*cases, (values[-1], True), evaluate=False) if cases else values[-1]


def _build_reciprocal(expression: Expr) -> Expr:
    """Return 1 / `expression` with cleared denominators, as in Eq. B23 of Riechers (2023)."""
    terms = [term.as_powers_dict() for term in sympy.Add.make_args(expression)]
    common = {base: min(t.get(base, S.Zero) for t in terms) for base in _find_integer_power_bases(terms)}

    def build_product(powers: Mapping[Expr, Expr]) -> Expr:
        bases = {**powers, **common}
        return assemble_product(base ** (powers.get(base, 0) - common.get(base, 0)) for base in bases)

    return assemble_product([build_product({}), 1 / assemble_sum(map(build_product, terms))])


def _find_integer_power_bases(terms: list[Any]) -> list[Expr]:
    """Return the bases that do not depend on L and have only integer exponents in `terms`."""
    bases = {base: None for powers in terms for base in powers if not base.has(L) and base.free_symbols}
    return [base for base in bases if all(S(powers.get(base, 0)).is_Integer for powers in terms)]
