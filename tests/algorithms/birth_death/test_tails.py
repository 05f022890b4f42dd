"""Limits of infinite rules match a finite truncation that is iterated in floating point, or are declined."""

from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import event, given, settings
from hypothesis import strategies as st
from sympy import Rational

import closedform as cf
from tests.algorithms.birth_death.test_chain import PARENTHESES, build_rule_model

SUCCESS_RUNS = build_rule_model([("S[n]", 0, "S[0]", "1 - p"), ("S[n]", 1, "S[n+1]", "p")])
SPLIT_RUNS = build_rule_model(
    [
        ("S[n]", 1, "S[n+1]", "p"),
        ("S[n]", 0, "S[0]", "1 - p when n > 0"),
        ("S[0]", "a", "S[0]", "(1 - p)/2"),
        ("S[0]", "b", "S[0]", "(1 - p)/2"),
    ]
)


def evaluate_distribution(distribution, index_count):
    (n,) = distribution.free_symbols
    return [distribution.subs(n, index) for index in range(index_count)]


@pytest.mark.parametrize("model", [SUCCESS_RUNS, SPLIT_RUNS])
def test_reset_is_not_a_down_step(model):
    for p in (Rational(1, 3), Rational(3, 4)):
        distribution = cf.derive(model, "pi").at(p=p)
        assert evaluate_distribution(distribution, 6) == [(1 - p) * p**n for n in range(6)]
    assert cf.verify(model, "pi", "(1-p) p^n").status == "proved"
    assert cf.verify(model, "pi", "((1-2p)/(1-p)) (p/(1-p))^n").status == "refuted"


@pytest.mark.parametrize(
    ("name", "expected"),
    [("h", "H(p) + (1-p)^2"), ("f", "1/(p(1-p))"), ("E", "p(1-p)"), ("eps", "0"), ("C_mu", "H(p)")],
)
def test_limits_with_resets(name, expected):
    """The state is 0 after any symbol but 1, and there the choice of a or b adds 1 - p bits."""
    assert cf.verify(SPLIT_RUNS, name, expected).status == "proved"


def test_distribution_where_tail_is_unreachable():
    distribution = cf.derive(PARENTHESES, "pi").at(p="1/2", q=0)
    assert evaluate_distribution(distribution, 3) == [Rational(2, 3), Rational(1, 3), 0]


def test_nondecreasing_index_has_no_distribution():
    with pytest.raises(cf.NoLimit, match="no stationary distribution"):
        cf.derive(build_rule_model([("S[n]", 0, "S[n]", "1 - p"), ("S[n]", 1, "S[n+1]", "p")]), "pi")


def test_sampled_drift_does_not_prove_that_no_distribution_exists():
    """The drift of the index is negative for q < 1e-9 only."""
    edges = [("S[0]", "u", "S[1]", "1/2"), ("S[0]", "s", "S[0]", "1/2")]
    edges += [("S[n]", "u", "S[n+1]", "(1 + q - 10^-9)/2 when n > 0")]
    edges += [("S[n]", "d", "S[n-1]", "(1 - q + 10^-9)/2 when n > 0")]
    model = cf.Model.from_edges(edges, start="S[0]", indices=["n"], infinite=True, domain=["q > 0"])
    with pytest.raises(cf.NoFormula, match="sampled point"):
        cf.derive(model, "pi")
    assert evaluate_distribution(cf.evaluate(model, "pi", {"q": "1e-10"}).value, 1)[0] > 0


UP_AND_DOWN = [("S[n]", "u", "S[n+1]", "1/4 when n >= 0"), ("S[n]", "d", "S[n-1]", "3/4 when n >= 0")]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (
            [
                ("S[n]", "u", "S[n+1]", "1/2"),
                ("S[n]", "r", "S[0]", ["1/2 when n = 0", "1/4 when n > 0"]),
                ("S[n]", "d", "S[n-1]", "1/4 when n > 0"),
            ],
            "both step down by 1 and reset",
        ),
        (
            [
                *UP_AND_DOWN,
                ("S[n]", "j", "S[n^2]", "1 when n < 0 and n != -1"),
                ("S[-1]", "j", "S[-5]", 1),
            ],
            "jumps past",
        ),
        ([("S[n]", 1, "S[n+1]", ["1 when n even", "1 when n odd"])], "not linear"),
        ([("S[n]", 1, "S[n+1]", ["1 when n < 10^9", "1 when n >= 10^9"])], "spans more than"),
        ([("S[n]", 1, "S[n-1]", 1)], "unbounded below"),
    ],
)
def test_unproved_tail_is_declined(edges, message):
    with pytest.raises(cf.NoFormula, match=message):
        cf.evaluate(build_rule_model(edges), "h")


@pytest.mark.parametrize("symbol", ["x[n]", "x[2n + 1]", "[0,n]"])
def test_symbol_cannot_depend_on_index(symbol):
    with pytest.raises(cf.ModelError, match="alphabet is finite"):
        build_rule_model([("S[n]", symbol, "S[n+1]", 1)])


def test_symbol_may_contain_other_brackets():
    model = build_rule_model([("S[n]", "x[0]", "S[n+1]", "1/2"), ("S[n]", "n[none]", "S[0]", "1/2")])
    assert model.alphabet == ("x[0]", "n[none]")


