"""Matplotlib axes, labels and rendering. User-supplied names are escaped, and rcParams are preserved."""

import io
import re
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sympy import Expr
lazy from matplotlib import pyplot

from closedform.algebra.sympy_functions import L
from closedform.diagrams.automaton import truncate_name
from closedform.model.model import Model
from closedform.plotting.curves import COLOURS, Series, format_entry_symbol
from closedform.printing.api import format_text
from closedform.printing.latex_names import format_latex_name, format_latex_quantity
from closedform.quantities.metadata import Unit
from closedform.quantities.quantity import Quantity
from closedform.representations.dense import FloatArray
from closedform.representations.domain import Point

EXTENSIONS = {".svg": "svg", ".pdf": "pdf", ".png": "png"}
FIGURE_SIZE, GRID_FIGURE_SIZE = (4.8, 3.3), (6.5, 6.0)  # inches
MARKERS, _LINE_STYLES = "osD^vP", ("-", "--", "-.")
_MAX_MARKERS, _MAX_TITLE_WIDTH = 130, 46
_PUBLICATION_RC_PARAMS: Any = {
    "font.family": ["STIXGeneral", "DejaVu Sans"],
    "mathtext.fontset": "stix",
    "font.size": 11,
    "pdf.fonttype": 42,  # journals reject Type 3 fonts
    "svg.hashsalt": "closedform",
    "text.usetex": False,
}
_METADATA_WITHOUT_DATES = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}
_SYMBOLS = {"lyapunov": r"\lambda", "d_lyapunov": r"d_\mathrm{L}", "d_information": "d_1", "d_box": "d_0"}
# Required for every label made by `escape_text` or `format_name`.
TEXT_OPTIONS: dict[str, Any] = {"usetex": False, "parse_math": True}


def get_or_create_axes(ax: Axes | None, size: tuple[float, float] = FIGURE_SIZE) -> Axes:
    if ax is not None:
        return ax
    return pyplot.subplots(figsize=size, layout="constrained")[1]


def render_plot(
    plot: Callable[[Axes], object], format_name: str, dpi: int = 300, size: tuple[float, float] = FIGURE_SIZE
) -> bytes:
    """Call `plot` on new axes, and return the image file's bytes. The output is deterministic."""
    with matplotlib.rc_context(_PUBLICATION_RC_PARAMS):
        figure, file = Figure(figsize=size, layout="constrained"), io.BytesIO()
        plot(figure.add_subplot())
        figure.savefig(file, format=format_name, dpi=dpi, metadata=_METADATA_WITHOUT_DATES.get(format_name))
    return file.getvalue()


def get_colour(series_index: int) -> str:
    return f"#{COLOURS[series_index % len(COLOURS)]}"


def escape_text(raw_text: str) -> str:
    return " ".join(raw_text.split()).replace("$", r"\$")


def _is_mathtext_compatible(name: str) -> bool:
    """Return whether the LaTeX for `name` is in the subset that mathtext renders as TeX does."""
    return re.fullmatch(r"[\\\w{}]+", latex := format_latex_name(name)) is not None and not re.search(
        r"\\(_|text)", latex
    )


def format_name(name: str) -> str:
    return (
        f"${format_latex_name(name)}$" if _is_mathtext_compatible(name) else escape_text(truncate_name(name))
    )


def format_entry_label(symbol: str, entry: Sequence[str]) -> str:
    if all(map(_is_mathtext_compatible, entry)):
        return f"${format_entry_symbol(symbol, entry)}$"
    return f"${symbol}$ [{escape_text(', '.join(map(truncate_name, entry)))}]"


def format_quantity_label(quantity: Quantity, entry: Sequence[str] = (), unit: str = "bits") -> str:
    name = quantity.name
    symbol = _SYMBOLS.get(name) or format_latex_quantity(name)
    is_word = r"\mathit" in symbol or r"\text" in symbol
    label = (
        escape_text(" ".join([name.replace("_", " "), *entry]))
        if is_word
        else format_entry_label(symbol, entry)
    )
    return label + f" ({unit})" * (quantity.unit is Unit.BITS)


def format_number(number: Expr) -> str:
    text = format_text(number)
    return escape_text(text if len(text) < 8 else f"{float(number):.4g}")


def format_title(model: Model, point: Point) -> str:
    values = [f"{format_name(name)} = {size}" for name, size in model.sizes.items()]
    values += [
        f"{format_name(symbol.name)} = {format_number(x)}"
        for symbol, x in point.items()
        if symbol == L or symbol.name in model.symbols
    ]
    title = model.title if len(model.title) <= 40 else f"{model.title[:37]}..."
    line = ", ".join([*values[:4], *["..."] * (len(values) > 4)])
    separator = ", " if len(title) + 9 * len(values) <= _MAX_TITLE_WIDTH else "\n"
    return separator.join(filter(None, [escape_text(title), line]))


def label_axes(ax: Axes, title: str, x_label: str, y_label: str) -> Axes:
    ax.set_title(title, fontsize="medium", **TEXT_OPTIONS)
    ax.set_xlabel(x_label, **TEXT_OPTIONS)
    ax.set_ylabel(y_label, **TEXT_OPTIONS)
    ax.tick_params(direction="in", which="both", top=True, right=True)
    return ax


def add_legend(ax: Axes, is_outside: bool = False, **options: Any) -> None:
    """Add a legend, outside the axes if `is_outside` is true or it is long enough to hide data."""
    if count := len(options.get("handles") or ax.get_legend_handles_labels()[1]):
        placement_options = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if is_outside or count > 4 else {}
        for label in ax.legend(
            **{"frameon": False, "fontsize": "small", **placement_options, **options}
        ).get_texts():
            label.update(TEXT_OPTIONS)


def choose_marker_size(count: int) -> float:
    return 5.5 if count < 24 else 4 if count < 40 else 2.5


def plot_series(
    ax: Axes, xs: FloatArray, series: Series, series_index: int, label: str, is_solid: bool = False
) -> None:
    """Plot `series`, with error bars if any value is inexact. Infinite values are omitted."""
    style: dict[str, Any] = {
        "color": get_colour(series_index),
        "linestyle": _LINE_STYLES[0 if is_solid else series_index % len(_LINE_STYLES)],
    }
    if len(xs) <= _MAX_MARKERS:
        style |= {"marker": MARKERS[series_index % len(MARKERS)], "markersize": choose_marker_size(len(xs))}
        style |= {"linestyle": "-", "linewidth": 1, "markerfacecolor": "white", "markeredgewidth": 0.8}
    if series.is_upper_bound:
        style, label = style | {"linestyle": ":"}, f"{label}, upper bound"
    is_finite = np.isfinite(series.values)
    values = np.where(is_finite, series.values, np.nan)
    ax.plot(xs, values, label=label if is_finite.any() else f"{label}: infinite", **style)
    if series.errors.any():
        errors = np.where(is_finite, series.errors, 0)
        # Omit the caps of error bars that are too short to see, since they would obscure the curve.
        cap_size = 2 if errors.max() > 1e-3 * np.ptp(ax.get_ylim()) else 0
        ax.errorbar(
            xs, values, errors, fmt="none", ecolor=get_colour(series_index), elinewidth=1, capsize=cap_size
        )
