"""The stationary distribution of a power-law renewal process, and series for its rates and excesses."""

from dataclasses import replace

import sympy
from sympy import Expr, S, factorial

from closedform.algebra.infinite_sum import SlowSeries
from closedform.algebra.sympy_functions import BinaryEntropy
from closedform.algorithms.power_law.process import PowerLaw, detect_power_law
from closedform.algorithms.sum_builder import SumBuilder
from closedform.errors import NoLimit, NotApplicable
from closedform.quantities.measures.shannon import SHANNON
from closedform.quantities.metadata import Aggregation
from closedform.quantities.request import Request
from closedform.results.formula import Formula
from closedform.results.formula_builder import Entry


def _build_survival(process: PowerLaw, n: Expr) -> Expr:
    """Return the probability that a run reaches the state `n`."""
    ratio = factorial(n + process.offset - process.exponent - 1) / factorial(n + process.offset - 1)
    return ratio / ratio.xreplace({n: process.first_index})


def derive_distribution(request: Request) -> Formula | NotApplicable:
    """Return `pi` as a function of the state's index."""
    if isinstance(process := detect_power_law(request), NotApplicable):
        return process
    if isinstance(conditions := process.find_exponent_conditions(1), NotApplicable):
        return conditions
    if conditions is None:
        raise NoLimit(
            f"The mean waiting time is infinite, so pi does not exist: the probability of a waiting time "
            f"over n decays like n^-s with s = {process.exponent}, and a finite mean requires s > 1."
        )
    n = SumBuilder(process.machine, SHANNON).create_index()
    probability = process.reset_rate * _build_survival(process, n)
    return Formula(
        "pi",
        sympy.Piecewise((probability, n >= process.first_index), (0, True)),
        process.machine.domain,
        notes=(f"The long-run probability of the state {process.stem}[{n}].",),
        find_conditions=lambda: conditions,
        state_index=n,
    )


def derive_limit(request: Request) -> Formula | NotApplicable:
    """Return the rate or the excess as a series over the states."""
    if isinstance(process := detect_power_law(request), NotApplicable):
        return process
    if isinstance(conditions := process.find_limit_conditions(request), NotApplicable):
        return conditions
    name, builder = request.quantity.name, SumBuilder(process.machine, request.measure)
    if conditions is None:
        return builder.build_formula(name, "closed form", dict.fromkeys(builder.entries, S.Zero), ())
    n = builder.create_index()
    g = builder.define_abbreviation("gsvwu", _build_survival(process, n), n)
    s, denominator = process.exponent, n + process.offset
    is_excess = request.aggregation is Aggregation.EXCESS
    weight = process.mean_age + process.first_index - n if is_excess else S.One

    def build_entry(entry: Entry) -> Expr:
        if request.measure is SHANNON:
            term = BinaryEntropy(s / denominator)
        else:
            first, second = (ds - s * db / denominator for ds, db in (process.gradients[i] for i in entry))
            term = sympy.factor(first * second / s) / (denominator - s)
        if term == 0:
            return S.Zero
        return process.reset_rate * SlowSeries(weight * g * term, (n, process.first_index, S.Infinity))

    note = f"{g.name}_{n} is the probability that a run reaches the state {process.stem}[{n}]."
    formula = builder.build_formula(name, "series", {x: build_entry(x) for x in builder.entries}, [note])
    return replace(formula, find_conditions=lambda: conditions)
