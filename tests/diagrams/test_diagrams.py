import re
from xml.etree import ElementTree

import pytest

import closedform as cf
from closedform.cli.main import run
from closedform.diagrams.api import format_edge_rows
from closedform.reports.latex_document import compile_latex
from tests.sample_models import load_sample_model
from tests.special_names import STATES, SYMBOLS, TITLE, build_special_names_model, needs_graphviz, needs_tex


@pytest.fixture
def empty_search_path(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))


def get_node_kinds(diagram):
    return {node.name: node.kind for node in diagram.automaton.nodes if node.kind != "dots"}


def test_even_msp_matches_appendix_b():
    diagram = cf.draw("even", "msp")
    assert get_node_kinds(diagram) == {
        "∅": "transient",
        "1": "transient",
        "0": "recurrent",
        "01": "recurrent",
    }
    assert set(format_edge_rows(diagram.automaton)) == {
        ("∅", "1", "1", "2p/(1 + p)"),
        ("∅", "0", "0", "(1 − p)/(1 + p)"),
        ("1", "1", "∅", "(1 + p)/2"),
        ("1", "0", "0", "(1 − p)/2"),
        ("0", "0", "0", "1 − p"),
        ("0", "1", "01", "p"),
        ("01", "1", "0", "1"),
    }
    assert "dashed" not in diagram.dot()


def test_the_sns_has_two_truncated_chains_of_undecided_states():
    diagram = cf.draw(load_sample_model("sns"), "msp")
    assert get_node_kinds(diagram) == dict.fromkeys(["∅", "0", "00", "000", "1", "10", "100"], "undecided")
    nodes, arrows = diagram.automaton.nodes, diagram.automaton.arrows
    assert {nodes[a.source].name for a in arrows if nodes[a.target].kind == "dots"} == {"000", "100"}
    assert {nodes[a.target].name for a in arrows if nodes[a.source].kind == "dots"} == {"1"}
    assert not any(arrow.is_final for arrow in arrows)


def test_every_name_on_an_arrow_is_in_the_legend():
    source = cf.draw(load_sample_model("sns"), "msp").dot()
    assert set(re.findall(r": (P[₀-₉]+)", source)) == set(re.findall(r"\\l(P[₀-₉]+) =", source)) != set()


def test_truncated_msp_classifies_states_like_full_msp():
    model = load_sample_model("teddy-bear")
    is_recurrent_by_word = {state.word or "∅": state.is_recurrent for state in cf.msp(model).states}
    for count in (3, 8, 14):
        node_kinds = get_node_kinds(cf.draw(model, "msp", states=count))
        assert len(node_kinds) == count
        assert all(is_recurrent_by_word[word] == (kind == "recurrent") for word, kind in node_kinds.items())


@pytest.mark.parametrize("what", ["machine", "msp"])
@pytest.mark.parametrize("name", ["parentheses", "golden-mean-60-40", "flower"])
def test_large_or_infinite_diagram_is_truncated(name, what):
    diagram = cf.draw(load_sample_model(name), what)
    assert 3 <= diagram.automaton.drawn_count <= 10
    assert "⋯" in diagram.dot()


def test_infinite_model_is_drawn_beyond_validation_depth():
    rows = set(format_edge_rows(cf.draw("parentheses", states=20).automaton))
    assert {("D[19]", ")", "D[18]", "1 − q"), ("D[19]", "(", "⋯", "q")} <= rows


@needs_graphviz
def test_names_are_escaped_in_svg():
    root = ElementTree.fromstring(cf.draw(build_special_names_model(parameter="p")).svg())
    texts = {text.text.strip() for text in root.iter("{http://www.w3.org/2000/svg}text")}
    assert texts >= {*STATES}
    assert {text.partition(" : ")[0] for text in texts} >= {*SYMBOLS}


@needs_tex
def test_tikz_compiles_with_and_without_graphviz(monkeypatch, tmp_path):
    diagrams = [
        cf.draw(build_special_names_model()),
        cf.draw(load_sample_model("sns"), "msp"),
        cf.draw(load_sample_model("two-coins")),
    ]
    pictures = [diagram.tikz() for diagram in diagrams]
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(tmp_path))
        pictures += [diagram.tikz() for diagram in diagrams]
    body = "\n".join(pictures)
    assert r"\input" not in body
    preamble = r"\documentclass{article}\usepackage{tikz,amsmath,amssymb}\begin{document}"
    assert compile_latex(preamble + body + r"\end{document}")[0].startswith(b"%PDF")


@needs_graphviz
def test_a_model_shows_its_diagram_in_jupyter():
    assert "1 : p" in cf.load("even")._repr_mimebundle_()["image/svg+xml"]


def test_without_graphviz_a_model_shows_its_edges(empty_search_path):
    table = ElementTree.fromstring(build_special_names_model()._repr_mimebundle_()["text/html"])
    assert table.find("caption").text == TITLE
    assert {row[0].text for row in table.findall("tr")[1:]} == {*STATES}


def test_missing_graphviz_error_has_install_instructions(empty_search_path, tmp_path, capsys):
    assert run(["draw", "even", "-o", str(tmp_path / "even.svg")]) == 3
    assert "apt install graphviz" in capsys.readouterr().err
    assert not (tmp_path / "even.svg").exists()
    assert run(["draw", "even", "msp", "--format", "tikz"]) == 0
    assert r"\frac{2p}{1+p}" in capsys.readouterr().out


@needs_graphviz
@pytest.mark.parametrize(
    ("name", "file_signature"), [("a.pdf", b"%PDF"), ("a.SVG", b"<?xml"), ("a.gv", b"digraph")]
)
def test_extension_selects_format(tmp_path, name, file_signature):
    assert run(["draw", "even", "-o", str(tmp_path / name)]) == 0
    assert (tmp_path / name).read_bytes().startswith(file_signature)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("even mps", 2, "Did you mean msp?"),
        ("even --states 0", 2, "at least 1"),
        ("even -o even.jpg", 2, "even.jpg"),
        ("parentheses --states 1000000000", 3, "at most 100 states"),
    ],
)
def test_invalid_arguments_are_rejected(capsys, arguments, status, message):
    assert run(["draw", *arguments.split()]) == status
    assert message in capsys.readouterr().err
