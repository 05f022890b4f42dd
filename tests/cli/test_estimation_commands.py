import io
import json

import pytest

from closedform.cli.main import run


@pytest.fixture
def run_json_command(capsys):
    def call(*arguments):
        assert run([*map(str, arguments), "--format", "json"]) == 0
        return json.loads(capsys.readouterr().out)

    return call


def test_bounds_take_samples(run_json_command):
    result = run_json_command("evaluate", "even", "crb_L", "--at", "p=1/2,L=1", "--samples", "4")
    assert result["quantities"]["crb_L"]["exact"] == "9/128"
    assert (
        "N" in run_json_command("derive", "even", "crb_L", "--samples", "N")["quantities"]["crb_L"]["sympy"]
    )


def test_identify(run_json_command):
    result = run_json_command("identify", "perturbed-coin", "--at", "p=1/2,q=1/3,L=1")
    assert (result["quantity"], result["rank"], result["null_space"][0]["exact"]) == ("F_L", 1, ["3", "2"])


def test_plan(run_json_command, capsys):
    assert (
        run_json_command("plan", "biased-coin", "p", "--sd", "0.1", "--at", "p=1/2")["quantities"]["L"][
            "value"
        ]
        == 26
    )
    assert run(["plan", "sns", "p", "--sd", "1", "--at", "p=1/3,q=1/3"]) == 3
    assert "No length identifies p" in capsys.readouterr().err


def test_probability(run_json_command):
    assert (
        run_json_command("probability", "even", "0", "1", "--at", "p=1/2")["quantities"]["P"]["exact"]
        == "1/6"
    )
    assert run_json_command("probability", "even", "010")["quantities"]["P"]["sympy"] == "0"


def test_mle(run_json_command):
    result = run_json_command("mle", "even", "--at", "p=1/2", "-L", "2")["quantities"]
    assert result["bias"]["value"] == pytest.approx((2**0.5 - 1) / 3)


def test_fit_reads_what_sample_writes(run_json_command, tmp_path):
    data = tmp_path / "data.txt"
    assert run(["sample", "even", "--at", "p=0.3", "-L", "500", "-N", "4", "-o", str(data)]) == 0
    result = run_json_command("fit", "even", data)
    assert (
        result["sequences"] == 4 and abs(result["estimate"]["p"] - 0.3) < 4 * result["standard_errors"]["p"]
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_fit_reads_files_as_they_are_saved(run_json_command, tmp_path, monkeypatch, encoding):
    options = ["--encoding", encoding] * (encoding == "utf-16")
    (data := tmp_path / "data.csv").write_bytes("1,0,0,,\r\n\r\n0 0 1 0 0".encode(encoding))
    assert run_json_command("fit", "biased-coin", data, *options)["estimate"]["p"] == pytest.approx(1 / 4)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data.read_bytes())))
    assert run_json_command("fit", "biased-coin", "-", *options)["estimate"]["p"] == pytest.approx(1 / 4)


def test_fit_asks_for_the_layout(run_json_command, capsys, tmp_path):
    (data := tmp_path / "data.csv").write_text("0,1\n0,0\n1,NA\n0,0\n")
    assert run(["fit", "biased-coin", str(data)]) == 2
    assert "--no-header" in capsys.readouterr().err
    assert run(["fit", "biased-coin", str(data), "--no-header"]) == 2
    assert "--sequences" in capsys.readouterr().err
    result = run_json_command("fit", "biased-coin", data, "--header", "--sequences", "columns")
    assert (result["sequences"], result["symbols"], result["missing"]) == (2, 5, 1)
    assert result["aic"] == pytest.approx(2 - 2 * result["log_likelihood"])


@pytest.mark.parametrize("length", [1, 3])
def test_fit_reads_many_short_samples_as_rows(run_json_command, tmp_path, length):
    data, model = str(tmp_path / "data.txt"), ["random-telegraph", "--set", "tau=1"]
    assert run(["sample", *model, "--at", "k=0.3", "-L", str(length), "-N", "20", "-o", data]) == 0
    assert run_json_command("fit", *model, data)["sequences"] == 20


def test_fit_error_names_its_cause(capsys, tmp_path):
    (data := tmp_path / "data.txt").write_text("0110\n\n0010\n")
    assert run(["fit", "even", str(data)]) == run(["fit", "even", str(tmp_path / "none")]) == 2
    messages = capsys.readouterr().err
    assert "line 3, position 4" in messages and "Cannot read" in messages
