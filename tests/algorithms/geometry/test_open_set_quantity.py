import pytest

import closedform as cf


@pytest.mark.parametrize(
    ("model", "at", "expected", "method"),
    [
        ("cantor", {"s": 3}, 1, "exact"),
        ("cantor", {"s": 2}, 1, "exact"),
        ("cantor", {"s": "3/2"}, 0, "estimated"),
        ("mess3", {"alpha": "0.79", "x": "0.11"}, 1, "estimated"),
        ("mess3", {"alpha": "1/3", "x": "1/4"}, 0, "estimated"),
    ],
)
def test_value_is_the_indicator_of_definition_6(model, at, expected, method):
    result = cf.evaluate(model, "open_set_condition", at)
    assert (result.value, result.method) == (expected, method)


def test_formula_excludes_overlapping_maps():
    assert str(cf.derive("cantor", "open_set_condition")).split() == [
        "open_set_condition",
        "=",
        "1",
        "for",
        "s",
        ">=",
        "2",
    ]


@pytest.mark.parametrize(
    ("model", "at"), [("mess3", {"alpha": "3/5", "x": "1/10"}), ("cantor", {"s": "2 - 10^(-20)"})]
)
def test_undecided_point_is_refused(model, at):
    with pytest.raises(cf.NoFormula, match="undecided"):
        cf.evaluate(model, "open_set_condition", at)
