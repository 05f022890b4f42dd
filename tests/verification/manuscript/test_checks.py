"""Expected values for the Even process are from Riechers 2023, Eqs. 50 to 52, and h = H(p)/(1 + p)."""

import json
import runpy
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

import closedform as cf
from closedform.cli.main import run
from closedform.model.catalog import find_catalog_paths

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "examples" / "paper"
CORRECT = r"f = \frac{1}{p(1-p^2)}"
WRONG = r"f = \frac{1}{p(1-p)}"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    (tmp_path / "paper").mkdir()
    monkeypatch.chdir(tmp_path / "paper")


def check_text(text, name="paper.tex", model="even"):
    Path(name).write_text(text, encoding="utf-8")
    return cf.check(name, model=model)


def list_results(report):
    return [(outcome.line, outcome.status) for outcome in report.outcomes]


@pytest.mark.parametrize(
    "template",
    [
        "$EQ$", "$$EQ$$", r"\(EQ\)", r"\[EQ\]", "$p$$EQ$", r"\ensuremath{EQ}", r"5\% and \$3: $EQ$",
        r"\begin{equation*}EQ\end{equation*}",
        r"\begin{widetext}\begin{subequations}\begin{align}EQ\end{align}\end{subequations}\end{widetext}",
        r"\begin{IEEEeqnarray}{rCl}EQ\end{IEEEeqnarray}",
        r"\begin{equation}\begin{split}EQ\end{split}\end{equation}",
        r"\def\be{\begin{equation}}\def\ee{\end{equation}}\be EQ\ee",
        r"\newcommand{\eq}[2]{\begin{align}#2\label{#1}\end{align}}\eq{a}{EQ}",
        r"\newenvironment{eq}{\begin{equation}}{\end{equation}}\begin{eq}EQ\end{eq}",
        r"\iffalse $f=0$ \ifx a\fi \else $EQ$\fi",
        r"\verb|$f=0$| \url{a%b} \begin{verbatim}$f=0$\end{verbatim} $EQ$ % $f=0$",
        r"\begin{document}\def\z{0}{\def\z{1}}$EQ+\z$\end{document} $f=0$",
        r"$EQ \text{ for $p < 1$}$",
    ],
)  # fmt: skip
def test_latex_equation_is_found(template):
    text = f"\n{template.replace('EQ', CORRECT)}\n{{}}"
    assert list_results(check_text(text)) == [(2, "proved")]


@pytest.mark.parametrize(
    "template",
    [
        "$EQ$", "$ EQ $", "$$\nEQ\n$$", "```math\nEQ\n```", "$`EQ`$", r"\[EQ\]", "> $$\n> EQ\n> $$",
        "\\begin{align}\nEQ % comment\n\\end{align}", "It costs $5 or $6. `$f=0$` <!-- $f=0$ --> $EQ$",
        "$EQ$\n\n```tex\n$f=0$\n```\n\n    $f=0$\n", r"$\newcommand{\z}{0}$ $EQ+\z$",
        r"\newcommand{\z}{0} $EQ+\z$",
    ],
)  # fmt: skip
def test_markdown_equation_is_found(template):
    text = f'<!-- closedform:\nmodel = "even" -->\n\n{template.replace("EQ", CORRECT)}\n'
    assert list_results(check_text(text, "paper.md", model=None)) == [(4, "proved")]