# Each pair of guards means n >= k and n < k, with j = k - 1.
GUARDS = [
    ("n >= {k}", "n < {k}"),
    ("n > {j}", "n <= {j}"),
    ("{j} < n", "0 <= n < {k}"),
    ("2n > 2*{k} - 1", "n + 1 <= {k}"),
    ("n = {k} or n > {k}", "n <= {k} and n != {k}"),
    ("n^2 >= {k}^2", "n < {k}"),
]
TARGETS = {
    "S[n+1]": lambda n: ("S", n + 1),
    "S[n]": lambda n: ("S", n),
    "S[n-1]": lambda n: ("S", n - 1),
    "S[n+2]": lambda n: ("S", n + 2),
    "S[0]": lambda n: ("S", 0),
    "S[1]": lambda n: ("S", 1),
    "S[3]": lambda n: ("S", 3),
    "R[n]": lambda n: ("R", n),
    "A": lambda n: ("A", 0),
}
TAIL_TARGETS = [
    ["S[0]"],
    ["S[0]", "S[n]"],
    ["S[0]", "S[1]"],
    ["S[3]", "A"],
    ["S[n-1]"],
    ["S[n-1]", "S[n]"],
    ["S[n-1]", "S[0]"],
    ["S[0]", "S[n+2]"],
    ["S[0]", "R[n]"],
]
STEP_COUNT = 600
MAX_INDEX = 2 * STEP_COUNT + 10


@dataclass
class RandomRules:
    """Unifilar rules. A row lists (symbol, target, probability), for n < `threshold` or for the tail."""

    threshold: int
    guards: tuple
    boundary_row: list
    tail_row: list
    start_index: int

    def build_model(self):
        tail_guard, boundary_guard = (x.format(k=self.threshold, j=self.threshold - 1) for x in self.guards)
        clauses = defaultdict(list)
        for row, guard in ((self.tail_row, tail_guard), (self.boundary_row, boundary_guard)):
            for symbol, target, probability in row:
                clauses["S[n]", symbol, target].append(f"{probability} when {guard}")
        edges = [(*edge, probabilities) for edge, probabilities in clauses.items()]
        targets = {target for _, _, target in clauses}
        edges += [(source, "a", "S[0]", 1) for source in ("A", "R[n]") if source in targets]
        return build_rule_model(edges, start=f"S[{self.start_index}]")

    def get_row(self, stem, index):
        if stem != "S":
            return [("a", "S[0]", 1)]
        return self.tail_row if index >= self.threshold else self.boundary_row

    def compute_reference_values(self):
        """Return h_L for each L, and the final distribution over S[n]. No path reaches the truncation."""
        states = [(stem, index) for stem in "SRA" for index in range(MAX_INDEX)]
        index_by_state = {state: state_index for state_index, state in enumerate(states)}
        edges = [
            (index_by_state[state], index_by_state.get(TARGETS[target](state[1]), 0), float(probability))
            for state in states
            for _, target, probability in self.get_row(*state)
        ]
        sources, targets, probabilities = map(np.array, zip(*edges, strict=True))
        distribution, entropies = np.eye(1, len(states), self.start_index)[0], []
        for _ in range(STEP_COUNT):
            flows = distribution[sources] * probabilities
            entropies.append(-flows @ np.log2(probabilities))
            previous, distribution = distribution, np.bincount(targets, flows, len(states))
        return np.array(entropies), (previous + distribution)[:MAX_INDEX] / 2


@st.composite
def draw_rules(draw):
    def draw_row(targets, weights):
        symbols = draw(st.permutations("abc"))
        return [
            (symbol, target, Fraction(weight, sum(weights[: len(targets)])))
            for symbol, target, weight in zip(symbols, targets, weights, strict=False)
        ]

    # Every drift is far from 0 and no cycle is nearly periodic, so STEP_COUNT steps suffice.
    tail_row = draw_row(
        ["S[n+1]", *draw(st.sampled_from(TAIL_TARGETS))], draw(st.sampled_from([(1, 3, 1), (6, 1, 2)]))
    )
    other_targets = draw(st.lists(st.sampled_from(["S[0]", "S[n]", "S[n+2]", "S[3]", "A"]), max_size=2))
    return RandomRules(
        draw(st.integers(1, 3)),
        draw(st.sampled_from(GUARDS)),
        draw_row(["S[n+1]", *other_targets], (3, 2, 1)),
        tail_row,
        draw(st.sampled_from([0, 0, 2])),
    )


@settings(max_examples=40)
@given(draw_rules())
def test_random_rules_match_truncation_or_are_declined(rules):
    model = rules.build_model()
    entropies, distribution = rules.compute_reference_values()
    assert float(cf.evaluate(model, "H_L", {"L": 6})) == pytest.approx(entropies[:6].sum())
    rate = entropies[-2:].mean()
    converges = np.ptp(entropies[-20:]) < 1e-9
    expected = {"h_cesaro": rate, "h": rate, "E": (entropies - rate).sum(), "pi": distribution[:8]}
    expected["T"] = np.arange(1, STEP_COUNT + 1) @ (entropies - rate)
    tail_targets = {target for _, target, _ in rules.tail_row}
    is_supported = (
        "^" not in rules.guards[0]
        and not tail_targets & {"S[n+2]", "R[n]"}
        and not tail_targets >= {"S[n-1]", "S[0]"}
    )
    for name, reference_value in expected.items():
        try:
            result = cf.evaluate(model, name).value
        except cf.NoFormula:
            event(f"{name} is declined")
            assert not is_supported or name == "pi" or not converges
        except cf.NoLimit:
            event(f"{name} has no limit")
            assert distribution[:20].sum() < 1e-6 if name == "pi" else not converges
        else:
            event(f"{name} is computed")
            value = np.array(evaluate_distribution(result, 8) if name == "pi" else sympy.N(result), float)
            assert value == pytest.approx(reference_value, abs=1e-5)
