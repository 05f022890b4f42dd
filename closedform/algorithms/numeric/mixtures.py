"""The parts of a mixture: the model, conditioned on the process that it eventually generates."""

from dataclasses import replace

import numpy as np

from closedform.algorithms.numeric.closed_classes import (
    ClosedClass,
    find_reachable_states,
    restrict_to_states,
)
from closedform.algorithms.numeric.filtering import compute_reciprocal
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.representations.dense import DenseRepresentation, FloatArray


def remove_unreachable_states(arrays: DenseRepresentation) -> DenseRepresentation:
    """Return `arrays` without the states that are unreachable from the start."""
    return restrict_to_states(arrays, np.array(find_reachable_states(arrays)))


def restrict_to_phase(arrays: DenseRepresentation, closed_class: ClosedClass) -> DenseRepresentation:
    """Return `closed_class` as a model that starts in phase 0. All phases have the same mean entropy rate."""
    class_arrays = closed_class.extract_submodel(arrays)
    factor = closed_class.period * (closed_class.phase == 0)
    return replace(
        class_arrays,
        initial_vector=class_arrays.initial_vector * factor,
        initial_gradients=class_arrays.initial_gradients * factor,
        is_stationary=closed_class.period == 1,
        has_periodic_start=True,
    )


def condition_on_group(chain: ChainAnalysis, group: list[ClosedClass]) -> DenseRepresentation:
    """Return Doob's h-transform: the model, conditioned on absorption into a component in `group`.

    Each edge is weighted by the absorption probability from its target. That probability depends on the
    time modulo the period, so each transient state has one copy per phase. The recurrent states follow,
    once each.
    """
    arrays, D, size = chain.arrays, chain.period, len(chain.T)
    u, du = _compute_absorption_probabilities(chain, group)
    recurrent = np.concatenate([each.states for each in chain.classes])
    transient = np.setdiff1d(np.arange(size), recurrent)
    original_states = np.concatenate([np.tile(transient, D), recurrent])
    indices = np.empty((D, size), dtype=np.intp)  # [time, state]
    indices[:, transient] = np.arange(D * len(transient)).reshape(D, -1)
    indices[:, recurrent] = D * len(transient) + np.arange(len(recurrent))

    matrices = np.zeros((len(arrays.matrices), len(original_states), len(original_states)))
    gradients = np.zeros((len(arrays.gradients), *matrices.shape))
    for time in range(D):
        next_time = (time + 1) % D
        T, dT = arrays.matrices[:, transient], arrays.gradients[:, :, transient]
        derivatives = dT * u[next_time] + T * du[next_time][:, None, None]
        scale = compute_reciprocal(u[time, transient])[:, None]
        edges = T * u[next_time] * scale
        rows = indices[time, transient, None]
        matrices[:, rows, indices[next_time]] = edges
        gradients[:, :, rows, indices[next_time]] = (
            derivatives - edges * du[time][:, None, transient, None]
        ) * scale
    rows = indices[0, recurrent]
    matrices[:, rows[:, None], rows] = arrays.matrices[:, recurrent[:, None], recurrent]
    gradients[:, :, rows[:, None], rows] = arrays.gradients[:, :, recurrent[:, None], recurrent]

    start, start_gradients = np.zeros(len(original_states)), np.zeros((len(gradients), len(original_states)))
    start[indices[0]] = arrays.initial_vector * u[0]
    start_gradients[:, indices[0]] = arrays.initial_gradients * u[0] + arrays.initial_vector * du[0]
    weight = start.sum()
    start_gradients -= np.outer(start_gradients.sum(axis=1), start / weight)
    # Only recurrent states are looked up in the machine, and the transform leaves their edges as they are.
    source = chain.machine, chain.machine_states[original_states], chain.has_periodic_start
    return remove_unreachable_states(
        DenseRepresentation(matrices, gradients, start / weight, start_gradients / weight, False, *source)
    )


def _compute_absorption_probabilities(
    chain: ChainAnalysis, group: list[ClosedClass]
) -> tuple[FloatArray, FloatArray]:
    """Return the probability [time, state] of absorption into `group`, and its gradient."""
    u = np.tile(np.sum([c.absorption for c in group], axis=0), (chain.period, 1))
    du = np.tile(np.sum([c.absorption_gradients for c in group], axis=0), (chain.period, 1, 1))
    for time in range(chain.period - 1, 0, -1):
        next_time = (time + 1) % chain.period
        u[time], du[time] = chain.T @ u[next_time], chain.dT @ u[next_time] + du[next_time] @ chain.T.T
    return u, du
