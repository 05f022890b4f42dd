from itertools import product
from math import log2

import numpy as np
import pytest
from matplotlib.figure import Figure
from shapely import Polygon

import closedform as cf
from closedform.cli.main import run
from closedform.plotting.axes import render_plot
from tests.special_names import build_special_names_model

TRIANGLE = np.array([[0, 1], [-(3**0.5) / 2, -0.5], [3**0.5 / 2, -0.5]])


@pytest.fixture
def ax():
    return Figure().add_subplot()


def get_overlap_patches(ax):
    return [patch for patch in ax.patches if patch.get_label() == "overlap"]


def test_bias_matches_the_binomial_sum(ax):
    """With P(1) = p^2, the MLE from k ones in n symbols is sqrt(k / n)."""
    model = cf.Model.from_edges([("A", "1", "A", "p^2"), ("A", "0", "A", "1 - p^2")], example={"p": "1/2"})
    cf.plot_bias(model, length=3, samples=(1, 2), ax=ax)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    for N in (1, 2):
        expected = [
            sum(
                (sum(word) / n) ** 0.5 * 0.25 ** sum(word) * 0.75 ** (n - sum(word))
                for word in product((0, 1), repeat=n)
            )
            - 0.5
            for n in (N, 2 * N, 3 * N)
        ]
        assert lines[f"$N = {N}$"] == pytest.approx(expected)


def test_cantor_tree_has_the_midpoints_of_the_middle_thirds_intervals(ax):
    cf.plot_tree("cantor", {"s": 3}, length=4, ax=ax)
    assert len(ax.lines) == 5
    for depth, line in enumerate(ax.lines):
        expected = [
            sum(digit / 3 ** (i + 1) for i, digit in enumerate(digits[::-1])) + 0.5 / 3**depth
            for digits in product((0, 2), repeat=depth)
        ]
        assert line.get_xdata() == pytest.approx(expected)
        assert set(line.get_ydata()) == {depth}
    for parent, child in ax.collections[1].get_segments():
        assert child == pytest.approx([(parent[0] + 2) / 3, parent[1] + 1])


def test_tree_omits_forbidden_words_and_labels_probabilities(ax):
    cf.plot_tree("golden-mean", {"p": "1/2"}, ax=ax)
    assert [len(line.get_xdata()) for line in ax.lines] == [1, 2, 3, 5, 8, 13]
    assert {"0.333", "0.667"} <= {text.get_text() for text in ax.texts}


def test_tree_on_the_simplex_starts_with_the_posteriors_of_mess3(ax):
    cf.plot_tree("mess3", {"alpha": "3/5"}, length=1, ax=ax)
    assert ax.lines[1].get_xydata() == pytest.approx((0.2 + 0.4 * np.eye(3)) @ TRIANGLE)


@pytest.mark.parametrize(("s", "expected_overlap"), [(3, []), (2, []), (1.25, [0.2, 0.6])])
def test_cantor_maps_are_affine_and_overlap_below_two(ax, s, expected_overlap):
    cf.plot_maps("cantor", {"s": s}, ax=ax)
    for offset, line in zip((0, 1 - 1 / s), ax.lines[:2], strict=True):
        assert line.get_ydata() == pytest.approx(line.get_xdata() / s + offset)
    extents = [x for patch in get_overlap_patches(ax) for x in (patch.get_y(), patch.get_height())]
    assert extents == pytest.approx(expected_overlap)


def test_map_is_omitted_where_its_symbol_is_impossible(ax):
    cf.plot_maps("even", ax=ax)
    assert sorted(np.isin([0, 1], line.get_xdata()).sum() for line in ax.lines[:2]) == [1, 2]


@pytest.mark.parametrize(("s", "expected_fraction"), [("2", 0), ("9/5", 3 / 81)])
def test_sierpinski_images_overlap_in_three_triangles_of_side_two_over_s_minus_one(ax, s, expected_fraction):
    cf.plot_maps("sierpinski", {"s": s}, ax=ax)
    rings = [ring for patch in get_overlap_patches(ax) for ring in patch.get_path().to_polygons()]
    assert sum(Polygon(ring).area for ring in rings) / Polygon(TRIANGLE).area == pytest.approx(
        expected_fraction
    )


