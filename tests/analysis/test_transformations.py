from itertools import count

import pytest
import sympy
from hypothesis import assume, given
from hypothesis import strategies as st

import closedform as cf
from closedform.model.serialization import format_model_file
from tests.brute_force import compute_word_table
from tests.equivalent_models import split_state
from tests.filtering import ReferenceFilter
from tests.random_machines import has_finite_msp, machines
from tests.sample_models import load_sample_model, read_edges

any_machines = st.booleans().flatmap(lambda unifilar: machines(4, unifilar))


def compute_word_probabilities(edges, start, point, length):
    return {word: row[0] for word, row in compute_word_table(edges, point, length, start).items()}


def compute_model_word_probabilities(model, point, length):
    return compute_word_probabilities(model.edges, model.definition.start, point, length)


@given(any_machines)
def test_the_minimal_machine_is_unifilar_and_gives_the_same_words(case):
    assume(case.model.machine.is_unifilar or has_finite_msp(case.model, max_states=12))
    generic, special = cf.minimize(case.model), cf.minimize(case.model, at=case.point)
    for model in (generic, special):
        assert model.machine.is_unifilar
        assert compute_model_word_probabilities(model, case.point, 5) == compute_word_probabilities(*case, 5)
    assert cf.same_process(generic, case.model)
    assert (generic.parameters, special.parameters) == (("p", "q"), ())
    plain = ReferenceFilter.from_edges(special.edges, special.definition.start, case.point)
    assert plain.compute_causal_states().shape[1] == len(special.states) <= len(generic.states)


@given(st.booleans().flatmap(lambda unifilar: machines(4, unifilar, stationary=True)))
def test_reverse_matches_probabilities_of_reversed_words(case):
    backwards = cf.reverse(case.model)
    assert compute_model_word_probabilities(backwards, case.point, 5) == {
        word[::-1]: P for word, P in compute_word_probabilities(*case, 5).items()
    }
    assert cf.same_process(cf.reverse(backwards), case.model)


@given(machines(3), machines(3, unifilar=False))
def test_the_distinguishing_word_is_a_shortest_one(a, b):
    b = b._replace(point=a.point)
    result = cf.same_process(a.model, b.model, at=a.point)
    first = next(
        length
        for length in count(1)
        if length > 6 or compute_word_probabilities(*a, length) != compute_word_probabilities(*b, length)
    )
    assert bool(result) == (first > 6)
    if not result:
        assert len(result.word) == first
        expected = [compute_word_probabilities(*case, first).get(tuple(result.word), 0) for case in (a, b)]
        assert list(result.probabilities) == expected
        assert expected[0] != expected[1]


def test_processes_that_differ_only_on_long_words_are_distinguished():
    rrxor = load_sample_model("rrxor")
    assert len(cf.same_process(rrxor, cf.reverse(rrxor)).word) == 5
    assert cf.same_process(rrxor, cf.reverse(rrxor), at={"p": "1/2", "q": "1/2"})


def test_names_are_matched_whatever_their_order_or_assumptions():
    p = sympy.Symbol("p", positive=True)
    typed = cf.Model.from_matrices({1: [[0, p], [1, 0]], 0: [[1 - p, 0], [0, 0]]})
    assert cf.same_process(typed, "even")
    assert cf.same_process("even", typed, at={"p": "1/3"})
    assert cf.minimize(typed).symbols["p"] is p
    letters = cf.Model.from_edges([("A", "heads", "A", "p"), ("A", "tails", "A", "1 - p")])
    result = cf.same_process(letters, "biased-coin")
    assert (result.word, result.probabilities) == (("heads",), (sympy.Symbol("p"), 0))


def test_nonunifilar_presentation_minimizes_to_causal_states():
    hidden = cf.Model.from_edges(split_state(read_edges("even"), "A"))
    assert cf.same_process(hidden, "even")
    assert len(cf.minimize(hidden).states) == 2


def test_states_merge_on_a_curve():
    assert len(cf.minimize("perturbed-coin").states) == 2
    on_curve = cf.minimize("perturbed-coin", at={"q": "1 - p"})
    assert (on_curve.states, on_curve.parameters) == (("A",), ("p",))
    assert cf.same_process(on_curve, "biased-coin")


def test_reversal_minimizes_despite_infinite_transient_states():
    backwards = cf.reverse("rrxor")
    edges = [(a, x, b, "1/2" if P != 1 else P) for a, x, b, P in load_sample_model("cryptic-3").edges]
    assert cf.same_process(cf.minimize(backwards), backwards)
    reversed_model = cf.reverse(cf.Model.from_edges(edges))
    assert not reversed_model.machine.is_unifilar
    assert compute_model_word_probabilities(
        cf.minimize(reversed_model), {}, 6
    ) == compute_model_word_probabilities(reversed_model, {}, 6)


def test_errors_name_the_cause():
    with pytest.raises(cf.NoFormula, match="infinitely many"):
        cf.minimize("sns")
    with pytest.raises(cf.ModelError, match="not stationary"):
        cf.reverse(load_sample_model("period-two"))
    with pytest.raises(cf.ModelError, match="outside"):
        cf.minimize("even", at={"p": 2})


def test_the_new_model_keeps_the_domain():
    narrow = cf.Model.from_edges(read_edges("rrxor"), domain=["p < 1/2"])
    for point in ({"p": "2/3", "q": "1/2"}, {"p": "1/3", "q": "3/2"}):
        with pytest.raises(cf.ModelError, match="outside"):
            cf.evaluate(cf.reverse(narrow), "pi", point)


def save_and_reload(model, directory):
    (path := directory / "written.toml").write_bytes(format_model_file(model).encode())
    return cf.load(path)


names = st.one_of(
    st.sampled_from(["start", "edges", "S[1]", "a.b", '"', "\\", "\x7f", "stationary"]), st.text(max_size=4)
)


@given(st.lists(names, min_size=4, max_size=4, unique=True), st.text(max_size=5))
def test_serialization_round_trips_arbitrary_names(tmp_path_factory, selected, title):
    A, B, x, y = selected
    model = cf.Model.from_edges([(A, x, A, "1 - p"), (A, y, B, "p"), (B, y, A, 1)], start={B: 1}, title=title)
    minimized = cf.minimize(model)
    reloaded = save_and_reload(minimized, tmp_path_factory.mktemp("names"))
    assert (set(reloaded.edges), reloaded.title) == (set(model.edges), minimized.title)
    assert cf.same_process(reloaded, model)


@pytest.mark.parametrize(
    ("P", "options"),
    [
        ("exp(-beta)/(1 + exp(-beta))", {}),
        ("cos(t)^2", {}),
        ("sqrt(p)/2", {"domain": ["p != 1/2"]}),
        ("e*E/(1 + exp(1))", {"parameters": ["e", "E"]}),
        ("p*q + pq/2", {"parameters": ["p", "q", "pq"]}),
        ("c*θ", {"constants": ["c"], "example": {"c": "1/2", "θ": "1/3"}}),
        ("g", {"functions": ["g(p, q)"]}),
    ],
)
def test_serialization_preserves_declared_names(tmp_path, P, options):
    edges = [
        ("A", 0, "A", f"1 - ({P})"),
        ("A", 1, "B", P),
        ("B", 0, "A", "1/2"),
        ("B", 2, "C", "1/2"),
        ("C", 1, "A", 1),
    ]
    model = cf.Model.from_edges(edges, **options)
    reloaded = save_and_reload(cf.reverse(model), tmp_path)
    assert (reloaded.parameters, reloaded.symbols) == (model.parameters, model.symbols)
    assert cf.same_process(cf.reverse(reloaded), model)
