"""Parsing of expressions and conditions."""

from fractions import Fraction

import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st
from sympy import Abs, And, Eq, Mod, Ne, Or, Rational, cos, exp, floor, log, sin, sqrt

from closedform.errors import ModelError, TooLarge
from closedform.parsing.api import (
    Scope,
    canonicalize_name,
    find_free_names,
    is_name,
    parse_condition,
    parse_expression,
)

p, q, n, L, alpha, p1, eps, rate, e = sympy.symbols("p q n L alpha p1 eps rate e")
g = sympy.Function("g")(p, q)
CLOSED_SCOPE = Scope({str(x): x for x in (p, q, n, L, alpha, p1, eps, rate)} | {"g": g, "both": p + q})
OPEN_SCOPE = Scope({}, is_open=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 - p", 1 - p),
        ("\ufeff1\u00a0−\u2009p\r\n", 1 - p),
        ("0.1 + .5 + 2.734e-2 + 1.", Rational(162734, 100000)),
        ("2pq^2", 2 * p * q**2),
        ("p**2 · q × 3", 3 * p**2 * q),
        ("p² q⁻¹ + ½", p**2 / q + Rational(1, 2)),
        ("-p^2", -(p**2)),
        ("2^3^2", 512),
        ("2^-n q", q / 2**n),
        ("p^L/2", p**L / 2),
        ("1/2*p", p / 2),
        ("p/q/n", p / (q * n)),
        ("p * -q", -p * q),
        ("p(1-p)^2", p * (1 - p) ** 2),
        ("1/[p(1+p)]", 1 / (p * (1 + p))),
        ("√p + sqrt(q) + \\sqrt[3]{n}", sqrt(p) + sqrt(q) + n ** Rational(1, 3)),
        (r"\frac{1}{p(1-p)(2-p)}", 1 / (p * (1 - p) * (2 - p))),
        (r"\frac12 + \tfrac pq + \frac1{n} + \frac\alpha3", Rational(1, 2) + p / q + 1 / n + alpha / 3),
        (r"\left(1-p\right)\!\bigl[1+q\bigr]\,\cdot 2", 2 * ((1 - p) * (1 + q))),
        (r"p^nq^L \alpha", p**n * q**L * alpha),
        (r"α + \alpha + alpha", 3 * alpha),
        ("p1 p_1 p_{1} p₁", p1**4),
        (r"ε ϵ \epsilon \varepsilon eps", eps**5),
        (r"\mathit{rate}^2 both", rate**2 * (p + q)),
        ("g(1+g)(1-g) + g(p, q)^2", g * (1 + g) * (1 - g) + g**2),
        ("pi/4 + π", 5 * sympy.pi / 4),
        ("e^-p + qe^{n}", exp(-p) + q * exp(n)),
        (r"\cos^2(p) + \sin 2q + sin(p)^2", cos(p) ** 2 + sin(2 * q) + sin(p) ** 2),
        (r"p \log p + q\ln q", p * log(p) + q * log(q)),
        (r"\log_2 e + log2(p) + \log_{3}(q)", 1 / log(2) + log(p) / log(2) + log(q) / log(3)),
        (r"\ln p/\ln 2", log(p) / log(2)),
        (r"2^floor(L/2) + \lceil p \rceil", 2 ** floor(L / 2) + sympy.ceiling(p)),
        ("|p - |q||", Abs(p - Abs(q))),
        (r"\binom{L}{2} + binomial(5, 2) + 3! + min(2,7)", sympy.binomial(L, 2) + 18),
        ("((n + 1) mod 3) + mod(7, 4)", Mod(n + 1, 3) + 3),
        ("1 - p  # the rest\n  - q", 1 - p - q),
        ("(" * 50 + "p" + ")" * 50, p),
    ],
)
def test_notation_parses_to_expected_expression(text, expected):
    assert sympy.expand(parse_expression(text, CLOSED_SCOPE) - expected) == 0


