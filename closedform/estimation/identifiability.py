"""Identifiability analysis of a Fisher information matrix, singular or not (Riechers 2023, Sec. X)."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import flint
import sympy
from sympy import Expr
lazy import numpy as np

from closedform.algebra import univariate
from closedform.algebra.balls import Ball
from closedform.algebra.factored_expressions import ExpressionBuilder
from closedform.algebra.rational_function import factor_polynomial
from closedform.algebra.semidefinite import DenseMatrix, RankProfile, compute_characteristic_coefficients
from closedform.algebra.sympy_functions import L
from closedform.algorithms.cramer_rao import matrices
from closedform.algorithms.cramer_rao.formulas import build_label_matrix, substitute_labels
from closedform.algorithms.cramer_rao.rank_profiles import compute_rank_profiles, get_final_profile
from closedform.engine.api import derive, solve_value
from closedform.engine.arguments import ModelLike, resolve_model, resolve_quantity
from closedform.errors import ModelError, NotApplicable, Reason, require_applicable
from closedform.limits import apply_timeout
from closedform.locking import lock_exact_work
from closedform.model.model import Model
from closedform.model.points import parse_point_values
from closedform.quantities.measures.fisher import FISHER
from closedform.quantities.metadata import Aggregation
from closedform.representations.domain import Point
from closedform.results.formula import Formula, flatten_entries
from closedform.results.value import Value
lazy from closedform.estimation.identifiability_latex import format_identifiability
lazy from closedform.printing.api import format_text
lazy from closedform.printing.column_layout import LatexOptions
lazy from closedform.printing.equation import Equation
lazy from closedform.results.value_formatting import format_value_text

# An eigenvalue within this many errors of zero is treated as zero.
ERROR_MULTIPLIER = 4


@dataclass(frozen=True, eq=False, repr=False)
class Identifiability:
    """The result of `identifiability`. Each `Value` holds SymPy expressions, or numbers with their errors.

    Attributes
    ----------
    quantity : str
        ``"f"`` or ``"F_L"``.
    parameters : tuple of str
        The parameter names, in the order of the vector and matrix entries.
    rank : int
        The rank of the matrix.
    identifiable : tuple of str
        The parameters that are individually identifiable.
    null_space : tuple of Value
        A basis of the directions that cannot be identified.
    eigenvalues : tuple of Value
        The nonzero eigenvalues, with multiplicity.
    pseudo_inverse : Value
        The Moore–Penrose inverse.
    unsolved : tuple of sympy.Expr
        Polynomials in λ whose roots are the eigenvalues that `eigenvalues` omits.
    notes : tuple of str
        The conditions under which the result holds.
    """

    quantity: str
    parameters: tuple[str, ...]
    rank: int
    identifiable: tuple[str, ...]
    null_space: tuple[Value, ...]
    eigenvalues: tuple[Value, ...]
    pseudo_inverse: Value
    unsolved: tuple[Expr, ...] = ()
    notes: tuple[str, ...] = ()

    def latex(
        self, *, width: float | None = None, names: Mapping[str, str] | None = None, label: str | None = None
    ) -> str:
        """Return the result as a LaTeX paragraph with displayed equations.

        Parameters
        ----------
        width : float, optional
            The width of the column in points.
        names : mapping of str to str, optional
            Maps a quantity or a parameter to its LaTeX symbol.
        label : str, optional
            The prefix of the labels of the equations, which are then numbered.
        """
        return format_identifiability(self, LatexOptions(width, names, label))

    def __str__(self) -> str:
        inverse = self.pseudo_inverse.value
        symbols = tuple(getattr(inverse, "free_symbols", ()))
        lines = [
            f"{self.quantity} has rank {self.rank} of {len(self.parameters)} ({', '.join(self.parameters)})",
            f"identifiable: {', '.join(self.identifiable) or 'none'}",
            *(f"null direction {format_value_text(direction)}" for direction in self.null_space),
        ]
        if symbols and inverse.has(sympy.Sum) and len(self.parameters) > 1:
            lines.append("The eigenvalues and the pseudo-inverse are too long to print. Specify a point.")
        else:
            lines += [
                *(f"eigenvalue {format_value_text(eigenvalue)}" for eigenvalue in self.eigenvalues),
                *(f"eigenvalues: the roots of {format_text(polynomial)}" for polynomial in self.unsolved),
                Equation("pseudo-inverse", inverse, self.parameters, symbols=symbols).format_text()
                if symbols
                else f"pseudo-inverse {format_value_text(self.pseudo_inverse)}",
            ]
        return "\n".join([*lines, *(f"  {note}" for note in self.notes)])

    __repr__ = __str__


def identifiability(
    model: ModelLike, quantity: str = "f", at: Mapping[Any, Any] | None = None
) -> Identifiability:
    """Compute the rank, null space, nonzero eigenvalues and pseudo-inverse of the Fisher information.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    quantity : {"f", "F_L"}
        The matrix to analyze.
    at : mapping, optional
        Values of any parameters, constants and ``L``. The result holds for generic values of the others.

    Returns
    -------
    Identifiability
        The properties of the matrix.

    Raises
    ------
    ModelError
        If `quantity` or `at` is invalid.
    NoFormula
        If the matrix or its rank cannot be computed symbolically.

    Examples
    --------
    >>> result = cf.identifiability("perturbed-coin", "F_L", {"p": "1/2", "q": "1/3", "L": 1})
    >>> result.rank, result.identifiable
    (1, ())
    """
    model = resolve_model(model)
    declaration = resolve_quantity(model, quantity)
    name = declaration.name
    if declaration.measure is not FISHER or declaration.aggregation not in (
        Aggregation.RATE,
        Aggregation.BLOCK,
    ):
        raise ModelError(f"`quantity` must be f or F_L, not {name}.")
    point = parse_point_values({} if at is None else at, model.symbols)
    if L in point and L not in declaration.variables:
        raise ModelError("f does not depend on L.", "Remove L from the point, or request F_L.")
    is_fully_specified = all(s in point and not point[s].free_symbols for s in model.symbols.values())
    if L in declaration.variables and L not in point:
        return require_applicable(_analyze_symbolic_length(model, point))
    if is_fully_specified:
        return require_applicable(_analyze_at_point(model, name, point))
    parameter_values = {symbol: x for symbol, x in point.items() if symbol != L}
    formula = derive(model, name, L=point.get(L))
    if formula.kind != "closed form":
        return replace(
            require_applicable(_analyze_series(model, formula, parameter_values)),
            notes=(_GENERIC_POINT_NOTE,),
        )
    with apply_timeout():
        result = _analyze_exactly(
            model,
            name,
            *matrices.convert_to_exact_rows(
                formula.at(parameter_values) if parameter_values else formula.expr
            ),
        )
    return replace(result, notes=(_GENERIC_POINT_NOTE,))


_GENERIC_POINT_NOTE = (
    "This holds at generic points. The rank can be lower at special points: specify one to check it."
)


def _analyze_at_point(model: Model, name: str, point: Point) -> Identifiability | NotApplicable:
    if isinstance(information := solve_value(model, name, point), NotApplicable):
        return information
    if information.method != "exact":
        return _analyze_numerically(model, name, point, information)
    with apply_timeout():
        result = _analyze_exactly(model, name, *matrices.convert_to_exact_rows(information.value))
    if not result.unsolved:
        return result
    with matrices.use_working_precision():
        if isinstance(rows := matrices.convert_to_ball_rows(information), NotApplicable):
            return rows
        return replace(result, eigenvalues=_compute_eigenvalues(information, rows, result.rank), unsolved=())


@lock_exact_work()
def _analyze_exactly(
    model: Model,
    name: str,
    rows: DenseMatrix,
    builder: ExpressionBuilder,
    known_profile: RankProfile | None = None,
) -> Identifiability:
    rank_profile = known_profile or RankProfile.from_vectors(rows, len(rows))
    eigenvalues, unsolved = _find_roots(compute_characteristic_coefficients(rows, rank_profile.rank), builder)
    directions = [] if known_profile else rank_profile.compute_null_space(rows)
    return Identifiability(
        name,
        model.parameters,
        rank_profile.rank,
        tuple(model.parameters[m] for m in rank_profile.identified_indices),
        tuple(
            Value(matrices.convert_to_sympy([_clear_denominators(vector)], builder)) for vector in directions
        ),
        tuple(map(Value, eigenvalues)),
        Value(
            matrices.unwrap_scalar(
                matrices.convert_to_sympy(rank_profile.compute_pseudo_inverse(rows), builder)
            )
        ),
        tuple(unsolved),
    )


def _clear_denominators(vector: list[Any]) -> list[Any]:
    """Multiply `vector` by its denominators, so that it remains valid where they vanish."""
    for index in range(len(vector)):
        denominator = vector[index].field.from_polynomial(vector[index].den)
        vector = [x * denominator for x in vector]
    return vector


def _find_roots(coefficients: list[Any], builder: ExpressionBuilder) -> tuple[list[Expr], list[Expr]]:
    """Return the roots of a monic polynomial's linear and quadratic factors, and its other factors."""
    field, roots, unsolved = builder.field, [], []
    polynomial = univariate.to_element([*reversed(coefficients), field.one])
    for factor, power in factor_polynomial(polynomial.num)[1]:
        powers = univariate.collect_powers_of_z(field.from_polynomial(factor))
        c, b, a = (powers.get(k, field.zero) for k in range(3))
        if max(powers) == 1:
            roots += [builder.build_expression(-c / b)] * power
        elif max(powers) == 2:
            midpoint = -b / a / 2
            half_distance = sympy.sqrt(builder.build_expression(midpoint * midpoint - c / a))
            roots += [
                builder.build_expression(midpoint) + half_distance,
                builder.build_expression(midpoint) - half_distance,
            ] * power
        elif max(powers) > 2:
            unsolved += [builder.build_sign_normalized(factor)] * power
    return (roots if any(x.free_symbols for x in roots) else sorted(roots, key=lambda x: -x.n(30))), unsolved


