"""Input that exceeds a documented limit is rejected before any expensive computation."""

import pytest

import closedform as cf
from tests.brute_force import compute_fisher_information


def format_even_model(P, header=""):
    return f'{header}\n[edges]\nA.0.A = "1 - ({P})"\nA.1.B = "{P}"\nB.1.A = 1\n'


def build_definition_chain(step):
    return format_even_model(
        "d40",
        '[definitions]\nd0 = "p"\n' + "\n".join(f'd{i + 1} = "{step.format(f"d{i}")}"' for i in range(40)),
    )


OVERSIZED_FILES = {
    "exponent": format_even_model("p^(10^9)"),
    "tower": format_even_model("9^9^9"),
    "brackets": format_even_model("(" * 10_000 + "p" + ")" * 10_000),
    "degree": format_even_model("p^5000"),
    "power of a sum": format_even_model("(p + q + r + s)^1000"),
    "many binomials": format_even_model("*".join(f"(1 - p{i})" for i in range(40))),
    "high-order radicals": format_even_model("p^(1/9999) * p^(1/9973) + p/2"),
    "tiny number": format_even_model("1e-999999"),
    "doubling definitions": build_definition_chain("{0}*(1 - {0})"),
    "nested definitions": build_definition_chain("exp(-sin(cos({0})))"),
    "nested arrays": format_even_model("p", "title = " + "[" * 10_000 + "]" * 10_000),
    "long file": format_even_model("p", "#" + "x" * 10_000_000),
    "long key": "[edges]\n" + ".".join("A" * 20_000) + " = 1",
    "unbounded rule": 'indices = ["n"]\n[edges]\n"S[n]".0."S[n+1]" = 1',
    "growing index": 'indices = ["n"]\nstart = "S[2]"\n[edges]\n"S[n]".0."S[n^2]" = 1',
    "tower of indices": 'indices = ["n"]\nstart = "S[9]"\n[edges]\n"S[n]".0."S[n^n^n]" = 1',
    "many states": "[edges]\n" + "".join(f"S{i}.0.S{(i + 1) % 6000} = 1\n" for i in range(6000)),
}


@pytest.mark.parametrize("case_name", OVERSIZED_FILES)
def test_oversized_input_is_rejected(tmp_path, case_name):
    (tmp_path / "huge.toml").write_text(OVERSIZED_FILES[case_name])
    with pytest.raises(cf.TooLarge, match=r"huge\.toml"):
        cf.load(tmp_path / "huge.toml")


def test_a_probability_that_underflows_everywhere_still_loads():
    P = "exp(-exp(exp(exp(exp(p)))))"
    assert cf.Model.from_edges([("A", 0, "A", P), ("A", 1, "A", f"1 - {P}")]).parameters == ("p",)


def test_eigenvalues_with_long_decimals_are_handled():
    self_loop_probabilities = {"A": "0.123456789012345 * p", "B": "0.987654321098767 * p"}
    edges = [(s, 0, s, P) for s, P in self_loop_probabilities.items()] + [("C", 0, "C", "1")]
    edges += [(s, 1, t, f"1 - {self_loop_probabilities[s]}") for s, t in ("AB", "BC")]
    total = cf.derive(cf.Model.from_edges(edges, start="A"), "F_L")
    assert total.at(p="1/2", L=5) == compute_fisher_information(edges, {"p": "1/2"}, 5, {"A": "1"})[0]