@pytest.mark.parametrize(
    ("text", "statuses"),
    [
        (r"$a = 1+p$ $b = p a$ $f = \frac{1}{b(1-p)}$", ["proved"]),
        (r"$a = 1+p$ then $a = 2+p$ $f = \frac{1}{pa(1-p)}$", ["refuted"]),
        (r"$a = 2$ \[f = \frac{1}{a},\] where \[a = p(1-p^2).\]", ["proved"]),
        (r"$u_n = 1-p^n$ $u = 3$ $f = \frac{1}{p u_2}$", ["proved"]),
        (r"$e = 1-p^2$ $f = \frac{1}{pe}$", ["proved"]),
        (r"\[e = 1-p^2 \text{ for } p < 1/2\] $f = \frac{1}{pe}$", ["error"]),
        (r"$a = T^2$ \[f = \langle \pi | a | f \rangle = \frac{1}{p(1-p^2)}\]", ["proved"]),
        (rf"Let $p = 1/2$. Then $f = 8/3$. ${CORRECT}$", ["refuted", "proved"]),
        (r"\[\epsilon_L = \sum_{n=1}^L (f_n - f)\]", ["proved"]),
        (r"$f_L = f$ in general. \[\epsilon_L = \sum_{n=1}^L (f_n - f)\]", ["refuted", "proved"]),
        (r"\[f = \frac{1}{ab}\] where \[a = p,\] \[b = 1-p^2.\]", ["proved"]),
        (r"$f = 8/3$ at $p = 1/2$", ["proved"]),
        (r"\[f_L = f - \frac{p^{L/2}}{p(1+p)^2},\] for even $L$", ["proved"]),
        (rf"\[{CORRECT},\] which is \[= \frac{{1}}{{p}}\]", ["refuted"]),
        (rf"\begin{{align}}{CORRECT} \\ \epsilon &= 1\end{{align}}", ["proved", "refuted"]),
        (r"\begin{align}f &= \frac{1}{p} \\ &+ \frac{p}{1-p^2} = \frac{1}{p-p^3}\end{align}", ["proved"]),
        ('% closedform: quantity = "h", at = { p = "1/2" }\nThe rate $h$ is $0.462$ nats.', ["proved"]),
        (f'% closedform: expect = "refuted"\n${WRONG}$ ${CORRECT}$', ["refuted", "proved"]),
        (f"\\begin{{align}}{CORRECT}\\\\\n% closedform: skip = true\n{WRONG}\\end{{align}}", ["proved"]),
        (r"\[f = \lim_{L\to\infty} f_L\]", ["error"]),
    ],
)
def test_context_of_an_equation(text, statuses):
    assert [outcome.status for outcome in check_text(text).outcomes] == statuses


def test_settings_persist_until_the_model_changes():
    report = check_text(
        '% closedform: names = { f = "J" }, set = { p = "1/2" }, unit = "nats"\n'
        "$h = \\frac{2}{3}\\ln 2$\n"
        '% closedform: model = "biased-coin"\n'
        "$J = 0$ and then $h = H(p)$\n"
        '% closedform: model = ""\n'
        "$f = 0$\n"
    )
    assert list_results(report) == [(2, "proved"), (4, "proved")]
    assert [equation.line for equation in report.skipped] == [4, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("No equations.", "no claims"),
        (f"% closedform: skip = true\n${CORRECT}$", "no claims"),
        (f"${CORRECT}$\n% closedform: at = {{ p = 1 }}", "No equation follows"),
        (f"% closedform: model = even\n${CORRECT}$", "not valid TOML"),
        (f"% closedform: quantty = 'f'\n${CORRECT}$", "Did you mean quantity"),
        (f"% closedform: model = 'evn'\n${CORRECT}$", "Did you mean even"),
        ("% closedform: source = 'x'\n$z = 1$", "names no quantity"),
        (rf"\[{CORRECT}", "never closed"),
        (f"A stray $ sign.\n\n${CORRECT}$", "paragraph break"),
        (r"\input{missing}", "does not exist"),
        (r"\input{paper}", "includes itself"),
        (r"\input{../outside}", "outside the directory"),
        (r"\input{link}", "outside the directory"),
        (r"\usepackage{../outside}", "outside the directory"),
        ("% closedform: model = '../outside.tex'", "outside the directory"),
        (r"\def\a{\a\a}$f = \a$", "recursive"),
        (r"\def\a{$p$\a}\a", "recursive"),
        (r"\def\a(#1){#1}$f = \a(1)$", "delimited parameters"),
    ],
)
def test_invalid_manuscript_fails(text, message):
    for name in ("../outside.tex", "../outside.sty"):
        Path(name).write_text("$f = 31415$")
    Path("link.tex").symlink_to("../outside.tex")
    report = check_text(text)
    assert message in str(report.failures[0].error)
    assert "31415" not in str(report)


