"""The text and LaTeX output of formulas and values."""

import itertools
import shutil
import subprocess

import pytest
import sympy

import closedform as cf
from closedform.printing.equation import TEXT_WIDTH, Layout
from closedform.printing.latex_names import escape_latex, format_latex_name
from closedform.results.value_formatting import format_value_text
from tests.sample_models import load_sample_model

QUINTIC = [
    ("A", 0, "A", "1-p"),
    ("A", 1, "B", "p"),
    *((a, 1, b, "1") for a, b in zip("BCDEF", "CDEFA", strict=True)),
]


def format_latex(model, quantity):
    return cf.derive(model, quantity).latex()


def test_even_process_output_matches_the_paper():
    assert format_latex("even", "f") == r"f = \frac{1}{p(1-p)(1+p)}"
    assert (
        r"f + \frac{1}{p(1+p)^{2}}\,\begin{cases} -p^{L/2} & \text{for even } L \\ "
        r"p^{(L-1)/2} & \text{for odd } L \end{cases}"
    ) in format_latex("even", "f_L")
    assert r"\epsilon_L = \frac{1-p^{L/2}\,\delta_{L/2\in\mathbb{Z}}}{p(1+p)^{2}}" in format_latex(
        "even", "eps_L"
    )
    assert r"\mathcal{F}_L &= L f + \epsilon_L" in format_latex("even", "F_L")
    assert r"\text{for } L \ge 1" in format_latex("even", "F_L")
    assert format_latex("even", "h") == r"h = \frac{\mathrm{H}(p)}{1+p}"
    assert str(cf.derive("even", "f")) == "f = 1/(p(1 - p)(1 + p))"


def test_teddy_bear_has_a_common_factor_and_cases_on_l_mod_3():
    assert format_latex("teddy-bear", "f").startswith(
        r"f = \frac{1}{(1-p-q)(1+2p+4q)}\,\begin{bmatrix} \dfrac{1-q}{p} & 1"
    )
    myopic = format_latex("teddy-bear", "f_L")
    assert all(rf"L \equiv {residue} \pmod{{3}}" in myopic for residue in range(3))
    assert r"\delta_{L,2}" in myopic
    assert r"\delta_{L,3}" not in myopic
    assert not cf.derive("teddy-bear", "f_L").expr.has(sympy.I)


def test_a_sum_over_roots_names_its_polynomial_and_gives_its_recurrence():
    text = str(cf.derive(cf.Model.from_edges(QUINTIC, start="A"), "f_L"))
    assert "chi_1(lambda) = lambda^5 + p lambda^4 + p lambda^3 + p lambda^2 + p lambda + p" in text
    assert "t_{L + 5} = -p t_{L + 4} - p t_{L + 3} - p t_{L + 2} - p t_{L + 1} - p t_L" in text


def test_long_repeated_factor_is_abbreviated():
    equation = cf.derive(load_sample_model("markov-order-2"), "eps").build_explicit_equation()
    assert equation.format_text().count("1 + 2a - c - d + a b - 2a d + c d") == 1


def test_a_long_sum_is_shortened_to_fit_its_line():
    assert max(map(len, str(cf.derive("two-coins", "f_L")).splitlines())) <= TEXT_WIDTH


def test_long_polynomial_in_definitions_is_collected_by_other_symbols():
    text = cf.derive("ising", "f").build_explicit_equation().format_text()
    assert "B^2 (1 - y)^2 (1 + x) R x" in text
    assert cf.verify("ising", "f", text)


def test_powers_of_the_same_base_are_combined():
    assert "-2p^((L + 1)/2)/(1 + p)" in str(cf.derive("even", "E_L"))


def test_note_uses_the_renamed_sequence_symbol():
    first, second = (cf.derive("erased-markov", name) for name in ("h", "h_L"))
    layout = Layout.create_for_text([*first.domain.symbols.values()])
    printed = "\n".join(layout.format_text(formula.build_equation()) for formula in (first, second))
    # Erasures are independent, so a run of n has the probability e^n wherever it starts.
    assert all(f" {layout.format_note(note).split()[0]} = e^n\n" in printed for note in second.notes)


@pytest.mark.parametrize("digits", [3, None])
def test_printed_interval_contains_the_reference_value(digits):
    third = sympy.Rational(1, 3)
    number, error = format_value_text(cf.Value(1 / 3, 2e-17, "bounded"), digits).split()[1:4:2]
    assert (
        abs(sympy.Rational(number) - third) <= sympy.Rational(error) < 2 * abs(sympy.Rational(number) - third)
    )


def test_factor_sign_is_normalized_to_positive_on_the_domain():
    model = cf.Model.from_edges([("A", 0, "A", "1/s"), ("A", 1, "A", "1 - 1/s")])
    assert str(cf.derive(model, "f")) == "f = 1/(s^2 (s - 1))"


def test_matrix_entry_is_printed_with_its_indices():
    entry = cf.derive("teddy-bear", "F_L")["q", "p"]
    assert entry.at(p="1/2", q="1/3", L=3) == sympy.Rational(36, 25)
    assert str(entry).startswith("F_L[q,p] = L f[q,p] + eps_L[q,p]")
    with pytest.raises(cf.ModelError, match="no entry r"):
        cf.derive("teddy-bear", "f")["p", "r"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("p1", "p_{1}"),
        ("α", r"\alpha"),
        ("theta_2", r"\theta_{2}"),
        ("my_rate", r"\mathit{my\_rate}"),
        ("é", r"\text{é}"),
    ],
)
def test_symbol_names_convert_to_latex(name, expected):
    assert format_latex_name(name) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_formulas_have_no_overfull_boxes(tmp_path):
    odd = cf.Model.from_edges([("A", 0, "A", "1 - my_rate é"), ("A", 1, "B", "my_rate é"), ("B", 1, "A", 1)])
    models = [
        *map(
            load_sample_model, ("even", "teddy-bear", "markov-order-2", "cryptic-3", "even-overparametrized")
        ),
        odd,
    ]
    models.append(cf.Model.from_edges(QUINTIC, start="A"))
    body = [
        rf"\[{format_latex(*job)}\]" for job in itertools.product(models, ("f", "f_L", "eps_L", "E", "h_L"))
    ]
    body.append(escape_latex(r'\input{none} 50% a_b <b> "$x$" #1 ~^ α 日'))
    lines = [r"\documentclass{article}\usepackage{amsmath,amssymb}\begin{document}", *body, r"\end{document}"]
    (tmp_path / "page.tex").write_text("\n\n".join(lines))
    process = subprocess.run(["pdflatex", "-halt-on-error", "page.tex"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 0, process.stdout[-2000:]
    assert rb"Overfull \hbox" not in process.stdout


def test_value_prints_the_requested_digits():
    n, half = sympy.Symbol("n"), sympy.Rational(1, 2)
    x = n / (2 * n + 2)
    term = -(n + 1) * (x * sympy.log(x, 2) + (1 - x) * sympy.log(1 - x, 2)) * half ** (n + 2)
    reference_value = sum(term.subs(n, k).evalf(50) for k in range(1, 140))
    printed = str(cf.evaluate("sns", "h", {"p": half, "q": half}, digits=30)).split()[0]
    assert abs(sympy.Float(printed, 50) - reference_value) < 1e-30
