"""The public exceptions, and the value with which an algorithm declines a request."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum, auto
lazy from difflib import get_close_matches


class Reason(StrEnum):
    """Why an algorithm does not apply."""

    UNSUPPORTED_REQUEST = auto()  # the algorithm does not implement this quantity, measure or result kind
    PRECONDITION = auto()  # the model is outside the algorithm's class, e.g. its matrices do not commute
    INFINITE_STATES = auto()  # the hidden, causal or estimation states are infinitely many
    DEGENERATE_POINT = auto()  # the algorithm applies to generic parameters, but not at this point
    NO_CLOSED_FORM = auto()  # the model is in the algorithm's class, but this quantity has no formula
    WORK_LIMIT = auto()  # the work would exceed a limit on states, terms or time
    PRECISION = auto()  # the error bound is too large for the result to be of use


@dataclass(frozen=True)
class NotApplicable:
    """The result of an algorithm that declines a request.

    The dispatcher sets `algorithm`. If every algorithm declines, it returns the most specific reason, with
    all of them in `attempts`.
    """

    reason: Reason
    message: str
    remedy: str = ""
    algorithm: str = ""
    attempts: tuple[NotApplicable, ...] = ()

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".strip()


class ClosedFormError(Exception):
    """The base class of every error that closedform raises deliberately.

    Parameters
    ----------
    cause : str
        What went wrong.
    remedy : str, optional
        What the caller can do about it. The message is ``cause`` followed by ``remedy``.

    Examples
    --------
    >>> try:
    ...     cf.load("no-such-model")
    ... except cf.ClosedFormError as error:
    ...     print(type(error).__name__)
    ModelError
    """

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause, self.remedy = cause, remedy

    def format_summary(self) -> str:
        """Return the cause and the remedy, without any suggestions.

        :meta private:
        """
        return str(self)

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class ModelError(ClosedFormError):
    """Raised for invalid input: a model, a formula, a point or an option.

    Examples
    --------
    >>> cf.evaluate("even", "f", {"p": 2})
    Traceback (most recent call last):
        ...
    closedform.errors.ModelError: p = 2 is outside the model's domain: ...
    """


class NoFormula(ClosedFormError):
    """Raised if no algorithm can compute the requested quantity for the model.

    The message states the cause. A quantity without a formula often has a numeric value: see ``evaluate``.

    Examples
    --------
    >>> cf.derive("mess3", "f_L")
    Traceback (most recent call last):
        ...
    closedform.errors.NoFormula: There is no formula for f_L. ...
    """

    def __init__(
        self,
        cause: str = "",
        remedy: str = "",
        *,
        quantity: str = "",
        reasons: tuple[NotApplicable, ...] = (),
        suggestions: tuple[str, ...] = (),
    ) -> None:
        super().__init__(cause, remedy)
        self.quantity, self.reasons, self.suggestions = quantity, reasons, suggestions

    def format_summary(self, quantity_names: Iterable[str] = ()) -> str:
        """Return the message without suggestions, for `quantity_names` if several share this cause.

        :meta private:
        """
        names = ", ".join(quantity_names) or self.quantity
        return f"There is no formula for {names}. {super().__str__()}" if names else super().__str__()

    def __str__(self) -> str:
        return "\n".join([self.format_summary(), *self.suggestions])


class NoLimit(ClosedFormError):
    """Raised if the requested quantity is a limit of a sequence that oscillates or diverges as L grows.

    Examples
    --------
    This model emits a random symbol at every second step, so ``f_L`` has period 2.

    >>> edges = [("A", 0, "B", "p"), ("A", 1, "B", "1 - p"), ("B", 0, "A", 1)]
    >>> cf.derive(cf.Model.from_edges(edges, start="A"), "f")
    Traceback (most recent call last):
        ...
    closedform.errors.NoLimit: ...
    """


class TooLarge(ClosedFormError):
    """Raised if the input or the computation exceeds a documented limit.

    ``allow`` raises the timeout and the limit on estimation states. The other limits are fixed.

    Examples
    --------
    >>> model = cf.load("rrxor")
    >>> with cf.allow(seconds=1e-9):
    ...     cf.derive(model, "f_L")
    Traceback (most recent call last):
        ...
    closedform.errors.TooLarge: The exact computation exceeded the time limit of 1e-09 s. ...
    """


def require_applicable[T](result: T | NotApplicable) -> T:
    """Return `result`, or raise NoFormula if it is NotApplicable. Call this only in public functions."""
    if isinstance(result, NotApplicable):
        raise NoFormula(result.message, result.remedy, reasons=result.attempts or (result,))
    return result


def format_suggestion(word: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean X?" for the candidate X closest to `word`, or "" if none is similar."""
    names = list(candidates)
    by_lower_case = {name.lower(): name for name in reversed(names)}
    matches = get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[matches[0]]}?" if matches else ""