@pytest.mark.parametrize("name", ["N", "S", "E", "I", "gamma", "beta", "lambda", "pq", "p_1", "é", "e", "H"])
def test_open_scope_parses_adjacent_letters_as_one_symbol(name):
    assert parse_expression(f"2{name} (1 - {name})", OPEN_SCOPE) == 2 * sympy.Symbol(name) * (
        1 - sympy.Symbol(name)
    )


def test_names_shadow_constants_and_functions():
    scope = Scope({"pi": p, "e": q, "exp": n})
    assert parse_expression("pi + e^2 + exp(1 - e)", scope) == p + q**2 + n * (1 - q)


def test_exact_spelling_takes_precedence():
    scope = Scope({"p1": p, "p_1": q})
    assert parse_expression("p1 - p_1", scope) == p - q
    with pytest.raises(ModelError, match="p1 or p_1"):
        parse_expression("p₁", scope)


def test_free_names_include_unknown_names_that_cancel():
    assert find_free_names("pq + x - x + g(p, r) + pi + α", ["p", "q", "g", "alpha"]) == ["pq", "x", "r"]
    assert find_free_names("0 < n < M", ["n"]) == ["M"]


@pytest.mark.parametrize(
    "spellings",
    [
        ["α", r"\alpha", "alpha"],
        ["p1", "p_1", "p_{1}", "p₁"],
        ["eps", "ε", r"\epsilon", r"\varepsilon"],
        ["C_mu", r"C_\mu", "C_μ"],
        ["é", "e\u0301"],
    ],
)
def test_equivalent_spellings_share_a_canonical_name(spellings):
    assert all(map(is_name, spellings))
    assert len(set(map(canonicalize_name, spellings))) == 1
    assert len({parse_expression(name, Scope({spellings[0]: p})) for name in spellings}) == 1


def test_distinct_names_have_distinct_canonical_names():
    names = ["p", "P", "p12", "p1_2", "Gamma", "gamma", "f_L", "fL", "F_L"]
    assert len(set(map(canonicalize_name, names))) == len(names)
    assert not any(map(is_name, ["", "2p", "p q", "p²", "for", r"\frac", "p_", "p-q", "p\n"]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 < p < 1/2", And(sympy.Lt(0, p), p < Rational(1, 2))),
        (r"p <= 1, q ≤ 1 and n \le 1", And(p <= 1, q <= 1, n <= 1)),
        ("p != q, p ≠ 1", And(Ne(p, q), Ne(p, 1))),
        ("n = 1 or n == 2 and p > 0", Or(Eq(n, 1), And(Eq(n, 2), p > 0))),
        ("(n = 1 or n = 2) and p > 0", And(Or(Eq(n, 1), Eq(n, 2)), p > 0)),
        ("n even", Eq(Mod(n, 2), 0)),
        ("n is odd", Eq(Mod(n, 2), 1)),
        ("n mod 3 = 1", Eq(Mod(n, 3), 1)),
        ("n % 3 == 1", Eq(Mod(n, 3), 1)),
        ("n = 4 mod 3", Eq(Mod(n, 3), 1)),
        (r"n \equiv -1 \pmod{3}", Eq(Mod(n, 3), 2)),
        ("n ≡ 1 (mod 3)", Eq(Mod(n, 3), 1)),
        ("L = n mod 3", Eq(L, Mod(n, 3))),
        (r"p \in (0, 1)", And(sympy.Lt(0, p), p < 1)),
        ("1 < 2", sympy.true),
    ],
)
def test_condition_parses_to_expected_relation(text, expected):
    assert parse_condition(text, CLOSED_SCOPE) == expected