def test_grid_panels_match_their_coordinates(ax):
    """At x = 1/3, the belief after a symbol is alpha in its state and (1 - alpha) / 2 in the others."""
    cf.plot_attractor_grid("mess3", {"x": "0,1/3,3/4", "alpha": "1/2,4/5"}, steps=100, ax=ax)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0", "1/3", "0.75"]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.5", "0.8"]
    ax.figure.draw_without_rendering()
    for row, alpha in enumerate([0.5, 0.8]):
        non_ergodic, panel, outside = ax.child_axes[row::2]
        points = np.concatenate([collection.get_offsets() for collection in panel.collections])
        assert np.asarray(points) == pytest.approx((3 * alpha - 1) / 2 * TRIANGLE, abs=1e-4)
        assert panel.bbox.contains(*ax.transData.transform((1, row)))
        assert non_ergodic.texts[0].get_text() == "no unique\nattractor"
        assert outside.texts[0].get_text() == "outside\nthe domain"


@pytest.mark.parametrize("quantity", ["d_box", "d_information"])
def test_cantor_scaling_has_the_known_slope_and_offset(ax, quantity):
    cf.plot_scaling("cantor", quantity, {"s": 3}, steps=50_000, ax=ax)
    (xs, ys), (_, reference) = ax.lines[0].get_data(), ax.lines[-1].get_data()
    dimension = 1 / log2(3)
    assert len(xs) > 8
    assert np.polyfit(xs, ys, 1)[0] == pytest.approx(dimension, abs=0.03)
    assert np.diff(reference) == pytest.approx(dimension)


@pytest.mark.parametrize("quantity", ["d_box", "d_information"])
def test_uniform_measure_has_one_bit_per_halving_of_the_cell_size(ax, quantity):
    """At s = 2 the measure is uniform on [0, 1], which meets between 1/ε and 1/ε + 2 cells."""
    xs, ys = cf.plot_scaling("cantor", quantity, {"s": 2}, steps=50_000, ax=ax).lines[0].get_data()
    assert ys[xs > 6] == pytest.approx(xs[xs > 6], abs=0.05)
    assert xs.max() > 8


def test_threshold_separates_overlapping_from_disjoint_maps(ax):
    result = cf.sweep("cantor", "overlap", {"s": [1.5, 3]})
    assert cf.plot_sweep(result, threshold=0, ax=ax).lines[0].get_ydata().tolist() == [1, 0]


def test_open_set_condition_heat_map_matches_the_boundary_of_mess3(ax):
    """For alpha > 1/3 it holds from x = alpha (1 - alpha) / (1 + alpha): 0.171 at 0.4, and 0.089 at 0.8."""
    result = cf.sweep("mess3", "open_set_condition", {"x": "0,0.1,0.3", "alpha": "0.4,0.8"})
    values = cf.plot_sweep(result, ax=ax).collections[0].get_array()
    assert values.tolist() == [[None, 0, 1], [None, 1, 1]]
    assert [label.get_text() for label in ax.figure.axes[1].get_yticklabels()] == ["fails", "holds"]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("plot", [cf.plot_tree, cf.plot_maps])
def test_special_names_are_rendered_as_text(plot):
    assert render_plot(lambda ax: plot(build_special_names_model(), ax=ax), "svg").startswith(b"<?xml")


@pytest.mark.parametrize(
    "arguments",
    [
        "even bias -L 2",
        "cantor tree -L 2",
        "cantor maps",
        "cantor grid --grid s=2,3 --steps 50",
        "cantor scaling d_box --steps 9000",
    ],
)
def test_command_writes_each_kind(tmp_path, arguments):
    assert run(["plot", *arguments.split(), "-o", str(tmp_path / "plot.pdf")]) == 0
    assert (tmp_path / "plot.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("mess3 tree -L 12", "at most 8"),
        ("cantor tree -L 101", "up to 100 symbols"),
        ("biased-coin maps", "two hidden states"),
        ("mess3 grid", "one or two parameters"),
        ("mess3 grid --grid x=0.1:0.4:145", "144 panels"),
        ("mess3 grid --grid x=0.1,0.2 --steps 1000001", "1,000,000 steps"),
        ("mess3 grid --grid x=2,3", "outside the model's domain"),
        ("cantor scaling h", "d_information or d_box"),
        ("biased-coin scaling --steps 1000", "one point"),
        ("biased-coin scaling d_box --steps 1000", "one point"),
        ("cantor maps --threshold 0", "takes no threshold"),
    ],
)
def test_invalid_arguments_are_reported(capsys, arguments, message):
    assert run(["plot", *arguments.split()]) != 0
    assert message in capsys.readouterr().err
