"""Verdicts on formulas. Equation numbers are those of Riechers (2023)."""

import pytest
import sympy
from sympy import Ne, Rational

import closedform as cf
from tests.sample_models import load_sample_model

p, q = sympy.symbols("p q")
EVEN, SNS, TEDDY = map(cf.load, ("even", "sns", "teddy-bear"))
GOLDEN_MEAN = cf.load("golden-mean-mk", M=5, K=3)
EQ_52 = r"\frac{1}{p(1+p)^2} \left[ 1 - p^{L/2} \delta_{L/2 \in \mathbb{Z}} \right]"
C17 = (
    r"\frac{pq}{(p+q)(p-q)} \sum_{n=%s}^{\infty} \frac{[(\partial_p u_n) g_n - u_n (\partial_p g_n)]^2}"
    r"{g_n u_n (g_n - u_n)} \text{ where } u_n = g_{n+1}, g_n = p(1-q)^{%s} - q(1-p)^{%s}"
)


def build_constant_golden_mean():
    edges = [("A", 1, "A", "1/2"), ("A", 0, "B", "1/2"), ("B", 1, "C", 1), ("C", 1, "A", 1)]
    return cf.Model.from_edges(edges)


@pytest.mark.parametrize(
    ("model", "quantity", "formula"),
    [
        (EVEN, "f", r"$\boldsymbol{f} = \left[ p(1+p)(1-p) \right]^{-1} \,.$"),
        (EVEN, "f", (1 / (p - p**3)).subs(p, sympy.Symbol("p", positive=True))),
        (EVEN, "eps_L", EQ_52),
        (
            EVEN,
            "f_L",
            r"f + \frac{1-p}{2p(1+p)^2} \sum_{\lambda \in \{\pm\sqrt{p}\}} \frac{\lambda^L}{\lambda+p}",
        ),
        (EVEN, "f_L", "f + (1-p)/(2p(1+p)^2) * rootsum(x^L/(x+p), x, x^2-p)"),
        (EVEN, "f_L", "f - cos(pi L) p^floor(L/2)/(p(1+p)^2)"),
        (EVEN, "F_L", r"\sum_{\ell=1}^{L} f_\ell"),
        (EVEN, "h_L", "H_L - H_{L-1}"),
        (
            EVEN,
            "crb_L",
            r"\mathcal{F}_L^{-1} = p(1-p^2)[L + \frac{1-p}{1+p}(1-p^{L/2}\delta_{L/2\in\mathbb{Z}})]^{-1}",
        ),
        (EVEN, "h", r"-\frac{\log(p^p (1-p)^{1-p})}{1+p}"),
        (EVEN, "h", "H(p)/S where S = 1 + p"),
        (EVEN, "h", "H(p)/(1+p) + abs(1-2p) - 2 max(p - 1/2, 1/2 - p)"),
        (EVEN, "pi[B]", "p/(1+p)"),
        (EVEN, "eigenvalues", r"\Lambda_W = \{1, -p, \pm \sqrt{p}\}"),
        (
            EVEN,
            "W",
            "[[0, 2p/(1+p), (1-p)/(1+p), 0], [(1+p)/2, 0, (1-p)/2, 0], [0, 0, 1-p, p], [0, 0, 1, 0]]",
        ),
        (EVEN, "information", "[2/(p(1-p)(1+p)^2), 1/((1+p)(1-p)), 1/(p(1-p)), 0]"),
        (EVEN, "belief(0 (11)^n 1)", "[0, 1]"),
        (EVEN, "markov_order", "inf"),
        (EVEN, "f", r"$$\boldsymbol{f} = \boldsymbol{\pi}_T \vec{f} = \frac{1}{p(1+p)(1-p)} \ . \tag{50}$$"),
        (EVEN, "f", r"f(\theta) = {1 \over p \bar p (1+p)} \text{ where } \bar{p} = 1-p"),
        (EVEN, "f", "sum(p^(2n-1), n, 0, inf)"),
        (EVEN, "f", "f + sum(n^2 (-p)^n, n, 1, inf) + p(1-p)/(1+p)^3"),
        (EVEN, "f_L", r"f_L (L+1) \prod_{m=1}^{L} \frac{m}{m+1}"),
        (EVEN, "f_L", "u_L - u_{L-1} where u_L = F_L"),
        (EVEN, "eps", r"\sum_{L=1}^{\infty} (f_L - f)"),
        (EVEN, "eps_L", r"\epsilon (1 - p^{L/2} \mathbb{1}_{L \text{ even}})"),
        (EVEN, "crb_L", r"\operatorname{var}(\hat{p}_L) \ge \mathcal{F}_L^{-1} = 1/F_L"),
        (EVEN, "information", r"|f\rangle = [2/(p(1-p)(1+p)^2), 1/(1-p^2), 1/(p(1-p)), 0]^\top"),
        (EVEN, "h", "h = E/(1+p) where E = H(p)"),
        (EVEN, "h", r"\frac{H(p, 1-p) + h_2(p) - p \lg p - (1-p) \lg(1-p)}{3(1+p)}"),
        (EVEN, "h_L", r"h_\mu(L) = H(L) - H(L-1)"),
        (SNS, "matrix(1^n)", r"(T^{(1)})^n = I_2 \delta_{n,0} + q \delta_{n,1} [[0,0],[1,0]]"),
        (SNS, "P(1|1)", r"P_{\vec{\theta}}(1|\varepsilon(1)) = 0"),
        (EVEN, "f", "f + diff(f, p) - (3p^2 - 1) f^2"),
        (EVEN, "f", r"\frac{\pi_A}{p(1-p)} + p pi[A] - pi_B"),
        (EVEN, "f", "u(1-p)/(1+p) where u(p) = 1/v(p), v(p) = p(1-p)"),
        (EVEN, "f_L", "f_L + binomial(2L, L-1) - binomial(2L, L+1)"),
        (EVEN, "information[3]", "1/(p(1-p))"),
        (EVEN, "P(0^n | 0)", "(1-p)^n"),
        ("biased-coin", "f", "-ln(2) diff(h, p, 2)"),
        ("biased-coin", "W[1,1]", "1"),
        ("biased-coin", "information[1]", "1/(p(1-p))"),
        ("measured-qubit", "h", "H(sin(theta/2)^2)"),
        ("measured-qubit", "h", "H((1 + cos(theta))/2)"),
        (TEDDY, "f[q,p]", "1/((1-p-q)(1+2p+4q))"),
        (SNS, "matrix(1^n)", r"[[1,0],[0,1]] \delta_{n,0} + q \delta_{n,1} [[0,0],[1,0]]"),
        (GOLDEN_MEAN, "eps", "eps_K"),
        ("even-overparametrized", "f[p,q]", r"\frac{(\partial_p g)(\partial_q g)}{g(1-g^2)}"),
        ("two-coins", "P(0^n 1^{L-n})", "q(1-p1)^n p1^(L-n) + (1-q)(1-p2)^n p2^(L-n)"),
    ],
)
def test_correct_formula_is_proved_without_conditions(model, quantity, formula):
    verdict = cf.verify(model, quantity, formula)
    assert (verdict.status, verdict.conditions) == ("proved", ())