def _analyze_symbolic_length(model: Model, point: Point) -> Identifiability | NotApplicable:
    """Analyze F_L with symbolic L. Once the rank is maximal, the null space does not depend on L."""
    if isinstance(rank_profiles := compute_rank_profiles(model, point), NotApplicable):
        return rank_profiles
    result = _analyze_with_placeholders(model, derive(model, "F_L"), point, get_final_profile(rank_profiles))
    is_singular = result.rank < len(model.parameters)
    return replace(
        result,
        null_space=identifiability(model, "F_L", {**point, L: max(rank_profiles)}).null_space
        if is_singular
        else (),
        notes=(
            f"This holds for L ≥ {max(rank_profiles)}.",
            *[_GENERIC_POINT_NOTE] * (len(point) < len(model.symbols)),
        ),
    )


@lock_exact_work()
def _analyze_series(model: Model, formula: Formula, point: Point) -> Identifiability | NotApplicable:
    """Analyze a series for f. Full rank at one point proves full generic rank; any other case declines."""
    size, trial_point = len(model.parameters), {**model.domain.example, **point}
    trial_point = {symbol: x.xreplace(trial_point) for symbol, x in trial_point.items()}
    try:
        if isinstance(trial_result := _analyze_at_point(model, "f", trial_point), NotApplicable):
            return trial_result
        is_full_rank = trial_result.rank == size
    except ModelError:  # the example is inconsistent with `point`
        is_full_rank = False
    if not is_full_rank:
        return NotApplicable(
            Reason.NO_CLOSED_FORM,
            "f is a series for this model, and its rank cannot be determined symbolically.",
            "Specify a value for every parameter.",
        )
    return _analyze_with_placeholders(model, formula, point, RankProfile(size, tuple(range(size)), ()))


