import json
from fractions import Fraction
from math import log2, sqrt
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from closedform.algorithms.geometry.batch_orbits import estimate_batch
from closedform.algorithms.geometry.estimates import evaluate_open_set_condition
from closedform.errors import ModelError, NoLimit, TooLarge
from closedform.quantities.table import GEOMETRIC_QUANTITIES
from tests.algorithms.geometry import machines
from tests.algorithms.geometry.machines import (
    build_arrays,
    build_baker,
    build_cantor,
    build_even,
    build_mess3,
    build_noisy_markov,
    build_product,
    build_sierpinski,
    build_sns,
)
from tests.float_requests import estimate_geometric_quantity

REFERENCE = json.loads((Path(__file__).parents[2] / "reference.json").read_text())["geometry"]
GOLDEN_RATIO = (1 + sqrt(5)) / 2
PERMUTATION_MAPS = np.array([[[0, 0.5], [0.5, 0]], [[0.5, 0], [0, 0.5]]])


def estimate(matrices, quantity, steps=2**19, **options):
    return estimate_geometric_quantity(build_arrays(matrices), quantity, steps=steps, **options)


def is_within_error(result, expected, reference_error=0.0):
    return np.all(abs(result.value - expected) <= 4 * np.hypot(result.errors, reference_error))


def compute_entropy(*probabilities):
    return -sum(p * log2(p) for p in probabilities)


@pytest.mark.parametrize("case", REFERENCE, ids=lambda case: f"{case['model']}{list(case['at'].values())}")
def test_estimates_match_reference_values(case):
    point = {name: float(Fraction(value)) for name, value in case["at"].items()}
    matrices = (
        getattr(machines, f"build_{case['model']}")(**point)
        if point
        else machines.load_published_model(case["model"])
    )
    exponents = np.array([case[name] for name in ("lambda1", "lambda2") if name in case])
    assert is_within_error(estimate(matrices, "lyapunov", 2**23), *exponents.T)
    for quantity in case.keys() & {"d_lyapunov", "area", "overlap"}:
        result = estimate(matrices, quantity, 2**23)
        assert is_within_error(result, *case[quantity]) and result.error < 3e-3
    (h,), (error,) = estimate_batch(matrices[None], ["h"], steps=2**22)["h"]
    assert abs(h - case["h"][0]) < 4 * error < 4e-3


@pytest.mark.parametrize(("p", "s0", "s1"), [(0.5, 3, 3), (0.3, 2.5, 4), (0.8, 1.5, 5)])
def test_the_bakers_map_has_one_more_dimension_than_its_function_system(p, s0, s1):
    expansion_rate, contraction_exponent = compute_entropy(p, 1 - p), -p * log2(s0) - (1 - p) * log2(s1)
    assert is_within_error(estimate(build_baker(p, s0, s1), "lyapunov"), contraction_exponent)
    for quantity in ("d_lyapunov", "d_information"):
        assert is_within_error(
            estimate(build_baker(p, s0, s1), quantity), (1 - expansion_rate / contraction_exponent) - 1
        )


@pytest.mark.parametrize(
    "matrices",
    [
        *(
            build_cantor(3),
            build_cantor(1.2),
            build_sierpinski(),
            build_sierpinski(3, 0.1),
            build_mess3(1 / 3, 0.1),
            build_mess3(0.7, 1 / 3),
        ),
        *(
            build_mess3(1, 0.2),
            build_mess3(0.6, 0),
            build_sns(0.5, 0.5),
            build_sns(0.2, 0.7),
            build_product(build_sns(0.3, 0.6), build_cantor(3)),
        ),
        *(build_even(0.4), PERMUTATION_MAPS, [[[0.3]], [[0.7]]]),
    ],
)
def test_finite_or_countable_causal_states_have_dimension_zero(matrices):
    result = estimate(matrices, "d_mu", 2**12)
    assert (result.value, result.method) == (0, "estimated")


def test_dimension_is_positive_near_the_iid_line():
    assert estimate(build_mess3(1 / 3 + 1e-6, 0.25), "d_mu").value == approx(log2(3) / 2, abs=1e-3)


