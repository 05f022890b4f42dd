"""Batch estimation for sweeps: many points of one model, on one thread and without the GIL."""

from collections.abc import Sequence

import numpy as np

from closedform.algorithms.geometry import cover
from closedform.algorithms.geometry.random_streams import Integers
from closedform.algorithms.geometry.rates import (
    MAX_RELAXATION_TIME,
    BoolArray,
    ChainBatch,
    check_steps,
    estimate_orbit_rates,
)
from closedform.errors import ModelError, format_suggestion
from closedform.representations.dense import FloatArray

QUANTITIES = ("h", "lyapunov", "d_lyapunov", "area", "overlap")
_MAX_CHUNK_SIZE = 1024
_HULL_COUNT = 4

Estimates = dict[str, tuple[FloatArray, FloatArray]]


def estimate_batch(
    matrices: FloatArray,
    quantities: Sequence[str],
    *,
    steps: int = 10_000,
    seed: int = 0,
    first_index: int = 0,
) -> Estimates:
    """Return values and standard errors for each point of `matrices`, [point, symbol, from, to].

    A point's results depend only on its matrices, `steps`, `seed`, and its index, counted from `first_index`.
    Value and error are NaN if the matrices are not a valid model, the chain has several closed classes or
    mixes too slowly, or the quantity requires contracting maps and these do not contract.
    `estimates.estimate_quantity` reports the cause. `overlap` is also NaN if the attractor is a single point
    up to rounding, which floating point cannot confirm.
    """
    matrices, steps = np.ascontiguousarray(matrices, dtype=float), check_steps(steps)
    _check_arguments(matrices, quantities)
    point_count, _, state_count, _ = matrices.shape
    shapes = {
        name: (point_count, state_count - 1) if name == "lyapunov" else (point_count,) for name in quantities
    }
    results = {name: (np.full(shape, np.nan), np.full(shape, np.nan)) for name, shape in shapes.items()}
    chunk_size = max(min(_MAX_CHUNK_SIZE, 2**18 // state_count**3), 1)
    for offset in range(0, point_count, chunk_size):
        chains, indices = _select_ergodic_points(matrices[offset : offset + chunk_size], steps)
        if len(indices):
            estimates = _estimate_chunk(chains, quantities, steps, seed, first_index + offset + indices)
            for name, (values, errors) in results.items():
                values[offset + indices], errors[offset + indices] = estimates[name]
    return results


def _check_arguments(matrices: FloatArray, quantities: Sequence[str]) -> None:
    if matrices.ndim != 4 or matrices.shape[2] != matrices.shape[3] or 0 in matrices.shape[1:]:
        raise ModelError(f"matrices must have axes [point, symbol, from, to]; got shape {matrices.shape}.")
    for name in quantities:
        if name not in QUANTITIES:
            raise ModelError(
                f"Quantity {name} is not one of {', '.join(QUANTITIES)}.{format_suggestion(name, QUANTITIES)}"
            )
        if name in ("area", "overlap"):
            cover.check_size(*matrices.shape[1:3])


def _select_ergodic_points(matrices: FloatArray, steps: int) -> tuple[ChainBatch, Integers]:
    """Return the valid, ergodic chains that mix quickly enough to sample, and their indices."""
    recurrent = _find_recurrent_states(matrices)
    indices = np.flatnonzero(_is_valid_model(matrices) & recurrent.any(axis=1))
    chains = ChainBatch.from_matrices(matrices[indices], recurrent[indices])
    mixes_quickly = chains.relaxation_time <= min(MAX_RELAXATION_TIME, max(10 * steps, 10_000))
    return chains[mixes_quickly], indices[mixes_quickly]


def has_multiple_closed_classes(matrices: FloatArray) -> BoolArray:
    """Return a mask of the points that are valid models with several closed classes."""
    return np.asarray(_is_valid_model(matrices) & ~_find_recurrent_states(matrices).any(axis=1))


def _is_valid_model(matrices: FloatArray) -> BoolArray:
    with np.errstate(invalid="ignore"):
        is_stochastic = (abs(np.einsum("pxij->pi", matrices) - 1) < 1e-9).all(axis=1)
    return np.asarray((matrices >= 0).all(axis=(1, 2, 3)) & is_stochastic)


def _find_recurrent_states(matrices: FloatArray) -> BoolArray:
    """Return a mask, [point, state], of the closed class; all false if that class is not unique."""
    edges = np.einsum("pxij->pij", matrices) > 0
    is_reachable = edges | np.eye(edges.shape[1], dtype=bool)
    for _ in range(0 if is_reachable.all() else edges.shape[1].bit_length()):
        is_reachable = is_reachable @ is_reachable
    return np.asarray(is_reachable.all(axis=1))


def _estimate_chunk(
    chains: ChainBatch, quantities: Sequence[str], steps: int, seed: int, indices: Integers
) -> Estimates:
    estimates: Estimates = {}
    if {"h", "lyapunov", "d_lyapunov"} & set(quantities):
        rates = estimate_orbit_rates(chains, steps, seed, indices)
        values, errors = rates.estimates
        estimates |= {"h": (values[:, 0], errors[:, 0]), "lyapunov": (values[:, 1:], errors[:, 1:])}
        estimates["d_lyapunov"] = rates.dimension
    if {"area", "overlap"} & set(quantities):
        values, errors = cover.estimate_cover(chains, seed, indices, _HULL_COUNT)
        is_point = cover.has_common_fixed_point(chains)
        values[is_point, 1] = errors[is_point, 1] = np.nan
        estimates |= {"area": (values[:, 0], errors[:, 0]), "overlap": (values[:, 1], errors[:, 1])}
    return estimates
