import json
import runpy

import pytest
import sympy

import closedform as cf
from closedform.cli.main import run

OPERATOR_FLAGS = ["--projectors", "--jordan", "--drazin", "--power"]
CUBIC = "[[0, 1, 0], [0, 0, 1], [p, 1, 0]]"


def test_the_table_gives_multiplicity_and_index(capsys):
    assert run(["spectrum", "teddy-bear"]) == 0
    out = capsys.readouterr().out
    assert ["lambda_6", "0", "6", "3"] in [line.split() for line in out.splitlines()]
    assert out == f"{cf.spectrum('teddy-bear')}\n"


@pytest.mark.parametrize(
    "form, names", [("text", ["W_{lambda_1}", "W^D", "f_L_ephemeral"]), ("latex", [r"W^{\mathcal{D}}", "J"])]
)
def test_each_flag_adds_its_operators(form, names, capsys):
    assert run(["spectrum", "golden-mean", *OPERATOR_FLAGS, "--split", "--format", form]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in names) and out.count("{") == out.count("}")


def test_the_python_module_builds_the_same_objects(tmp_path):
    assert run(["spectrum", "--matrix", CUBIC, *OPERATOR_FLAGS, "-o", str(tmp_path / "cubic.py")]) == 0
    module, spectrum = runpy.run_path(str(tmp_path / "cubic.py")), cf.spectrum(CUBIC)
    assert [*module["eigenvalues"][:, 0]] == [*spectrum.eigenvalues]
    W, P, J = (module[name].subs("p", 2).evalf() for name in "WPJ")
    assert (W * P - P * J).expand().norm() < 1e-12
    assert module["power"].subs({"p": 2, "L": 4}) == sympy.Matrix(module["W"].subs("p", 2)) ** 4


def test_json_at_a_point(capsys):
    assert run(["spectrum", "even", "--at", "p=1/4", "--drazin", "--split", "-f", "json"]) == 0
    data = json.loads(capsys.readouterr().out)
    assert {x["sympy"] for x in data["eigenvalues"]} == {"1", "-1/4", "1/2", "-1/2"}
    assert data["drazin"][3] == ["0", "0", "4", "-3"] and data["f_L_ephemeral"]["sympy"] == "0"


@pytest.mark.parametrize(
    "arguments, status, cause",
    [
        ([], 2, "either a model or --matrix"),
        (["--matrix", "[[1, 2], [3]]"], 2, "entries"),
        (["--matrix", "[[1]]", "--split"], 2, "need a model"),
        (["sns"], 3, "states"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, status, cause, capsys):
    assert run(["spectrum", *arguments]) == status
    assert cause in capsys.readouterr().err
