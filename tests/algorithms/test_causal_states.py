from itertools import islice, pairwise

import numpy as np
import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

import closedform as cf
from tests.brute_force import compute_block_entropy
from tests.equivalent_models import split_state
from tests.filtering import ReferenceFilter, compute_reference_entropy
from tests.random_machines import has_finite_msp, machines
from tests.sample_models import REFERENCE, load_sample_model, read_edges

p, q = sympy.symbols("p q")
ORDERS = ("markov_order", "cryptic_order", "symmetry_collapse_index")
ANY_MACHINES = st.booleans().flatmap(lambda unifilar: machines(4, unifilar))


def derive_and_evaluate(model, point, name, **length):
    """Return the generic formula's value at `point`, after asserting that `cf.evaluate` agrees."""
    result = float(cf.derive(model, name).at(point, **length))
    assert float(cf.evaluate(model, name, point | length)) == pytest.approx(result, abs=1e-12)
    return result


@pytest.mark.parametrize(
    "row", [r for r in REFERENCE["structure"] if "S" in r["values"]], ids=lambda r: r["name"]
)
def test_reference_values(row):
    model = cf.Model.from_edges(row["edges"])
    for name, value in row["values"].items():
        assert float(cf.evaluate(model, name, row["at"])) == pytest.approx(float(value), abs=1e-13)
        assert float(cf.derive(model, name).at(row["at"])) == pytest.approx(float(value), abs=1e-13)


@given(ANY_MACHINES)
def test_pi_matches_limiting_distribution(case):
    pi, reference_filter = cf.derive(case.model, "pi"), ReferenceFilter.from_edges(*case)
    assert pi.axis == tuple(reference_filter.states)
    assert np.allclose(
        np.array(pi.at(case.point), dtype=float), reference_filter.compute_limiting_distribution()
    )
    assert cf.evaluate(case.model, "pi", case.point).value == pi.at(case.point)


@given(machines())
def test_C_mu_is_the_entropy_of_the_states_with_different_futures(case):
    model = case.model
    reference_filter = ReferenceFilter.from_edges(*case)
    assert derive_and_evaluate(model, case.point, "C_mu") == pytest.approx(
        compute_reference_entropy(
            reference_filter.compute_limiting_distribution() @ reference_filter.compute_causal_states()
        ),
        abs=1e-9,
    )


def generate_joint_distributions(reference_filter):
    """Yield for L = 0, 1, ... the joint distribution of the word and the first and last causal states."""
    classes, paths = reference_filter.compute_causal_states(), np.diag(reference_filter.start[0])[None]
    while True:
        yield classes.T @ paths @ classes
        paths = np.concatenate([paths @ T[0] for T in reference_filter.matrices.values()])


@given(machines(max_states=4, stationary=True))
def test_orders_and_crypticity_from_all_words(case):
    """Four states make six pairs, so a finite order is at most 6.

    The first state's entropy, given L symbols and the last state, rises to chi until the cryptic order.
    """
    model = case.model
    reference_filter = ReferenceFilter.from_edges(*case)
    joints = list(islice(generate_joint_distributions(reference_filter), 9))
    is_synchronized = [np.count_nonzero(joint.sum(axis=1), axis=1).max() == 1 for joint in joints]
    assert derive_and_evaluate(model, case.point, "markov_order") == (
        is_synchronized.index(True) if any(is_synchronized) else np.inf
    )
    conditional_entropies = [
        compute_reference_entropy(joint) - compute_reference_entropy(joint.sum(axis=1)) for joint in joints
    ]
    merges = [
        0,
        *(length for length in range(1, 9) if has_merging_step(reference_filter, joints[length - 1])),
    ]
    order = derive_and_evaluate(model, case.point, "cryptic_order")
    assert order == (max(merges) if max(merges) <= 6 else np.inf)
    if order < np.inf:
        assert derive_and_evaluate(model, case.point, "chi") == pytest.approx(
            conditional_entropies[-1], abs=1e-10
        )
        assert order == 0 or conditional_entropies[int(order) - 1] < conditional_entropies[-1] - 1e-12


def has_merging_step(reference_filter, joints):
    """Return whether, after some word, one more symbol maps two possible states to the same state."""
    classes, possible = reference_filter.compute_causal_states(), 1 * (joints.sum(axis=1) > 0)
    return any(
        (possible @ (classes.T @ T[0] @ classes > 0)).max() > 1 for T in reference_filter.matrices.values()
    )