@pytest.mark.parametrize(
    ("parse", "scope", "marked_text", "cause"),
    [
        (parse_expression, CLOSED_SCOPE, "1/2@p", "numerator or the denominator"),
        (parse_expression, CLOSED_SCOPE, "1/p@(1-p)", "numerator or the denominator"),
        (parse_expression, CLOSED_SCOPE, "1/@pq", "numerator or the denominator"),
        (parse_expression, CLOSED_SCOPE, r"\frac{1}{2-p}@(1-p", "never closed"),
        (parse_expression, CLOSED_SCOPE, "1-p@)", "no opening bracket"),
        (parse_expression, CLOSED_SCOPE, "@(1-p]", "still open"),
        (parse_expression, CLOSED_SCOPE, "0@,5", "decimal point"),
        (parse_expression, CLOSED_SCOPE, "p(0@,5)", "decimal point"),
        (parse_expression, CLOSED_SCOPE, "0@{,}5", "decimal point"),
        (parse_expression, CLOSED_SCOPE, r"\sqrt @12", "first digit"),
        (parse_expression, CLOSED_SCOPE, "1 @000", "Two numbers"),
        (parse_expression, CLOSED_SCOPE, "0.333@...", "ellipsis"),
        (parse_expression, CLOSED_SCOPE, "1 - @alpah", "Did you mean alpha"),
        (parse_expression, CLOSED_SCOPE, "1 - @e", r"exp\(1\)"),
        (parse_expression, CLOSED_SCOPE, "p +@", "ends unexpectedly"),
        (parse_expression, CLOSED_SCOPE, "p + @* q", "not expected"),
        (parse_expression, CLOSED_SCOPE, "@", "no expression"),
        (parse_expression, CLOSED_SCOPE, "@p = 1", "not an equation"),
        (parse_expression, CLOSED_SCOPE, "1/@0", "no finite value"),
        (parse_expression, CLOSED_SCOPE, "@log(0)", "no finite value"),
        (parse_expression, CLOSED_SCOPE, "p^@nq", "exponent is ambiguous"),
        (parse_expression, CLOSED_SCOPE, "@√pq", "radicand is ambiguous"),
        (parse_expression, CLOSED_SCOPE, r"\log p @q", "extent of the argument"),
        (parse_expression, CLOSED_SCOPE, r"\cos p/@2", "extent of the argument"),
        (parse_expression, CLOSED_SCOPE, r"@\sin^{-1}(p)", "inverse"),
        (parse_expression, CLOSED_SCOPE, "n + 1 @mod 3", "mod are ambiguous"),
        (parse_expression, CLOSED_SCOPE, "1 @± p", "two values"),
        (parse_expression, CLOSED_SCOPE, "g@(q, p)", r"g\(p, q\)"),
        (parse_expression, CLOSED_SCOPE, "@sqrt(p, q)", "must be 1"),
        (parse_expression, CLOSED_SCOPE, "@\frac{1}{p}", "single quotes"),
        (parse_expression, CLOSED_SCOPE, r"@\dot{p}", "cannot be read"),
        (parse_expression, CLOSED_SCOPE, "__import__(@'os')", "cannot be read"),
        (parse_expression, Scope({"a": p, "ab": q, "bc": n, "c": L}), "@abc", r"a\*bc or as ab\*c"),
        (parse_expression, Scope({"p": p, "i": n}), "@pi", r"p\*i"),
        (parse_expression, Scope({"e": e}), "@2e-1", "two ways"),
        (parse_expression, OPEN_SCOPE, "e@^x", "exp"),
        (parse_expression, OPEN_SCOPE, "@g(p,q)", "The functions are"),
        (parse_expression, OPEN_SCOPE, "@erf(1-p)", "The functions are"),
        (parse_expression, OPEN_SCOPE, "@Exp(p)", "Did you mean exp"),
        (parse_condition, CLOSED_SCOPE, "@p", "not a condition"),
        (parse_condition, CLOSED_SCOPE, "0 < p < 0@,5", "decimal point"),
        (parse_condition, CLOSED_SCOPE, "0 < p, @q < 1", "both p and q"),
        (parse_condition, CLOSED_SCOPE, "@p < 1 and", "each side"),
        (parse_condition, CLOSED_SCOPE, "sqrt(-1) @< p", "no value"),
    ],
)
def test_parse_error_reports_cause_and_position(parse, scope, marked_text, cause):
    with pytest.raises(ModelError, match=cause) as error:
        parse(marked_text.replace("@", ""), scope)
    assert str(error.value).splitlines()[-1] == " " * (2 + marked_text.index("@")) + "^"


