from importlib import import_module
from inspect import signature
from pathlib import Path

import pytest

import closedform as cf
from closedform.cli.file_arguments import INPUT_PARAMETERS, OUTPUT_PARAMETERS
from closedform.cli.main import SUBCOMMANDS, run
from closedform.model.catalog import find_catalog_paths

MODEL_TEXT = find_catalog_paths()["biased-coin"].read_text(encoding="utf-8")


@pytest.fixture
def model_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("models").mkdir()
    path = Path("models/coin.toml")
    path.write_text(MODEL_TEXT, encoding="utf-8")
    Path("symlink.txt").symlink_to(path)
    Path("hardlink.txt").hardlink_to(path)
    return path


@pytest.mark.parametrize("output", ["models/../models/coin.toml", "symlink.txt", "hardlink.txt"])
@pytest.mark.parametrize(
    "command",
    [
        "structure models/coin.toml --reverse",
        "structure even --same-as models/coin.toml",
        "verify models/coin.toml f 1",
        "sweep models/coin.toml h --grid p=1/2",
        "fit even models/coin.toml",
        "check models",
    ],
)
def test_output_never_replaces_an_input(command, output, model_path, capsys):
    assert run([*command.split(), "--output", output]) == 2
    assert "is the same file as the input" in capsys.readouterr().err
    assert Path(output).read_text(encoding="utf-8") == MODEL_TEXT


def test_report_in_a_checked_directory_can_be_replaced(model_path):
    Path("models/report.xml").write_text("previous report")
    assert run(["check", "models", "-o", "models/report.xml"]) == 0
    assert "<testsuite" in Path("models/report.xml").read_text(encoding="utf-8")


def test_read_only_output_is_refused(tmp_path, capsys):
    path = tmp_path / "result.tex"
    path.write_text("previous result")
    path.chmod(0o444)
    assert run(["derive", "even", "f", "-o", str(path)]) == 2
    assert "read-only" in capsys.readouterr().err
    with pytest.raises(cf.ModelError, match="read-only"):
        cf.draw("even").save(path)
    assert path.read_text() == "previous result"


def test_sweep_writes_a_dash_to_standard_output(model_path, capsys):
    assert run(["sweep", "even", "h", "--grid", "p=1/2", "-o", "-"]) == 0
    assert capsys.readouterr().out.startswith("p,h,")


def test_every_path_parameter_is_an_input_or_an_output():
    path_parameters = {
        name
        for subcommand in SUBCOMMANDS
        for name, parameter in signature(
            getattr(import_module(f"closedform.cli.{subcommand}"), subcommand)
        ).parameters.items()
        if "pathlib" in repr(parameter.annotation)
    }
    assert {"output", "data"} <= path_parameters <= {*INPUT_PARAMETERS, *OUTPUT_PARAMETERS}