def test_nonpredictive_factor_adds_no_dimension():
    original = estimate(build_noisy_markov(0.2, 0.1), "d_mu", 2**21)
    padded = estimate(build_product(build_noisy_markov(0.2, 0.1), build_cantor(3)), "d_mu", 2**21)
    assert original.method == padded.method == "estimated"
    assert original.value > 0.3 and is_within_error(padded, original.value, original.error)


def test_nearly_equal_maps_are_not_merged():
    matrices = np.concatenate([build_noisy_markov(0.2, 0.1), build_noisy_markov(0.2, 0.1 + 1e-11)]) / 2
    result = estimate(matrices, "d_mu")
    assert result.method == "upper bound" and result.value == approx(0.3615 + 1 / 2.444, abs=0.005)


def test_mixture_dimension_is_the_weighted_mean_over_components():
    matrices = np.zeros((2, 4, 4))
    matrices[:, :2, :2], matrices[:, 2:, 2:] = build_noisy_markov(0.2, 0.1), build_even(0.5)
    mixture = estimate_geometric_quantity(build_arrays(matrices, [0.25, 0, 0.75, 0]), "d_mu", steps=2**19)
    assert mixture.value == approx(estimate(build_noisy_markov(0.2, 0.1), "d_mu").value / 4)


@pytest.mark.parametrize(("alpha", "x", "bound"), [(0.6, 0.1, 1.8079), (0.79, 0.11, 0.8394)])
def test_overlapping_or_nonconformal_maps_give_only_a_bound(alpha, x, bound):
    result = estimate(build_mess3(alpha, x), "d_mu")
    assert result.method == "upper bound" and is_within_error(result, bound)


@pytest.mark.parametrize(
    ("matrices", "quantity", "expected", "max_error"),
    [
        (build_cantor(3), "d_box", 1 / log2(3), 0.05),
        (build_cantor(1e6), "d_box", 1 / log2(1e6), 0.3),
        (build_cantor(1e30), "d_box", 1 / log2(1e30), 0.3),
        (build_sierpinski(), "d_box", log2(3), 0.2),
        (build_sns(0.5, 0.5), "d_box", 0.5, 0.1),  # the points 1 / n
        (build_sns(0.5, 0.5), "d_information", 0, 0),
        (build_sierpinski(), "d_information", log2(3), 1e-4),
        (build_cantor(sqrt(2)), "ambiguity_rate", 0.5, 0.01),
        (build_cantor(sqrt(2)), "d_information", 1, 0.02),
        (build_cantor(GOLDEN_RATIO), "ambiguity_rate", 0.30873, 0.003),
        (build_cantor(GOLDEN_RATIO), "d_information", 0.99571, 0.004),
        (build_cantor(3), "ambiguity_rate", 0, 0),
        (build_even(0.5), "ambiguity_rate", 2 / 3, 0.002),
        (build_mess3(0.4, 0.05), "ambiguity_rate", 1.0736, 0.06),
        (
            build_product(build_baker(0.3, 3, 3), build_cantor(5)),
            "d_information",
            compute_entropy(0.3, 0.7) / log2(3) + 1 / log2(5),
            0.3,
        ),
    ],
)
def test_known_dimensions_and_ambiguities(matrices, quantity, expected, max_error):
    result = estimate(matrices, quantity)
    assert is_within_error(result, expected) and result.error <= max_error


def test_the_box_dimension_can_far_exceed_the_information_dimension():
    box, information = (
        estimate(build_mess3(0.79, 0.11), quantity) for quantity in ("d_box", "d_information")
    )
    assert box.value == approx(1.29, abs=0.05) and information.value == approx(0.84, abs=0.05)


@pytest.mark.parametrize(("quantity", "candidate_limit"), [("ambiguity_rate", 0), ("d_information", 1.8079)])
def test_unconverged_limit_has_a_note_and_an_error_that_covers_its_drift(quantity, candidate_limit):
    result = estimate(build_mess3(0.6, 0.1), quantity)
    assert "not converged" in result.notes[0] and abs(result.value - candidate_limit) <= result.error + 2e-3


def test_the_lyapunov_dimension_on_the_iid_line_is_two_only_up_to_its_threshold():
    threshold = (1 - 1 / sqrt(3)) / 3
    assert estimate(build_mess3(1 / 3, threshold - 1e-4), "d_lyapunov").value == 2
    assert is_within_error(estimate(build_mess3(1 / 3, 0.145), "d_lyapunov"), log2(3) / -log2(1 - 3 * 0.145))