def test_reports_locate_the_first_wrong_step(capsys):
    Path("sections").mkdir()
    Path("sections/rate.tex").write_bytes(
        b"\xef\xbb\xbf% Andr\xe9\r\n\\begin{align}\r\nf &= \\frac{1}{p-p^3} \\\\\r\n% comment\r\n"
        b"&= 1/p \\label{eq:rate} \\\\\r\n&= 2\r\n\\end{align}\r\n\\[z < 1\\]"
    )
    Path("paper.tex").write_text(r"\include{sections/rate}")
    command = ["check", "paper.tex", "--model", "even"]
    assert run(command) == 1
    output = capsys.readouterr().out
    assert "\nsections/rate.tex:2: eq:rate: f of even" in output
    assert "\nsections/rate.tex:5: first wrong step: 1/p\n" in output
    assert "0 proved, 1 refuted, 0 undecided, 1 skipped." in output
    run([*command, "-o", "report.json"])
    report = json.loads(Path("report.json").read_text())
    claim, skipped = report["claims"][0], report["skipped"][0]
    assert (claim["file"], claim["line"], claim["label"]) == ("sections/rate.tex", 2, "eq:rate")
    assert [step["line"] for step in claim["steps"]] == [3, 5, 6]
    assert (skipped["file"], skipped["line"], skipped["label"]) == ("sections/rate.tex", 8, None)
    run([*command, "-o", "report.xml"])
    cases = ElementTree.parse("report.xml").iter("testcase")
    assert [(case.get("line"), case[0].tag) for case in cases] == [("2", "failure"), ("8", "skipped")]


@pytest.mark.parametrize("output", ["paper.tex", "table.txt", "macros.sty", "model.toml"])
def test_output_never_replaces_an_input(output):
    shutil.copy(find_catalog_paths()["even"], "model.toml")
    Path("paper.tex").write_text("% closedform: model = 'model.toml'\n\\usepackage{macros}\\input{table.txt}")
    Path("table.txt").write_text(f"${CORRECT}$")
    Path("macros.sty").write_text(r"\def\a{1}")
    content = Path(output).read_bytes()
    assert run(["check", "paper.tex", "--format", "text", "-o", output]) == 2
    assert Path(output).read_bytes() == content


@pytest.mark.parametrize("model", ["even", "../model.toml"])
def test_claim_file_names_its_model(model, monkeypatch):
    shutil.copy(find_catalog_paths()["even"], "../model.toml")
    Path("claims.toml").write_text(
        f"model = '{model}'\nnames = {{ p = 'x' }}\n"
        "[[claims]]\nquantity = 'f'\nformula = '1/(x - x^3)'\n"
        "[[claims]]\nquantity = 'h'\nvalue = 0.46\nat = { p = 0.5 }\nunit = 'nats'\n"
        "[[claims]]\nquantity = 'f'\nvalue = 2.61\nat = { p = 0.5 }\ntolerance = 0.1\n"
        "[[claims]]\nquantity = 'f'\nvalue = 2.61\nat = { p = 0.5 }\ntolerance = 0.01\n"
    )
    monkeypatch.chdir("..")
    assert [x.status for x in cf.check("paper/claims.toml").outcomes] == ["proved"] * 3 + ["refuted"]


def test_model_without_a_manuscript_is_rejected():
    with pytest.raises(cf.ModelError, match="applies to manuscripts"):
        cf.check("even", model="sns")


def test_example_passes_from_another_directory():
    test_function = runpy.run_path(str(EXAMPLE_DIRECTORY / "test_paper.py"))["test_equations"]
    checks = test_function.pytestmark[0].args[1]
    assert [check.run().status for check in checks] == ["proved"] * 4


@pytest.mark.parametrize(
    ("line", "old", "new", "expected_lines"),
    [
        (11, "1+p", "2+p", [11]),
        (12, "p^2", "p^3", [12]),
        (14, "1 + p", "1 - p", [16, 17]),
        (16, "H(p)", "2H(p)", [16]),
        (17, "Z^2", "Z", [17]),
        (20, "0.918", "0.928", [20]),
    ],
)
def test_mutant_is_refuted_at_its_line(line, old, new, expected_lines):
    shutil.copy(EXAMPLE_DIRECTORY / "notation.sty", ".")
    lines = (EXAMPLE_DIRECTORY / "paper.tex").read_text().split("\n")
    lines[line - 1] = lines[line - 1].replace(old, new)
    explanations = [outcome.explanation for outcome in check_text("\n".join(lines), model=None).failures]
    locations = [text.rpartition("\n")[2].partition(": first wrong step")[0] for text in explanations]
    assert locations == [f"paper.tex:{number}" for number in expected_lines]
