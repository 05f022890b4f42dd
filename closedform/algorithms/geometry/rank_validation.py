"""Validation of floating-point estimates against exact ranks, where rounding could change a rank."""

from dataclasses import replace

import numpy as np

from closedform.algorithms.geometry import cover, exact_ranks
from closedform.algorithms.geometry.generic_orbits import LinearAction, is_invertible
from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.algorithms.geometry.predictive_subspace import compute_mixed_state_space
from closedform.algorithms.geometry.rates import estimate_rank, estimate_structural_rank
from closedform.algorithms.geometry.separation import merge_equal_maps
from closedform.errors import TooLarge
from closedform.limits import apply_timeout
from closedform.representations.dense import DenseRepresentation
from closedform.representations.linear import LinearRepresentation
from closedform.results.value import Value

_NEAR_DEGENERACY_MESSAGE = (
    "This point is within rounding error of one where {}, but is not equal to it. Specify a fraction "
    'exactly, such as "1/3".'
)


def validate_estimate(machine: LinearRepresentation, quantity: str, result: Value) -> Value:
    """Return `result`, corrected where its ranks differ from those of the exact `machine`."""
    if quantity in ("area", "open_set_condition"):
        return result
    with apply_timeout():
        if quantity == "overlap":
            _check_common_fixed_point(machine)
            return result
        if quantity in ("lyapunov", "d_lyapunov"):
            return _validate_simplex_estimate(machine, quantity, result)
        spaces = [
            exact_ranks.build_mixed_state_space(component, quantity == "d_mu")
            for component in exact_ranks.find_ergodic_components(machine)
        ]
        if any(_underestimates_space(exact_space, quantity == "d_mu") for exact_space in spaces):
            note = _NEAR_DEGENERACY_MESSAGE.format("the mixed states lose a dimension")
        elif quantity != "d_box" and any(
            _merges_distinct_maps(exact_space, quantity == "d_mu") for exact_space in spaces
        ):
            note = _NEAR_DEGENERACY_MESSAGE.format("two symbols have the same map")
        else:
            return result
        if quantity != "d_mu":
            raise TooLarge(f"Floating point cannot resolve {quantity} at this point. {note}")
        bound = float(max(exact_space.rank for exact_space in spaces) - 1)
        return Value(bound, 0, "upper bound", ("This is the dimension of the space.", note))


def _check_common_fixed_point(machine: LinearRepresentation) -> None:
    """The overlap is a ratio of areas, so it is discontinuous where the attractor becomes one point."""
    (is_point,) = cover.has_common_fixed_point(
        IteratedFunctionSystem(DenseRepresentation.from_machine(machine)).chain
    )
    if (
        is_point
        and exact_ranks.build_mixed_state_space(exact_ranks.find_ergodic_components(machine)[0], False).rank
        > 1
    ):
        raise TooLarge(
            f"Floating point cannot resolve overlap at this point. "
            f"{_NEAR_DEGENERACY_MESSAGE.format('there is one mixed state')}"
        )


def _underestimates_rank(
    exact_space: exact_ranks.ExactSpace, arrays: DenseRepresentation, action: LinearAction | None
) -> bool:
    """Return whether a word's floating-point rank is below both the exact and the structural minimum."""
    chain = IteratedFunctionSystem(arrays).chain
    rank = estimate_rank(chain, action)
    return rank < exact_space.minimum_rank and rank < estimate_structural_rank(chain)


def _merges_distinct_maps(exact_space: exact_ranks.ExactSpace, is_predictive: bool) -> bool:
    arrays = DenseRepresentation.from_machine(exact_space.machine)
    action = compute_mixed_state_space(arrays.matrices, arrays.initial_vector, is_predictive).action
    action = action or LinearAction(arrays.matrices, arrays.matrices, arrays.initial_vector)
    map_count = len(merge_equal_maps(arrays.matrices, action.matrices, action.error_scales))
    return (
        map_count < int(arrays.matrices.any(axis=(1, 2)).sum()) and map_count < exact_space.count_maps(1)[1]
    )


def _validate_simplex_estimate(machine: LinearRepresentation, quantity: str, result: Value) -> Value:
    simplex, arrays = exact_ranks.build_simplex_space(machine), DenseRepresentation.from_machine(machine)
    if is_invertible(LinearAction(arrays.matrices, arrays.matrices, arrays.initial_vector)):
        return result
    if _underestimates_rank(simplex, arrays, None):
        raise TooLarge(
            f"Floating point cannot resolve {quantity} at this point. "
            f"{_NEAR_DEGENERACY_MESSAGE.format('a map is singular')}"
        )
    if quantity == "d_lyapunov":
        return (
            result
            if result.value <= simplex.minimum_rank - 1
            else Value(simplex.minimum_rank - 1.0, 0.0, "estimated")
        )
    # The orbits may never sample the rank-reducing word.
    is_collapsed = np.arange(1, simplex.rank) >= simplex.minimum_rank
    return replace(
        result,
        value=np.where(is_collapsed, -np.inf, result.value),
        errors=np.where(is_collapsed, 0, result.errors),
    )


def _underestimates_space(exact_space: exact_ranks.ExactSpace, is_predictive: bool) -> bool:
    """Return whether floating point underestimates the dimension of the space or the rank of a word."""
    arrays = DenseRepresentation.from_machine(exact_space.machine)
    float_space = compute_mixed_state_space(arrays.matrices, arrays.initial_vector, is_predictive)
    if float_space.dimension + 1 != exact_space.rank:
        return float_space.dimension + 1 < exact_space.rank
    action = float_space.action or LinearAction(arrays.matrices, arrays.matrices, arrays.initial_vector)
    if is_invertible(action):
        return False
    return not exact_space.minimum_rank_word or _underestimates_rank(exact_space, arrays, float_space.action)
