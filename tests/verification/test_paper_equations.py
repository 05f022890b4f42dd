"""Equations in the notation of papers and textbooks. The formulas are those of the catalog's claims."""

import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.verification.left_hand_sides import infer_quantity

RATE, WRONG_RATE = r"\frac{1}{p(1-p^2)}", r"\frac{1}{p(1-p)}"
ENTROPY = r"\frac{H(p)}{1+p}"
HALF = {"p": "1/2"}
COIN = "biased-coin"


def get_statuses(verdict):
    return [step.status for step in verdict.steps]


@pytest.mark.parametrize(
    ("model", "quantity", "formula"),
    [
        ("even", "h", rf"H(\mathcal{{X}}) = {ENTROPY} \text{{ bits/symbol}}"),
        ("even", "h", rf"\lim_{{n\to\infty}} \frac{{1}}{{n}} H(X_1, \dots, X_n) = {ENTROPY}"),
        ("even", "h", rf"H[X_0 | S_0] = {ENTROPY} \ \mathrm{{bits}}/\mathrm{{day}}"),
        ("even", "h", r"h = \frac{-p\log p - (1-p)\log(1-p)}{1+p} \text{ nats}"),
        ("even", "h_2", r"H(X_2 \mid X_1) = H_2 - H_1"),
        ("even", "h_L", r"H(X_2 | X_1) = H_2 - H_1"),
        ("even", "h_L", r"H(X_n | X_{n-1}, \ldots, X_1) = H_n - H_{n-1}"),
        (COIN, "H_L", r"H(X_1, \ldots, X_n) = nH(p)"),
        (COIN, "H_L", r"H(X_0, X_1, \cdots, X_n) = (n+1) H(p)"),
        (COIN, "H_L", r"H[X_{0:\ell}] = \ell H(p)"),
        (COIN, "f", r"I(p) = \frac{1}{p(1-p)}"),
        (COIN, "F_L", r"I_n(p) = \frac{n}{p(1-p)}"),
        ("even", "eps_L", r"\epsilon_N = \frac{1 - p^{N/2}\delta_{N/2\in\mathbb{Z}}}{p(1+p)^2}"),
        ("even", "f_L", r"f_\ell = f + \frac{(-1)^{\ell+1} p^{\lfloor \ell/2\rfloor}}{p(1+p)^2}"),
        ("even", "f", r"\boxed{f = \underbrace{\frac{1}{1+p}}_{\pi_A} \nicefrac{1}{p(1-p)}}"),
        ("even", "f", r"f \overset{(a)}{=} \frac{1}{p(1 \textcolor{red}{- p^2})} \negthinspace"),
        ("even", "f", rf"\begin{{IEEEeqnarray}}{{rCl}} f &=& {RATE}\end{{IEEEeqnarray}}"),
        ("even", "f", rf"\begin{{widetext}} \[ \implies f = {RATE} \] \end{{widetext}}"),
        ("teddy-bear", "f", r"\det f = \frac{1}{pq(1-p-q)(1+2p+4q)^2}"),
        ("teddy-bear", "det(f)", r"\det f = \frac{1}{pq(1-p-q)(1+2p+4q)^2}"),
        ("even", "h + E", rf"h + \mathbf{{E}} = {ENTROPY} + H(1/(1+p))"),
        ("perturbed-coin", "f", r"\frac{1}{p+q} \mathrm{diag}(\frac{q}{p(1-p)}, \frac{p}{q(1-q)})"),
        ("even-overparametrized", "f", r"f = \frac{\nabla g \nabla g^\top}{g(1-g^2)}"),
        ("even-overparametrized", "f[p,q]", r"\frac{1}{g(1-g^2)} \pdv{g}{p} \pdv{g}{q}"),
    ],
)  # fmt: skip
def test_equation_is_proved_and_its_double_is_refuted(model, quantity, formula):
    verdict = cf.verify(model, quantity, formula)
    assert verdict
    step = next(step for step in verdict.steps if step.status == "proved")
    assert formula[step.offset :].startswith(step.text)
    mutant = rf"{formula[: step.offset]} 2 \cdot {formula[step.offset :]}"
    assert cf.verify(model, quantity, mutant).status == "refuted"


@pytest.mark.parametrize(
    "definition",
    [
        r"\lim_{L\to\infty} f_L",
        r"\langle \pi | f \rangle",
        r"\sum_s \pi_s \sum_x \frac{(\partial_p P(x|s))^2}{P(x|s)}",
        r"-\mathbb{E}\left[\partial_p^2 \ln P\right]",
        r"E\Big[\frac{S}{p^2}\Big]",  # E and S are also names of quantities
        r"\frac{E(X)}{p^2}",
        r"\mathbb{V}(s)",
        r"H(S)",
        r"\frac{p_{10}}{p_{10} + p_{01}}",
    ],
)
def test_definition_is_listed_and_other_steps_are_checked(definition):
    verdict = cf.verify("even", "f", f"f = {definition} = {RATE}")
    assert verdict
    assert [(step.text, step.status) for step in verdict.steps] == [
        (definition, "not checked"),
        (RATE, "proved"),
    ]
    assert "is not checked" in str(verdict)
    with pytest.raises(cf.ModelError, match="No step"):
        cf.verify("even", "f", f"f = {definition}")


