from fractions import Fraction
from math import isinf, isnan, log
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import closedform as cf
from closedform.estimation.datasets import read_dataset
from closedform.estimation.likelihood import Likelihood
from tests.brute_force import compute_fisher_information, compute_word_table
from tests.random_machines import machines
from tests.sample_models import read_edges


def compute_brute_force_log_likelihood(case, point, words):
    table = compute_word_table(case.edges, point, len(words[0]), case.start)
    rows = np.array([table[tuple(word)] for word in words], dtype=float)
    return np.log(rows[:, 0]).sum(), (rows[:, 1:] / rows[:, :1]).sum(axis=0)


@given(machines(max_states=4, unifilar=False))
def test_likelihood_and_gradient_match_brute_force(case):
    model = case.model
    words = cf.sample(model, case.point, 5, 8).tolist()
    theta = np.array([float(Fraction(x)) for x in case.point.values()])
    mean_value, mean_gradient = Likelihood(
        model, read_dataset(model.alphabet, words).sequences
    ).build_objective()(theta)
    expected, gradient = compute_brute_force_log_likelihood(case, case.point, words)
    np.testing.assert_allclose([40 * mean_value, *(40 * mean_gradient)], [expected, *gradient], atol=1e-9)


@settings(max_examples=6)
@given(machines(max_states=3, unifilar=False))
def test_likelihood_is_at_least_grid_maximum(case):
    words = cf.sample(case.model, case.point, 4, 30).tolist()
    result = cf.fit(case.model, words)
    grid = [case.point, *({"p": f"{a}/6", "q": f"{b}/6"} for a in (1, 3, 5) for b in (1, 3, 5))]
    assert (
        result.log_likelihood
        >= max(compute_brute_force_log_likelihood(case, x, words)[0] for x in grid) - 1e-7
    )


def test_coin_fit_with_unequal_sequence_lengths():
    words = ["1" * n + "0" * 3 * n for n in range(1, 40)]
    result = cf.fit("biased-coin", words)
    assert result.estimate["p"] == pytest.approx(1 / 4, abs=1e-7)
    assert result.standard_errors["p"] == pytest.approx((3 / 16 / result.symbols) ** 0.5, rel=1e-4)
    assert result.log_likelihood == pytest.approx(result.symbols * (log(1 / 4) + 3 * log(3 / 4)) / 4)


def test_standard_errors_sum_the_information_over_lengths():
    words = ["0110", "011", "110011", "1111"]
    result = cf.fit("even", words)
    point = {"p": f"{result.estimate['p']:.8f}"}
    information = sum(
        float(compute_fisher_information(read_edges("even"), point, len(word))[0]) for word in words
    )
    assert result.standard_errors["p"] == pytest.approx(information**-0.5, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "true_point"), [("teddy-bear", {"p": 0.3, "q": 0.2}), ("parentheses", {"p": 0.4, "q": 0.45})]
)
def test_fit_recovers_true_parameters(name, true_point):
    result = cf.fit(name, cf.sample(name, true_point, 20_000))
    assert all(
        abs(result.estimate[x] - true_point[x]) < 4 * result.standard_errors[x] < 0.2 for x in true_point
    )


def test_state_weights_do_not_underflow():
    model, one_count = cf.load("two-coins"), 3000
    likelihood = Likelihood(model, read_dataset(model.alphabet, "0" * 1000 + "1" * one_count).sequences)
    mean_value, _ = likelihood.build_objective()(np.array([0.5, 0.01, 0.99]))
    assert 4000 * mean_value == pytest.approx(log(0.5) + 1000 * log(0.01) + one_count * log(0.99))


def test_boundary_estimate_has_nan_standard_error():
    result = cf.fit("even", "00000000")
    assert result.estimate["p"] < 1e-8 and isnan(result.standard_errors["p"])
    assert result.boundary and "boundary" in str(result)


def test_unidentifiable_parameters_have_infinite_errors():
    result = cf.fit(cf.load("even-overparametrized", g="p + q + r"), "0110011110")
    assert sum(result.estimate.values()) == pytest.approx(
        cf.fit("even", "0110011110").estimate["p"], abs=1e-6
    )
    assert all(map(isinf, result.standard_errors.values())) and "do not identify p, q, r" in str(result)


def test_swapped_labels_are_reported():
    words = cf.sample("two-coins", {"q": 0.3, "p1": 0.2, "p2": 0.8}, 8, 200)
    assert "not unique" in str(cf.fit("two-coins", words))


def test_impossible_data_error_has_position():
    with pytest.raises(cf.ModelError, match="sequence 2, position 4: the model cannot emit 0"):
        cf.fit("even", ["0110", "00101"])


@pytest.mark.parametrize("tau", [30, 100, 1000])
def test_fit_converges_when_gradient_vanishes_at_example(tau):
    model = cf.load("random-telegraph", tau=tau)
    (word,) = cf.sample(model, {"k": 0.2 / tau}, 5000, seed=1)
    flip_frequency = np.mean(word[1:] != word[:-1])
    result = cf.fit(model, word)
    assert result.estimate["k"] == pytest.approx(-log(1 - 2 * flip_frequency) / (2 * tau), rel=1e-6)
    expected_error = (flip_frequency * (1 - flip_frequency) / 4999) ** 0.5 / (tau * (1 - 2 * flip_frequency))
    assert result.standard_errors["k"] == pytest.approx(expected_error, rel=1e-3) and not result.notes


