import pickle

import numpy as np
import pytest
import sympy

import closedform as cf
from tests.sample_models import TESTS_DIRECTORY

p, q = sympy.symbols("p q")
EVEN = '[edges]\nA.0.A = "1 - p"\nA.1.B = "p"\nB.1.A = 1\n'
RATE = 1 / (p * (1 - p) * (1 + p))


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, **settings):
        path = tmp_path / "mine.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return cf.load(path, **settings)

    return load_text


@pytest.mark.parametrize(
    "path", sorted((TESTS_DIRECTORY / "models").glob("*.toml")), ids=lambda path: path.stem
)
def test_sample_files_load_with_stochastic_rows(path):
    model = cf.load(path)
    total = sum(model.matrices.values(), sympy.zeros(len(model.states)))
    assert (total * sympy.ones(len(model.states), 1)).expand() == sympy.ones(len(model.states), 1)


@pytest.mark.parametrize(
    "text",
    [
        EVEN.replace("\n", "\r\n"),
        "\ufeff" + EVEN,
        EVEN.replace("edges", "Edges"),
        EVEN.replace("1 - p", "1 − p").replace("= 1\n", '= "1.0"\n'),
        'Format = "1"\nPARAMETERS = "p"\nstart = "stationary"\n' + EVEN,
        '[edges.A]\n0.A = "1-p"\n1.B = "p**1"\n[edges.B]\n1.A = 1.0\n0.A = 0\n',
        '[matrices]\n0 = [["1-p", 0], [0, 0]]\n1 = [[0, "p"], [1, 0]]\n',
        'definitions = { stay = "1 - go", go = "2p/2" }\n'
        + EVEN.replace("1 - p", "stay").replace('"p"', '"go"'),
        'normalize = true\n[edges]\nA.0.A = "2 - 2p"\nA.1.B = "2p"\nB.1.A = 7\n',
    ],
)
def test_file_syntax_variants_give_the_same_result(load_text, text):
    assert cf.derive(load_text(text), "f").expr == RATE


def test_outputs_key_defines_deterministic_emissions(load_text):
    chain = 'transition = [["1-p", "p", 0], [0, 0, 1], ["1-p", "p", 0]]\n'
    assert cf.derive(load_text(chain + "outputs = [0, 1, 1]"), "f").expr == RATE
    with pytest.raises(cf.ModelError, match="one for each of the 3 states"):
        load_text(chain + "outputs = [0, 1]")


def test_e_is_eulers_number_if_parameters_are_declared(load_text):
    model = load_text('parameters = ["k"]\n' + EVEN.replace('p"', 'e^{-k}"'))
    assert model.edges[1][3] == sympy.exp(-sympy.Symbol("k"))


def test_setting_accepts_any_spelling_of_a_name(load_text):
    assert cf.derive(load_text(EVEN.replace('p"', 'ε_1"'), eps1="p"), "f").expr == RATE


def test_non_ascii_names_are_accepted(load_text):
    model = load_text('[edges]\n"é".0."é" = "1 - α"\n"é".1."β" = "alpha"\n"β".1."é" = 1\n')
    assert (model.parameters, model.states) == (("α",), ("é", "β"))
    assert cf.derive(model, "f").at(alpha="1/2") == sympy.Rational(8, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EVEN.replace('"p"', '"q"'), r'(?s)mine.toml: .*state A sum to 1 - p \+ q, not 1.*A.1.B = "p"'),
        (
            "[edges]\nA.0.A = 0.33\nA.1.A = 0.33\nA.2.A = 0.33\n",
            r"(?s)state A sum to 99/100.*normalize = true",
        ),
        ("[edges]\nA.0.A = 1.5\nA.1.A = -0.5\n", "A.1.A = -0.5 is negative"),
        ('[edges]\nA.0.A = "2 + p^2"\nA.1.A = "-1 - p^2"\n', "domain looks empty"),
        ('domain = ["p > 1"]\n' + EVEN, "domain looks empty"),
        (EVEN.replace("B.1.A = 1", ""), "State B has no outgoing edge"),
        ('paramters = ["p"]\n' + EVEN, "Did you mean parameters"),
        ('parameters = ["q"]\n' + EVEN, "A.0.A: p is not declared"),
        ('[edges]\nA.0.A = "p"\nA.1.A = "q"\nA.2.A = "pq"\nA.3.A = "1-p-q-pq"\n', r"Did you mean p\*q"),
        ('[edges]\nA.0.A = "e"\nA.1.A = "2e-1"\nA.2.A = "2 - 3e"\n', "2e-1"),
        (EVEN.replace("p", "L"), "reserved"),
        (EVEN.replace('"p"', "p"), "not valid TOML"),
        (EVEN + "B.1.A = 1\n", "twice"),
        (EVEN + 'start = "A"\n', "Move it above"),
        (EVEN.replace("[edges]", ""), r"\[edges\]"),
        (EVEN.replace("B.1.A", "B.A"), "from.symbol.to"),
        ('start = "C"\n' + EVEN, "C, which is not a state"),
        ('start = { A = "p", B = "p" }\n' + EVEN, "`start` sum to 2p"),
        ("[matrices]\n0 = [[1, 0], [0]]\n", "1 entry in row 2"),
        ("transition = [[2]]\nemission = [[0.25, 0.25]]\n", "transitions out of state 0 sum to 2"),
        (EVEN.replace("= 1\n", "= true\n"), "not a number"),
        (EVEN.replace("= 1\n", "= nan\n"), "not a number"),
        (EVEN.replace('"p"', '"erf(p)"'), "erf"),
        (EVEN.replace('"p"', "\"__import__('os').getcwd()\""), "A.1.B"),
        ("format = 2\n" + EVEN, "format 2"),
        ("example = { p = 2 }\n" + EVEN, "outside the model's domain"),
        ("", "exactly one of"),
        (EVEN.encode("utf-16"), "UTF-8"),
    ],
)
def test_invalid_file_reports_location_and_cause(load_text, text, message):
    with pytest.raises(cf.ModelError, match=message):
        load_text(text)