SEPARATORS = [
    "=",
    r"\\ &=",
    "\n=",
    r"\\ \intertext{and so} &=",
    r"&& \text{(by Eq.~\ref{a})} \cr &\stackrel{b}{=}",
]
SIDES = {
    RATE: "proved",
    r"\frac{1}{p} \frac{1}{1 - p^2}": "proved",
    WRONG_RATE: "refuted",
    r"\lim_{L \to \infty} F_L / L": "not checked",
}


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(SEPARATORS), st.sampled_from(list(SIDES))), max_size=4))
def test_each_step_has_its_own_status_and_offset(pairs):
    formula, expected = r"\begin{align} f", []
    for separator, side in [("&=", RATE), *pairs]:
        formula += f" {separator} "
        expected.append((side, len(formula), SIDES[side]))
        formula += side
    verdict = cf.verify("even", "f", formula + r". \end{align}")
    assert [(step.text, step.offset, step.status) for step in verdict.steps] == expected
    statuses = get_statuses(verdict)
    assert bool(verdict) == ("refuted" not in statuses)
    if not verdict:
        assert f"first wrong step is step {statuses.index('refuted') + 1} of" in str(verdict)


@pytest.mark.parametrize(
    ("quantity", "formula", "names"),
    [
        ("f", r"\mathcal I = \frac{1}{\theta(1-\theta)}", {"f": r"\mathcal{I}", "p": r"\theta"}),
        ("F_L", r"J_n(p) = n J_1(p) = \frac{n}{p(1-p)}", {"F_L": "J_n", "L": "n"}),
        ("F_L", r"I(p) = \frac{n}{p} + \frac{np}{p(1-p)}", {"L": "n"}),
        ("h", "H(X) = h(p)", {"H": "h"}),
        ("crb_L", r"\text{Var}[\hat p] \geq \frac{1}{I_n(p)} = \frac{p(1-p)}{n}", {"F_L": "I_n", "L": "n"}),
    ],
)
def test_names_translate_the_paper_notation(quantity, formula, names):
    assert set(get_statuses(cf.verify(COIN, quantity, formula, names=names))) == {"proved"}


def test_names_are_substituted_simultaneously():
    formula = "[p, q]/(p + q)"
    assert not cf.verify("perturbed-coin", "pi", formula)
    assert cf.verify("perturbed-coin", "pi", formula, names={"p": "q", "q": "p"})


def test_letter_with_two_meanings_is_not_refuted():
    formula = "f = p S^2(1)"  # S could be the score
    verdict = cf.verify("even", "f", formula)
    assert verdict.status == "undecided"
    assert "names = { S = 'S' }" in str(verdict)
    assert cf.verify("even", "f", formula, names={"S": "S"}).status == "refuted"


def test_textbook_letter_can_be_an_abbreviation():
    assert cf.verify("even", "h", "h = H/(1+p) where H = -p log(p) - (1-p) log(1-p)")
    assert cf.verify("even", "f", "I(p) = 1/(p(1-p)); f = I(p)/(1+p)")


@pytest.mark.parametrize(
    ("quantity", "formula", "options", "message"),
    [
        ("F_L", "I(p) = n f", {}, "names = { L = 'n' }"),
        ("f", r"\frac{1}{\theta}", {}, r"names = { p = '\theta' }"),
        ("f_L", "f_n = p^n + L", {}, "names = { L = 'n' }"),
        ("h", f"H(X_2 | X_1) = {ENTROPY}", {}, "names = { h = 'H(X_2 | X_1)' }"),
        ("f", "1", {"names": {"L": "p"}}, "could be L or the model's p"),
        ("f", "1", {"names": {"f": "I", "h": "I"}}, "for both f and h"),
        ("f", "1", {"names": {"I": "f"}}, "The key is the model's name"),
        ("f", rf"{RATE} \text{{ nats}}", {}, "not measured in nats"),
        ("h", "1", {"unit": "bans"}, "bits or nats"),
        ("h", ENTROPY, {"tolerance": 0.1}, "the formula has none"),
        ("h", "0.6", {"tolerance": -1}, "positive"),
        ("f", rf"f = {RATE} \intertext{{and for $p = 1/2$}} = 8/3", {}, "may restrict"),
        ("f", rf"f \le \lim_{{L\to\infty}} F_L = {WRONG_RATE}", {}, "cannot be read"),
        ("H_L", rf"\frac1n H(X_1, \ldots, X_n) = {ENTROPY}", {}, "cannot be read"),
        ("h", r"2h \approx 1.333", {"at": HALF}, "must be one name"),
        ("h", r"h \approx 0.667", {}, "no value for p"),
    ],
)
def test_ambiguous_input_is_rejected_with_a_remedy(quantity, formula, options, message):
    with pytest.raises(cf.ModelError) as error:
        cf.verify("even", quantity, formula, **options)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        (r"h = \frac23 \approx 0.667", {}, ["proved", "proved"]),
        (r"h = \frac23 \approx 0.669", {}, ["proved", "refuted"]),
        (r"h = \mathbf{0.667 \text{ bits}}", {}, ["proved"]),
        (r"\frac23 \approx 0.667", {}, ["proved", "proved"]),
        (r"\frac{H(p)}{2+p} = 2/3", {}, ["refuted", "proved"]),
        (r"h = 0.666\ldots", {}, ["proved"]),
        (r"h = \frac23 \approx 1 = 1.0", {}, ["proved", "not checked", "not checked"]),
        (r"h = \frac23 \text{ bits} \approx 0.462 \text{ nats}", {}, ["proved", "proved"]),
        (rf"h = {ENTROPY} = 0.462(1)", {"unit": "nats"}, ["proved", "proved"]),
        ("0.667", {"unit": "nats"}, ["refuted"]),
        ("0.66", {"tolerance": 0.01}, ["proved"]),
        ("0.66", {"tolerance": "1e-3"}, ["refuted"]),
        (r"h = 0.667 \cdot 1.0 = 0.667", {}, ["not checked", "proved"]),
        (r"h = 0.669 \cdot 1.0 = 0.667", {}, ["refuted", "proved"]),
    ],
)
def test_rounded_values_and_units(formula, options, expected):
    assert get_statuses(cf.verify("even", "h", formula, at=HALF, **options)) == expected


