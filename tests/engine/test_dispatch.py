"""Every reference value through `evaluate`, and the message of `derive` when there is no formula."""

import shlex

import numpy as np
import pytest
import sympy

import closedform as cf
from closedform.cli.main import run
from tests.sample_models import REFERENCE, convert_to_matrix, load_sample_model

NOISY_MARKOV_POINT = {"p": "1/5", "e": "1/10"}


def get_case_id(case):
    return case["model"]


@pytest.mark.parametrize("case", REFERENCE["finite_length"], ids=get_case_id)
def test_finite_lengths(case):
    model = load_sample_model(case["model"])
    for length, expected in case["F_L"].items():
        assert convert_to_matrix(
            cf.evaluate(model, "F_L", {**case["at"], "L": length}).value
        ) == convert_to_matrix(expected)
    for length, expected in case["H_L"].items():
        actual = cf.evaluate(model, "H_L", {**case["at"], "L": length}, digits=20)
        assert abs(sympy.N(actual.value, 25) - sympy.Float(expected, 25)) < 1e-18


@pytest.mark.parametrize("case", REFERENCE["limits"], ids=get_case_id)
def test_limits(case):
    for key in case.keys() - {"model", "at"}:
        part, _, name = key.rpartition(" of ")
        name, _, suffix = name.partition("_")
        length = {"L": suffix} if suffix.isdigit() else {}
        value = cf.evaluate(load_sample_model(case["model"]), name + "_L" * bool(length), case["at"] | length)
        actual, expected = (
            np.array(value.value, dtype=float),
            np.array(convert_to_matrix(case[key]), dtype=float).squeeze(),
        )
        actual = np.diag(actual) if part == "diagonal" else actual[0, 0] if suffix == "pp" else actual
        assert np.abs(actual - expected).max() < (1e-7 if length else 1e-10), key


def test_one_parameter_gives_a_scalar():
    model = load_sample_model("noisy-markov").set(e="1/10")
    assert cf.evaluate(model, "f", {"p": "1/5"}).value == pytest.approx(2.41213662436868, abs=1e-10)
    assert isinstance(cf.evaluate(model, "f_L", {"p": "1/5", "L": 11}).value, float)


def test_value_is_correct_at_a_point_without_synchronization():
    assert cf.derive(load_sample_model("parity"), "f").at(p="1/2", q="1/2") == sympy.ones(2)


def test_oscillation_with_infinite_msp_suggests_the_cesaro_mean():
    edges = [(a + "0", x, b + "1", P) for a, x, b, P in load_sample_model("noisy-markov").edges]
    edges += [(a + "1", "-", a + "0", "1") for a in load_sample_model("noisy-markov").states]
    model = cf.Model.from_edges(edges, start=edges[0][0])
    with pytest.raises(cf.NoLimit, match="h_cesaro"):
        cf.evaluate(model, "h", NOISY_MARKOV_POINT)
    assert cf.evaluate(model, "h_cesaro", NOISY_MARKOV_POINT).value == pytest.approx(
        0.88346135102102 / 2, abs=1e-9
    )


def test_note_reports_missing_digits():
    assert "of 30 digits" in " ".join(
        cf.evaluate(
            load_sample_model("noisy-markov"), "h", NOISY_MARKOV_POINT, digits=30, algorithm="numeric"
        ).notes
    )


def test_no_formula_gives_cause_alternatives_and_example_call():
    with pytest.raises(cf.NoFormula) as error:
        cf.derive(load_sample_model("rrxor"), "f_L")
    message = str(error.value)
    assert message.count("infinitely many") == 1 and "closed form for f, eps" in message
    assert 'cf.evaluate(model, "f_L", {"p": "1/2", "q": "1/3", "L": 10})' in message


def test_state_limit_is_not_reported_as_infinite_states():
    with cf.allow(states=3), pytest.raises(cf.NoFormula, match="did not terminate") as error:
        cf.derive(load_sample_model("teddy-bear"), "f_L", algorithm="finite_msp")
    assert "infinitely" not in str(error.value)


def test_the_command_line_gives_each_cause_once_and_commands_that_run(capsys):
    assert run(["derive", "noisy-markov"]) == 3
    stderr = capsys.readouterr().err
    commands = [shlex.split(line)[1:] for line in stderr.splitlines() if line.startswith("  closedform")]
    assert stderr.count("infinitely many") == 1 and "cf." not in stderr
    assert [run(command) for command in commands] == [0, 0]


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("two-coins", "lyapunov"),
        ("two-coins", "area"),
        ("rrxor", "overlap"),
        ("noisy-markov", "C_mu"),
        ("noisy-markov", "cryptic_order"),
        ("sns", "symmetry_collapse_index"),
    ],
)
def test_no_formula_does_not_suggest_a_call_that_also_fails(model, name):
    with pytest.raises(cf.ClosedFormError):
        cf.evaluate(model, name, cf.load(model).example)
    with pytest.raises(cf.NoFormula) as error:
        cf.derive(model, name)
    assert "evaluate" not in str(error.value)


def test_rule_folding_declines_a_tail_of_distinct_states():
    with pytest.raises(cf.NoFormula) as error:
        cf.derive("parentheses", "h", algorithm="rule_folding")
    assert [attempt.reason for attempt in error.value.reasons] == ["precondition"]
