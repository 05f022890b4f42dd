"""Parsing of full formulas. Equation numbers are those of Riechers 2023."""

import pytest
import sympy
from sympy import Derivative, Eq, Mod, Ne, Piecewise, Rational, Sum, log, oo, sqrt
from sympy import ImmutableMatrix as Matrix
from sympy import KroneckerDelta as delta

from closedform.algebra.sympy_functions import BinaryEntropy, root_sum
from closedform.errors import ModelError, TooLarge
from closedform.parsing.api import Scope
from closedform.parsing.statements import parse_statements

p, q, r, n, L, M, K, f, t, beta, rate, lam = sympy.symbols("p q r n L M K f t beta rate lambda")
g = sympy.Function("g")(p, q, r)
QUANTITIES = ["f", "f_L", "F_L", "eps", "eps_L", "crb_L"]
SCALARS = ["h", "E", "C_mu", "chi", "H_L", "T", "L", "M", "K", "t", "beta", "rate"]


def build_scope(parameters, **extra_names):
    def build_placeholder(name):
        rows = [[sympy.Symbol(f"{name}[{a},{b}]") for b in parameters] for a in parameters]
        return Matrix(rows) if len(parameters) > 1 else sympy.Symbol(name)

    names = {name: sympy.Symbol(name) for name in [*SCALARS, *parameters]}
    return Scope(
        names | {name: build_placeholder(name) for name in QUANTITIES} | extra_names, parameters=parameters
    )


SCOPE_P, SCOPE_PQ, SCOPE_PQR = build_scope(["p"]), build_scope(["p", "q"]), build_scope(["p", "q", "r"], g=g)
SCOPE_WITH_N = build_scope(["p", "q"], n=n)
FISHER_MATRIX = SCOPE_PQ.names["f"]
EVEN, ODD = Eq(Mod(L, 2), 0), Eq(Mod(L, 2), 1)
IS_EVEN = delta(Mod(L, 2), 0)
EXCESS = 1 / (p * (1 + p) ** 2)
RATE = 1 / (p * (1 + p) * (1 - p))
EFFECTIVE_LENGTH = L + (1 - p) / (1 + p) * (1 - p ** (L / 2) * IS_EVEN)
GAMMA = 1 / ((1 - p - q) * (1 + 2 * p + 4 * q))
GRADIENT = Matrix([Derivative(g, x) for x in (p, q, r)])


def are_equivalent(actual, expected):
    if isinstance(expected, Matrix):
        return actual.shape == expected.shape and all(map(are_equivalent, actual, expected, strict=True))
    return actual == expected or sympy.expand(actual - expected) == 0 or sympy.cancel(actual - expected) == 0


