"""Gröbner bases of polynomial ideals."""

from collections.abc import Sequence
from typing import Any, cast

import flint

from closedform.algebra.rational_function import RationalFunction

# A FLINT call cannot be interrupted, so it is limited: basis size, terms per polynomial, coefficient bits.
_BUCHBERGER_LIMITS = (24, 60, 256)


def simplify_ideal_basis(polynomials: Sequence[RationalFunction]) -> list[RationalFunction]:
    """Return a reduced Gröbner basis of `polynomials`, or `polynomials` if that exceeds the size limits."""
    field = polynomials[0].field
    if len(polynomials) < _BUCHBERGER_LIMITS[0] and all(
        len(p.num) < _BUCHBERGER_LIMITS[1] for p in polynomials
    ):
        ideal = flint.fmpz_mpoly_vec([p.num for p in polynomials], field.ring)
        # The stub omits that a call with `limits` returns a pair.
        basis, is_complete = cast("tuple[Any, bool]", ideal.buchberger_naive(limits=_BUCHBERGER_LIMITS))
        if is_complete:
            return [field.from_polynomial(p) for p in basis.autoreduction(groebner=True)]
    return list(polynomials)
