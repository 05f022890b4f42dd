"""Words whose probability vanishes at one point by interference, although it is not identically zero.

The Fisher information of such a word is 0/0 at that point, with a limit that is usually positive. A sum at
the point would omit it.
"""

from collections.abc import Hashable
from typing import Any

from closedform.algebra.linear import Span, SparseVector, sum_nonempty
from closedform.algebra.modular_points import ModularPoint
from closedform.errors import NotApplicable, Reason
from closedform.mixed_states.belief_graph import run_on_modular_image
from closedform.mixed_states.presentation import create_prediction_key
from closedform.representations.linear import LinearRepresentation, ModularRepresentation


def check_vanishing_words(
    generic: LinearRepresentation, local: LinearRepresentation, max_length: int | None
) -> NotApplicable | None:
    """Decline if a word of at most `max_length` symbols is possible in `generic` but not in `local`.

    If `max_length` is None, `local` must have finitely many estimation states.
    """
    generic_image = run_on_modular_image(generic, lambda image, _: image)
    word = run_on_modular_image(
        local.project_to_values(),
        lambda image, point: _find_vanishing_word(generic_image, image, point, max_length),
    )
    if word is None:
        return None
    return NotApplicable(
        Reason.DEGENERATE_POINT,
        f"The word {' '.join(local.alphabet[x] for x in word)} has probability 0 at this point but not "
        "near it, so the Fisher information may be discontinuous there.",
        "Choose a nearby point, or take a limit of the formula.",
    )


def _find_vanishing_word(
    generic: ModularRepresentation, local: ModularRepresentation, point: ModularPoint, max_length: int | None
) -> tuple[int, ...] | None:
    """Search breadth first. For each local belief, only a basis of the generic beliefs needs expanding."""
    get_key = create_prediction_key(local, point)
    spans: dict[Hashable, Span[Any]] = {}
    queue: list[tuple[tuple[int, ...], SparseVector[Any], SparseVector[Any]]] = [
        ((), generic.initial_weights, local.initial_weights)
    ]
    for word, generic_weights, local_weights in queue:
        if len(word) == max_length:
            break
        if not spans.setdefault(get_key(local_weights), Span()).add_vector(generic_weights):
            continue
        local_successors = local.compute_successors(local_weights)
        for symbol, successor in generic.compute_successors(generic_weights).items():
            if symbol in local_successors:
                queue.append(((*word, symbol), successor, local_successors[symbol]))
            elif sum_nonempty(successor.values()):
                return (*word, symbol)
    return None
