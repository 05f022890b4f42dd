"""Renewal rules with a power-law tail, against hypergeometric sums and the forward recursion."""

import mpmath
import numpy as np
import pytest
import sympy

import closedform as cf


def build_model(hazard, first_index=0, **options):
    start = f"S[{first_index}]"
    edges = [("S[n]", 1, start, hazard), ("S[n]", 0, "S[n+1]", f"1 - {hazard}")]
    return cf.Model.from_edges(edges, indices=["n"], start=start, infinite=True, **options)


POWER_LAW = build_model("a/(n + 2)", domain=["1 < a < 2"])


def test_fisher_rate_matches_hypergeometric_sum():
    value = cf.evaluate(POWER_LAW, "f", {"a": "3/2"}, digits=30)
    with mpmath.workdps(40):
        expected = 2 * mpmath.hyp3f2(0.5, 0.5, 1, 2, 1.5, 1) / 3
        assert value.method == "bounded" and abs(mpmath.mpf(str(value.value)) - expected) < 1e-29


def test_entropy_rate_matches_euler_maclaurin_sum():
    def compute_term(x):
        hazard = 1.5 / (x + 2)
        survival = mpmath.gammaprod([x + 0.5], [0.5, x + 2])
        return -survival * (hazard * mpmath.log(hazard) + (1 - hazard) * mpmath.log1p(-hazard))

    with mpmath.workdps(30):
        integral = mpmath.quad(
            lambda x: compute_term(mpmath.exp(x)) * mpmath.exp(x), [mpmath.log(500), 12, 30]
        )
        tail = integral + compute_term(mpmath.mpf(500)) / 2 - mpmath.diff(compute_term, 500) / 12
        expected = (sum(compute_term(mpmath.mpf(n)) for n in range(500)) + tail) / (2 * mpmath.log(2))
    assert cf.derive(POWER_LAW, "h").at(a=1.5) == pytest.approx(float(expected), abs=1e-12)


@pytest.mark.parametrize("first_index", [0, 3])
@pytest.mark.parametrize(("rate_name", "excess_name"), [("f", "eps"), ("h", "E")])
def test_limits_match_forward_recursion(rate_name, excess_name, first_index):
    length, a, b = 3000, 6.5, 8
    denominators = np.arange(length) + first_index + b
    hazard = a / denominators
    if rate_name == "f":  # the entry (a, b)
        terms = -a / denominators**3 / (hazard * (1 - hazard))
    else:
        terms = -hazard * np.log2(hazard) - (1 - hazard) * np.log2(1 - hazard)
    distribution, increments = np.eye(1, length)[0], []
    for _ in range(length):
        increments.append(distribution @ terms)
        distribution = np.concatenate([[distribution @ hazard], (distribution * (1 - hazard))[:-1]])
    model, point = build_model("a/(n + b)", first_index), {"a": "13/2", "b": 8}
    position = 1 if rate_name == "f" else 0
    for name, expected in [
        (rate_name, increments[-1]),
        (excess_name, sum(increments) - length * increments[-1]),
    ]:
        value = np.array(cf.evaluate(model, name, point).value, dtype=float).flat[position]
        assert value == pytest.approx(expected, abs=1e-8)
        formula = cf.derive(model, name)
        expression = (formula["a", "b"] if position else formula).expr.subs({"a": a, "b": b})
        (series,) = expression.atoms(sympy.Sum)
        compute_term = sympy.lambdify(series.variables, series.function, "mpmath")
        partial_sum = sum(compute_term(mpmath.mpf(n)) for n in range(first_index, 300))
        assert float(expression.xreplace({series: sympy.Float(partial_sum)})) == pytest.approx(
            expected, abs=1e-5
        )


def test_distribution_takes_a_state_index():
    pi = cf.derive(POWER_LAW, "pi")
    expected = [0, *map(sympy.Rational, ("1/2", "1/8", "1/16"))]
    assert [pi.at(a="3/2", n=n) for n in range(-1, 3)] == expected
    assert cf.derive(build_model("p"), "pi").at(p="1/3", n=2) == sympy.Rational(4, 27)
    with pytest.raises(cf.ModelError, match="must be an integer"):
        pi.at(n="1/2")


@pytest.mark.parametrize("name", ["eps", "E"])
def test_divergent_excess_raises_no_limit(name):
    with pytest.raises(cf.NoLimit, match="diverges"):
        cf.derive(POWER_LAW, name)
    with pytest.raises(cf.NoLimit, match="diverges"):
        cf.derive(build_model("a/(n + 4)"), name).at(a=2)


def test_null_recurrent_index_has_zero_rate_and_no_distribution():
    model = build_model("a/(n + 2)")
    assert cf.derive(model, "h").at(a=1.0) == 0
    with pytest.raises(cf.NoLimit, match="mean waiting time is infinite"):
        cf.derive(model, "pi").at(a="1/2", n=0)


@pytest.mark.parametrize("hazard", ["p", "p/(n + 1)^2", "p*(n + 1)/(n + 2)"])
def test_other_hazard_rates_are_declined(hazard):
    with pytest.raises(cf.NoFormula, match="not a power-law"):
        cf.derive(build_model(hazard), "h", algorithm="power_law")
