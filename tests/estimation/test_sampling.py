from collections import Counter
from itertools import product

import numpy as np
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

import closedform as cf
from closedform.estimation.sequences import parse_word
from tests.brute_force import compute_word_table
from tests.random_machines import machines


@given(machines(max_states=3, unifilar=False), st.integers(1, 3))
def test_probabilities_match_brute_force(case, length):
    model, table = case.model, compute_word_table(case.edges, case.point, length, case.start)
    for word in product(model.alphabet, repeat=length):
        expected = sympy.Rational(table.get(word, [0])[0])
        assert cf.probability(model, word, case.point).value == expected
        assert cf.probability(model, "".join(word)).at(case.point) == expected


@given(machines(max_states=3, unifilar=False))
def test_samples_follow_the_word_probabilities(case):
    count, table = 1500, compute_word_table(case.edges, case.point, 3, case.start)
    word_counts = Counter(map(tuple, cf.sample(case.model, case.point, 3, count).tolist()))
    assert word_counts.keys() <= table.keys()
    assert all(
        abs(word_counts[word] - count * P) < 5 * (count * P) ** 0.5 + 2 for word, (P, *_) in table.items()
    )


def test_seed_determines_sample():
    first, repeated, other = (cf.sample("even", {"p": 0.5}, 100, seed=seed) for seed in (1, 1, 2))
    assert (first == repeated).all() and (first != other).any()


def test_infinite_model_supports_probability_and_sampling():
    p, q = sympy.symbols("p q")
    assert cf.probability("parentheses", "(" * 20 + ")").expr == p * q**19 * (1 - q)
    (sequence,) = cf.sample("parentheses", {"p": "1/2", "q": "3/4"}, 1000)
    depth = np.cumsum((sequence == "(") * 1 - (sequence == ")"))
    assert depth.min() >= 0 and 400 < depth[-1] < 600


def test_sampling_accepts_boundary_and_rejects_invalid_arguments():
    assert set(cf.sample("even", {"p": 0}, 50)[0]) == {"0"}
    for point in ({"p": 2}, {}):
        with pytest.raises(cf.ModelError):
            cf.sample("even", point, 5)
    with pytest.raises(cf.TooLarge):
        cf.sample("even", {"p": 0.5}, 10**9)


@pytest.mark.parametrize(
    "word",
    ["0110", "0 1 1 0", "0,1,1,0,", "0, 1;\t1 0\r", "[0, 1, 1, 0]", '"0110"', "01 10", [0, 1, 1, 0],
     np.array([0.0, 1, 1, 0]), "0.000e+00 1.000e+00 1.0 0."],
)  # fmt: skip
def test_word_notations_are_equivalent(word):
    assert parse_word(["0", "1"], word) == [0, 1, 1, 0]


def test_multicharacter_symbols_are_split_unambiguously():
    assert parse_word(["up", "down"], "updown up") == [0, 1, 0]
    assert parse_word(["1", "0", "10"], "1 10 0") == [0, 2, 1]
    with pytest.raises(cf.ModelError, match="more than one way"):
        parse_word(["1", "0", "10"], "110")
    with pytest.raises(cf.ModelError, match="'left' at position 3"):
        parse_word(["up", "down"], "up downleft")


def test_conditional_probability():
    p, q = sympy.symbols("p q")
    assert sympy.cancel(cf.probability("sns", "0|10").expr - (1 - p * q)) == 0
    assert cf.probability("sns", "0 | 1 0", {"p": "1/2", "q": "1/3"}).value == sympy.Rational(5, 6)
    assert cf.probability("even", "11|0").expr == p


@pytest.mark.parametrize(
    ("word", "point"),
    [("0|010", None), ("0|1", {"p": 0}), ("0|1|0", None), ("|1", None), ("[0,1],[1,0]", None), ([10], None),
     ({0, 1}, None), ("0^2", None)],
)  # fmt: skip
def test_undefined_or_malformed_words_are_rejected(word, point):
    with pytest.raises(cf.ModelError):
        cf.probability("even", word, point)
