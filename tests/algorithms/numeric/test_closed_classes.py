import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components

from closedform.algorithms.numeric.closed_classes import analyze_closed_classes
from tests.array_models import COMPLEX_STEP, build_arrays, draw_edges


@given(st.integers(0, 10**6), st.integers(1, 7))
def test_classes_give_the_cesaro_limit_and_its_gradient(seed, size):
    rng = np.random.default_rng(seed)
    shape = np.eye(size)[rng.integers(0, size, size)] + (rng.random((size, size)) < 0.1)
    matrices, gradients = draw_edges(rng, shape[None], parameters=1, concentration=5)
    start = rng.dirichlet(np.ones(size))
    classes = analyze_closed_classes(build_arrays(matrices, gradients, start))

    lazy_transition = (np.eye(size) + matrices[0] + 1j * COMPLEX_STEP * gradients[0, 0]) / 2
    limit = start @ np.linalg.matrix_power(lazy_transition, 2**16)
    assert np.allclose(sum(c.weight * c.stationary for c in classes), limit.real, atol=1e-9)
    derivatives = sum(
        c.weight_gradients * c.stationary + c.weight * c.stationary_gradients[0] for c in classes
    )
    assert np.allclose(derivatives, limit.imag / COMPLEX_STEP, atol=1e-8)

    labels = connected_components(shape, connection="strong")[1]
    for each in classes:
        assert set(each.states) == set(np.flatnonzero(labels == labels[each.states[0]]))
        eigenvalues = np.linalg.eigvals(
            each.extract_submodel(build_arrays(matrices, gradients, start)).matrices[0]
        )
        assert each.period == np.sum(np.abs(eigenvalues) > 1 - 1e-9)


def test_unreachable_class_is_omitted():
    (closed_class,) = analyze_closed_classes(build_arrays([np.eye(2)], start=[0, 1]))
    assert (list(closed_class.states), closed_class.weight) == ([1], 1)


def test_nearly_reducible_chain_keeps_relative_accuracy():
    (closed_class,) = analyze_closed_classes(build_arrays([[[1, 1e-20], [3e-20, 1]]], start=[1, 0]))
    assert np.allclose(closed_class.stationary, [0.75, 0.25], rtol=1e-15)