@pytest.mark.parametrize(
    ("model", "quantity", "formula", "conditions"),
    [
        (SNS, "P(0|0^n)", r"\frac{p^2(1-q)^{n+1}-q^2(1-p)^{n+1}}{p^2(1-q)^n-q^2(1-p)^n}", "for p != q"),
        (
            SNS,
            "P(1|10^n)",
            r"\Pr(1|10^{n}) = \frac{pq(1-q)^n - pq(1-p)^n}{p(1-q)^n - q(1-p)^n}",
            "for p != q",
        ),
        (SNS, "f[p,p]", C17 % (1, "n", "n"), "for p != q"),
        (SNS, "f[p,p]", C17 % (0, "n+1", "n+1"), "for p != q"),
        (
            GOLDEN_MEAN,
            "P(1|0^n)",
            r"\frac{p}{1 + (K - n)p} \text{ for } 1 \le n \le K - 1",
            "for 1 <= n, n <= 2",
        ),
        ("perturbed-coin", "C_mu", "H(p/(p+q))", "for p + q != 1"),
        ("perturbed-coin", "C_mu", "0 for p + q = 1", "for p + q = 1"),
        (EVEN, "eps_L", "eps for odd L; eps_L = eps (1 - p) for L = 2", "for L = 2 or odd L"),
        (EVEN, "f", "(1-2p)(1+2p)/(p(1-p^2)(1-4p^2))", "for 2p != 1"),
        (EVEN, "eps_L", f"{EQ_52} (L^2 - 49)/((L-7)(L+7)) for L != 7", "for L != 7"),
    ],
)
def test_proof_lists_its_conditions(model, quantity, formula, conditions):
    verdict = cf.verify(model, quantity, formula)
    assert (verdict.status, verdict.summary) == ("proved", conditions)