@pytest.mark.parametrize(
    ("alpha", "x", "finite_count"), [(0, 0.1, 1), (1, 0.1, 0), (0.6, 1 / 3, 0), (1 / 3, 1 / 3, 0)]
)
def test_singular_maps_have_exponents_of_minus_infinity(alpha, x, finite_count):
    result = estimate(build_mess3(alpha, x), "lyapunov", 2**12)
    assert np.isfinite(result.value[:finite_count]).all() and (result.value[finite_count:] == -np.inf).all()
    assert np.isfinite(result.errors).all()


@pytest.mark.parametrize("alpha", [0.45, 0.6, 0.9])
def test_the_open_set_condition_holds_between_the_known_curves(alpha):
    low = alpha * (1 - alpha) / (1 + alpha)
    high = 2 * (3 * alpha**2 + 1) / ((1 + alpha) * (3 * alpha**2 + 2 * alpha + 3))
    holds = [
        evaluate_open_set_condition(build_arrays(build_mess3(alpha, x))).status == "holds"
        for x in (low - 1e-4, low + 1e-4, high - 1e-4, high + 1e-4)
    ]
    assert holds == [False, True, True, False]


@pytest.mark.parametrize(
    ("matrices", "status"),
    [
        (build_sierpinski(), "holds"),
        (build_cantor(2), "holds"),
        (build_product(build_cantor(3), build_cantor(2)), "holds"),
        (build_mess3(0.6, 1 / 3), "holds"),
        (build_cantor(1.99), "fails"),
        (build_mess3(1 / 3, 0.25), "fails"),
        (build_mess3(0.4, 0.05), "fails"),
        (build_mess3(0.6, 0.1), "unknown"),
    ],
)
def test_the_open_set_condition(matrices, status):
    assert evaluate_open_set_condition(build_arrays(matrices)).status == status


@pytest.mark.parametrize("quantity", sorted({x.name for x in GEOMETRIC_QUANTITIES} - {"d_mu"}))
def test_a_process_that_is_not_ergodic_is_refused(quantity):
    with pytest.raises(ModelError, match="not ergodic"):
        estimate(build_mess3(0.6, 0), quantity)


def test_a_transient_state_adds_an_exponent_and_no_dimension():
    matrices = np.zeros((2, 3, 3))
    matrices[:, :2, :2], matrices[:, 2] = build_cantor(3), [0.25, 0, 0.25]
    assert is_within_error(estimate(matrices, "lyapunov"), np.array([-1, -log2(3)]))
    assert is_within_error(estimate(matrices, "d_information"), 1 / log2(3))


def test_maps_that_do_not_contract_have_a_zero_exponent_and_no_dimension():
    assert is_within_error(estimate(PERMUTATION_MAPS, "lyapunov", 2**12), 0)
    for quantity in ("d_lyapunov", "area"):
        with pytest.raises(NoLimit, match="do not contract"):
            estimate(PERMUTATION_MAPS, quantity, 2**12)


def test_excessive_relaxation_time_raises_too_large():
    with pytest.raises(TooLarge, match="relaxation time"):
        estimate(build_noisy_markov(1e-20, 0.1), "lyapunov")


def test_seed_determines_the_result():
    first, repeated, other = (
        estimate(build_mess3(0.6, 0.1), "d_lyapunov", seed=seed).value for seed in (5, 5, 6)
    )
    assert first == repeated != other


def test_digits_extends_orbits_or_adds_an_accuracy_note():
    assert estimate(build_mess3(0.7, 0.2), "lyapunov", None, digits=4).error < 1e-4
    assert "did not reach 9 digits" in estimate(build_mess3(0.7, 0.2), "lyapunov", digits=9).notes[-1]


@pytest.mark.parametrize(
    ("quantity", "options", "message"),
    [
        ("d_mu", {"steps": 0}, "steps must be"),
        ("d_mu", {"seed": -1}, "seed must be"),
        ("area", {}, "two or three"),
    ],
)
def test_invalid_argument_raises_model_error(quantity, options, message):
    with pytest.raises(ModelError, match=message):
        estimate(build_product(build_cantor(3), build_cantor(3)), quantity, **options)
