import json

import pytest
import sympy

from closedform.cli.main import run

ARGUMENTS = ["expand", "erased-markov", "f[e,e]", "--variable", "e", "--order", "1"]


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("text", "1/e + 1 + e + O(e^2)"),
        ("latex", r"\frac{1}{e} + 1 + e + O(e^{2})"),
        ("mathematica", "O[e]^(2)"),
    ],
)
def test_output_has_the_order_term(output_format, expected, capsys):
    assert run([*ARGUMENTS, "--format", output_format]) == 0
    assert expected in capsys.readouterr().out


def test_sympy_and_json_output(capsys):
    e, namespace = sympy.Symbol("e"), {}
    assert run([*ARGUMENTS, "--format", "sympy"]) == 0
    exec(capsys.readouterr().out, namespace)
    assert namespace["f_e_e"] == (1 / (e * (1 - e))).series(e, 0, 2)
    assert run([*ARGUMENTS, "--format", "json"]) == 0
    result = json.loads(capsys.readouterr().out)["quantities"]["f[e,e]"]
    assert (result["coefficients"], result["remainder"]) == ({"-1": "1", "0": "1", "1": "1"}, "O(e**2)")


def test_refusal_keeps_the_other_results(capsys):
    assert run(["expand", "noisy-markov", "C_mu", "h", "--variable", "e"]) == 3
    output = capsys.readouterr()
    assert output.out.startswith("h = H(p)") and "no expansion of C_mu" in output.err


@pytest.mark.parametrize(("power", "status"), [(1, 0), (2, 1)])
def test_check_decides_expansions(power, status, tmp_path):
    claims, paper = tmp_path / "claims.toml", tmp_path / "paper.tex"
    claims.write_text(
        f'model = "noisy-markov"\n[[claims]]\nquantity = "h"\nformula = "H(p) + O(e^{power})"\n'
    )
    paper.write_text(rf"\begin{{equation}} h = H(p) + \mathcal{{O}}(e^{power}) \end{{equation}}")
    assert run(["check", str(claims)]) == status
    assert run(["check", str(paper), "--model", "noisy-markov"]) == status
