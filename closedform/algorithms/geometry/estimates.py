"""The geometric quantities of a model at one point."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import gt
from typing import Literal

import numpy as np

from closedform.algorithms.geometry import cover
from closedform.algorithms.geometry.attractor import (
    Attractor,
    Effort,
    EntropyRateEstimator,
    not_contracting,
    pooled_rates,
)
from closedform.algorithms.geometry.exact_ranks import ExactSpace
from closedform.algorithms.geometry.generic_orbits import Action, is_invertible
from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.algorithms.geometry.random_streams import ORBITS, check_seed
from closedform.algorithms.geometry.rates import check_steps
from closedform.algorithms.geometry.separation import Separation, find_repeated_map_length, separation
from closedform.algorithms.numeric.closed_classes import closed_classes
from closedform.errors import NotApplicable
from closedform.representations.dense import Arrays
from closedform.results.value import Method, Value


def measure(
    arrays: Arrays,
    quantity: str,
    estimate_entropy_rate: EntropyRateEstimator,
    *,
    steps: int | None = None,
    seed: int = 0,
    digits: int | None = None,
) -> Value | NotApplicable:
    """A geometric quantity. `steps` is shared among independent orbits, whose scatter gives the error.

    Without `steps`, orbits are lengthened, up to a point, to bring the exponents' errors under 10**-digits.
    """
    effort = Effort(None if steps is None else check_steps(steps), check_seed(seed), digits)
    estimators: dict[str, Callable[[], Value | NotApplicable]] = {
        "lyapunov": lambda: _lyapunov(arrays, effort),
        "d_lyapunov": lambda: _d_lyapunov(arrays, effort),
        "d_information": lambda: _create_attractor(arrays, effort).information_dimension(),
        "d_box": lambda: _create_attractor(arrays, effort).box_dimension(),
        "d_mu": lambda: _d_mu(arrays, effort),
        "ambiguity_rate": lambda: _create_attractor(arrays, effort).ambiguity_rate(estimate_entropy_rate),
        "area": lambda: _cover(arrays, effort, "area"),
        "overlap": lambda: _cover(arrays, effort, "overlap"),
    }
    if isinstance(result := estimators[quantity](), NotApplicable):
        return result
    if digits is not None and result.error > 10.0 ** -min(digits, 300):
        note = f"Sampling did not reach {digits} digits; the error shows what it did reach."
        return replace(result, notes=(*result.notes, note))
    return result


def _lyapunov(arrays: Arrays, effort: Effort) -> Value:
    rates = pooled_rates(IteratedFunctionSystem(arrays).chain, effort)
    values, errors = (row[0, 1:] for row in rates.estimates)
    notes = []
    if not rates.contracting[0]:
        notes.append("The maps do not contract, or too slowly to measure: the first exponent may be 0.")
    if np.isinf(values).any():
        notes.append("An exponent of -inf belongs to a direction that some word collapses, up to rounding.")
    return Value(values, errors, "estimated", tuple(notes))


def _d_lyapunov(arrays: Arrays, effort: Effort) -> Value:
    rates = pooled_rates(IteratedFunctionSystem(arrays).chain, effort)
    if not rates.contracting[0]:
        raise not_contracting("d_lyapunov")
    (value,), (error,) = rates.dimension
    return Value(float(value), float(error), "estimated")


def _cover(arrays: Arrays, effort: Effort, quantity: str) -> Value:
    cover.check_size(*arrays.matrices.shape[:2])
    chain = IteratedFunctionSystem(arrays).chain
    ((area, overlap),), (errors,) = cover.cover_estimates(chain, effort.seed, np.zeros(1, np.int64), ORBITS)
    if np.isnan(area):
        raise not_contracting(quantity)
    notes = [f"Of the cover made from the hull of {cover.HULL_POINTS:,} mixed states, not of the attractor."]
    if area == 0:
        notes.append("The cover has no area. Its overlap is 1 if all maps share one fixed point, and else 0.")
    value, error = (area, errors[0]) if quantity == "area" else (overlap, errors[1])
    return Value(float(value), float(error), "estimated", tuple(notes))


def _create_attractor(arrays: Arrays, effort: Effort) -> Attractor:
    return Attractor(IteratedFunctionSystem(arrays).closed_class.alone(arrays), False, effort)


def _d_mu(arrays: Arrays, effort: Effort) -> Value:
    """The information dimension of a mixture is the weighted mean of those of its parts."""
    classes = closed_classes(arrays)
    parts = [Attractor(closed.alone(arrays), True, effort).complexity_dimension() for closed in classes]
    if len(parts) == 1:
        return parts[0]
    weights = np.array([closed.weight for closed in classes])
    methods: list[Method] = ["estimated", "upper bound"]
    notes = [f"The process is not ergodic; this is the weighted mean over its {len(parts)} closed classes."]
    return Value(
        float(weights @ [part.value for part in parts]),
        float(weights @ [part.error for part in parts]),
        max((part.method for part in parts), key=methods.index),
        tuple(dict.fromkeys(notes + [note for part in parts for note in part.notes])),
    )


@dataclass(frozen=True)
class OpenSetCondition:
    status: Literal["holds", "fails", "unknown"]
    reason: str

    def __str__(self) -> str:
        return f"{self.status}. {self.reason}"


def open_set_condition(arrays: Arrays, exact_space: ExactSpace | None = None) -> OpenSetCondition:
    """Whether some open set holds its images under all maps, and they are disjoint (Definition 6).

    The maps are those of the closed class, and the answer is good up to the rounding of their matrices.
    With `exact_space`, the simplex of that class, no answer depends on an equality between floats.
    """
    recurrent = IteratedFunctionSystem(arrays).closed_class.alone(arrays)
    matrices = recurrent.matrices
    invertible = is_invertible(Action(matrices, matrices, recurrent.start))
    found = separation(matrices, np.eye(matrices.shape[1]))
    if found is Separation.APART:
        return OpenSetCondition("holds", "The maps send a convex polytope to disjoint parts of itself.")
    if found is Separation.TOUCHING and invertible:
        if exact_space:
            return OpenSetCondition(
                "unknown", "The images of a convex polytope touch or overlap by less than the rounding error."
            )
        return OpenSetCondition(
            "holds", "The maps send a convex polytope to parts of itself that only touch."
        )
    length = find_repeated_map_length(matrices)
    if (
        length
        and (invertible or matrices.sum(axis=2).all())
        and (not exact_space or gt(*exact_space.count_maps(length)))
    ):
        return OpenSetCondition("fails", "Two words of the same length give the same map.")
    if invertible:
        rates = pooled_rates(IteratedFunctionSystem(recurrent).chain, Effort(2**20, 0, None))
        values, errors = (row[0] for row in rates.estimates)
        if values.sum() > 5 * errors.sum():
            return OpenSetCondition(
                "fails",
                f"The images' total volume grows by {values.sum():.3g} bits a symbol, the sum of h and the "
                "exponents, so they cannot stay disjoint.",
            )
    return OpenSetCondition(
        "unknown", "No convex set was found whose images are disjoint, but a set of another shape may exist."
    )
