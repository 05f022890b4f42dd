"""Which sizes have their default values, and how results state them."""

import pickle

import pytest

import closedform as cf
from tests.cli.test_value_formats import run_command


def test_default_sizes_are_those_not_set():
    model = cf.load("golden-mean-mk")
    assert model.default_sizes == ("M", "K")
    assert cf.load("golden-mean-mk", M=model.sizes["M"]).default_sizes == ("K",)
    assert cf.load("golden-mean-mk", K=1, p="1/2").default_sizes == ("M",)
    assert model.set(M=6).set(K=1).default_sizes == ()
    assert cf.load("even").default_sizes == ()


def test_default_sizes_survive_other_settings_and_pickling():
    model = cf.load("golden-mean-mk", M=6).set(p="1/3")
    assert model.default_sizes == pickle.loads(pickle.dumps(model)).default_sizes == ("K",)


@pytest.mark.parametrize("name", ["f", "f_L", "crb_L", "power_spectrum"])
def test_formula_states_its_sizes(name):
    formula = cf.derive(cf.load("golden-mean-mk", M=3), name)
    assert formula.sizes == {"M": 3, "K": 3}
    assert str(formula).count("M = 3, K = 3") == 1
    assert r"M = 3,\ K = 3" in formula.latex()


@pytest.mark.parametrize("arguments", [["derive"], ["evaluate", "--at", "p=1/2"]])
@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("text", "for M = 6, K = 3"),
        ("sympy", "# for M = 6, K = 3"),
        ("latex", r"\text{for } M = 6,\ K = 3"),
        ("json", '"sizes": {\n    "M": 6,\n    "K": 3\n  }'),
    ],
)
def test_every_format_states_the_sizes(arguments, output_format, expected):
    assert expected in run_command(*arguments, "golden-mean-mk", "f", "--set", "M=6", "-f", output_format)
