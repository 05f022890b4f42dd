"""Rule-based machines, against a truncation of the same chain that is iterated in floating point."""

import numpy as np
import pytest
import sympy
from sympy import Rational

import closedform as cf
from tests import brute_force
from tests.sample_models import load_sample_model

PARENTHESES = load_sample_model("parentheses")
p, q = sympy.symbols("p q")


def build_rule_model(edges, start="S[0]"):
    return cf.Model.from_edges(edges, start=start, indices=["n"], infinite=True)


QUEUE = build_rule_model(
    [
        ("S[0]", "u", "S[2]", "p"),
        ("S[0]", "s", "S[0]", "1 - p"),
        ("S[n]", "u", "S[n+1]", "q/2 when n >= 1"),
        ("S[n]", "s", "S[n]", "1/2 when n >= 1"),
        ("S[n]", "d", "S[n-1]", "(1 - q)/2 when n >= 1"),
    ],
    start="S[1]",
)


def iterate_chain(boundary_row, tail_row, start, steps=3000):
    """Return h_L for each L, and the final distribution. Each row maps an index change to its probability."""
    weights, terms = np.eye(1, 2 * steps + 5, start)[0], []
    boundary_entropy, tail_entropy = (
        -sum(P * np.log2(P) for P in row.values()) for row in (boundary_row, tail_row)
    )
    for _ in range(steps):
        terms.append(weights[0] * boundary_entropy + (1 - weights[0]) * tail_entropy)
        tail_weights = np.r_[0, weights[1:]]
        next_weights = sum(P * np.roll(tail_weights, change) for change, P in tail_row.items())
        for change, P in boundary_row.items():
            next_weights[change] += P * weights[0]
        weights = next_weights
    return np.array(terms), weights


CHAINS = {
    "parentheses": (PARENTHESES, lambda p, q: ({0: 1 - p, 1: p}, {1: q, -1: 1 - q}, 0)),
    "queue": (QUEUE, lambda p, q: ({0: 1 - p, 2: p}, {1: q / 2, 0: 1 / 2, -1: (1 - q) / 2}, 1)),
}


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("up_probability", ["1/4", "3/4"])
def test_limits_match_iteration_for_both_drift_signs(name, up_probability):
    model, rows = CHAINS[name]
    terms, weights = iterate_chain(*rows(0.4, float(Rational(up_probability))), steps=600)
    deviations = terms - terms[-1]
    expected = {"h": terms[-1], "E": deviations.sum(), "T": np.arange(1, 601) @ deviations}
    if up_probability == "1/4":
        expected["C_mu"] = -sum(x * np.log2(x) for x in weights if x > 0)
        pi = cf.derive(model, "pi").at(p="2/5", q=up_probability)
        assert [float(pi.subs(*pi.free_symbols, k)) for k in range(6)] == pytest.approx(weights[:6])
    for quantity, value in expected.items():
        assert float(cf.derive(model, quantity).at(p="2/5", q=up_probability)) == pytest.approx(
            value, abs=1e-7
        )
        assert float(cf.evaluate(model, quantity, {"p": "2/5", "q": up_probability})) == pytest.approx(
            value, abs=1e-7
        )
    result = cf.evaluate(model, "E_L", {"p": "2/5", "q": up_probability, "L": 40})
    assert result.method == "exact" and float(result) == pytest.approx(deviations[:40].sum())


def test_closed_forms_have_drift_condition():
    for name in ("f", "eps", "h", "E", "pi", "C_mu"):
        formula = cf.derive(PARENTHESES, name)
        assert formula.kind == "closed form" and formula.conditions == (q < Rational(1, 2),)


def test_only_rate_exists_at_zero_drift():
    point = {"p": "1/3", "q": "1/2"}
    assert cf.evaluate(PARENTHESES, "f", point).value == sympy.diag(0, 4)
    with pytest.raises(cf.NoLimit, match="square root of L"):
        cf.evaluate(PARENTHESES, "eps", point)
    for name in ("pi", "C_mu"):
        with pytest.raises(cf.NoLimit, match="no stationary distribution"):
            cf.derive(PARENTHESES, name).at(p="1/3", q="2/3")


