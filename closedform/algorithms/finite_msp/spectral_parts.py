"""Split a myopic rate into the contributions of zero and nonzero eigenvalues (Riechers 2023, Sec. VIII E)."""

from dataclasses import replace

from sympy import S

from closedform.algebra import univariate
from closedform.algebra.generating_functions import GeneratingFunction
from closedform.algebra.linear import add_to_entry
from closedform.algebra.rational_function import RationalFunction
from closedform.algorithms.finite_msp.closed_forms import get_closed_forms
from closedform.errors import NotApplicable
from closedform.quantities.measures.measure import Measure
from closedform.quantities.metadata import Aggregation
from closedform.representations.linear import LinearRepresentation
from closedform.results.formula import Formula


def _extract_part(series: GeneratingFunction, is_ephemeral: bool) -> GeneratingFunction:
    """Return the polynomial part of `series` if `is_ephemeral`, and otherwise the remainder."""
    polynomial_part: dict[int, RationalFunction] = {}
    for fraction in series.fractions:
        for length, value in enumerate(univariate.divide(*univariate.split_fraction(fraction))[0], 1):
            add_to_entry(polynomial_part, length, value)
    if not is_ephemeral:
        return series._replace(
            delta_coefficients={length: -value for length, value in polynomial_part.items()}
        )
    for length, value in series.delta_coefficients.items():
        add_to_entry(polynomial_part, length, value)
    return GeneratingFunction(series.field, polynomial_part, ())


def derive_spectral_part(
    machine: LinearRepresentation, measure: Measure, aggregation: Aggregation
) -> Formula | NotApplicable:
    """Return the EPHEMERAL part, <start| W_0 W^(L-1) |v>, or the PERSISTENT part, <start| W^D W^L |v>."""
    if isinstance(forms := get_closed_forms(machine, measure), NotApplicable):
        return forms
    deviation, is_ephemeral = forms.sequence.deviation, aggregation is Aggregation.EPHEMERAL
    parts = {label: _extract_part(series, is_ephemeral) for label, series in deviation.items()}
    formula = forms.formula_builder.build_sequence(measure.get_name(aggregation), parts)
    if not is_ephemeral:
        formula = formula.add_named_term(S.One, forms.rate if forms.sequence.converges else forms.cesaro_mean)

    def build_conditions() -> list[object]:
        """Exclude the points where an eigenvalue is zero, because its mode becomes ephemeral there."""
        fractions = (fraction for series in deviation.values() for fraction in series.fractions)
        denominators = (univariate.split_fraction(fraction)[1] for fraction in fractions)
        probabilities = (P.value for row in forms.msp.probabilities for P in row.values())
        eigenvalue_products = [denominator[-1] / denominator[0] for denominator in denominators]
        return [
            *formula.assembled_conditions,
            *machine.domain.build_nonzero_conditions(eigenvalue_products, probabilities),
        ]

    return replace(formula, find_conditions=build_conditions)
