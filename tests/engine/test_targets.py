import pytest
import sympy

import closedform as cf
from closedform.engine.dispatch import solve_request
from closedform.engine.targets import parse_target
from closedform.errors import NotApplicable
from closedform.quantities.request import FORMULA_KINDS, Request


def solve_target(model, text):
    target = parse_target(model, text)
    arguments = target.bind_arguments({})
    return solve_request(Request(cf.Formula, FORMULA_KINDS, model, target.quantity, arguments=arguments))


@pytest.mark.parametrize(
    ("text", "name", "entry", "length"),
    [("f[p,q]", "f", ("p", "q"), None), ("H_2", "H_L", (), 2), ("P(0 | 1 0^n)", "probability", (), None)],
)
def test_parse_target(text, name, entry, length):
    target = parse_target(cf.load("sns"), text)
    assert (target.quantity.name, target.entry, target.length) == (name, entry, length)


@pytest.mark.parametrize("count", [0, 1, 4])
def test_symbolic_word_matrix_equals_the_matrix_power(count):
    model = cf.load("sns")
    formula = solve_target(model, "matrix(1 0^n)")
    assert formula.algorithm == "word_product"
    point = {model.symbols["p"]: sympy.Rational(1, 2), model.symbols["q"]: sympy.Rational(1, 3)}
    expected = (model.matrices["1"] * model.matrices["0"] ** count).xreplace(point)
    assert formula.expr.xreplace(point).subs("n", count) == expected


def test_msp_matrix_is_row_stochastic():
    formula = solve_target(cf.load("even"), "W")
    assert formula.algorithm == "msp_matrices"
    assert [sympy.cancel(sum(row)) for row in formula.expr.tolist()] == [1] * 4


def test_msp_matrices_declines_infinitely_many_estimation_states():
    with cf.allow(states=20):
        result = solve_target(cf.load("sns"), "W")
    assert isinstance(result, NotApplicable)
    assert result.algorithm == "msp_matrices"


def test_word_product_declines_a_symbolic_count_on_infinitely_many_states():
    model = next(model for model in map(cf.load, cf.list_models()) if model.is_infinite)
    assert isinstance(solve_target(model, f"P({model.alphabet[0]}^n)"), NotApplicable)
