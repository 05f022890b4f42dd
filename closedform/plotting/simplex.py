"""Drawing on the simplex of beliefs, which is projected onto a regular polygon."""

import numpy as np
from matplotlib.axes import Axes
lazy from shapely import MultiPoint, get_coordinates

from closedform.analysis.ifs import MixedStateMaps
from closedform.diagrams.automaton import truncate_name
from closedform.plotting.axes import TEXT_OPTIONS, escape_text, get_colour, label_axes
from closedform.plotting.curves import MAX_SERIES
from closedform.representations.dense import FloatArray

_MAX_LABELLED_VERTICES = 16


def format_state_names(system: MixedStateMaps) -> list[str]:
    return [escape_text(truncate_name(state)) for state in system.states]


def format_symbol_label(system: MixedStateMaps, symbol_index: int) -> str:
    """Return a symbol's legend label, which is empty if several symbols share a colour."""
    name = escape_text(truncate_name(system.alphabet[symbol_index]))
    return f"after {name}" if len(system.alphabet) <= MAX_SERIES else ""


def compute_images(system: MixedStateMaps) -> dict[int, FloatArray]:
    """Return the beliefs whose convex hull is the image of the simplex, for each symbol that can occur."""
    nonzero_rows = {index: T[T.any(axis=1)] for index, T in enumerate(system.matrices) if T.any()}
    return {index: rows / rows.sum(axis=1, keepdims=True) for index, rows in nonzero_rows.items()}


def compute_vertices(count: int) -> FloatArray:
    angles = np.pi / 2 + 2 * np.pi * np.arange(count) / count
    return np.asarray(np.column_stack([np.cos(angles), np.sin(angles)]) * (count > 1))


def draw_image_polygon(ax: Axes, image: FloatArray, symbol_index: int, label: str) -> None:
    outline = get_coordinates(MultiPoint(image @ compute_vertices(image.shape[1])).convex_hull)
    colour = get_colour(symbol_index)
    ax.fill(*outline.T, facecolor=(colour, 0.1), edgecolor=colour, linewidth=0.7, label=label)


def draw_simplex_outline(ax: Axes, state_count: int, margin: float = 0.1) -> None:
    vertices = compute_vertices(state_count)
    ax.fill(*vertices.T, fill=False, edgecolor="black", linewidth=0.8)
    half_width = abs(vertices[:, 0]).max() + 2 * margin
    ax.set(
        aspect="equal",
        xlim=(-half_width, half_width),
        ylim=(vertices[:, 1].min() - 1.5 * margin, 1 + 2 * margin),
    )
    ax.set_axis_off()


def label_simplex(ax: Axes, names: list[str], title: str) -> Axes:
    """Draw the simplex's outline, with the states' `names` at its vertices."""
    draw_simplex_outline(ax, len(names))
    vertices = compute_vertices(len(names))
    for name, (x, y) in zip(names if len(names) <= _MAX_LABELLED_VERTICES else [], vertices, strict=False):
        alignment = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        ax.annotate(
            name,
            (x, y),
            (5 * x, 10 * y or 10),
            textcoords="offset points",
            ha=alignment,
            va="center",
            **TEXT_OPTIONS,
        )
    return label_axes(ax, title + "\n(a projection of the simplex)" * (len(names) > 3), "", "")
