import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import closedform as cf
from closedform.algebra.sympy_functions import L
from tests.brute_force import compute_fisher_information
from tests.random_machines import machines
from tests.sample_models import load_sample_model, read_edges

p, q, r = sympy.symbols("p q r")


def test_overparametrized_even_matches_eqs_68_and_69():
    result = cf.identifiability("even-overparametrized")
    g = sympy.Function("g")(p, q, r)
    gradient, gamma = sympy.Matrix([g.diff(x) for x in (p, q, r)]), 1 / (g * (1 + g) * (1 - g))
    (eigenvalue,) = (x.value for x in result.eigenvalues)
    assert (result.rank, result.identifiable) == (1, ())
    assert sympy.cancel(eigenvalue - gamma * gradient.dot(gradient)) == 0
    null_space = sympy.Matrix([direction.value for direction in result.null_space])
    assert null_space.rank() == 2 and (null_space * gradient).expand().is_zero_matrix
    assert (
        (result.pseudo_inverse.value * gradient - gradient / eigenvalue)
        .applyfunc(sympy.cancel)
        .is_zero_matrix
    )


@given(machines(max_states=3, unifilar=False), st.integers(1, 4))
def test_result_matches_brute_force_fisher_matrix(case, length):
    F = compute_fisher_information(case.edges, case.point, length, case.start)
    result = cf.identifiability(case.model, "F_L", {**case.point, "L": length})
    assert result.rank == F.rank() == 2 - len(result.null_space)
    assert all(
        (direction.value * F).is_zero_matrix and any(direction.value) for direction in result.null_space
    )
    assert result.pseudo_inverse.value == F.pinv()
    largest = np.linalg.eigvalsh(np.array(F, dtype=float))[::-1][: F.rank()]
    np.testing.assert_allclose([float(x) for x in result.eigenvalues], largest, atol=1e-9)


def test_roots_of_cubic_have_rigorous_error_bounds():
    point = {"q": "1/3", "p1": "1/4", "p2": "2/3"}
    F = compute_fisher_information(read_edges("two-coins"), point, 4, {"A": "q", "B": "1 - q"})
    result = cf.identifiability("two-coins", "F_L", {**point, "L": 4})
    expected = sorted(F.charpoly().nroots(n=25), reverse=True)
    assert all(
        abs(x.value - root) <= x.error < 1e-9 for x, root in zip(result.eigenvalues, expected, strict=True)
    )


def test_rate_does_not_identify_initial_distribution_parameter():
    result = cf.identifiability("two-coins", at={"q": "1/3", "p1": "1/4", "p2": "2/3"})
    assert result.identifiable == ("p1", "p2")
    assert [float(x) for x in np.ravel(result.null_space[0].value)] == pytest.approx([1, 0, 0])


def test_result_is_symbolic_in_length():
    result = cf.identifiability(cf.load("even-overparametrized", g="p*q + r"), "F_L", {"p": "1/2"})
    point = {q: sympy.Rational(1, 2), r: sympy.Rational(1, 4), L: 1}
    assert result.eigenvalues[0].value.subs(point) == sympy.Rational(32, 9) * sympy.Rational(3, 2)
    assert [(x.value * sympy.Matrix([2 * q, 1, 2])).expand()[0] for x in result.null_space] == [0, 0]


def test_a_numeric_matrix_has_its_exact_rank():
    edges = [(a, x, b, P.replace("p", "(p*r)")) for a, x, b, P in read_edges("sns")]
    result = cf.identifiability(cf.Model.from_edges(edges), "f", {"p": "3/4", "q": "1/3", "r": "2/3"})
    assert (result.rank, result.identifiable) == (2, ("q",))
    direction = np.ravel(np.array(result.null_space[0].value, dtype=float))
    np.testing.assert_allclose(direction, [-9 / 8, 0, 1], atol=1e-6)


def test_series_rate_has_full_generic_rank():
    result = cf.identifiability("sns")
    assert (result.rank, result.identifiable, len(result.eigenvalues)) == (2, ("p", "q"), 2)


def test_other_quantities_are_rejected():
    with pytest.raises(cf.ModelError, match="f or F_L"):
        cf.identifiability(load_sample_model("even"), "h")
