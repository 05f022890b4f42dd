from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from closedform.algorithms.geometry import simd_orbits
from closedform.algorithms.geometry.batch_orbits import QUANTITIES, estimate_batch
from closedform.errors import ModelError
from tests.algorithms.geometry.machines import build_mess3, normalize_rows

GRID = np.array([build_mess3(a, x) for a in (0, 0.2, 1 / 3, 0.7, 1) for x in (0, 0.001, 0.1, 1 / 3, 0.5)])


def stack_results(results):
    return np.column_stack([array for pair in results.values() for array in pair])


@pytest.mark.parametrize("chunk_size", [1, 7])
def test_results_depend_on_neither_chunks_nor_threads(chunk_size):
    def estimate_chunk(offset):
        return stack_results(
            estimate_batch(
                GRID[offset : offset + chunk_size], QUANTITIES, steps=2000, seed=3, first_index=offset
            )
        )

    with ThreadPoolExecutor(3) as pool:
        chunk_results = np.concatenate(list(pool.map(estimate_chunk, range(0, len(GRID), chunk_size))))
    np.testing.assert_array_equal(
        chunk_results, stack_results(estimate_batch(GRID, QUANTITIES, steps=2000, seed=3))
    )


def test_estimate_is_independent_of_other_requested_quantities():
    combined = estimate_batch(GRID[7:9], QUANTITIES)
    for name in QUANTITIES:
        np.testing.assert_array_equal(estimate_batch(GRID[7:9], [name])[name], combined[name])


def test_only_nonergodic_or_degenerate_points_are_nan():
    is_nan = np.isnan(stack_results(estimate_batch(GRID, QUANTITIES, steps=2000)))
    expected = np.zeros((5, 5, 12), bool)  # [alpha, x, column]
    expected[:, 0] = True  # x = 0 is not ergodic
    expected[2, :, 10:] = True  # at alpha = 1/3 the attractor is one point up to rounding
    np.testing.assert_array_equal(is_nan, expected.reshape(25, 12))


@pytest.mark.parametrize(
    "matrices",
    [
        build_mess3(0.6, 0.7),
        build_mess3(np.nan, 0.1),
        build_mess3(0.6, 0.1) * np.inf,
        build_mess3(0.6, 0.1) / 2,
        build_mess3(0.6, 1e-9),
    ],
)
def test_invalid_or_slowly_mixing_point_is_nan_without_affecting_others(matrices):
    is_nan = np.isnan(stack_results(estimate_batch(np.array([matrices, build_mess3(0.6, 0.1)]), QUANTITIES)))
    assert is_nan[0].all() and not is_nan[1].any()


def test_simd_kernel_matches_scalar_kernel_for_structurally_singular_matrices(monkeypatch):
    generator = np.random.default_rng(0)
    row_masks = np.ones((3, 3)) - np.eye(3)
    masks = row_masks[generator.integers(3, size=(40, 3))][:, :, None] * (
        generator.random((40, 3, 3, 3)) > 0.1
    )
    matrices = np.array(
        [
            *map(normalize_rows, generator.random((40, 3, 3, 3)) * masks),
            build_mess3(0, 0.1),
            build_mess3(1, 0.1),
        ]
    )
    assert (
        10 < simd_orbits.supports_points(matrices).sum() < 42
        and simd_orbits.supports_points(matrices[-2:]).all()
    )
    simd_results = estimate_batch(matrices, ["h", "lyapunov"])
    monkeypatch.setattr(simd_orbits, "supports_points", lambda points: np.zeros(len(points), bool))
    for name, (values, errors) in estimate_batch(matrices, ["h", "lyapunov"], seed=1).items():
        assert np.isclose(
            simd_results[name][0], values, rtol=0, atol=5 * np.hypot(simd_results[name][1], errors)
        ).all()


def test_unknown_quantity_error_suggests_a_name():
    with pytest.raises(ModelError, match="Did you mean lyapunov"):
        estimate_batch(GRID, ["lyapunow"])