@pytest.mark.parametrize(
    ("scope", "text", "left", "expected"),
    [
        pytest.param(*case, id=label)
        for label, *case in [
            (
                "46",
                SCOPE_P,
                r"$$\boldsymbol{f} = \frac{1}{p(1-p)[1+(\mathcal{M}+\mathcal{K}-1)p]} \ . \tag{46}$$",
                "f",
                1 / (p * (1 - p) * (1 + (M + K - 1) * p)),
            ),
            (
                "47",
                SCOPE_P,
                r"\frac{\mathscr{M}p}{1 + (\mathscr{M} + \mathscr{K} - 1)p} , \qquad (47)",
                None,
                M * p / (1 + (M + K - 1) * p),
            ),
            (
                "48",
                SCOPE_WITH_N,
                r"\frac{1}{\mathscr{M} - n + 1} \qquad \text{for } 1 \le n \le \mathscr{M} - 1"
                r" \text{ , and} \qquad (48)",
                None,
                1 / (M - n + 1),
            ),
            (
                "49",
                SCOPE_WITH_N,
                r"\frac{p}{1 + (\mathscr{K} - n)p} \qquad \text{for } 1 \le n \le \mathscr{K} - 1 .",
                None,
                p / (1 + (K - n) * p),
            ),
            ("50", SCOPE_P, r"\boldsymbol{f} = \frac{1}{p(1+p)(1-p)} \ . \tag{50}", "f", RATE),
            (
                "51, B15",
                SCOPE_P,
                r"\boldsymbol{f}_{L} = \begin{cases} \boldsymbol{f} - \frac{p^{L/2}}{p(1+p)^{2}} &"
                r" \text{for even } L \\ \boldsymbol{f} + \frac{p^{(L-1)/2}}{p(1+p)^{2}} &"
                r" \text{for odd } L \end{cases}",
                "f_L",
                Piecewise((f - p ** (L / 2) * EXCESS, EVEN), (f + p ** ((L - 1) / 2) * EXCESS, ODD)),
            ),
            (
                "52, B21",
                SCOPE_P,
                r"\boldsymbol{\epsilon}_L = \frac{1}{p(1+p)^2} \left[ 1 - p^{L/2}"
                r" \delta_{L/2 \in \mathbb{Z}} \right] \tag{B21}",
                "eps_L",
                EXCESS * (1 - p ** (L / 2) * IS_EVEN),
            ),
            (
                "53",
                SCOPE_PQ,
                r"\boldsymbol{f}_{p,p} = \frac{1-q}{p(1-p-q)(1+2p+4q)} ,",
                "f",
                GAMMA * (1 - q) / p,
            ),
            ("54", SCOPE_PQ, r"f_{p,q} = f_{q,p} = \frac{1}{(1-p-q)(1+2p+4q)} , \text{ and}", "f", GAMMA),
            ("55", SCOPE_PQ, r"\mathbf{f}_{q,q} = \frac{1-p}{q(1-p-q)(1+2p+4q)}", "f", GAMMA * (1 - p) / q),
            (
                "56, 57",
                SCOPE_PQ,
                r"$$\boldsymbol{f} = \begin{bmatrix} \boldsymbol{f}_{p,p} & \boldsymbol{f}_{p,q} \\"
                r" \boldsymbol{f}_{q,p} & \boldsymbol{f}_{q,q} \end{bmatrix} = \gamma \begin{bmatrix}"
                r" \frac{1-q}{p} & 1 \\ 1 & \frac{1-p}{q} \end{bmatrix}$$"
                "\n"
                r"$$\gamma = \frac{1}{(1-p-q)(1+2p+4q)} \ . \tag{57}$$",
                "f",
                GAMMA * Matrix([[(1 - q) / p, 1], [1, (1 - p) / q]]),
            ),
            (
                "58",
                SCOPE_WITH_N,
                r"\frac{(1-p)^n}{p-q} \begin{bmatrix} 1\\ 0 \end{bmatrix} \begin{bmatrix} p-q & -p"
                r" \end{bmatrix} + \frac{(1-q)^n}{p-q} \begin{bmatrix} p\\ p-q \end{bmatrix}"
                r" \begin{bmatrix} 0, & 1 \end{bmatrix}",
                None,
                Matrix([[(1 - p) ** n, p * ((1 - q) ** n - (1 - p) ** n) / (p - q)], [0, (1 - q) ** n]]),
            ),
            (
                "59",
                SCOPE_WITH_N,
                r"I_2 \delta_{n,0} + q \delta_{n,1} \begin{bmatrix} 0\\1 \end{bmatrix}"
                r" \begin{bmatrix} 1, & 0 \end{bmatrix}, I_2 = [[1, 0], [0, 1]]",
                None,
                Matrix([[delta(n, 0), 0], [q * delta(n, 1), delta(n, 0)]]),
            ),
            (
                "60",
                SCOPE_WITH_N,
                r"\frac{p^2(1-q)^{n+1}-q^2(1-p)^{n+1}}{p^2(1-q)^n-q^2(1-p)^n} , \qquad (60)",
                None,
                (p**2 * (1 - q) ** (n + 1) - q**2 * (1 - p) ** (n + 1))
                / (p**2 * (1 - q) ** n - q**2 * (1 - p) ** n),
            ),
            (
                "61",
                SCOPE_WITH_N,
                r"\frac{p^2 q (1-q)^n - p q^2 (1-p)^n}{p^2 (1-q)^n - q^2 (1-p)^n}",
                None,
                (p**2 * q * (1 - q) ** n - p * q**2 * (1 - p) ** n)
                / (p**2 * (1 - q) ** n - q**2 * (1 - p) ** n),
            ),
            (
                "62",
                SCOPE_WITH_N,
                r"\frac{p(1-q)^{n+1} - q(1-p)^{n+1}}{p(1-q)^n - q(1-p)^n} , \text{ and}",
                None,
                (p * (1 - q) ** (n + 1) - q * (1 - p) ** (n + 1)) / (p * (1 - q) ** n - q * (1 - p) ** n),
            ),
            (
                "63",
                SCOPE_WITH_N,
                r"\frac{pq(1-q)^n - pq(1-p)^n}{p(1-q)^n - q(1-p)^n} .",
                None,
                (p * q * (1 - q) ** n - p * q * (1 - p) ** n) / (p * (1 - q) ** n - q * (1 - p) ** n),
            ),
            (
                "68, 69",
                SCOPE_PQR,
                r"\boldsymbol{f} = \gamma \begin{bmatrix} \partial_p g \\ \partial_q g \\ \partial_r g"
                r" \end{bmatrix} \begin{bmatrix} \partial_p g & \partial_q g & \partial_r g \end{bmatrix} ,"
                r" \qquad \gamma = \frac{1}{g(1+g)(1-g)} \ . \tag{69}",
                "f",
                GRADIENT * GRADIENT.T / (g * (1 + g) * (1 - g)),
            ),
            ("B1", SCOPE_P, r"\boldsymbol{f} = \left[ p(1+p)(1-p) \right]^{-1} \,. \tag{B1}", "f", RATE),
            (
                "B2",
                SCOPE_P,
                r"\begin{bmatrix} 0 & 2p/(1+p) & (1-p)/(1+p) & 0\\ (1+p)/2 & 0 & (1-p)/2 & 0\\"
                r" 0 & 0 & 1-p & p\\ 0 & 0 & 1 & 0 \end{bmatrix} .",
                None,
                Matrix(
                    [
                        [0, 2 * p / (1 + p), (1 - p) / (1 + p), 0],
                        [(1 + p) / 2, 0, (1 - p) / 2, 0],
                        [0, 0, 1 - p, p],
                        [0, 0, 1, 0],
                    ]
                ),
            ),
            (
                "B3",
                SCOPE_P,
                r"\left[\frac{2}{p(1-p)(1+p)^2}, \frac{1}{(1+p)(1-p)}, \frac{1}{p(1-p)}, 0\right]^\top",
                None,
                Matrix([2 * EXCESS / (1 - p), p * RATE, 1 / (p * (1 - p)), 0]),
            ),
            (
                "B5",
                SCOPE_P,
                r"\left[ 0, 0, \frac{1}{1+p}, \frac{p}{1+p} \right], \tag{B5}",
                None,
                Matrix([[0, 0, 1 / (1 + p), p / (1 + p)]]),
            ),
            ("B6", SCOPE_P, "[0, 0, -1, 1]", None, Matrix([[0, 0, -1, 1]])),
            (
                "B9",
                SCOPE_P,
                r"\left[0, \frac{1-p}{2}, -p, 1\right]^{\top}",
                None,
                Matrix([0, (1 - p) / 2, -p, 1]),
            ),
            (
                "B14",
                SCOPE_P,
                r"= \boldsymbol{f} + \frac{1-p}{2p(1+p)^2} \sum_{\lambda \in \{\pm\sqrt{p}\}}"
                r" \frac{\lambda^L}{\lambda+p}",
                None,
                f + (1 - p) / 2 * EXCESS * sum(x**L / (x + p) for x in (sqrt(p), -sqrt(p))),
            ),
            (
                "B17",
                SCOPE_P,
                r"= L\boldsymbol{f} + \frac{1-p}{2p(1+p)^2} \sum_{\lambda \in \{\pm\sqrt{p}\}}"
                r" \frac{\sum_{\ell=1}^{L} \lambda^{\ell}}{\lambda+p}",
                None,
                L * f
                + (1 - p)
                / (2 * p * (1 + p) ** 2)
                * sum(Sum(x ** sympy.Symbol("ell"), ("ell", 1, L)) / (x + p) for x in (sqrt(p), -sqrt(p))),
            ),
            (
                "B18",
                SCOPE_P,
                r"= Lf + \frac{1}{2p(1+p)^2} \sum_{\lambda \in \{\pm \sqrt{p}\}} (1-\lambda^L)",
                None,
                L * f + EXCESS / 2 * (2 - sqrt(p) ** L - (-sqrt(p)) ** L),
            ),
            (
                "B19, B20",
                SCOPE_P,
                r"\boldsymbol{\mathcal{F}}_{L} &= Lf + \frac{1 - p^{L/2} \delta_{L/2 \in \mathbb{Z}}}"
                r"{p(1+p)^2} \\ &= \frac{1}{p(1+p)(1-p)} \left[ L + \frac{1-p}{1+p} \left( 1 - p^{L/2}"
                r" \delta_{L/2 \in \mathbb{Z}} \right) \right] , \qquad (B20)",
                "F_L",
                RATE * EFFECTIVE_LENGTH,
            ),
            ("B22", SCOPE_P, r"\boldsymbol{\epsilon} = \frac{1}{p(1+p)^2} \ . \tag{B22}", "eps", EXCESS),
            (
                "B23",
                SCOPE_P,
                r"\boldsymbol{\mathcal{F}}_L^{-1} = p(1+p)(1-p) \left[ L + \frac{1-p}{1+p} (1-p^{L/2}"
                r" \delta_{L/2 \in \mathbb{Z}}) \right]^{-1} .",
                "crb_L",
                1 / (RATE * EFFECTIVE_LENGTH),
            ),
        ]
    ],
)
def test_published_equations_parse(scope, text, left, expected):
    equation = parse_statements(text, scope).equations[-1]
    assert equation.left == left
    assert are_equivalent(equation.right, expected)