@pytest.mark.parametrize(
    ("error_term", "expected_witness"),
    [
        ("1e-40", {"L": 1}),
        ("1e-400 p", {"L": 1}),
        ("delta(L,1)", {"L": 1}),
        ("{p^L for L > 100; 0 otherwise}", {"L": 101}),
        ("(1-p)^L delta(L,10^6)", {"L": 10**6}),
        ("floor(L/10^6)", {"L": 10**6}),
        ("delta(L mod 17, 0)", {"L": 17}),
        ("binomial(L-1, 12)", {}),
        ("sum(delta(n, 50), n, 1, L)", {"L": 50}),
        ("rootsum(x^L, x, x^9 - p)", {"L": 9}),
        ("{0 for L < 30}", {"L": 30}),
        ("delta(p, 3/7)", {"p": Rational(3, 7)}),
        ("{1 for p > 0.999; 0 otherwise}", {}),
        ("(2p-1)(3p-1)", {}),
        ("diff(f, p)", {}),
        ("{1 for {1 for L > 8; 0 otherwise} > p; 0 otherwise}", {}),
        ("binomial(9-L, L) - binomial(9-L, 9-2L)", {}),
        (r"2^{L/2} - \prod_{m=1}^{L/2} 2", {"L": 1}),
        ("sqrt((2p-1)^2) - (2p-1)", {}),
        ("ln((2p-1)^2) - 2 ln(2p-1)", {}),
        ("sqrt((1-1000p)^2) + 1 - 1000p", {}),
        ("ln((1000p-1)^2) - 2 ln(1000p-1)", {}),
        ("ln(200-L) - ln(abs(200-L))", {"L": 201}),
        ("max(0, p^3 - 0.9999)", {}),
        ("sum(n p^n, n, 2, inf) - p/(1-p)^2", {}),
        ("sqrt(p-1) sqrt(p-2) - sqrt((p-1)(p-2))", {}),
    ],
)
def test_rare_or_small_error_is_refuted_with_a_witness(error_term, expected_witness):
    verdict = cf.verify(EVEN, "eps_L", f"(1 - p^(L/2) delta(L mod 2, 0))/(p(1+p)^2) + {error_term}")
    assert verdict.status == "refuted"
    assert verdict.witness.items() >= expected_witness.items()
    assert 0 < verdict.witness["p"] < 1


@pytest.mark.parametrize(
    ("model", "quantity", "formula", "note"),
    [
        (EVEN, "f", "1/(p(p^2-1))", "wrong sign"),
        (EVEN, "f", "3/(2p(1-p^2))", "3/2 times"),
        (EVEN, "f", r"\frac{1}{p(1-p)(2-p)}", "1 - p instead of p"),
        (EVEN, "h", "-(p ln p + (1-p) ln(1-p))/(1+p)", "in nats"),
        (EVEN, "f_L", "f_{L+1}", "L - 1 instead of L"),
        (EVEN, "eps_L", "eps", "odd L"),
        (build_constant_golden_mean(), "h_L", "1/2", "from L = 3"),
        (EVEN, "eigenvalues", "[1, -p, sqrt(p)]", None),
        (EVEN, "eigenvalues", "[1, 1, -p, sqrt(p), -sqrt(p)]", None),
        (EVEN, "f_L", "f_L = f + f_L - f where f = 1/p", None),
        ("perturbed-coin", "C_mu", "{1 for p + q = 1; H(p/(p+q)) otherwise}", None),
        (SNS, "f[p,p]", C17 % (2, "n", "n"), None),
        (SNS, "f[p,p]", "f[p,p] + 1e-40", None),
        (EVEN, "f", "sum((1+p)^(2n-1), n, 0, inf)", "diverges"),
    ],
)
def test_refutation_includes_a_hint(model, quantity, formula, note):
    verdict = cf.verify(model, quantity, formula)
    assert verdict.status == "refuted"
    assert not verdict
    assert note is None or note in " ".join(verdict.notes)


