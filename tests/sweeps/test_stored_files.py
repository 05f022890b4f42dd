"""Files written by release 0.1.0. sweep_fields.json holds the fields that it loads from them."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest
from numpy.testing import assert_array_equal

import closedform as cf

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "release_0_1_0"
MODEL_PATH = DATA_DIRECTORY / "coin.toml"
SWEEP_FILES = ["complete.npz", "complete.csv", "partial.npz", "partial.csv"]


@pytest.mark.parametrize("filename", SWEEP_FILES)
def test_stored_sweep_loads_with_every_field(filename):
    expected = json.loads((DATA_DIRECTORY / "sweep_fields.json").read_text())[Path(filename).stem]
    result = cf.load_sweep(DATA_DIRECTORY / filename)
    assert json.loads(msgspec.json.encode(result.description)) == expected["description"]
    assert result.is_complete == expected["is_complete"] == filename.startswith("complete")
    assert {name: axis.tolist() for name, axis in result.grid.items()} == expected["grid"]
    assert {name: column.labels for name, column in result.columns.items()} == expected["labels"]
    for name in expected["values"]:
        assert_array_equal(result[name], expected["values"][name], strict=True)
        for field in ("errors", "methods", "notes", "status"):
            assert_array_equal(getattr(result, field)[name], expected[field][name])


@pytest.mark.parametrize("filename", SWEEP_FILES)
def test_stored_sweep_is_neither_resumed_nor_modified(filename, tmp_path):
    path = Path(shutil.copy(DATA_DIRECTORY / filename, tmp_path))
    grid = {"p": "0,1/3,2", "h": [0.25, "2/3"]}
    with pytest.raises(cf.ModelError, match=r"written by closedform 0\.1\.0"):
        cf.sweep(MODEL_PATH, "h f C_mu pi", grid, at={"L": 3}, steps=500, seed=7, output=path)
    assert path.read_bytes() == (DATA_DIRECTORY / filename).read_bytes()


def test_stored_model_loads_and_its_claims_have_the_expected_verdicts():
    model = cf.load(MODEL_PATH)
    assert (model.definition.title, model.parameters, model.states) == (
        "Two-state chain",
        ("p", "h"),
        ("A", "B"),
    )
    assert {name: str(value) for name, value in model.example.items()} == {"p": "1/2", "h": "1/3"}
    with pytest.raises(cf.ModelError, match="outside"):
        cf.evaluate(model, "h", {"p": "19/20", "h": "1/2"})
    report = cf.check(MODEL_PATH)
    assert len(report.outcomes) == 3 and not report.failures
