"""Exact points that floats cannot distinguish from degenerate ones."""

from fractions import Fraction

import numpy as np
import pytest

import closedform as cf
from closedform.errors import TooLarge

EPSILON = Fraction(1, 10**20)


def build_model(tmp_path, weights):
    """`weights` is [symbol, from, to]; its rows are normalized exactly."""
    weights = np.array(weights, object) * Fraction(1)
    matrices = weights / weights.sum(axis=(0, 2))[:, None]
    lines = [f"{symbol} = {matrix.astype(str).tolist()}" for symbol, matrix in enumerate(matrices)]
    path = tmp_path / "model.toml"
    path.write_text("\n".join(["[matrices]", *lines]))
    return path


@pytest.mark.parametrize("quantity", ["lyapunov", "d_lyapunov", "d_information"])
def test_rounding_does_not_lower_a_rank_below_the_exact_one(tmp_path, quantity):
    rank_two = [[1, 2, 3], [1, 2, 3], [1, 2, 3 + EPSILON]]
    model = build_model(tmp_path, [rank_two, [[5, 1, 1], [1, 4, 2], [2, 1, 7]]])
    with pytest.raises(TooLarge, match="within rounding"):
        cf.evaluate(model, quantity, {}, steps=2**12)


def test_rounding_does_not_merge_two_maps(tmp_path):
    def build_with_difference(difference):
        return build_model(tmp_path, [[[8, 1], [2, 1]], [[8, 1], [2, 1 + difference]], [[1, 2], [1, 16]]])

    model = build_with_difference(EPSILON)
    with pytest.raises(TooLarge, match="same map"):
        cf.evaluate(model, "d_information", {}, steps=2**14)
    assert cf.ifs(model).open_set_condition.status == "unknown"
    model = build_with_difference(0)
    assert cf.evaluate(model, "d_information", {}, steps=2**14).value > 0
    assert cf.ifs(model).open_set_condition.status == "fails"


def test_rounding_does_not_decide_the_open_set_condition():
    assert cf.ifs("cantor", {"s": 2}).open_set_condition.status == "holds"
    assert cf.ifs("cantor", {"s": 2 - EPSILON}).open_set_condition.status == "unknown"


def test_rounding_does_not_collapse_the_cover():
    assert cf.evaluate("mess3", "overlap", {"alpha": "1/3", "x": "1/4"}).value == 1
    with pytest.raises(TooLarge, match="one mixed state"):
        cf.evaluate("mess3", "overlap", {"alpha": Fraction(1, 3) + EPSILON, "x": "1/4"})


def test_sweep_distinguishes_nearly_singular_from_singular_maps():
    result = cf.sweep("mess3", "lyapunov", {"x": ["1/3", "1/3 + 1/10^20"]}, at={"alpha": "3/5"})
    assert (result["lyapunov"][0] == -np.inf).all() and np.isnan(result["lyapunov"][1]).all()