def test_equation_c17_expands_its_sequences():
    text = r"""
        f_{p,p} = \frac{pq}{(p+q)(p-q)} \sum_{n=1}^{\infty} \frac{\left[ \left(\partial_p u_n \right) g_n
          - u_n \left(\partial_p g_n \right) \right]^2}{g_nu_n (g_n - u_n)} , \qquad (C17)
        \\ u_n = g_{n+1} , \\
        g_n = p(1-q)^n - q(1-p)^n"""
    (equation,) = parse_statements(text, SCOPE_PQ).equations
    u, v = (p * (1 - q) ** k - q * (1 - p) ** k for k in (n + 1, n))
    term = (Derivative(u, p) * v - u * Derivative(v, p)) ** 2 / (v * u * (v - u))
    assert equation.right == p * q / ((p + q) * (p - q)) * Sum(term, (n, 1, oo))


def test_latex_printer_notation_parses():
    text = r"""% closedform
\begin{aligned}
(f_L)_{p,q} &= f_{p,q} + \frac{2}{1+p}\,\delta_{L,1} - \dfrac{A_{1}}{p(1-p)}\left(\frac{p}{2}\right)^{L-1} \\
&\quad {}+ \frac{1}{p(1+p)^{2}} \begin{cases} -p^{L/2} & \text{for even } L \\[2pt]
p^{(L-1)/2} & \text{for odd } L \end{cases} \\[2pt]
&\quad \times \begin{cases} p & \text{for } L \equiv 0 \pmod{3} \\ q & \text{otherwise} \end{cases}
+ \delta_{(L-1)/3\in\mathbb{Z}}
+ \sum_{\lambda:\,\chi_{1}(\lambda)=0} \frac{1+p\lambda}{2-\lambda}\lambda^{L-1} \\
\text{where}\quad f &= \gamma \begin{bmatrix} \frac{1-q}{p} & 1 \\ 1 & \frac{1-p}{q} \end{bmatrix} \\
A_{1} &= 1+2p-\mathit{rate}^{2}+e^{-\beta}\cos^{2}(t)\log_2(1+p) + \mathrm{H}(p) + \binom{L-1}{2} \\
\chi_{1}(\lambda) &= \lambda^{3}-p\lambda-q \\
\gamma &= \mathit{my\_name}\,\text{é} \\
&\text{for } L \ge 1,\ p \ne q
\end{aligned}"""
    statements = parse_statements(text, build_scope(["p", "q"], my_name=M, é=K))
    a = 1 + 2 * p - rate**2 + sympy.exp(-beta) * sympy.cos(t) ** 2 * log(1 + p) / log(2)
    a += BinaryEntropy(p) + sympy.binomial(L - 1, 2)
    cases = Piecewise((-(p ** (L / 2)), EVEN), (p ** ((L - 1) / 2), ODD))
    expected = FISHER_MATRIX[0, 1] + 2 / (1 + p) * delta(L, 1) - a / (p * (1 - p)) * (p / 2) ** (L - 1)
    expected += EXCESS * cases * Piecewise((p, Eq(Mod(L, 3), 0)), (q, True)) + delta(Mod(L, 3), 1)
    expected += root_sum((1 + p * lam) / (2 - lam) * lam ** (L - 1), lam, lam**3 - p * lam - q)
    first, second = statements.equations
    assert (first.left, first.index, second.left, second.index) == ("f_L", ("p", "q"), "f", ())
    assert are_equivalent(first.right, expected)
    assert are_equivalent(second.right, M * K * Matrix([[(1 - q) / p, 1], [1, (1 - p) / q]]))
    assert set(statements.equations[0].conditions) == {L >= 1, Ne(p, q)}