@given(ANY_MACHINES, st.integers(1, 5))
def test_entropies_at_a_length_are_sums_over_words(case, L):
    model = case.model
    assume(has_finite_msp(model))
    H_L, previous_entropy = (compute_block_entropy(case.edges, case.point, n, case.start) for n in (L, L - 1))
    assert derive_and_evaluate(model, case.point, "H_L", L=L) == pytest.approx(H_L, abs=1e-9)
    assert derive_and_evaluate(model, case.point, "h_L", L=L) == pytest.approx(
        H_L - previous_entropy, abs=1e-9
    )


@given(ANY_MACHINES)
def test_entropy_limits_and_T_match_partial_sums(case):
    model = case.model
    assume(has_finite_msp(model))
    reference_filter = ReferenceFilter.from_edges(*case)
    assume(levels := reference_filter.compute_converged_levels(gradients=False))
    h_L = np.array([reference_filter.compute_myopic_rates(*level)[0] for level in levels])
    deviations = h_L - h_L[-1]
    assert derive_and_evaluate(model, case.point, "h") == pytest.approx(h_L[-1], abs=1e-8)
    assert derive_and_evaluate(model, case.point, "E") == pytest.approx(deviations.sum(), abs=1e-6)
    assert derive_and_evaluate(model, case.point, "E_L", L=3) == pytest.approx(deviations[:3].sum(), abs=1e-6)
    assert derive_and_evaluate(model, case.point, "T") == pytest.approx(
        deviations @ np.arange(1, len(deviations) + 1), abs=1e-4
    )
    assert derive_and_evaluate(model, case.point, "chi") == pytest.approx(
        derive_and_evaluate(model, case.point, "C_mu") - deviations.sum(), abs=1e-6
    )


@given(machines(max_states=4, stationary=True))
def test_S_sums_the_entropy_of_the_causal_state(case):
    model = case.model
    assume(has_finite_msp(model))
    reference_filter = ReferenceFilter.from_edges(*case)
    classes = reference_filter.compute_causal_states()
    state_entropies = []
    for probabilities, beliefs in islice(reference_filter.iterate_levels(gradients=False), 150):
        assume(len(probabilities) < 300)
        state_entropies.append(
            compute_reference_entropy(probabilities[:, None] * beliefs[:, 0] @ classes)
            - compute_reference_entropy(probabilities)
        )
        if state_entropies[-1] < 1e-11:
            break
    assume(state_entropies[-1] < 1e-11)
    assert derive_and_evaluate(model, case.point, "S") == pytest.approx(sum(state_entropies), abs=1e-7)


@given(ANY_MACHINES)
def test_symmetry_collapse_index_is_where_rank_of_W_powers_stabilizes(case):
    model = case.model
    assume(has_finite_msp(model, max_states=25))
    W = cf.msp(model.set(**case.point)).W.to_DM().to_field()
    ranks = [(W**k).rank() for k in range(W.shape[0] + 2)]
    assert derive_and_evaluate(model, case.point, "symmetry_collapse_index") == ranks.index(ranks[-1])


@pytest.mark.parametrize("name", ["even", "golden-mean", "perturbed-coin"])
def test_the_causal_quantities_do_not_depend_on_the_presentation(name):
    original, split_model = (
        cf.Model.from_edges(edges) for edges in (read_edges(name), split_state(read_edges(name), "A"))
    )
    assert not split_model.machine.is_unifilar
    for quantity in ("C_mu", "chi", "T", "S", *ORDERS):
        result, expected = (
            cf.derive(model, quantity).at(original.example) for model in (split_model, original)
        )
        assert float(result) == pytest.approx(float(expected), abs=1e-12)


def test_degenerate_curve_is_excluded_by_condition_and_evaluates_correctly():
    coin = load_sample_model("perturbed-coin")
    assert str(cf.derive(coin, "C_mu")).startswith("C_mu = H(p/(p + q))")
    for name in ("C_mu", "chi", "S", *ORDERS):
        formula = cf.derive(coin, name)
        assert formula.conditions == (sympy.Ne(p + q, 1),)
        assert formula.at(p="1/3", q="2/3") == formula.at(q=1 - p) == 0
        degenerate_value, generic_value = formula.function()(0.3, np.array([0.7, 0.6]))
        assert degenerate_value == 0 < generic_value