def test_fixed_length_matches_brute_force():
    edges = [("0", "!", "0", "1 - p"), ("0", "(", "1", "p")]
    edges += [
        (str(k), x, str(k + step), P)
        for k in range(1, 8)
        for x, step, P in (("(", 1, "q"), (")", -1, "1 - q"))
    ]
    point = {"p": "1/2", "q": "2/3"}
    expected = brute_force.compute_fisher_information(edges, point, 7, {"0": "1"})
    assert cf.evaluate(PARENTHESES, "F_L", {**point, "L": 7}).value == expected
    assert cf.derive(PARENTHESES, "F_L", L=7).at(point) == expected


def test_large_length_is_exact():
    result = cf.evaluate(PARENTHESES, "f_L", {"p": "1/2", "q": "1/5", "L": 120})
    limit = cf.derive(PARENTHESES, "f").at(p="1/2", q="1/5")
    assert result.method == "exact" and 0 < max(abs(result.value - limit)) < 1e-10


def test_reflecting_boundary_has_only_cesaro_mean():
    edges = [
        ("S[n]", "u", "S[n+1]", ["1 when n = 0", "q when n > 0"]),
        ("S[n]", "d", "S[n-1]", "1 - q when n > 0"),
    ]
    with pytest.raises(cf.NoLimit, match="oscillates"):
        cf.derive(build_rule_model(edges), "h")
    terms, _ = iterate_chain({1: 1.0}, {1: 0.25, -1: 0.75}, 0, steps=300)
    assert float(cf.derive(build_rule_model(edges), "h_cesaro").at(q="1/4")) == pytest.approx(
        terms[-2:].mean()
    )


def test_equivalent_states_form_one_causal_state():
    edges = [("S[0]", "u", "S[1]", "p"), ("S[0]", "d", "S[0]", "1 - p")]
    edges += [("S[n]", "u", "S[n+1]", "q when n > 0"), ("S[n]", "d", "S[n-1]", "1 - q when n > 0")]
    assert cf.derive(build_rule_model(edges), "C_mu").at(p="1/3", q="1/3") == 0


def test_resetting_tail_matches_finite_machine():
    edges = [("S[n]", 1, "S[n+1]", ["p when n = 0", "q when n > 0"])]
    edges += [("S[n]", 0, "S[0]", ["1 - p when n = 0", "1 - q when n > 0"])]
    finite_edges = [("A", 1, "B", "p"), ("A", 0, "A", "1 - p"), ("B", 1, "B", "q"), ("B", 0, "A", "1 - q")]
    for name in ("f", "eps", "f_L"):
        assert (
            cf.derive(build_rule_model(edges), name).expr
            == cf.derive(cf.Model.from_edges(finite_edges, start="A"), name).expr
        )


@pytest.mark.parametrize(
    "edges",
    [
        [("S[n]", 1, "S[n+1]", "p/(n + 1)"), ("S[n]", 0, "S[0]", "1 - p/(n + 1)")],
        [("S[n]", 1, "S[n+1]", "p"), ("S[n]", 0, "S[n-1]", "1 - p")],
        [("S[n]", 1, "S[n+2]", "p"), ("S[n]", 0, "S[n]", "1 - p")],
    ],
)
def test_inhomogeneous_rules_support_fixed_length_but_not_limits(edges):
    with pytest.raises(cf.NoFormula, match="past some index"):
        cf.evaluate(build_rule_model(edges), "f", {"p": "1/3"})
    assert cf.evaluate(build_rule_model(edges), "F_L", {"p": "1/3", "L": 1}).value == Rational(9, 2)


def test_collapse_index_is_declined():
    with pytest.raises(cf.NoFormula, match="finitely many hidden states"):
        cf.derive(PARENTHESES, "symmetry_collapse_index")


def test_tail_is_unreachable_on_domain_boundary():
    assert cf.evaluate(PARENTHESES, "h", {"p": "1/2", "q": 0}).value == Rational(2, 3)


def test_length_above_limit_is_declined():
    with pytest.raises(cf.NoFormula, match="2,000 at most"):
        cf.evaluate(PARENTHESES, "f_L", {"p": "1/2", "q": "1/3", "L": 10**9})


def test_enclosure_at_large_length_matches_limits():
    """At L = 600 the terms equal their closed-form limits to within (8/9)^(L/2)."""
    point = {"p": "1/2", "q": "1/3", "L": 600}
    f, eps, h = (np.array(cf.evaluate(PARENTHESES, name, point).value, float) for name in ("f", "eps", "h"))
    for name, expected in (("F_L", 600 * f + eps), ("h_L", h)):
        result = cf.evaluate(PARENTHESES, name, point)
        assert result.method == "bounded" and result.value == pytest.approx(expected, abs=1e-12)