def test_text_printer_notation_parses():
    text = """# closedform
f_L[p,q] = f[p,q] + 2/(1 + p) * delta(L,1) - A_1/(p(1 - p)) * (p/2)^(L - 1)
    + 1/(p(1 + p)^2) * {
        -p^(L/2)       for even L;
        p^((L - 1)/2)  for odd L }
    + { p for L mod 3 = 0; q otherwise } + delta(L mod 3, 1) + sum(p^n/(1 + n), n, 0, inf)
    + rootsum((1 + p lambda) lambda^(L - 1), lambda, chi_1(lambda))
  where f = gamma * [[(1 - q)/p, 1], [1, (1 - p)/q]]
        chi_1(lambda) = lambda^3 - p lambda - q
        A_1 = gamma H(p)
        gamma = 2
  for L >= 1, p != q"""
    statements = parse_statements(text, SCOPE_PQ)
    expected = (
        FISHER_MATRIX[0, 1]
        + 2 / (1 + p) * delta(L, 1)
        - 2 * BinaryEntropy(p) / (p * (1 - p)) * (p / 2) ** (L - 1)
    )
    expected += EXCESS * Piecewise((-(p ** (L / 2)), EVEN), (p ** ((L - 1) / 2), ODD))
    expected += Piecewise((p, Eq(Mod(L, 3), 0)), (q, True)) + delta(Mod(L, 3), 1)
    expected += Sum(p**n / (1 + n), (n, 0, oo))
    expected += root_sum((1 + p * lam) * lam ** (L - 1), lam, lam**3 - p * lam - q)
    first, second = statements.equations
    assert (first.left, first.index) == ("f_L", ("p", "q"))
    assert are_equivalent(first.right, expected)
    assert are_equivalent(second.right, 2 * Matrix([[(1 - q) / p, 1], [1, (1 - p) / q]]))
    assert set(statements.equations[0].conditions) == {L >= 1, Ne(p, q)}