def test_refutation_has_actual_and_claimed_values():
    verdict = cf.verify(EVEN, "f", r"\frac{1}{p(1-p)(2-p)}", at={"p": "1/3"})
    assert (verdict.witness, verdict.actual, verdict.claimed) == (
        {"p": Rational(1, 3)},
        Rational(27, 8),
        Rational(27, 10),
    )


def test_quantity_is_differentiated_before_substitution():
    # f = 1/(p - p^3) has the derivative (3p^2 - 1) f^2.
    assert cf.verify(EVEN, "f", "diff(f, p)", at={"p": "1/2"}).claimed == Rational(-16, 9)


def test_a_sum_over_roots_equals_its_form_in_complex_radicals():
    edges = [("A", 0, "A", "1 - p"), ("A", 1, "B", "p"), ("B", 1, "C", 1), ("C", 1, "A", 1)]
    # The probability of state A satisfies a recurrence with the roots 1, x and y, and starts 1, 1 - p.
    formula = """(a x^(L-1) + (1 - c - a) y^(L-1) + c)/(p(1-p))
        where x = (-p + sqrt(p^2 - 4p))/2, y = -p - x, c = 1/(1 + 2p), a = (1 - p - c - y(1 - c))/(x - y)"""
    assert cf.verify(cf.Model.from_edges(edges, start="A"), "f_L", formula)


def test_numeric_agreement_is_undecided():
    verdict = cf.verify(EVEN, "f", "f exp(-p) sum(p^n/n!, n, 0, inf)")
    assert verdict.status == "undecided"
    assert verdict.points >= 2
    assert verdict.digits >= 30


def test_a_series_whose_terms_peak_late_is_not_refuted():
    assert cf.verify(EVEN, "f", "f exp(-5000p) sum((5000p)^n/n!, n, 0, inf)").status == "undecided"


@pytest.mark.parametrize("series", ["sum((2p)^n, n, 0, inf) - 1/(1-2p)", "sum((-1)^n, n, 0, inf) - 1/2"])
def test_a_series_that_may_diverge_is_not_proved(series):
    assert not cf.verify(EVEN, "f", f"f + {series}")


def test_degenerate_point_uses_the_specialized_reference():
    parity, point = load_sample_model("parity"), {"p": "1/2", "q": "1/2"}
    assert cf.verify(parity, "f", [[1, 1], [1, 1]], at=point)
    assert cf.verify(parity, "f", "[[2, 0], [0, 2]] for p = 1/2, q = 1/2").status == "refuted"
    assert Ne(p, q) in cf.verify(SNS, "P(1 0^n)", "p q (p(1-q)^n - q(1-p)^n)/(p^2 - q^2)").conditions


@pytest.mark.parametrize(
    ("model", "quantity", "value", "status", "note"),
    [
        (EVEN, "E", "0.902", "refuted", ""),
        (EVEN, "E", 0.918, "proved", "0.918296"),
        (EVEN, "E", "9.2 \\times 10^{-1}", "proved", "digits printed"),
        (EVEN, "E", "0.9180", "refuted", ""),
        (EVEN, "E", "0.919", "refuted", ""),
        (EVEN, "E", "459/500", "refuted", ""),
        (EVEN, "h", "p + 1/6 + 1/30 # not 0.7", "refuted", ""),
        (EVEN, "E", "9/10 for p < 0.9", "refuted", ""),
        (EVEN, "E", "0.5 + 0.5 - 0.1", "refuted", "read as exact"),
        (EVEN, "E", "0.45 + 0.45", "refuted", "read as exact"),
        (EVEN, "pi", "[0.7, 3/10] # 0.3", "refuted", ""),
        (EVEN, "h", "0.462098", "refuted", "nats"),
        (EVEN, "pi", "[0.667, 0.333]", "proved", ""),
        (SNS, "h", "0.6778", "proved", "truncated, not rounded: h = 0.677867"),
    ],
)
def test_decimal_is_checked_to_its_last_digit(model, quantity, value, status, note):
    verdict = cf.verify(model, quantity, value, at=dict.fromkeys(model.parameters, "1/2"))
    assert verdict.status == status
    assert note in " ".join(verdict.notes)


