import json

import pytest

import closedform as cf
from closedform.cli.main import run


def test_prints_formulas_with_their_conditions(capsys):
    assert run(["structure", "perturbed-coin"]) == 0
    out = capsys.readouterr().out
    assert "C_mu = H(p/(p + q)) for p + q != 1" in " ".join(out.split())
    assert "cryptic_order = 1" in out


def test_prints_values_at_a_point_where_states_merge(capsys):
    assert run(["structure", "perturbed-coin", "--at", "p=1/3,q=2/3", "--format", "json"]) == 0
    result = {name: x["exact"] for name, x in json.loads(capsys.readouterr().out)["quantities"].items()}
    assert result.pop("pi") == ["2/3", "1/3"]
    assert set(result.values()) == {"0"}


@pytest.mark.parametrize("at", [[], ["--at", "p=1/2"]])
@pytest.mark.parametrize(
    ("form", "infinite"), [("text", "inf"), ("latex", r"\infty"), ("sympy", "oo"), ("json", "oo")]
)
def test_an_infinite_order_prints_in_every_format(capsys, at, form, infinite):
    assert run(["structure", "even", "--format", form, *at]) == 0
    assert infinite in capsys.readouterr().out


def test_a_unifilar_model_with_infinitely_many_estimation_states_is_answered(capsys):
    assert run(["structure", "rrxor"]) == 0
    assert "markov_order = inf" in capsys.readouterr().out


def test_partial_results_are_printed_with_the_causes_of_failures(capsys):
    assert run(["structure", "noisy-markov"]) == 3
    out, err = capsys.readouterr()
    assert "markov_order = inf" in out
    assert "no formula for C_mu" in err


def test_writes_machines_that_load_again(capsys, tmp_path):
    path = tmp_path / "backwards.toml"
    assert run(["structure", "cryptic-3", "--reverse", "--minimize", "--output", str(path)]) == 0
    assert path.read_text().startswith("format = 1\n")
    assert cf.load(path).machine.is_unifilar
    assert cf.same_process(path, cf.reverse("cryptic-3"))
    assert run(["structure", "perturbed-coin", "--minimize", "--at", "p=1/2,q=1/2"]) == 0
    assert capsys.readouterr().out.endswith('A.0.A = "1/2"\nA.1.A = "1/2"\n')


def test_the_exit_status_says_whether_two_models_agree(capsys):
    assert run(["structure", "perturbed-coin", "--same-as", "biased-coin", "--at", "q=1-p"]) == 0
    assert run(["structure", "even", "--same-as", "golden-mean"]) == 1
    assert "different processes: P(0) is" in capsys.readouterr().out


@pytest.mark.parametrize(
    "options",
    [["--same-as", "even", "--minimize"], ["--reverse", "-f", "json"], ["--at", "p=2"], ["--at", "x=1"]],
)
def test_bad_input(capsys, options):
    assert run(["structure", "even", *options]) == 2
    assert capsys.readouterr().out == ""