@pytest.mark.parametrize("format_expression", [str, sympy.latex])
@pytest.mark.parametrize(
    "expression",
    [
        Piecewise((p, EVEN), (q, Eq(L, 1) | ((L >= 3) & (L < 9))), (Rational(1, 2), True)),
        Matrix([[1 / p, sqrt(q)], [sympy.exp(-p), sympy.floor(L / 2)]]),
        Matrix([p, q]),
        Sum(p**n / (n + 1), (n, 0, oo)),
        Derivative(g, p) ** 2 + Derivative(g, p, q, q),
        log(p) / log(2) + sympy.Abs(p - q) + sympy.binomial(L, 2) * (-1) ** L,
    ],
    ids=str,
)
def test_sympy_output_round_trips(expression, format_expression):
    (equation,) = parse_statements(format_expression(expression), SCOPE_PQR).equations
    assert equation.right == expression


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("KroneckerDelta(1, L) + Rational(1, 2)", delta(L, 1) + Rational(1, 2)),
        (
            r"\delta_{L \text{ odd}} + \delta_{L \ge 3}",
            delta(Mod(L, 2), 1) + Piecewise((1, L >= 3), (0, True)),
        ),
        (
            r"\left\{\begin{array}{ll} p, & L = 1, 2 \\ q, & \mbox{if $L$ is even}, \\ \end{array}\right.",
            Piecewise((p, Eq(L, 1) | Eq(L, 2)), (q, EVEN)),
        ),
        (r"\left( p \right. \\ & \left. + q \right)^2", (p + q) ** 2),
        ("\\frac{1}{p}\n\\left(1+q\\right)", (1 + q) / p),
        (r"qH(p) + H_2(q) + H_L", q * BinaryEntropy(p) + BinaryEntropy(q) + sympy.Symbol("H_L")),
        (r"\frac{\partial g}{\partial p} \partial_qg diff(g, r)", GRADIENT[0] * GRADIENT[1] * GRADIENT[2]),
        (r"a = 2b; b = p; f_{pq} = a", 2 * p),
        (r"\chi(p)^2 \text{ with } \chi(x) = 1 - x", (1 - p) ** 2),
        (r"a_L - a_{L-1} + a_1, \quad a_L = p^L", p**L - p ** (L - 1) + p),
        (r"A_p A_q, A_p = 2, A_q = 3", 6),
        (r"\sum_{n \ge 1} A + 1 \text{ where } A = p^n", Sum(p**n, (n, 1, oo)) + 1),
        (r"\infty", oo),
        ("sum(1 - p^n, n, 1, L) + sum(-n, n, 1, L)", Sum(1 - p**n, (n, 1, L)) + Sum(-n, (n, 1, L))),
        ("sum(n mod 2, n, 1, L)", Sum(Mod(n, 2), (n, 1, L))),
        ("rootproduct(3 - x, x, x^2 - 2) + rootsum(-x^2, x, x^2 - 2)", 7 - 4),
        (r"\prod_{x: x^2 = 2} (3 - x)", 7),
        ("p for 0<p<1,0<q<1", p),
    ],
)
def test_alternative_notations_parse(text, expected):
    (equation,) = parse_statements(text, SCOPE_PQR).equations
    assert are_equivalent(equation.right, expected)


