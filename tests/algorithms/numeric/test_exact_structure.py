"""Decisions that a difference below the precision of floats must change."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.algorithms.numeric import exact_structure
from closedform.algorithms.numeric.limiting_behavior import ChainAnalysis
from closedform.errors import NoFormula
from closedform.representations.dense import DenseRepresentation
from tests.float_requests import estimate_from_arrays

MIXTURE = """
start = { A = "w/2", B = "w/2", C = "(1-w)/2", D = "(1-w)/2" }
definitions = { d = "%s" }
states = ["A", "B", "C", "D"]
transition = [[0.8, 0.2, 0, 0], [0.2, 0.8, 0, 0], [0, 0, 0.8, 0.2], [0, 0, 0.2, 0.8]]
emission = [[0.9, 0.1], [0.1, 0.9], ["0.9 - d", "0.1 + d"], ["0.1 + d", "0.9 - d"]]
"""
ALTERNATING_COINS = """
start = %s
states = ["A", "B"]
transition = [[0, 1], [1, 0]]
emission = [["1/3", "2/3"], ["1/3 + %s", "2/3 - %s"]]
"""
SINGLE_CLASS_E = 0.124674429918  # of either class, by collocation and by the sum over words


@pytest.fixture(scope="module")
def load_model(tmp_path_factory):
    def load(text):
        path = tmp_path_factory.mktemp("models") / "model.toml"
        path.write_text(text)
        return cf.load(path)

    return load


def convert_to_arrays(model):
    return DenseRepresentation.from_machine(model.machine.substitute_point({}, gradients=False))


@pytest.mark.parametrize(
    ("difference", "E", "eps"), [("1/10^14", 1, 4), ("sqrt(2)/10^40", 1, 4), ("exp(-100)", 1, 4), ("0", 0, 0)]
)
def test_classes_are_one_process_only_if_exactly_equal(load_model, difference, E, eps):
    model = load_model(MIXTURE % difference)
    assert cf.evaluate(model, "E", {"w": "1/2"}).value == pytest.approx(SINGLE_CLASS_E + E, abs=1e-9)
    assert cf.evaluate(model, "eps", {"w": "1/2"}).value == pytest.approx(eps, abs=1e-9)


@settings(max_examples=6)
@given(st.integers(1, 200))
def test_rank_and_phases_are_exact(load_model, exponent):
    for difference, count in [(f"1/10^{exponent}", 2), ("0", 1)]:
        text = ALTERNATING_COINS % ("{ A = 0.5, B = 0.5 }", difference, difference)
        analysis = ChainAnalysis(convert_to_arrays(load_model(text)))
        assert len(analysis.process_groups) == analysis.future_basis.shape[1] == count


def test_future_basis_keeps_a_direction_below_float_precision(load_model):
    model = load_model("""
        states = ["A", "B", "C"]
        transition = [[0.5, 0.25, 0.25], [0.2, 0.3, 0.5], [0.2, 0.6, 0.2]]
        emission = [["1/3 + 1/10^30", "2/3 - 1/10^30"], ["1/3", "2/3"], ["1/3", "2/3"]]
    """)
    basis = ChainAnalysis(convert_to_arrays(model)).future_basis
    assert np.allclose(basis @ basis.T, [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]], atol=1e-14)


def test_a_nearly_stationary_start_is_not_stationary(load_model):
    model = load_model("""
        start = { A = "1/2 + 1/10^15", B = "1/2 - 1/10^15" }
        states = ["A", "B"]
        transition = [[0.8, 0.2], [0.2, 0.8]]
        emission = [[0.9, 0.1], [0.1, 0.9]]
    """)
    arrays = convert_to_arrays(model)
    assert not ChainAnalysis(arrays).has_periodic_start
    assert not exact_structure.has_periodic_start(arrays.machine, 1)


def test_a_limit_is_returned_only_if_it_provably_exists(load_model):
    equal, unequal = (
        convert_to_arrays(load_model(ALTERNATING_COINS % ('"A"', difference, difference)))
        for difference in ("0", "1/10^20")
    )
    expected = np.log2(3) - 2 / 3
    assert estimate_from_arrays(equal, "h").value == pytest.approx(expected, abs=1e-12)
    assert estimate_from_arrays(unequal, "h_cesaro").value == pytest.approx(expected, abs=1e-12)
    with pytest.raises(NoFormula, match="Cannot decide whether h_L has a limit"):
        estimate_from_arrays(unequal, "h")
