"""The Fourier transform of a real, even, bounded sequence that satisfies a linear recurrence."""

from collections.abc import Iterable
from math import gcd, prod

import flint
import sympy
from sympy import Expr, S

from closedform.algebra import univariate as poly
from closedform.algebra.factored_expressions import (
    ExpressionBuilder,
    FactoredProduct,
    assemble_power,
    assemble_sum,
    find_common_factor,
)
from closedform.algebra.generating_functions import factor_denominator
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.sympy_functions import OMEGA
from closedform.algebra.univariate import Poly


class FourierTransform:
    """The sum of a_|L| exp(-iωL) over all integers L, from `one_sided` = a_0/2 + a_1 z + a_2 z² + ...

    Each pole of `one_sided` on the unit circle must be simple, and a root of unity whose order divides one of
    `periods`.
    """

    def __init__(
        self, one_sided: RationalFunction, periods: Iterable[int], builder: ExpressionBuilder
    ) -> None:
        self._one_sided, self._builder, field = one_sided, builder, one_sided.field
        orders = sorted({order for period in periods for order in sympy.divisors(period)})
        cyclotomic = {n: [*map(field.from_integers, flint.fmpz_poly.cyclotomic(n).coeffs())] for n in orders}
        self._undamped_factors = {
            n: u for n, u in cyclotomic.items() if poly.has_common_pole(one_sided.den, poly.to_element(u).num)
        }

    def compute_peaks(self) -> list[tuple[Expr, Expr]]:
        """Return each frequency in (-π, π] that has a δ peak, with the coefficient of the δ.

        A term a λ^L contributes 2π a δ(ω - arg λ), and gives `one_sided` the residue -a z at z = 1/λ.
        """
        (num, den), delta_peaks = poly.split_fraction(self._one_sided), []
        for order, cyclotomic in self._undamped_factors.items():
            reciprocal = poly.invert_modulo(
                [self._one_sided.field.zero, *poly.differentiate(den)], cyclotomic
            )
            amplitude = poly.compute_remainder(
                poly.multiply(poly.compute_remainder(num, cyclotomic), reciprocal), cyclotomic
            )
            for root_index in range(-((order - 1) // 2), order // 2 + 1):
                if gcd(root_index, order) == 1:
                    frequency = sympy.pi * sympy.Rational(2 * root_index, order)
                    common, cosine_sum = self._sum_cosines(
                        poly.scale_by(amplitude, amplitude[0].field.from_integers(-2)), frequency
                    )
                    # Over a field with square roots, only some roots of one order need be poles.
                    if sympy.expand(cosine_sum) != 0:
                        delta_peaks.append(
                            (frequency, self._builder.build_product(common, sympy.pi, cosine_sum.doit()))
                        )
        return sorted(delta_peaks, key=lambda peak: (abs(peak[0]), -peak[0]))

    def compute_density(self) -> Expr:
        """Return the continuous part, one_sided(z) + one_sided(1/z) at z = exp(iω). Undamped poles cancel."""
        field = self._one_sided.field
        undamped = prod(map(poly.to_element, self._undamped_factors.values()), start=field.one)
        num, scale, factors = factor_denominator(self._one_sided * undamped)
        undamped_coefficients = poly.to_coefficients(undamped)
        den = poly.to_coefficients(prod((poly.to_element(f) ** n for f, n in factors), start=undamped))
        size = max(len(num), len(den))
        num, den = (part + [field.zero] * (size - len(part)) for part in (num, den))
        cross_product = poly.multiply(num, den[::-1])
        symmetric_numerator = poly.divide(
            poly.add(cross_product, cross_product[::-1]),
            poly.multiply(undamped_coefficients, undamped_coefficients[::-1]),
        )[0]
        if not symmetric_numerator:
            return S.Zero
        common, numerator = self._sum_symmetric_series(
            poly.scale_by(symmetric_numerator[size - len(undamped_coefficients) :], scale)
        )
        denominator_factors = []
        for factor, multiplicity in factors:
            content, modulus = self._sum_symmetric_series(
                poly.multiply(factor, factor[::-1])[len(factor) - 1 :]
            )
            denominator_factors.append(assemble_power(modulus, sympy.Integer(-multiplicity)))
            for _ in range(multiplicity):
                common = common.divide_by(content)
        return self._builder.build_product(common, numerator, *denominator_factors)

    def _sum_symmetric_series(self, coefficients: Poly) -> tuple[FactoredProduct, Expr]:
        """Return the sum of c_|k| exp(ikω) over all integers k, for the `coefficients` c."""
        return self._sum_cosines([coefficients[0], *(c * 2 for c in coefficients[1:])], OMEGA)

    def _sum_cosines(self, coefficients: Poly, angle: Expr) -> tuple[FactoredProduct, Expr]:
        """Return the sum of c_k cos(k `angle`), as a common factor and its cofactor."""
        builder = self._builder
        terms = {k: builder.factor_element(c) for k, c in enumerate(coefficients) if c}
        common = find_common_factor([*terms.values()])
        # Denominators are factored out too, so that the sum contains no fraction.
        min_powers = {
            f: min(x.powers.get(f, 0) for x in terms.values()) for c in terms.values() for f in c.powers
        }
        common_denominator = flint.fmpz(1)
        for term in terms.values():
            common_denominator = common_denominator.lcm((term.coefficient / common.coefficient).q)
        common = FactoredProduct(
            common.coefficient / common_denominator, {f: power for f, power in min_powers.items() if power}
        )
        return common, assemble_sum(
            builder.build_product(x.divide_by(common), sympy.cos(k * angle)) for k, x in terms.items()
        )