def test_a_sum_inside_an_abbreviation_does_not_capture_its_index():
    (equation,) = parse_statements("sum(u_k, k, 1, 3) where u_n = sum(n k, k, 1, 2)", SCOPE_P).equations
    assert equation.right.doit() == (1 + 2 + 3) * (1 + 2)


@pytest.mark.parametrize(
    ("left", "name", "index"),
    [
        (r"\mathcal{F}_L", "F_L", ()),
        (r"\mathbf{E}", "E", ()),
        (r"h_\mu", "h", ()),
        (r"C_{\mu}", "C_mu", ()),
        ("f(p, q)", "f", ()),
        ("f_L[q, p]", "f_L", ("q", "p")),
        (r"(\mathcal F_L^{-1})_{p,q}", "crb_L", ("p", "q")),
        (r"\pi_A", "pi", ("A",)),
    ],
)
def test_left_side_resolves_to_name_and_index(left, name, index):
    scope = build_scope(["p", "q"], pi=Matrix([sympy.symbols("a b")]))
    (equation,) = parse_statements(f"{left} = p", scope).equations
    assert (equation.left, equation.index, equation.right) == (name, index, p)


def test_chained_equality_yields_one_equation_per_side():
    equations = parse_statements("f = 1/p = p^-2\n = 3", SCOPE_P).equations
    assert [(equation.left, equation.right) for equation in equations] == [
        ("f", 1 / p),
        ("f", p**-2),
        ("f", 3),
    ]


