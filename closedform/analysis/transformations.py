"""`minimize`, `reverse` and `same_process`: transform models, and compare their processes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import sympy
from sympy import Expr

from closedform.algebra.linear import sum_nonempty
from closedform.algebra.sympy_functions import L
from closedform.engine.arguments import ModelLike, resolve_model
from closedform.errors import ModelError, NotApplicable, require_applicable
from closedform.limits import apply_timeout
from closedform.mixed_states.belief_graph import apply_word
from closedform.mixed_states.causal_states import build_minimal_machine
from closedform.mixed_states.equivalence import find_distinguishing_word
from closedform.mixed_states.minimization import normalize_start, reverse_machine_in_time
from closedform.model.model import Model
from closedform.model.points import parse_point_values
from closedform.model.serialization import build_model as build_derived_model
from closedform.printing.api import format_text
from closedform.representations.domain import Point
from closedform.representations.linear import LinearRepresentation

OptionalPoint = Mapping[Any, Any] | None


def minimize(model: ModelLike, at: OptionalPoint = None) -> Model:
    """Compute the minimal unifilar model of the same process.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    at : mapping, optional
        Values for some or all parameters, at which more states may be equivalent. By default the result is
        for generic parameters.

    Returns
    -------
    Model
        It keeps the remaining parameters and their domain.

    Raises
    ------
    NoFormula
        If no finite unifilar model is found, or the equality of two probabilities cannot be decided.

    Examples
    --------
    >>> len(cf.minimize("perturbed-coin").states)
    2
    >>> len(cf.minimize("perturbed-coin", at={"q": "1 - p"}).states)
    1
    """
    model = resolve_model(model)
    with apply_timeout():
        machine = _specialize_machine(model, _parse_point(at, model))
        if isinstance(result := build_minimal_machine(machine), NotApplicable):
            message = f"No finite unifilar machine was found for {model.name}. {result.message}"
            result = replace(result, message=message)
        return build_derived_model(require_applicable(result), model, "minimized")


def reverse(model: ModelLike, at: OptionalPoint = None) -> Model:
    """Compute a model of the time-reversed process.

    Parameters
    ----------
    model : Model, str or path-like
        A model of a stationary process, a catalog name or the path of a model file.
    at : mapping, optional
        Values for some or all parameters.

    Returns
    -------
    Model
        It has the same recurrent states, and need not be unifilar.

    Raises
    ------
    ModelError
        If the process is not stationary.

    Examples
    --------
    >>> cf.same_process("even", cf.reverse("even"))
    the same process
    """
    model = resolve_model(model)
    with apply_timeout():
        machine = normalize_start(_specialize_machine(model, _parse_point(at, model)))
        if not machine.is_stationary:
            raise ModelError(
                f"The time reversal of {model.name} is undefined, because its process is not stationary.",
                "Leave `start` out, or give pi as the start.",
            )
        return build_derived_model(reverse_machine_in_time(machine), model, "reversed")


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `same_process`. Its truth value is True if the processes are the same.

    Attributes
    ----------
    word : str, tuple of str or None
        A shortest word whose probabilities differ, or None if there is none. It is a string if every symbol
        is one character.
    probabilities : tuple of SymPy expressions
        The probability of ``word`` in each model.
    """

    word: str | tuple[str, ...] | None = None
    probabilities: tuple[Expr, ...] = ()

    def __bool__(self) -> bool:
        return self.word is None

    def __repr__(self) -> str:
        if self.word is None:
            return "the same process"
        word = self.word if isinstance(self.word, str) else " ".join(self.word)
        first, second = map(format_text, self.probabilities)
        return f"different processes: P({word}) is {first} in the first and {second} in the second"


def same_process(a: ModelLike, b: ModelLike, at: OptionalPoint = None) -> Comparison:
    """Decide whether two models assign the same probability to every word.

    Parameters
    ----------
    a, b : Model, str or path-like
        The models. Their parameters and symbols are matched by name.
    at : mapping, optional
        Values for some or all parameters. By default the probabilities are compared as functions.

    Returns
    -------
    Comparison
        True if the processes are the same. Otherwise it has a shortest distinguishing word.

    Raises
    ------
    NoFormula
        If two probabilities agree numerically, but their equality cannot be proved.

    Examples
    --------
    >>> comparison = cf.same_process("even", "golden-mean")
    >>> bool(comparison), comparison.word
    (False, '0')
    """
    models = resolve_model(a), resolve_model(b)
    with apply_timeout():
        point = _parse_point(at, *models)
        machines = [_specialize_machine(model, point) for model in models]
        if (word := require_applicable(find_distinguishing_word(*machines))) is None:
            return Comparison()
        has_single_character_symbols = all(
            len(symbol) == 1 for machine in machines for symbol in machine.alphabet
        )
        probabilities = tuple(_compute_word_probability(machine, word) for machine in machines)
        return Comparison("".join(word) if has_single_character_symbols else word, probabilities)


def _compute_word_probability(machine: LinearRepresentation, word: tuple[str, ...]) -> Expr:
    symbol_indices = {symbol: index for index, symbol in enumerate(machine.alphabet)}
    weights = apply_word(
        machine, machine.initial_vector, tuple(symbol_indices.get(symbol, -1) for symbol in word)
    )
    return (
        machine.expression_builder.build_expression(sum_nonempty(weights.values()))
        if weights
        else sympy.S.Zero
    )


def _parse_point(at: OptionalPoint, *models: Model) -> Point:
    symbols = {name: symbol for model in reversed(models) for name, symbol in model.symbols.items()}
    return {symbol: value for symbol, value in parse_point_values(at or {}, symbols).items() if symbol != L}


def _specialize_machine(model: Model, point: Point) -> LinearRepresentation:
    model_point = {model.symbols[s.name]: value for s, value in point.items() if s.name in model.symbols}
    return model.machine.substitute_point(model_point, gradients=False) if model_point else model.machine
