"""`ifs`: a model at one parameter point, as an iterated function system."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from sympy import Symbol

from closedform.algebra.linear import Span, sum_nonempty
from closedform.algorithms.geometry import exact_ranks
from closedform.algorithms.geometry.estimates import OpenSetCondition, evaluate_open_set_condition
from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.algorithms.geometry.similarity import find_similarities
from closedform.engine.arguments import ModelLike, parse_complete_point, resolve_model
from closedform.errors import ModelError, NotApplicable, format_suggestion
from closedform.limits import apply_timeout
from closedform.quantities.request import FORMULA_KINDS, Request
from closedform.quantities.table import find_quantity
from closedform.representations.dense import DenseRepresentation, FloatArray
from closedform.representations.linear import LinearRepresentation
from closedform.results.formula import Formula


@dataclass(frozen=True, eq=False, repr=False)
class Minimality:
    """The exact test of whether the mixed states are causal states.

    They are if the vectors ``T(w)|1>`` span every dimension (Jurgens and Crutchfield 2021, Appendix B).

    Attributes
    ----------
    future_basis : numpy.ndarray
        An orthonormal basis of that span, with shape (states, rank).
    one_symbol : bool
        The result of the paper's test, which uses only the next symbol. It is sufficient for minimality, but
        not necessary.
    """

    future_basis: FloatArray
    one_symbol: bool

    @property
    def rank(self) -> int:
        """The dimension of the span of the vectors ``T(w)|1>``."""
        return int(self.future_basis.shape[1])

    @property
    def minimal(self) -> bool:
        """Whether ``rank`` equals the number of hidden states."""
        return self.rank == len(self.future_basis)

    def project(self, beliefs: FloatArray) -> FloatArray:
        """Project ``beliefs`` onto the predictive subspace.

        Parameters
        ----------
        beliefs : numpy.ndarray
            Distributions over the hidden states, along the last axis.

        Returns
        -------
        numpy.ndarray
            ``rank`` coordinates for each belief. Two beliefs have equal coordinates if and only if they
            predict the same future.
        """
        return beliefs @ self.future_basis

    def __repr__(self) -> str:
        status = "minimal" if self.minimal else "not minimal"
        return f"{status}: the futures span {self.rank} of {len(self.future_basis)} dimensions"


@dataclass(frozen=True, eq=False, repr=False)
class MixedStateMaps(IteratedFunctionSystem):
    """The iterated function system of a model at one parameter point, as returned by ``ifs``.

    Specify a symbol by its name, as a string, or by its index in ``alphabet``. A belief has one entry for
    each of ``states``; beliefs may be stacked along any leading axes.
    """

    _machine: LinearRepresentation

    @property
    def alphabet(self) -> tuple[str, ...]:
        """The names of the symbols, in index order."""
        return self._machine.alphabet

    @property
    def states(self) -> tuple[str, ...]:
        """The names of the hidden states, in the order of a belief's entries."""
        return self._machine.states

    def _get_symbol_index(self, symbol: Any) -> int:
        if symbol in self.alphabet:
            return self.alphabet.index(symbol)
        if isinstance(symbol, int | np.integer) and 0 <= symbol < len(self.alphabet):
            return int(symbol)
        raise ModelError(
            f"Unknown symbol {symbol!r}; the alphabet is {list(self.alphabet)}."
            f"{format_suggestion(str(symbol), self.alphabet)}"
        )

    @cached_property
    def open_set_condition(self) -> OpenSetCondition:
        """The result of testing the open set condition (Jurgens and Crutchfield 2021, Definition 6).

        The test is exact for similarities whose images of the open simplex are disjoint, and numerical
        otherwise.
        """
        component, *other_components = exact_ranks.find_ergodic_components(self._machine)
        with apply_timeout():
            if (
                not other_components
                and not isinstance(maps := find_similarities(component), NotApplicable)
                and maps.separation_conditions is not None
            ):
                return OpenSetCondition("holds", "The images of the open simplex are disjoint.")
        with apply_timeout():
            result = evaluate_open_set_condition(self.arrays, exact_ranks.build_simplex_space(component))
        rounding_note = "" if result.status == "unknown" else " This was found in floating point."
        return OpenSetCondition(result.status, result.reason + rounding_note)

    @cached_property
    def minimality(self) -> Minimality:
        """The result of the exact test of whether the mixed states are causal states."""
        machine, emissions = self._machine, Span()
        with apply_timeout():
            basis = exact_ranks.compute_exact_future_basis(machine)
            rows = (machine.compute_successors({state: machine.one}) for state in range(len(self.states)))
            passes_one_symbol_test = all(
                emissions.add_vector({x: sum_nonempty(successor.values()) for x, successor in row.items()})
                for row in rows
            )
            # In echelon form the vectors stay independent when they are rounded.
            echelon = Span()
            columns = np.zeros((len(self.states), len(basis)))
            for vector in basis:
                echelon.add_vector(vector)
        for column, vector in zip(columns.T, echelon.rows.values(), strict=True):
            column[list(vector)] = [machine.convert_to_floats(x)[0] for x in vector.values()]
        return Minimality(np.linalg.qr(columns).Q, passes_one_symbol_test)

    def __repr__(self) -> str:
        return f"<{len(self.alphabet)} maps on the simplex of {len(self.states)} states>"


def ifs(model: ModelLike, at: Mapping[str, object] | Mapping[Symbol, object] | None = None) -> MixedStateMaps:
    """Return the maps and probabilities that update the mixed states of ``model`` at one point.

    Parameters
    ----------
    model : Model, str or path-like
        A model, the name of a catalog model, or the path of a model file.
    at : mapping, optional
        A value for every parameter. The point may be in the domain or on its boundary.

    Returns
    -------
    MixedStateMaps
        The iterated function system, with its orbits, coarse-grainings, minimality and open set condition.

    Raises
    ------
    ModelError
        If the model is invalid, or ``at`` omits a parameter or is outside the closure of the domain.

    Examples
    --------
    >>> system = cf.ifs("cantor", {"s": 4})
    >>> system.probabilities([1, 0]), system.map("1", [1, 0])
    (array([0.5, 0.5]), array([0.25, 0.75]))
    >>> system.open_set_condition.status, system.minimality.rank
    ('holds', 1)
    """
    model, quantity = resolve_model(model), find_quantity("d_mu")
    point = parse_complete_point(model, replace(quantity, name="ifs"), {} if at is None else at)
    machine = Request(Formula, FORMULA_KINDS, model, quantity, point).machine
    return MixedStateMaps(DenseRepresentation.from_machine(machine), machine)