@pytest.mark.parametrize(
    "suffix", [r"\qquad L \ge 2", r"\quad (L \ge 2)", r", L \geq 2.", r"\text{ for all } L≥2"]
)
def test_trailing_condition_attaches_to_equation(suffix):
    statements = parse_statements(r"f_L = \frac{1}{p}" + suffix, SCOPE_P)
    assert ([equation.right for equation in statements.equations], statements.equations[0].conditions) == (
        [1 / p],
        (L >= 2,),
    )


def test_an_equation_after_a_condition_is_still_a_claim():
    statements = parse_statements("f_L = p for L > 1, q = 1/2, h = 1", SCOPE_PQ)
    assert [equation.left for equation in statements.equations] == ["f_L", "h"]
    assert set(statements.equations[0].conditions) == {L > 1, Eq(q, Rational(1, 2))}


def test_dollar_signs_separate_equations():
    statements = parse_statements("$f = p$ $h = 2$ for $L$ even", SCOPE_P)
    assert [(equation.left, equation.right) for equation in statements.equations] == [("f", p), ("h", 2)]
    assert statements.equations[0].conditions == (EVEN,)


def test_only_a_bare_log_takes_the_base_of_the_scope():
    bits = Scope({"p": p}, log_base=2)
    bare, named = (parse_statements(text, bits) for text in (r"\log p", r"\ln p + \log_3 p"))
    assert (bare.equations[0].right, bare.used_bare_log) == (log(p) / log(2), True)
    assert (named.equations[0].right, named.used_bare_log) == (log(p) + log(p) / log(3), False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("f = p; f_l = q", "Did you mean"),
        ("f = a, a = b, b = a", "defined recursively"),
        ("f = a, a = 1, a = 2", "twice"),
        ("f = a, a = 1 = 2", "two definitions"),
        ("2f = p", "left side"),
        ("f^2 = p", "left side"),
        ("f = p\nq", "not connected"),
        ("f = 0,5", "decimal point"),
        ("f = p > 0", "Only equations"),
        ("L > 1", "only conditions"),
        ("for even L, f_L = p; f_L = q for odd L", "Give them once"),
        ("f = p for 1 > 2", "never holds"),
        ("f = [[1, p], [q]]", "This row has 1"),
        ("f = [[1, p], [q, 1]] + 1", "differ in shape"),
        ("f = [1, p] [q, 1]", "cannot be multiplied"),
        ("f_L = f[p, x]", "x is not one"),
        ("f_L = h(p)", "not a function"),
        ("f = { p for L = 1; q }", "needs a value and then a condition"),
        (r"\sum_n p^n", "range of this sum"),
        ("rootsum(x, x, exp(x))", "polynomial"),
        ("diff(p, 2p)", "needs a parameter"),
        ("inf - inf", "no value"),
        (r"f \approx p", "exact"),
        (r"\langle \pi | f \rangle", "cannot be read"),
        (r"\begin{vmatrix} p \end{vmatrix}", "not supported"),
        (r"[\pm\sqrt{p}, 0]", "two values"),
    ],
)
def test_invalid_formula_reports_cause(text, cause):
    with pytest.raises(ModelError, match=cause):
        parse_statements(text, SCOPE_PQ)


@pytest.mark.parametrize(
    "text",
    [
        "f = a1; a30 = p; " + "; ".join(f"a{k} = a{k + 1}(1 + a{k + 1})" for k in range(1, 30)),
        "f = a1; a999 = p; " + "; ".join(f"a{k} = 1 + a{k + 1}" for k in range(1, 999)),
        "f = u(u(9)); u(x) = 9^x",
        "".join(rf"\sum_{{x_{k} \in \{{1,2,3\}}}}" for k in range(30)) + "p",
    ],
    ids=["doubling", "long chain", "tower", "nested sets"],
)
def test_abbreviations_and_sums_enforce_size_limits(text):
    with pytest.raises(TooLarge):
        parse_statements(text, SCOPE_P)