def test_error_excerpt_truncates_long_line():
    with pytest.raises(ModelError) as error:
        parse_expression("p + " * 500 + "?" + " + p" * 500, CLOSED_SCOPE)
    *_, line, caret = str(error.value).splitlines()
    assert len(line) < 100
    assert line[caret.index("^")] == "?"


@pytest.mark.parametrize(
    "text",
    [
        "p^(10^9)",
        "9^9^9",
        "((p^100)^100)^100",
        "(((1+p)^100+1)^100+1)^100",
        "(2^(9999n))^9999",
        "2^(L + 10^9)",
        "12^0.123456789",
        "exp(9999 log(10^3000))",
        "floor(exp(exp(exp(9))))",
        "1e999999999",
        "sqrt(10^3900 + 7)",
        "9" * 5000,
        "10^3000 * 10^3000",
        "(10^9)!",
        "binomial(10^9, 10^8)",
        "(" * 10_000,
        r"\sqrt" * 10_000 + " p",
        "ln " * 10_000 + "p",
        "p^" * 10_000 + "p",
        "p" + " " * 1_000_000,
    ],
    ids=lambda text: text[:30],
)
def test_input_over_size_limits_raises_too_large(text):
    with pytest.raises(TooLarge):
        parse_expression(text, CLOSED_SCOPE)


def test_a_long_sum_needs_no_recursion():
    assert parse_expression("+".join(["p"] * 50_000), CLOSED_SCOPE) == 50_000 * p


# Each generated expression is (text, exact value, precedence), built without the parser or SymPy.
POINT = {p: Fraction(2, 7), q: Fraction(-3, 5), alpha: Fraction(11, 3)}
LEAVES = st.sampled_from(
    [("p", POINT[p], 3), ("q", POINT[q], 3), ("α", POINT[alpha], 3), (r"\alpha ", POINT[alpha], 3)]
) | st.integers(0, 300).map(lambda k: (f"{k // 100}.{k % 100:02}", Fraction(k, 100), 3))


@st.composite
def draw_compound_expression(draw, parts):
    def draw_choice(*options):
        return draw(st.sampled_from(options))

    def parenthesize(part, precedence):
        opening_bracket, closing_bracket = draw_choice(
            "()", "[]", (r"\left(", r"\right)"), (r"\bigl[", r"\bigr]")
        )
        return part[0] if part[2] >= precedence else opening_bracket + part[0] + closing_bracket

    a, b = draw(parts), draw(parts)
    match draw_choice("+", "-", "negate", "*", "beside", "/", "frac", "^"):
        case "+":
            return f"{a[0]} + {b[0]}", a[1] + b[1], 0
        case "-":
            return a[0] + draw_choice("-", " − ") + parenthesize(b, 1), a[1] - b[1], 0
        case "negate":
            return "-" + parenthesize(a, 1), -a[1], 0
        case "*":
            return (
                parenthesize(a, 1) + draw_choice("*", " · ", r"\times ") + parenthesize(b, 2),
                a[1] * b[1],
                1,
            )
        case "beside":
            return parenthesize(a, 2) + draw_choice("", " ", r"\,") + parenthesize(b, 4), a[1] * b[1], 1
        case "/" if b[1]:
            return f"{parenthesize(a, 1)}/{parenthesize(b, 2)}", a[1] / b[1], 1
        case "frac" if b[1]:
            return rf"\frac{{{a[0]}}}{{{b[0]}}}", a[1] / b[1], 3
    assume(a[1])
    exponent_text, exponent = draw_choice(("^2", 2), ("**3", 3), ("²", 2), ("^{-1}", -1), ("^-2", -2))
    return parenthesize(a, 3) + exponent_text, a[1] ** exponent, 2


@given(st.recursive(LEAVES, draw_compound_expression, max_leaves=12))
def test_generated_expression_matches_fraction_arithmetic(spelling):
    text, value, _ = spelling
    point = {symbol: Rational(x.numerator, x.denominator) for symbol, x in POINT.items()}
    assert parse_expression(text, CLOSED_SCOPE).xreplace(point) == Rational(
        value.numerator, value.denominator
    )