def test_an_exceptional_set_may_be_a_point_and_is_dropped_if_it_is_empty():
    def build_model(*rows):
        return cf.Model.from_edges(
            [
                (a, x, b, P)
                for a, row in zip("AB", rows, strict=True)
                for x, b, P in zip("012", "ABA", row, strict=True)
            ]
        )

    formula = cf.derive(build_model(("p", "q", "1 - p - q"), ("1/2", "1/3", "1/6")), "markov_order")
    assert len(formula.conditions) == 1
    assert [formula.at(p=x, q=y) for x, y in (("1/2", "1/3"), ("1/2", "1/4"), ("1/4", "1/3"))] == [0, 1, 1]
    assert cf.derive(build_model(("p", "p", "1 - 2*p"), ("1/4", "1/3", "5/12")), "C_mu").conditions == ()


def test_infinite_order_supports_substitution_and_vectorization():
    order = cf.derive(load_sample_model("parity"), "markov_order")
    assert order.expr is order.at(p="1/2", q="1/3") is sympy.oo
    assert list(order.function()(0.5, np.array([0.25, 0.5]))) == [np.inf, 0]


def test_rrxor_needs_no_finite_set_of_estimation_states():
    rrxor = load_sample_model("rrxor")
    result = [cf.derive(rrxor, name).expr for name in ("chi", "markov_order", "cryptic_order")]
    assert result == [0, sympy.oo, 0]
    assert float(cf.derive(rrxor, "C_mu").at(p="1/2", q="1/2")) == pytest.approx(2.25162916738782)
    with pytest.raises(cf.NoFormula, match="infinitely many"):
        cf.derive(rrxor, "symmetry_collapse_index")


def test_infinite_markov_order_of_nonunifilar_model_is_zero_at_degenerate_points():
    order = cf.derive(load_sample_model("noisy-markov"), "markov_order")
    assert [order.at(p=x, e=y) for x, y in (("1/5", "1/10"), ("1/2", "1/10"), ("1/5", "1/2"))] == [
        sympy.oo,
        0,
        0,
    ]
    assert cf.derive(load_sample_model("sns"), "markov_order").expr is sympy.oo


def test_state_limit_does_not_imply_infinite_order():
    split_model = cf.Model.from_edges(
        split_state(read_edges("golden-mean-5-3"), read_edges("golden-mean-5-3")[0][0])
    )
    with cf.allow(states=3), pytest.raises(cf.NoFormula, match="did not terminate"):
        cf.derive(split_model, "markov_order")
    assert cf.derive(split_model, "markov_order").expr == 5


def test_transient_start_has_C_mu_but_no_orders():
    edges = [("S", 0, "A", "q"), ("S", 2, "A", "1 - q"), *read_edges("even")]
    assert cf.derive(cf.Model.from_edges(edges), "cryptic_order").expr == 0
    transient_start_model = cf.Model.from_edges(edges, start="S")
    assert cf.derive(transient_start_model, "pi")["S"].expr == 0
    assert cf.derive(transient_start_model, "C_mu").expr == cf.derive("even", "C_mu").expr
    for name in ("S", "markov_order", "cryptic_order"):
        with pytest.raises(cf.ModelError, match="Leave `start` out"):
            cf.derive(transient_start_model, name)


def test_transient_start_of_stationary_process_is_accepted():
    """The estimation states of Even, used as hidden states, give a stationary process."""
    edges = [(f"M{a}", x, f"M{b}", P) for a, x, b, P in cf.msp("even").edges]
    model = cf.Model.from_edges(edges, start="M0")
    for name in ("C_mu", "chi", "S", "markov_order", "cryptic_order"):
        assert cf.derive(model, name).at(p="1/3") == cf.derive("even", name).at(p="1/3")


def test_pi_of_one_state_and_of_several_classes():
    assert cf.derive("biased-coin", "pi")[0].expr == 1
    edges = [("S", 0, "A", "p"), ("S", 1, "B", "1 - p"), ("A", 0, "A", 1), ("B", 1, "B", 1)]
    assert cf.derive(cf.Model.from_edges(edges, start="S"), "pi").expr == sympy.Matrix([[0, p, 1 - p]])


@pytest.mark.parametrize(
    ("name", "orders", "L", "f_L", "f"),
    [("cryptic-1", [1, 0], 1, "32/9", "8/3"), ("cryptic-2", [3, 2], 3, "16/7", "8/7")],
)
def test_the_information_rate_need_not_saturate_at_the_cryptic_order(name, orders, L, f_L, f):
    assert [cf.derive(name, order).expr for order in ORDERS[:2]] == orders
    assert cf.derive(name, "f_L").at(p="1/2", L=L) == sympy.Rational(f_L)
    assert cf.derive(name, "f").at(p="1/2") == sympy.Rational(f)


