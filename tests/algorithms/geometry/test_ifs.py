from math import log2

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.errors import ModelError
from tests.algorithms.geometry.machines import (
    build_arrays,
    build_cantor,
    build_even,
    build_mess3,
    build_sierpinski,
    draw_dense_model,
)


def build_system(matrices):
    return IteratedFunctionSystem(build_arrays(matrices))


@given(st.integers(0, 2**32), st.integers(2, 6), st.integers(1, 4))
def test_the_jacobian_is_the_derivative_of_the_map(seed, state_count, symbol_count):
    system = build_system(draw_dense_model(seed, state_count, symbol_count))
    belief = np.random.default_rng(seed).dirichlet(np.full(state_count, 5))
    perturbations = 1e-6 * (np.eye(state_count)[:-1] - np.eye(state_count)[-1])
    finite_differences = (
        system.map(0, belief + perturbations) - system.map(0, belief - perturbations)
    ) / 2e-6
    assert system.jacobian(0, belief) == approx(finite_differences[:, :-1].T, abs=1e-6)


def test_an_orbit_follows_the_maps_with_their_probabilities():
    system = build_system(draw_dense_model(3, 3, 3))
    orbit = system.orbit(20_000, seed=1)
    for symbol in range(3):
        step_indices = np.flatnonzero(orbit.symbols[1:] == symbol)
        assert np.allclose(system.map(symbol, orbit.beliefs[step_indices]), orbit.beliefs[step_indices + 1])
        probabilities = system.probabilities(orbit.beliefs[:-1])[:, symbol]
        for mask in (probabilities > np.median(probabilities), probabilities <= np.median(probabilities)):
            assert (orbit.symbols[1:] == symbol)[mask].mean() == approx(probabilities[mask].mean(), abs=0.02)


def test_an_orbit_starts_on_the_attractor_however_slow_the_contraction():
    standard_deviation = np.std(build_system(build_cantor(1.002)).sample_orbits(1)[1][:, 0, 0])
    assert standard_deviation == approx(np.sqrt(0.002 / 2.002) / 2, rel=0.5)


@pytest.mark.parametrize("level", [1, 2, 4])
def test_the_sierpinski_triangle_gains_log_three_bits_with_each_halving(level):
    cells = build_system(build_sierpinski()).coarse_grain(2.0**-level, steps=2**15)
    assert len(cells.weights) == 3**level
    assert cells.entropy == approx(level * log2(3), abs=4 * cells.entropy_error + 1e-4)


def test_coarse_graining_gives_a_chain_with_the_cells_weights():
    cells = build_system(build_mess3(0.6, 0.1)).coarse_grain(0.1, steps=2**15)
    transitions = cells.matrices.sum(axis=0)
    assert transitions.sum(axis=1) == approx(1) and cells.weights @ transitions == approx(cells.weights)
    assert cells.weights @ cells.beliefs == approx(1 / 3, abs=0.02)


def test_coarse_graining_recovers_a_finite_machine():
    cells = build_system(build_even(0.4)).coarse_grain(0.01, steps=2**16)
    order = np.argsort(-cells.beliefs[:, 0])
    assert cells.matrices[:, order][:, :, order] == approx(build_even(0.4), abs=0.01)


def test_invalid_belief_or_impossible_symbol_raises_model_error():
    with pytest.raises(ModelError, match="2 probabilities"):
        build_system(build_even(0.4)).probabilities([0.5, 0.6])
    with pytest.raises(ModelError, match="probability 0"):
        build_system(build_even(0.4)).map(0, [0, 1])