@lock_exact_work()
def _analyze_with_placeholders(
    model: Model, formula: Formula, point: Point, rank_profile: RankProfile
) -> Identifiability:
    """Compute everything except the null space, using a placeholder symbol for each matrix entry."""
    placeholder_matrix, definitions = build_label_matrix(formula)
    if point:
        pairs = zip(flatten_entries(placeholder_matrix), flatten_entries(formula.at(point)), strict=True)
        definitions = {name: x for name, x in pairs if name in definitions}
    with apply_timeout():
        result = _analyze_exactly(
            model, formula.name, *matrices.convert_to_exact_rows(placeholder_matrix), rank_profile
        )
    return replace(
        result,
        eigenvalues=tuple(Value(substitute_labels(x.value, definitions)) for x in result.eigenvalues),
        pseudo_inverse=Value(substitute_labels(result.pseudo_inverse.value, definitions)),
        unsolved=tuple(substitute_labels(x, definitions) for x in result.unsolved),
    )


def _analyze_numerically(
    model: Model, name: str, point: Point, information: Value
) -> Identifiability | NotApplicable:
    size, value_without_notes = len(model.parameters), replace(information, notes=())
    if isinstance(
        rank_profiles := compute_rank_profiles(model, point, int(point[L]) if L in point else None),
        NotApplicable,
    ):
        return rank_profiles
    rank_profile, notes = get_final_profile(rank_profiles), information.notes
    with matrices.use_working_precision():
        if isinstance(rows := matrices.convert_to_ball_rows(information), NotApplicable):
            return rows
        if isinstance(
            widened_rows := matrices.convert_to_ball_rows(information, ERROR_MULTIPLIER), NotApplicable
        ):
            return widened_rows
        # The rate omits information in the first symbols, so F_L's rank is only an upper bound on its rank.
        if (
            L not in point
            and (numeric_profile := RankProfile.from_vectors(widened_rows, size)).rank < rank_profile.rank
        ):
            rank_profile = numeric_profile
            notes += (
                f"The rank is at least {numeric_profile.rank}: "
                "the other eigenvalues are zero within their error.",
            )
        try:
            directions, pseudo_inverse = (
                rank_profile.compute_null_space(rows),
                rank_profile.compute_pseudo_inverse(rows),
            )
        except ZeroDivisionError:
            return NotApplicable(
                Reason.PRECISION,
                f"{name} has rank {rank_profile.rank}, but its error is too large to invert it.",
            )
        return Identifiability(
            name,
            model.parameters,
            rank_profile.rank,
            tuple(model.parameters[m] for m in rank_profile.identified_indices),
            tuple(matrices.convert_to_value(vector, (size,), value_without_notes) for vector in directions),
            _compute_eigenvalues(value_without_notes, rows, rank_profile.rank),
            matrices.convert_to_value(
                [x for row in pseudo_inverse for x in row],
                (size, size) if size > 1 else (),
                value_without_notes,
            ),
            notes=notes,
        )


@lock_exact_work()
def _compute_eigenvalues(information: Value, rows: DenseMatrix[Ball], rank: int) -> tuple[Value, ...]:
    """Return the `rank` largest eigenvalues. By Weyl's inequality, the error's norm bounds their errors."""
    eigenvalues = np.linalg.eigvalsh([[float(x) for x in row] for row in rows])[::-1]
    error = (
        np.linalg.norm([[float(x.rad()) for x in row] for row in rows]) + 1e-14 * len(rows) * eigenvalues[0]
    )
    value_without_notes = replace(information, notes=())
    return tuple(
        matrices.convert_to_value([flint.arb(float(x), float(error))], (), value_without_notes)
        for x in eigenvalues[:rank]
    )
