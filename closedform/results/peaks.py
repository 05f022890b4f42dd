"""A power spectrum: a continuous part, which is a formula in ω, and a list of delta peaks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from sympy import Expr

from closedform.algebra.sympy_functions import OMEGA
from closedform.printing import api
from closedform.results.formula import Formula
lazy from closedform.printing.equation import Equation
lazy from closedform.results.vectorization import vectorize_formula


class Peak(NamedTuple):
    """The term weight * δ(ω - frequency), with the frequency in (-π, π]."""

    frequency: Expr
    weight: Expr


def format_peak_notes(peaks: Sequence[Peak]) -> tuple[str, ...]:
    return tuple(
        f"Plus a delta peak at omega = {api.format_text(frequency)}, of weight {api.format_text(weight)}."
        for frequency, weight in peaks
    )


@dataclass(frozen=True, eq=False, repr=False)
class PowerSpectrum(Formula):
    """A `Formula` whose ``expr``, ``at`` and ``function`` give the continuous part of a power spectrum.

    Attributes
    ----------
    peaks : tuple of Peak
        The delta peaks, each as ``(frequency, weight)``.
    """

    peaks: tuple[Peak, ...] = ()

    def function(self) -> Callable[..., Any]:
        """Return a NumPy function of the parameters, the constants and then ``omega``.

        It accepts ``omega`` even if the spectrum is constant.
        """
        return vectorize_formula(self, [*self.domain.symbols.values(), OMEGA])

    def build_equation(self) -> Equation:
        peaks = tuple((OMEGA - frequency, weight) for frequency, weight in self.peaks)
        return replace(super().build_equation(), peaks=peaks)

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *(f"  # {note}" for note in self.notes)])

    __repr__ = __str__
