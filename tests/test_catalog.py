"""The catalog: its files, its claims and its pages."""

import re
import runpy

import pytest
import sympy

import closedform as cf
from closedform.model.catalog import find_catalog_paths
from tests import brute_force
from tests.sample_models import TESTS_DIRECTORY, load_sample_model, read_edges

DOCS_DIRECTORY = TESTS_DIRECTORY.parent / "docs"
MODELS = {name: cf.load(name) for name in cf.list_models()}

test_claims = cf.claim_tests()


@pytest.mark.parametrize("name", MODELS)
def test_model_has_metadata_and_claim_sources(name):
    model, source = MODELS[name], MODELS[name].definition
    assert find_catalog_paths()[name].read_text(encoding="utf-8").startswith("format = 1\n")
    assert source.title
    assert source.description.endswith(".")
    assert source.example.keys() == model.symbols.keys()
    assert all(claim.get("source") or claim.get("computed") for claim in source.claims)


def test_catalog_has_enough_parametrized_models_with_claims():
    assert (
        sum(bool(model.parameters) and len(model.definition.claims) >= 2 for model in MODELS.values()) >= 32
    )


def test_claims_cite_the_example_equations_of_riechers_2023():
    """Eqs. B11-B13 and B16 restate the general Eqs. 4, 14 and 18."""
    sources = {claim.get("source", "") for name in MODELS for claim in MODELS[name].definition.claims}
    cited = {
        f"{appendix}{number}"
        for source in sources
        if source.startswith("Riechers 2023, Eq")
        for appendix, first, last in re.findall(r" ([BC]?)(\d+)(?:-[BC]?(\d+))?", source.partition(",")[2])
        for number in range(int(first), int(last or first) + 1)
    }
    expected = {
        "": [*range(46, 64), 65, 66, 68, 69],
        "B": [*range(1, 11), 14, 15, *range(17, 25)],
        "C": range(1, 23),
    }
    assert {f"{appendix}{number}" for appendix, numbers in expected.items() for number in numbers} <= cited


@pytest.mark.parametrize(
    "name", [name for name in MODELS if (TESTS_DIRECTORY / "models" / f"{name}.toml").exists()]
)
def test_catalog_model_equals_test_fixture(name):
    catalog_model, fixture_model = MODELS[name], load_sample_model(name)
    assert catalog_model.parameters == fixture_model.parameters
    assert catalog_model.matrices == fixture_model.matrices


def test_q_is_singular_and_i_minus_q_is_not():
    """Riechers 2023, after Eq. 28."""
    spectrum, p = cf.spectrum("even"), sympy.Symbol("p")
    Q = spectrum.matrix - spectrum.projector(1)
    assert sympy.cancel(Q.det()) == 0
    assert sympy.cancel((sympy.eye(4) - Q).det()) == 1 - p**2


@pytest.mark.parametrize(("p", "q", "limit"), [("3/4", "1/4", 0), ("1/4", "3/4", 16 / 3)])
def test_the_information_after_many_zeros_vanishes_only_if_p_exceeds_q(p, q, limit):
    """Riechers 2023, after Eq. C22. A run of 0s from state A is a word of the machine without its 1-edges."""
    zero_edges = [edge for edge in read_edges("sns") if edge[1] == "0"]
    (g, dg, _), (u, du, _) = (
        brute_force.compute_word_table(zero_edges, {"p": p, "q": q}, n, {"A": "1"})[("0",) * n]
        for n in (40, 41)
    )
    assert float((du * g - u * dg) ** 2 / (g**2 * u * (g - u))) == pytest.approx(limit, abs=1e-9)


def test_eq_s6_as_printed_is_no_model():
    """Jurgens and Crutchfield 2021."""
    matrices = {symbol: matrix.as_mutable() for symbol, matrix in cf.load("sierpinski").matrices.items()}
    s = sympy.Symbol("s")
    matrices["2"][2, 2] *= s - 1
    with pytest.raises(cf.ModelError, match="state 2 sum to"):
        cf.Model.from_matrices(matrices)
    assert cf.Model.from_matrices({x: matrix.subs(s, 2) for x, matrix in matrices.items()}).parameters == (
        "a",
    )


def test_the_catalog_page_is_current():
    page = runpy.run_path(str(DOCS_DIRECTORY / "catalog_page.py"))["page"]()
    assert (DOCS_DIRECTORY / "catalog.md").read_text(encoding="utf-8") == page, (
        "Run python docs/catalog_page.py"
    )


def test_errata_page_lists_refuted_claims_and_existing_tests():
    page = (DOCS_DIRECTORY / "errata.md").read_text(encoding="utf-8")
    code = "".join(path.read_text(encoding="utf-8") for path in TESTS_DIRECTORY.rglob("test_*.py"))
    assert [test for test in re.findall(r"`(test_\w+)`", page) if f"def {test}(" not in code] == []
    models_with_errata = [
        name
        for name in MODELS
        for claim in MODELS[name].definition.claims
        if claim.get("expect") == "refuted"
    ]
    assert [name for name in models_with_errata if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    "text",
    re.findall(
        r"```toml\n(.*?)```", (DOCS_DIRECTORY / "model-files.md").read_text(encoding="utf-8"), re.DOTALL
    ),
)
def test_documented_model_files_load(text, tmp_path):
    (path := tmp_path / "model.toml").write_text(text, encoding="utf-8")
    assert cf.load(path).parameters