def test_decimal_more_precise_than_the_reference_is_undecided():
    model = cf.load("noisy-markov")
    digits = f"{float(cf.evaluate(model, 'h', model.example)):.40f}"
    assert cf.verify(model, "h", digits, at=model.example).status == "undecided"


@pytest.mark.parametrize(
    ("model", "quantity", "formula", "message"),
    [
        (EVEN, "f", "1/2p", r"\^"),
        (EVEN, "f", r"\frac{1}{2-p}(1-p", "never closed"),
        (EVEN, "f", "1/x", "x is not a known name"),
        (EVEN, "f", 1 / q, "contains q"),
        (EVEN, "f", None, "not a number or a formula"),
        (EVEN, "ff", "1", "Did you mean f"),
        (EVEN, "f", "eps = 1/(p(1+p)^2)", "gives eps"),
        (EVEN, "f", "0 for p > 2", "No point"),
        (EVEN, "f_L", "0 for L > 3, L < 2", "No point|never holds"),
        (EVEN, "f[p,q]", "1", "no entry q"),
        (TEDDY, "f", "1", "2 by 2 matrix"),
        (TEDDY, "f[p,p]", "f[q,q] = (1-p)/(q(1-p-q)(1+2p+4q))", r"gives f\[q,q\]"),
        (SNS, "matrix(0)", "T^{(1)} = [[0,0],[q,0]]", r"gives matrix\(1\)"),
        (EVEN, "h_L", "H(2) - H(1)", "write H_2"),
        (EVEN, "h", "H(p, p)", "sum to 1"),
        (EVEN, "f_L", r"\prod_{m=1}^{L} (1 + p^m)", "closed form"),
        (EVEN, "f", "u(1/2) where u(p) = f", "two ways"),
        (EVEN, "f", "u(1-p) where u(p) = 1/v, v = p(1-p^2)", "two ways"),
        (EVEN, "f", "sum(f, p, 0, 1)/2", "two ways"),
        (EVEN, "f", "u(p) where u(x) = diff(x p, x)", "before or after"),
        (EVEN, "f", sympy.Integral(p, p), "unevaluated Integral"),
        ("even-overparametrized", "f[p,p]", "diff(g, p, 2)", "first derivatives"),
        (EVEN, "f_L", "diff(F_L, L)", "no derivative"),
        (EVEN, "eigenvalues[1]", "1", "no entries"),
        (TEDDY, "information[p,p]", "information[q,q] = 0, information[p,p] = 0", "one at a time"),
        (EVEN, "belief(010)", "[1, 0]", "never occurs"),
        (EVEN, "P(2)", "0", "Cannot parse"),
        (EVEN, "P(0^p)", "0", "must be an integer"),
        (EVEN, "belief", "[1, 0]", "word"),
    ],
)
def test_invalid_input_raises_model_error(model, quantity, formula, message):
    with pytest.raises(cf.ModelError, match=message):
        cf.verify(model, quantity, formula)


@pytest.mark.parametrize("term", ["min(0, 1/(9-L))", "mod(1, L-9)"])
def test_pole_inside_discontinuous_function_is_handled(term):
    assert cf.verify(EVEN, "f_L", f"f_L + {term}").status == "refuted"
    with pytest.raises(cf.ModelError, match="no real value"):
        cf.verify(EVEN, "f_L", f"f_L + {term}", at={"L": 9})


def test_nonconvergent_rate_raises_no_limit():
    with pytest.raises(cf.NoLimit):
        cf.verify(load_sample_model("period-two"), "f", "1")
