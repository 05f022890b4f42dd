"""Plots of a model's quantities and eigenvalues."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from closedform.algebra.sympy_functions import OMEGA, L
from closedform.analysis.spectrum import spectrum
from closedform.engine.api import solve_value
from closedform.engine.arguments import ModelLike, parse_complete_point, resolve_model, resolve_quantity
from closedform.engine.dispatch import solve_request
from closedform.errors import (
    ModelError,
    format_suggestion,
    require_applicable,
)
from closedform.model.points import parse_integer
from closedform.plotting import curves
from closedform.plotting.axes import (
    TEXT_OPTIONS,
    add_legend,
    choose_marker_size,
    format_entry_label,
    format_name,
    format_quantity_label,
    format_title,
    get_colour,
    get_or_create_axes,
    label_axes,
    plot_series,
)
from closedform.plotting.curves import ConvergenceData, complete_point, extract_series
from closedform.printing.latex_names import format_latex_quantity
from closedform.quantities.request import FORMULA_KINDS, Request
from closedform.quantities.table import MSP_MATRIX
from closedform.representations.domain import Point
from closedform.results.formula import Formula

PointLike = Mapping[Any, Any] | None

_MAX_LINEAR_AXIS_RATIO = 50  # a larger ratio of values selects a logarithmic axis


def plot_convergence(
    model: ModelLike,
    quantity: str | None = None,
    at: PointLike = None,
    *,
    length: int | None = None,
    entry: str | Sequence[str] | None = None,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a quantity against ``L``, with its limit and its persistent part (Riechers 2023, Table I).

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    quantity : {"f_L", "h_L", "eps_L", "E_L"}, optional
        The default is ``f_L``, or ``h_L`` if the model has no parameters.
    at : mapping, optional
        Parameter values. Omitted names take their values from ``model.example``.
    length : int, optional
        The maximum length, at most 2,000. By default a closed form is plotted until it converges.
    entry : str or sequence of str, optional
        The entry of a vector or matrix to plot, such as ``"p,q"``.
    seed : int
        The random seed for estimated values.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default pyplot creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = cf.plot_convergence("even", at={"p": "1/3"}, ax=Figure().add_subplot())
    >>> [line.get_label() for line in ax.lines]
    ['$f_L$', 'persistent part', 'limit $f$']
    """
    model = resolve_model(model)
    point = require_no_length(complete_point(model, at))
    evaluate_quantity = partial(solve_value, model, seed=parse_integer("seed", seed, 0))
    convergence_data = require_applicable(
        curves.compute_convergence_data(model, quantity, point, length, entry, evaluate_quantity)
    )
    return draw_convergence(convergence_data, format_title(model, point), get_or_create_axes(ax))


def require_no_length(point: Point) -> Point:
    if L in point:
        raise ModelError("This plot does not take a value of L.", "Remove L from the point.")
    return point


def draw_convergence(convergence_data: ConvergenceData, title: str, ax: Axes) -> Axes:
    lengths, is_single_series = (
        np.arange(1.0, len(convergence_data.series[0].values) + 1),
        len(convergence_data.series) == 1,
    )
    for series_index, series in enumerate(convergence_data.series):
        name = format_entry_label(format_latex_quantity(convergence_data.quantity.name), series.entry)
        plot_series(ax, lengths, series, series_index, name, is_solid=True)  # dashes mark the limits
    for series_index, series in enumerate(convergence_data.persistent):
        label = "persistent part" if series_index == 0 else None
        line_colour, size = (
            "black" if is_single_series else get_colour(series_index),
            0.65 * choose_marker_size(len(lengths)),
        )
        ax.plot(
            lengths, series.values, "x", color=line_colour, markersize=size, mew=0.7, zorder=3, label=label
        )
    for series_index, (_, (value,), (error,), _) in enumerate(convergence_data.limits):
        line_colour = "0.4" if is_single_series else get_colour(series_index)
        label = (
            f"{convergence_data.limit_label} ${convergence_data.limit_symbol}$" if series_index == 0 else None
        )
        if np.isfinite(value):
            ax.axhline(value, color=line_colour, linestyle="--", linewidth=1, zorder=1, label=label)
        if np.isfinite(value) and error:
            ax.axhspan(value - error, value + error, color=line_colour, alpha=0.2, linewidth=0)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    add_legend(ax, is_outside=not is_single_series or convergence_data.limit_label != "limit")
    return label_axes(
        ax,
        title,
        "length $L$",
        format_quantity_label(convergence_data.quantity, convergence_data.series[0].entry * is_single_series),
    )


