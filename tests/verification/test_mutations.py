"""A catalog formula is refuted once one sign, digit or case of its text is changed."""

import random
import re
from contextlib import suppress

import pytest
import sympy

import closedform as cf
from closedform.algebra import balls
from closedform.algebra.balls import certify_at
from closedform.algebra.sympy_functions import OMEGA, L
from closedform.model.points import convert_to_exact
from closedform.parsing.formulas import AtLength
from closedform.results.formula import flatten_entries
from closedform.verification.claim_parser import parse_claim
from closedform.verification.targets import parse_claim_target

MUTATIONS = {"+": "-", "-": "+", "even": "odd", "odd": "even"} | {
    str(n): str((n + 1) % 10) for n in range(10)
}
MAX_MUTANTS = 12  # per formula


def generate_mutants(text):
    for match in re.finditer(r"[-+\d]|\b(?:even|odd)\b", text):
        yield text[: match.start()] + MUTATIONS[match[0]] + text[match.end() :]


def enclose_at_sample_points(model, claim, text):
    """Enclose the formula at sample points, with constants for quantities and with truncated series."""
    parsed_claim = parse_claim(
        parse_claim_target(model, claim["quantity"], *map(claim.get, ("entry", "word", "symbol"))), text
    )
    symbol_values = {
        x: sympy.Rational(len(x.name) + 2, entry_index + 7)
        for x, (_, entry_index) in parsed_claim.placeholders.items()
    }
    symbol_values |= {x: sympy.Rational(1, 3 + i) for i, x in enumerate(model.domain.undefined_functions)}
    symbol_values |= {x: value * sympy.Rational(100, 101) for x, value in model.domain.example.items()}
    fixed_values = {
        sympy.Symbol(name): convert_to_exact(value) for name, value in claim.get("at", {}).items()
    }
    points = [{**symbol_values, OMEGA: 1, L: n + 1, sympy.Symbol("n"): n, **fixed_values} for n in range(8)]
    points = [{name: sympy.S(value) for name, value in point.items()} for point in points]
    return {
        (equation.left, equation.index, equation.conditions, entry_index, point_index): balls.evaluate_ball(
            x, point
        )
        for equation in parsed_claim.equations
        for entry_index, entry in enumerate(flatten_entries(equation.right))
        for x in [entry.replace(AtLength, lambda x, n: x * (n + 1)).xreplace({sympy.oo: sympy.Integer(4)})]
        for point_index, point in enumerate(points)
        if all(certify_at(condition, point) for condition in equation.conditions)
    }


def is_distinguishable(model, claim, original_values, mutant):
    """Return whether `mutant` parses and differs in value. Changing 0 p^2 to 0 p^3, for example, does not."""
    with suppress(cf.ModelError):
        mutant_values = enclose_at_sample_points(model, claim, mutant)
        return original_values.keys() == mutant_values.keys() and any(
            abs(original_values[key] - mutant_values[key]) > 0 for key in original_values
        )
    return False


def assert_mutants_refuted(name, max_mutants):
    catalog_model, tested_count = cf.load(name), 0
    for claim in catalog_model.definition.claims:
        if not isinstance(claim.get("formula"), str) or claim.get("expect") == "refuted":
            continue
        model = catalog_model.set(**claim["set"]) if "set" in claim else catalog_model
        model = model.set(**model.sizes) if model.sizes else model
        options = {key: claim.get(key) for key in ("entry", "at", "word", "symbol")}
        original_values, candidates = (
            enclose_at_sample_points(model, claim, claim["formula"]),
            [*generate_mutants(claim["formula"])],
        )
        for mutant in random.Random(0).sample(candidates, min(max_mutants, len(candidates))):
            if is_distinguishable(model, claim, original_values, mutant):
                verdict = cf.verify(model, claim["quantity"], mutant, **options)
                assert verdict.status == "refuted", (mutant, verdict)
                tested_count += 1
    return tested_count


def test_sampled_mutants_are_refuted():
    assert assert_mutants_refuted("even", 1) >= 15


@pytest.mark.slow
@pytest.mark.parametrize("name", cf.list_models())
def test_mutants_of_every_catalog_formula_are_refuted(name):
    if not assert_mutants_refuted(name, MAX_MUTANTS):
        pytest.skip("No formula of this model has a sign, a digit or a case.")