def test_two_closed_classes_require_a_start():
    edges = [(a, b.lower(), b, "1/2") for pair in ("AB", "CD") for a in pair for b in pair]
    with pytest.raises(cf.ModelError, match=r"\{A, B\} and \{C, D\}.*`start`"):
        cf.Model.from_edges(edges)


def test_emission_precedes_transition(load_text):
    model = load_text(
        'states = ["A", "B"]\ntransition = [["1-p", "p"], [1, 0]]\nemission = [[1, 0], ["q", "1-q"]]\n'
    )
    assert model.edges == (
        ("A", "0", "A", 1 - p),
        ("A", "0", "B", p),
        ("B", "0", "A", q),
        ("B", "1", "A", 1 - q),
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_floats_convert_to_their_shortest_decimals(dtype):
    model = cf.Model.from_emissions(np.eye(1), np.array([[0.7, 0.2, 0.1]], dtype=dtype))
    assert [edge[3] for edge in model.edges] == [sympy.Rational(n, 10) for n in (7, 2, 1)]


def test_row_sum_tolerance_covers_only_rounding_error():
    assert sum(edge[3] for edge in cf.Model.from_emissions([[1]], [[1 / 3] * 3]).edges) == 1
    with pytest.raises(cf.ModelError, match="not 1"):
        cf.Model.from_emissions([[1]], [[0.5, 0.5 + 1e-11]])


def test_results_preserve_user_symbols():
    mine = sympy.Symbol("p", positive=True)
    model = cf.Model.from_matrices({0: sympy.Matrix([[1 - mine, 0], [0, 0]]), 1: [[0, "p"], [1, 0]]})
    assert cf.derive(model, "f").expr == RATE.subs(p, mine)


@pytest.mark.parametrize("name", ["N", "S", "E", "I", "gamma", "beta", "lambda", "f", "pi2"])
def test_parameter_names_do_not_resolve_to_sympy_builtins(load_text, name):
    assert cf.derive(load_text(EVEN.replace('p"', f'{name}"')), "f").expr == RATE.subs(p, sympy.Symbol(name))


def test_example_point_is_found_in_a_narrow_domain(load_text):
    assert 1000 < load_text('[edges]\nA.0.A = "p - 1000"\nA.1.A = "1001 - p"\n').example["p"] < 1001


def test_sizes_can_be_set_and_are_validated():
    assert len(cf.load("golden-mean-mk", M=7, K=2).states) == 9
    with pytest.raises(cf.ModelError, match="1 <= K <= M, which is false at M = 2, K = 3"):
        cf.load("golden-mean-mk", M=2)
    with pytest.raises(cf.ModelError, match="no size or name N"):
        cf.load("golden-mean-mk", N=2)
    with pytest.raises(cf.TooLarge):
        cf.load("golden-mean-mk", M=10**9)


def test_a_parameter_can_be_fixed():
    assert cf.derive(cf.load("perturbed-coin", q="p"), "f").expr == 1 / (p * (1 - p))


def test_a_model_is_immutable_and_pickles():
    model = cf.load("golden-mean-mk", M=3, K=2)
    assert pickle.loads(pickle.dumps(model)).edges == model.edges
    with pytest.raises(AttributeError):
        model.definition = None


def test_misspelled_catalog_name_gets_a_suggestion():
    with pytest.raises(cf.ModelError, match="Did you mean teddy-bear"):
        cf.load("teddybear")
