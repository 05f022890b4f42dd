"""The exact bias and variance of the maximum-likelihood estimator (Riechers 2023, Fig. 2).

A likelihood is a constant times a product of powers of irreducible polynomials. Words with the same
exponents have the same estimate, and the exponents of independent samples add.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from operator import add
from typing import Any

import flint
import sympy

from closedform.algebra import balls
from closedform.algebra.balls import Ball
from closedform.algebra.linear import add_to_entry
from closedform.algebra.rational_function import Polynomial, RationalFunction, factor_polynomial
from closedform.algorithms.cramer_rao import matrices
from closedform.engine.arguments import ModelLike, resolve_model
from closedform.errors import TooLarge
from closedform.estimation.maximizers import NumericMaximizer, RootMaximizer
from closedform.estimation.optimizer import require_estimable_model
from closedform.estimation.sampling import parse_required_point
from closedform.limits import apply_timeout, check_deadline
from closedform.model.points import parse_integer
from closedform.progress import track_progress
from closedform.representations.domain import Point
from closedform.representations.linear import LinearRepresentation
from closedform.results.value import Value

MAX_GROUPS = 50_000  # a group is a set of words with the same likelihood function
MAX_NUMERIC_GROUPS = 1_000  # applies if each group needs numeric optimization
MAX_TOTAL_SYMBOLS = 10_000
MAX_FACTORS = 3_000

Exponents = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """The result of `mle_moments`.

    Attributes
    ----------
    bias : Value
        A scalar, or a vector if there are several parameters.
    variance, mean_squared_error : Value
        Scalars, or matrices if there are several parameters.
    groups : int
        The number of distinct likelihood functions that the data can have.
    """

    bias: Value
    variance: Value
    mean_squared_error: Value
    groups: int

    def __str__(self) -> str:
        return (
            f"bias = {self.bias}\nvariance = {self.variance}\nmean squared error = {self.mean_squared_error}"
        )

    __repr__ = __str__


def mle_moments(
    model: ModelLike, at: Mapping[Any, Any], length: int | str, samples: int | str = 1
) -> Moments:
    """Compute the bias, variance and mean squared error of the maximum-likelihood estimator.

    The estimator maximizes the likelihood over the domain and its boundary. If several points tie, it
    selects the one nearest to ``model.example``.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    at : mapping
        The true value of every parameter and constant.
    length : int
        The length of each sequence.
    samples : int
        The number of independent sequences.

    Returns
    -------
    Moments
        The method is ``"bounded"`` for one parameter and rational probabilities, otherwise ``"estimated"``.

    Raises
    ------
    NoLimit
        If the estimate is infinite for some data set.
    TooLarge
        If there are too many symbols or distinct likelihood functions.

    Examples
    --------
    >>> moments = cf.mle_moments("even", {"p": "1/2"}, length=3)
    >>> round(float(moments.bias), 4), round(float(moments.variance), 4)
    (0.0697, 0.1109)
    """
    model = resolve_model(model)
    length, samples = parse_integer("length", length, 1), parse_integer("samples", samples, 1)
    _check_count(length * samples, MAX_TOTAL_SYMBOLS, "symbols in total")
    point = parse_required_point(model, at, "The estimator's distribution")
    if constants := {name: point[x] for name, x in model.symbols.items() if name not in model.parameters}:
        model = model.set(**constants)
    require_estimable_model(model)
    machine = model.unfold(length) if model.is_infinite else model.machine
    machine.substitute_point(point, gradients=False)  # raises if `point` is outside the domain
    field, size = model.domain.field, len(model.parameters)
    is_rigorous = size == 1 and field.has_only_symbols
    max_count = MAX_GROUPS if is_rigorous else MAX_NUMERIC_GROUPS
    with apply_timeout(), matrices.use_working_precision():
        factors, single_sample_groups = _group_by_exponents(
            _count_likelihoods(machine, length), machine, point, max_count
        )
        groups = _convolve_samples(single_sample_groups, samples, max_count)
        maximizer = (RootMaximizer if is_rigorous else NumericMaximizer)(machine.domain, factors)
        true_values = [balls.evaluate_ball(point[model.symbols[name]], {}) for name in model.parameters]
        first_moment, second_moment = flint.arb_mat(1, size), flint.arb_mat(size, size)
        with track_progress("Maximizing likelihoods", len(groups)) as advance:
            for exponents, probability in groups.items():
                check_deadline()
                deviation = flint.arb_mat(
                    [[x - y for x, y in zip(maximizer(exponents), true_values, strict=True)]]
                )
                first_moment, second_moment = (
                    first_moment + deviation * probability,
                    second_moment + deviation.transpose() * deviation * probability,
                )
                advance(1)
        template = Value(0, method="bounded" if is_rigorous else "estimated")
        moments = (
            (first_moment, (size,)),
            (second_moment - first_moment.transpose() * first_moment, (size, size)),
            (second_moment, (size, size)),
        )
        bias, variance, mean_squared_error = (
            matrices.convert_to_value(x.entries(), s if size > 1 else (), template) for x, s in moments
        )
    return Moments(bias, variance, mean_squared_error, len(groups))


def _check_count(count: int, max_count: int, description: str = "distinct likelihood functions") -> None:
    if count > max_count:
        raise TooLarge(
            f"The estimator's moments support at most {max_count:,} {description} for this model.",
            "Reduce `length` or `samples`; for long data the variance is near crb_L.",
        )


def _count_likelihoods(machine: LinearRepresentation, length: int) -> Counter[RationalFunction]:
    """Count the words that have each probability. Words with equal forward vectors are merged."""
    vector_counts = Counter([tuple(sorted(machine.initial_vector.items()))])
    for _ in range(length):
        next_counts: Counter[tuple[tuple[int, RationalFunction], ...]] = Counter()
        for weights, count in vector_counts.items():
            check_deadline()
            for vector in machine.compute_successors(dict(weights)).values():
                next_counts[tuple(sorted(vector.items()))] += count
            _check_count(len(next_counts), MAX_GROUPS)
        vector_counts = next_counts
    likelihood_counts: Counter[RationalFunction] = Counter()
    for weights, count in vector_counts.items():
        likelihood_counts[machine.field.sum(x for _, x in weights)] += count
    return likelihood_counts


def _group_by_exponents(
    likelihoods: Counter[RationalFunction], machine: LinearRepresentation, point: Point, max_count: int
) -> tuple[list[Polynomial], dict[Exponents, Ball]]:
    """Return the irreducible factors, and the probability at `point` of each vector of exponents."""
    factor_indices: dict[str, int] = {}
    factors: list[Polynomial] = []
    sparse_groups: dict[tuple[tuple[int, int], ...], Ball] = {}
    target_field, substitute_point = machine.field.substitute_point(point)
    for likelihood, count in likelihoods.items():
        check_deadline()
        powers = {}
        for part, sign in ((likelihood.num, 1), (likelihood.den, -1)):
            for factor, power in factor_polynomial(part)[1]:
                if (index := factor_indices.setdefault(str(factor), len(factors))) == len(factors):
                    factors.append(factor)
                powers[index] = sign * int(power)
        probability: sympy.Expr = target_field.to_sympy(substitute_point(likelihood))
        add_to_entry(
            sparse_groups, tuple(sorted(powers.items())), count * balls.evaluate_ball(probability, {})
        )
        _check_count(len(sparse_groups), max_count)
        _check_count(len(factors), MAX_FACTORS, "irreducible factors")
    return factors, {
        tuple(dict(key).get(i, 0) for i in range(len(factors))): P for key, P in sparse_groups.items()
    }


def _convolve_samples(
    single_sample_groups: dict[Exponents, Ball], samples: int, max_count: int
) -> dict[Exponents, Ball]:
    """Return the distribution of the summed exponents of `samples` independent sequences."""
    groups = single_sample_groups
    for _ in range(samples - 1):
        next_groups: dict[Exponents, Ball] = {}
        for exponents, probability in groups.items():
            check_deadline()
            for other_exponents, other_probability in single_sample_groups.items():
                add_to_entry(
                    next_groups,
                    tuple(map(add, exponents, other_exponents, strict=True)),
                    probability * other_probability,
                )
            _check_count(len(next_groups), max_count)
        groups = next_groups
    return groups
