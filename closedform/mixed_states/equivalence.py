"""Decide whether two machines assign the same probability to every word."""

from closedform.algebra import balls
from closedform.errors import NotApplicable, Reason
from closedform.mixed_states.presentation import iterate_word_weights
from closedform.representations.direct_sum import build_direct_sum
from closedform.representations.linear import LinearRepresentation


def find_distinguishing_word(
    first: LinearRepresentation, second: LinearRepresentation
) -> tuple[str, ...] | NotApplicable | None:
    """Return a shortest word whose probabilities differ, or None.

    Parameters and symbols are matched by name.
    """
    direct_sum = build_direct_sum(first, second)
    offset = len(first.states)
    difference = {s: P if s < offset else -P for s, P in direct_sum.initial_weights.items()}
    word, residual = next(
        ((w, residual) for w, residual in iterate_word_weights(direct_sum, [difference]) if residual),
        (None, None),
    )
    if word is None or residual is None:
        return None
    if not direct_sum.field.has_only_symbols and balls.is_identically_zero(
        residual_expr := direct_sum.field.to_sympy(residual)
    ):
        return NotApplicable(
            Reason.NO_CLOSED_FORM,
            f"A word's probabilities differ by {residual_expr}, which seems to be 0, but that is not proved.",
            "Write equal probabilities in the same form.",
        )
    return tuple(direct_sum.alphabet[symbol] for symbol in word)
