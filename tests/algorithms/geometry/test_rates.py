from math import log2
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

from closedform.algorithms.geometry import simd_orbits
from closedform.algorithms.geometry.batch_orbits import estimate_batch
from closedform.algorithms.geometry.generic_orbits import LinearAction
from closedform.algorithms.geometry.ifs import IteratedFunctionSystem
from closedform.algorithms.geometry.rates import compute_lyapunov_dimension, estimate_orbit_rates
from tests.algorithms.geometry.machines import (
    build_arrays,
    build_baker,
    build_mess3,
    draw_dense_model,
    normalize_rows,
)

seeds = st.integers(0, 2**32)
SIMD_SIZES = [(2, 2), (3, 3), (4, 4), (5, 2), (2, 11)]


def estimate_rates(matrices, steps, use_generic_kernel=False):
    chain = IteratedFunctionSystem(build_arrays(matrices)).chain
    action = LinearAction(matrices, matrices, np.ones(matrices.shape[1])) if use_generic_kernel else None
    values, errors = estimate_orbit_rates(chain, steps, 0, np.array([0]), action).estimates
    return values[0], errors[0]


@given(seeds, st.sampled_from(SIMD_SIZES))
def test_simd_and_generic_kernels_agree_on_the_same_orbits(seed, size):
    matrices = draw_dense_model(seed, *size)
    assert simd_orbits.supports_points(matrices[None])[0]
    with patch(
        "closedform.algorithms.geometry.rates._compute_rare_error_tolerances", return_value=np.array([np.inf])
    ):
        (simd_values, errors), (generic_values, _) = (
            estimate_rates(matrices, 2**14),
            estimate_rates(matrices, 2**14, use_generic_kernel=True),
        )
    assert simd_values[1:] == approx(generic_values[1:], abs=1e-3)
    assert abs(simd_values[0] - generic_values[0]) < 4 * errors[0]


@given(seeds, st.sampled_from([*SIMD_SIZES, (7, 2)]))
def test_the_exponents_sum_to_the_determinant_identity(seed, size):
    matrices = draw_dense_model(seed, *size)
    values, errors = estimate_rates(matrices, 2**14)
    stationary = np.linalg.matrix_power(matrices.sum(axis=0), 4096)[0]
    mean_log_determinant = (matrices.sum(axis=2) @ stationary) @ np.log2(abs(np.linalg.det(matrices)))
    assert abs(values[1:].sum() - size[0] * values[0] - mean_log_determinant) < 5 * (
        errors[1:].sum() + size[0] * errors[0]
    )


def test_the_exponents_are_those_of_the_pulled_back_jacobians():
    system = IteratedFunctionSystem(build_arrays(draw_dense_model(1, 4, 4)))
    orbit, frame, log_expansions = system.orbit(3000), np.eye(3), []
    for belief, symbol in zip(orbit.beliefs, orbit.symbols[1:], strict=False):
        frame, triangular = np.linalg.qr(system.jacobian(symbol, belief) @ frame)
        log_expansions.append(np.log2(abs(triangular.diagonal())))
    assert estimate_rates(system.matrices, 2**18)[0][1:] == approx(np.mean(log_expansions, axis=0), abs=0.08)


@given(seeds, st.integers(2, 12), st.data())
def test_numerical_rank_deficiency_gives_minus_infinity(seed, state_count, data):
    rank, generator = data.draw(st.integers(1, state_count)), np.random.default_rng(seed)
    matrices = draw_dense_model(seed, state_count, 2)
    matrices[0] = 1e-9 * generator.random((state_count, rank)) @ generator.random((rank, state_count))
    values, errors = estimate_rates(normalize_rows(matrices), 2**9)
    assert np.isfinite(values[:rank]).all() and (values[rank:] == -np.inf).all() and np.isfinite(errors).all()


def test_a_large_invertible_model_has_finite_exponents():
    assert np.isfinite(estimate_rates(draw_dense_model(0, 40, 2), 2**9)[0]).all()