def plot_quantity(
    model: ModelLike,
    quantity: str | None = None,
    against: str | None = None,
    at: PointLike = None,
    *,
    values: str | Iterable[str | float] | None = None,
    entry: str | Sequence[str] | None = None,
    seed: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """Plot a quantity against one parameter.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    quantity : str, optional
        The default is ``f``, or ``h`` if the model has no parameters.
    against : str, optional
        The horizontal axis. The default is the first parameter, or ``omega`` for a power spectrum.
    at : mapping, optional
        Parameter values. Omitted names take their values from ``model.example``.
    values : str or iterable, optional
        The values of `against`, as for a sweep axis, such as ``"0.1:0.9:17"``. The default spans the domain.
    entry : str or sequence of str, optional
        The entry of a vector or matrix to plot, such as ``"p,q"``.
    seed : int
        The random seed for estimated values.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default pyplot creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = cf.plot_quantity("even", "f", "p", values=[0.25, 0.5], ax=Figure().add_subplot())
    >>> ax.lines[0].get_xdata().tolist()
    [0.25, 0.5]
    """
    model = resolve_model(model)
    requested_quantity = resolve_quantity(model, quantity or ("f" if model.parameters else "h"))
    names = {**({OMEGA.name: OMEGA} if OMEGA in requested_quantity.variables else {}), **model.symbols}
    if (name := str(against or next(iter(names), "a parameter"))) not in names:
        remedy = f"Choose one of {', '.join(names)}." if names else "Use a parameter in an edge probability."
        raise ModelError(
            f"{requested_quantity.name} cannot be plotted against {name}.",
            f"{remedy}{format_suggestion(name, names)}",
        )
    point = parse_complete_point(model, requested_quantity, complete_point(model, at))
    xs, results = curves.evaluate_along_parameter(model, requested_quantity, names[name], point, values, seed)
    series_list, ax = extract_series(model, requested_quantity, results, entry), get_or_create_axes(ax)
    for series_index, series in enumerate(series_list):
        label = format_quantity_label(requested_quantity, series.entry).removesuffix(" (bits)")
        plot_series(ax, xs, series, series_index, label)
    finite = [x for series in series_list for x in series.values if np.isfinite(x)]
    if requested_quantity.needs_gradients and needs_log_scale(finite):
        ax.set_yscale("log")
    if len(series_list) > 1 or series_list[0].is_upper_bound or not finite:
        count = max(np.shape(results[0].value), default=1) if entry is None else 1
        add_legend(
            ax,
            is_outside=len(series_list) > 1,
            title=f"{len(series_list)} of {count}" if len(series_list) < count else None,
        )
    fixed = {symbol: x for symbol, x in point.items() if symbol != names[name]}
    y_label = format_quantity_label(requested_quantity, series_list[0].entry * (len(series_list) == 1))
    y_label += ", without delta peaks" * (OMEGA in requested_quantity.variables)
    return label_axes(ax, format_title(model, fixed), format_name(name), y_label)


def needs_log_scale(values: Iterable[float]) -> bool:
    finite = [x for x in values if np.isfinite(x)]
    return bool(finite) and 0 < _MAX_LINEAR_AXIS_RATIO * min(finite) < max(finite)


def plot_eigenvalues(model: ModelLike, at: PointLike = None, *, ax: Axes | None = None) -> Axes:
    """Plot the eigenvalues of ``W`` with their multiplicities, or those of ``T`` if ``W`` is infinite.

    Parameters
    ----------
    model : Model, str or path-like
        A model, a catalog name or the path of a model file.
    at : mapping, optional
        Parameter values. Omitted names take their values from ``model.example``.
    ax : matplotlib.axes.Axes, optional
        The axes to draw on. By default pyplot creates a figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes of the plot.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> ax = cf.plot_eigenvalues("even", ax=Figure().add_subplot())
    >>> ax.lines[-1].get_label()
    'eigenvalues of $W$'
    """
    model = resolve_model(model)
    point = require_no_length(complete_point(model, at))
    model.machine.substitute_point(
        point, gradients=False
    )  # raises for infinitely many states or an undefined function
    if isinstance(solve_request(Request(Formula, FORMULA_KINDS, model, MSP_MATRIX)), Formula):
        matrix_spectrum, label = spectrum(model, point), "eigenvalues of $W$"
    else:
        first, *others = model.matrices.values()
        matrix_spectrum = spectrum(sum(others, first).xreplace(point))
        label = "eigenvalues of $T$\n(no finite $W$ found)"
    counts = {complex(value.evalf()): count for value, count in matrix_spectrum.eigenvalues.items()}
    ax = get_or_create_axes(ax)
    ax.add_patch(Circle((0, 0), 1, fill=False, color="0.4", linewidth=0.8))
    for draw_line in (ax.axhline, ax.axvline):
        draw_line(0, color="0.85", linewidth=0.6, zorder=0)
    size = 5 if len(counts) < 40 else 2.5
    ax.plot(np.real([*counts]), np.imag([*counts]), "o", color=get_colour(0), markersize=size, label=label)
    for z, count in counts.items():
        if count > 1:
            ax.annotate(
                f"×{count}",
                (z.real, z.imag),
                (2, 4),
                textcoords="offset points",
                size="small",
                **TEXT_OPTIONS,
            )
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(aspect="equal", xlim=(-1.15, 1.15), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks)
    add_legend(ax, is_outside=True, handletextpad=0.1, borderaxespad=0)
    return label_axes(ax, format_title(model, point), r"Re $\lambda$", r"Im $\lambda$")