def load_chain(directory, p, q):
    (path := directory / "chain.toml").write_text(
        f'format = 1\ndomain = ["a > 0", "b > 0"]\nexample = {{ a = "1", b = "1" }}\n[edges]\n'
        f'A.0.A = "1 - {p}"\nA.1.B = "{p}"\nB.1.B = "1 - {q}"\nB.0.A = "{q}"\n'
    )
    return cf.load(path)


@settings(max_examples=5)
@given(st.integers(-9, 9), st.integers(-9, 9), st.integers(0, 99))
def test_the_result_does_not_depend_on_units(tmp_path_factory, a_exponent, b_exponent, seed):
    (word,) = cf.sample("perturbed-coin", {"p": 0.1, "q": 0.3}, 400, seed=seed).tolist()
    word[5] = None
    expected = cf.fit("perturbed-coin", word, starts=2)
    a, b = f"10^({a_exponent})*a", f"10^({b_exponent})*b"
    result = cf.fit(load_chain(tmp_path_factory.mktemp("model"), f"{a}/(1 + {a})", f"{b}/(1 + {b})"), word)
    assert result.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-7) and not result.boundary
    for name, original, unit in (("a", "p", 10.0**a_exponent), ("b", "q", 10.0**b_exponent)):
        value, error = expected.estimate[original], expected.standard_errors[original]
        assert result.estimate[name] * unit == pytest.approx(value / (1 - value), rel=1e-4)
        assert result.standard_errors[name] * unit == pytest.approx(error / (1 - value) ** 2, rel=1e-3)


def test_maximum_at_infinity_gives_infinite_estimate():
    result = cf.fit(cf.load("random-telegraph", tau=100), [1, -1, 1, -1, -1, 1])
    assert result.estimate["k"] == float("inf") and isnan(result.standard_errors["k"])
    assert result.log_likelihood == pytest.approx(6 * log(1 / 2))


def test_an_optimizer_failure_is_an_error(monkeypatch):
    def fail_immediately(cost, initial, **_):
        cost(initial)
        return SimpleNamespace(success=False, status=9, message="Iteration limit reached")

    monkeypatch.setattr("closedform.estimation.optimizer.minimize", fail_immediately)
    with pytest.raises(cf.TooLarge, match="did not converge: SLSQP status 9"):
        cf.fit("biased-coin", "0001000", starts=2)


@given(machines(max_states=3, unifilar=False), st.sets(st.integers(0, 2), min_size=1))
def test_missing_observations_are_summed_over(case, missing_indices):
    (word,) = cf.sample(case.model, case.point, 4).tolist()
    word = [None if index in missing_indices else symbol for index, symbol in enumerate(word)]
    expected = sum(
        np.array(row, dtype=float)
        for other, row in compute_word_table(case.edges, case.point, 4, case.start).items()
        if all(symbol in (None, x) for symbol, x in zip(word, other, strict=True))
    )
    theta = np.array([float(Fraction(x)) for x in case.point.values()])
    value, gradient = Likelihood(
        case.model, read_dataset(case.model.alphabet, word).sequences
    ).build_objective()(theta)
    np.testing.assert_allclose(
        [4 * value, *(4 * gradient)], [log(expected[0]), *expected[1:] / expected[0]], atol=1e-9
    )


def test_standard_errors_and_criteria_count_only_observed_symbols():
    result = cf.fit("biased-coin", "1,NA,0,,0,0,NA")
    assert (result.symbols, result.missing) == (4, 2)
    assert result.standard_errors["p"] == pytest.approx((3 / 16 / 4) ** 0.5, rel=1e-4)
    deviance = -2 * (log(1 / 4) + 3 * log(3 / 4))
    assert (result.aic, result.bic) == pytest.approx((deviance + 2, deviance + log(4)))


@pytest.mark.parametrize(("word", "name"), [("0002", "q"), ("1112", "q"), ("0001", "p")])
def test_free_parameters_of_boundary_estimate_have_standard_errors(word, name):
    result = cf.fit("biased-die", word * 5)
    assert result.boundary and result.standard_errors[name] == pytest.approx((3 / 16 / 20) ** 0.5, rel=1e-4)


def test_unobserved_transitions_have_nan_standard_errors(tmp_path):
    edges = "".join(
        f'S{i}.1.S1 = "a{i}"\nS{i}.2.S2 = "b{i}"\nS{i}.3.S3 = "1 - a{i} - b{i}"\n' for i in (1, 2, 3)
    )
    (path := tmp_path / "chain.toml").write_text(f'format = 1\nstart = "S1"\n[edges]\n{edges}')
    errors = cf.fit(path, "1121231221311").standard_errors
    # From S1 the counts are 3, 3 and 1; from S2 they are 2, 1 and 1; S3 always goes to S1.
    assert (errors["a1"], errors["b2"]) == pytest.approx(((12 / 343) ** 0.5, (3 / 64) ** 0.5), rel=1e-3)
    assert isnan(errors["a3"]) and isnan(errors["b3"])


def test_cancellation_near_the_boundary_is_not_a_maximum():
    model = cf.load("ising", J=1, B="1/3")
    (word,) = cf.sample(model, {"beta": 0.5}, 12, seed=1).tolist()
    result = cf.fit(model, word, starts=4)
    expected = cf.probability(model, word, {"beta": f"{result.estimate['beta']:.3f}"}).value
    assert result.log_likelihood == pytest.approx(log(expected), abs=1e-5)
    result = cf.fit(model, [1, -1] * 4, starts=2)
    assert result.boundary and result.log_likelihood == pytest.approx(8 * log(1 / 2))