def test_small_entries_beside_zeros_do_not_make_a_matrix_singular():
    chain = 1e-9 * np.eye(4) + np.eye(4, k=1)
    assert np.isfinite(estimate_rates(normalize_rows(np.array([chain, chain.T])), 2**9)[0]).all()


def test_word_may_have_lower_rank_than_every_symbol():
    first = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0]]) / 7
    second = np.array([[1, 2, 3], [1, 2, 3], [5, 1, 1]]) / 11
    matrices = normalize_rows(np.array([first, second, draw_dense_model(0, 3, 1)[0]]))
    assert [np.linalg.matrix_rank(T) for T in (*matrices[:2], matrices[0] @ matrices[1])] == [2, 2, 1]
    assert (estimate_rates(matrices, 2**9)[0][1:] == -np.inf).all()


@pytest.mark.parametrize("s", [1e3, 1e30, 1e200])
def test_strong_contraction_is_neither_underflow_nor_singularity(s):
    assert estimate_rates(build_baker(0.5, s, s), 2**12)[0] == approx([1, -log2(s)], rel=1e-9)


@given(st.floats(0.02, 0.98), st.floats(0.002, 0.32))
@example(0.1, 0.005)
@example(0.625, 0.0625)  # the dimension is just below its maximum
def test_errors_are_calibrated(alpha, x):
    quantities = ["h", "lyapunov", "d_lyapunov"]
    expected = estimate_batch(build_mess3(alpha, x)[None], quantities, steps=2**22, seed=1)
    runs = estimate_batch(np.tile(build_mess3(alpha, x), (200, 1, 1, 1)), quantities)
    for name, (values, errors) in runs.items():
        deviations = abs(values - expected[name][0])
        assert (deviations <= 3 * np.hypot(errors, expected[name][1])).mean() > 0.93
        # A dimension clamped to 2 deviates less than its error, which must also cover lower values.
        is_clamped = name == "d_lyapunov" and (values == 2).any()
        assert is_clamped or errors.mean() < 2 * deviations.mean() + 5e-3


def test_a_rare_state_contributes_to_the_entropy_rate():
    exit_probability, return_probability = 1e-6, 0.1
    matrices = np.array(
        [
            [[1 - exit_probability, 0], [return_probability, 0]],
            [[0, exit_probability], [0, 1 - return_probability]],
        ]
    )
    rows = matrices.sum(axis=0)
    expected = (
        np.array([return_probability, exit_probability])
        / (return_probability + exit_probability)
        @ -(rows * np.log2(rows)).sum(axis=1)
    )
    (h,), (error,) = estimate_batch(matrices[None], ["h"])["h"]
    assert abs(h - expected) < 4 * error < 0.02 * expected


@pytest.mark.parametrize(
    ("rates", "dimension"),
    [([1, -2, -3], 0.5), ([1.5, -1, -2], 1.25), ([4, -1, -2], 2), ([2, -1, -np.inf], 1), ([0, -1, -2], 0)],
)
def test_the_lyapunov_dimension_stops_at_the_first_negative_sum(rates, dimension):
    assert compute_lyapunov_dimension(np.array([rates], float)) == dimension


@pytest.mark.parametrize("difference", [1e-6, 1e-4, 1e-3, 1e-2, 1e-1])
def test_errors_cover_exponents_too_close_for_frame_alignment(difference):
    contraction = np.diag([0.5, 0.5 * 2**-difference, 0])
    # Both maps are affine, and shrink the first two entries by the same two factors.
    maps = np.array([contraction + (1 - contraction.sum(axis=1))[:, None] * [0, 0, 1]] * 2)
    maps[1] += [0.2, 0.2, -0.4]
    (values,), (errors,) = estimate_batch(maps[None] / 2, ["lyapunov"])["lyapunov"]
    assert (abs(values - [-1, -1 - difference]) < 3 * errors).all() and errors.max() < 3e-3