def test_zero_eigenvalue_index_can_exceed_cryptic_order():
    assert [cf.derive("cryptic-3", order).expr for order in ORDERS] == [sympy.oo, 1, 2]
    f_L = cf.derive("cryptic-3", "f_L").expr
    (delta,) = [d for d in f_L.atoms(sympy.KroneckerDelta) if 2 in d.args]
    weight = f_L.xreplace({delta: 1}) - f_L.xreplace({delta: 0})
    assert weight.subs({p: sympy.S.Half, sympy.Symbol("L"): 2}) == sympy.Rational(-4, 15)


def test_entropies_of_quintic_nilpotent_and_float_models():
    chain = [(a, 1, b, 1) for a, b in zip("BCDEF", "CDEFA", strict=True)]
    quintic = cf.Model.from_edges([("A", 0, "A", "1/2"), ("A", 1, "B", "1/2"), *chain])
    assert cf.evaluate(quintic, "h").value == sympy.Rational(2, 7)
    assert float(cf.evaluate(quintic, "E")) == pytest.approx(2.52164063634, abs=1e-11)
    nilpotent = cf.Model.from_edges(
        [("A", 1, "A", "1/2"), ("A", 0, "B", "1/2"), ("B", 1, "C", 1), ("C", 1, "A", 1)]
    )
    h_L = [float(cf.evaluate(nilpotent, "h_L", {"L": L})) for L in (1, 2, 3, 4)]
    assert h_L == pytest.approx([0.811278124459, 0.688721875541, 0.5, 0.5], abs=1e-12)
    die = cf.Model.from_edges([("A", x, "A", P) for x, P in enumerate((0.7, 0.2, 0.1))])
    assert float(cf.evaluate(die, "h")) == pytest.approx(1.15677964945, abs=1e-11)
    assert float(cf.evaluate("even", "E", {"p": "1/2"})) == pytest.approx(0.918296, abs=1e-6)


def compute_reference_sums(edges, point):
    """Return E and S, summed from the myopic and causal-state entropies at each length."""
    reference_filter = ReferenceFilter.from_edges(edges, None, point)
    levels = reference_filter.compute_converged_levels(
        gradients=False, max_length=600, max_belief_count=50_000
    )
    h_L = np.array([reference_filter.compute_myopic_rates(*level)[0] for level in levels])
    classes = reference_filter.compute_causal_states()
    causal = [(probabilities, beliefs[:, 0] @ classes) for probabilities, beliefs in levels]
    S = sum(
        compute_reference_entropy(probabilities[:, None] * beliefs) - compute_reference_entropy(probabilities)
        for probabilities, beliefs in causal
    )
    return (h_L - h_L[-1]).sum(), S


def test_chi_is_numeric_with_infinitely_many_beliefs_in_both_directions():
    edges = [("A", 0, "A", "p/2"), ("A", 1, "B", "1 - p"), ("B", 0, "B", "q/2"), ("B", 1, "A", "1 - q")]
    edges += [("A", 2, "A", "p/2"), ("B", 2, "A", "q/2")]
    model, point = cf.Model.from_edges(edges), {"p": "4/5", "q": "1/2"}
    assert cf.derive(model, "cryptic_order").expr is sympy.oo
    chi = cf.evaluate(model, "chi", point)
    assert chi.method != "exact"
    assert chi.error < 1e-6
    expected = float(cf.evaluate(model, "C_mu", point)) - compute_reference_sums(edges, point)[0]
    assert float(chi) == pytest.approx(expected, abs=1e-8 + 4 * chi.error)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_S_is_numeric_with_infinitely_many_beliefs(order):
    """Parity, with an extra cycle through A that has as many intermediate states as the cryptic order."""
    edges = [("A", 0, "A", "p/2"), ("A", 1, "B", "1 - p"), ("B", 0, "B", "q"), ("B", 1, "A", "1 - q")]
    cycle_states = [*"CD"[:order], "A"]
    edges += [("A", 2, cycle_states[0], "p/2"), *((a, 0, b, 1) for a, b in pairwise(cycle_states))]
    model, point = cf.Model.from_edges(edges), {"p": "4/5", "q": "1/5"}
    assert cf.derive(model, "cryptic_order").expr == order
    S = cf.evaluate(model, "S", point)
    assert S.method != "exact"
    assert S.error < 1e-5
    assert float(S) == pytest.approx(compute_reference_sums(edges, point)[1], abs=1e-7 + 4 * S.error)