def test_unit_applies_to_every_entropy_and_to_the_hint():
    assert cf.verify("even", "f", f"f = {RATE}, h = {ENTROPY}", unit="nats")
    assert "is in bits, and its stated unit is nats" in str(
        cf.verify("even", "h", "2/3", at=HALF, unit="nats")
    )


def test_numeric_reference_is_converted_to_nats():
    point = {"p": "1/2", "q": "1/2"}  # the entropy rate is 0.677867 bits, which is 0.469862 nats
    assert cf.verify("sns", "h", "0.46986", at=point, unit="nats")
    assert cf.verify("sns", "h", "0.67787", at=point, unit="nats").status == "refuted"


@pytest.mark.parametrize(
    ("left_side", "expected"),
    [
        (r"h_\mu", "h"),
        (r"\epsilon_N", "eps_L"),
        (r"(f_L)_{p,p}", "f_L"),
        (r"\mathcal{F}_L^{-1}", "crb_L"),
        (r"\boxed{H(\mathcal X)}", "h"),
        ("H(X_1, X_2, X_3)", "H_3"),
        ("H(X_3 | X_2, X_1)", "h_3"),
        (r"\Pr(0 | 1)", "P(0 | 1)"),
        ("H(X_1, X_3)", None),
        ("H(X_3 | X_1)", None),
        ("H(Y_2 | X_1)", None),
        ("H_2(p)", None),
        ("H(p)", None),
        ("2f", None),
        (r"\gamma", None),
        ("p", None),
    ],
)
def test_infer_quantity(left_side, expected):
    assert infer_quantity(f"{left_side} = 1", cf.load("even"), None) == expected


def test_fisher_information_of_a_process_with_memory_needs_names():
    assert infer_quantity("I(p) = 1", cf.load(COIN), None) == "f"
    with pytest.raises(cf.ModelError, match=r"names = \{ f = 'I\(p\)' \}"):
        infer_quantity("I(p) = 1", cf.load("even"), None)
    assert infer_quantity("I(p) = 1", cf.load("even"), {"F_L": "I(p)"}) == "F_L"


def test_command_line_takes_preamble_names_unit_and_tolerance(tmp_path):
    preamble = tmp_path / "macros.sty"
    preamble.write_text(r"\newcommand{\rate}{R} \newcommand{\ratio}[1]{\frac{H(#1)}{1+#1}}")
    options = [
        "--preamble",
        preamble,
        "--names",
        "h=R",
        "--unit",
        "nats",
        "--tolerance",
        "0.05",
        "--at",
        "p=1/2",
    ]
    command = [sys.executable, "-m", "closedform", "verify", "even", "h", r"\rate = \ratio{p} \approx 0.5"]
    result = subprocess.run(
        [*command, *options, "--format", "json"], capture_output=True, text=True, check=True
    )
    steps = json.loads(result.stdout)["steps"]
    assert [(x["text"], x["offset"], x["status"]) for x in steps] == [
        (r"\ratio{p}", 8, "proved"),
        ("0.5", 26, "proved"),
    ]


def test_mean_of_an_information_entry_is_a_definition():
    """Riechers 2023, Eq. 54."""
    verdict = cf.verify("teddy-bear", "f", r"f_{p,q} = \pi_T f_{p,q} = \frac{1}{(1-p-q)(1+2p+4q)}")
    assert [step.status for step in verdict.steps] == ["not checked", "proved"]
