"""Field arithmetic, graph components, linear solves and closed forms, against SymPy."""

import sympy
from hypothesis import assume, given
from hypothesis import strategies as st
from sympy import Rational, cos, exp, sin, sqrt

from closedform.algebra.field import RationalFunctionField
from closedform.algebra.generating_functions import GeneratingFunction
from closedform.algebra.graphs import find_strong_components
from closedform.algebra.linear import compute_expected_visits
from closedform.representations.domain import Domain
from closedform.results.binary_entropy import EntropyRewriter
from closedform.results.terms import TermBuilder

p, q, L = sympy.symbols("p q L")
POINT = {p: Rational(2, 7), q: Rational(3, 11)}
ATOMS = [p, q, Rational(2), Rational(1, 3), exp(-p), exp(p / 2 + q), sqrt(p), sqrt(1 - q), sin(q), cos(2 * q)]
OPERATIONS = [lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a / (1 + b**2)]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda operand: st.builds(lambda f, a, b: f(a, b), st.sampled_from(OPERATIONS), operand, operand),
    max_leaves=5,
)


def is_close(actual, expected):
    return abs(actual.xreplace(POINT).evalf(40) - expected.xreplace(POINT).evalf(40)) < 1e-25


@given(EXPRESSIONS)
def test_conversion_preserves_value_and_derivatives(expression):
    field = RationalFunctionField([expression], [p, q])
    element, builder = field.convert(expression), Domain(field, []).expression_builder
    assert is_close(builder.build_expression(element), expression)
    for derivative, symbol in zip(element.gradient, (p, q), strict=True):
        assert is_close(field.to_sympy(derivative), expression.diff(symbol))


@given(EXPRESSIONS, EXPRESSIONS)
def test_equal_elements_have_equal_representations_and_hashes(a, b):
    field = RationalFunctionField([a, b])
    x, y = field.convert(a), field.convert(b)
    assume(y)
    assert x * y / y == x
    assert hash((x + y) * (x - y)) == hash(x**2 - y**2)


@given(st.dictionaries(st.integers(0, 6), st.sets(st.integers(0, 6), max_size=3), min_size=7))
def test_components_are_strongly_connected_and_topologically_sorted(graph):
    reachability = (sympy.eye(7) + sympy.Matrix(7, 7, lambda i, j: int(j in graph[i]))) ** 7
    component_index = {
        node: index for index, component in enumerate(find_strong_components(graph)) for node in component
    }
    for i in graph:
        for j in graph:
            assert (component_index[i] == component_index[j]) == (
                reachability[i, j] > 0 and reachability[j, i] > 0
            )
            assert reachability[i, j] == 0 or component_index[i] <= component_index[j]


@given(st.dictionaries(st.tuples(st.integers(0, 5), st.integers(0, 5)), st.integers(1, 3), max_size=14))
def test_expected_visits_solve_the_linear_system(entries):
    field, rows = RationalFunctionField(), {}
    for (i, j), weight in entries.items():
        rows.setdefault(i, {})[j] = field.from_integers(weight, 19)
    expected = (sympy.eye(6) - sympy.Matrix(6, 6, lambda i, j: Rational(entries.get((i, j), 0), 19))).inv()[
        0, :
    ]
    actual = compute_expected_visits({0: field.one}, rows, field.one)
    assert [field.to_sympy(actual.get(j, field.zero)) for j in range(6)] == list(expected)


Z = sympy.Symbol("z")
FACTORS = [
    1 - Z,
    1 + Z,
    1 - p * Z,
    1 + p * Z,
    1 - p * Z**3,
    1 + Z**2,
    1 + p * Z + p**2 * Z**2,
    1 - Z - q * Z**3,
    1 - sqrt(1 - q) * Z,
]


@given(
    st.lists(st.sampled_from(FACTORS), min_size=1, max_size=4),
    st.lists(st.sampled_from([0, 1, q]), min_size=1, max_size=7),
)
def test_closed_form_matches_the_generating_function_coefficients(factors, numerator):
    field = RationalFunctionField(
        [p, q, sqrt(1 - q)] if any(factor.has(sqrt(1 - q)) for factor in factors) else [p, q]
    )
    function = (sum(c * Z**k for k, c in enumerate(numerator)) + Z**2) / sympy.Mul(*factors)
    form = GeneratingFunction(
        field, {}, (field.convert(function.subs(Z, field.generators[-1])),)
    ).compute_closed_form()
    builder = Domain(field, []).expression_builder
    expression = TermBuilder(builder, EntropyRewriter(builder, ())).build_sequence(
        {term: {None: x} for term, x in form.items()}
    )
    point = {p: Rational(2, 7), q: Rational(5, 9)}
    numerator, denominator = (
        sympy.Poly(part, Z) for part in sympy.fraction(sympy.together(function.subs(point)))
    )
    expected = (
        numerator * sympy.invert(denominator.set_domain("QQ"), sympy.Poly(Z**12, Z, domain="QQ"))
    ).all_coeffs()[::-1] + [0] * 12
    assert [expression.subs(point).subs(L, length) for length in range(1, 13)] == expected[:12]
