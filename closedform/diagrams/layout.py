"""Compute the positions of a diagram's nodes, curves and labels, in points, from their sizes."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from closedform.diagrams.dot import OUTER_LOOP_PORTS, GraphvizError, run_graphviz

Size = complex  # width + height * 1j
_POINTS_PER_INCH = 72
_CLEARANCE = 16  # an arc may cross a label below its apex


class Link(NamedTuple):
    source: int
    target: int
    label: Size
    is_outer_loop: bool


class Curve(NamedTuple):
    points: list[complex]  # the start point, then two control points and an end point per Bézier segment
    label: complex


class Placement(NamedTuple):
    centres: list[complex]
    curves: list[Curve]


def compute_placement(nodes: Sequence[Size], links: Sequence[Link], needs_vertical_layout: bool) -> Placement:
    try:
        return (
            _run_graphviz_layout(nodes, links, "TB")
            if needs_vertical_layout
            else _choose_graphviz_layout(nodes, links)
        )
    except GraphvizError:
        return _compute_row_layout(nodes, links)


def _choose_graphviz_layout(nodes: Sequence[Size], links: Sequence[Link]) -> Placement:
    """Lay out left to right, unless that exceeds the page and top to bottom fits better."""
    horizontal = _run_graphviz_layout(nodes, links, "LR")
    if (page_ratio := _compute_page_ratio(horizontal)) <= 1.2:
        return horizontal
    vertical = _run_graphviz_layout(nodes, links, "TB")
    return vertical if _compute_page_ratio(vertical) < page_ratio else horizontal


def _compute_page_ratio(placement: Placement) -> float:
    """Return the size of `placement` relative to the page, in its worse dimension."""
    points = [*placement.centres, *(point for curve in placement.curves for point in curve.points)]
    return max(max(z.real for z in points) / 450, max(z.imag for z in points) / 420)


def _run_graphviz_layout(nodes: Sequence[Size], links: Sequence[Link], direction: str) -> Placement:
    lines = [f"rankdir={direction}; nodesep=0.2; ranksep=0.15", 'node [fixedsize=true, label=""]']
    lines += [
        f"{i} [width={z.real / _POINTS_PER_INCH}, height={z.imag / _POINTS_PER_INCH}]"
        for i, z in enumerate(nodes)
    ]
    for index, (source, target, size, is_outer_loop) in enumerate(links):
        size_attributes = f'FIXEDSIZE="TRUE" WIDTH="{size.real:.0f}" HEIGHT="{size.imag:.0f}"'
        box, ports = f"<TABLE {size_attributes}><TR><TD></TD></TR></TABLE>", OUTER_LOOP_PORTS * is_outer_loop
        lines.append(f"{source} -> {target} [id={index}, dir=none, label=<{box}>{ports}]")
    layout = json.loads(run_graphviz("digraph {\n" + "\n".join(lines) + "\n}", "json0"))
    centres = {int(node["name"]): _parse_point(node["pos"]) for node in layout["objects"]}
    curves = {
        int(edge["id"]): Curve([*map(_parse_point, edge["pos"].split())], _parse_point(edge["lp"]))
        for edge in layout["edges"]
    }
    return Placement([centres[i] for i in range(len(nodes))], [curves[i] for i in range(len(links))])


def _parse_point(coordinates: str) -> complex:
    return complex(*map(float, coordinates.split(",")))


def _compute_row_layout(nodes: Sequence[Size], links: Sequence[Link]) -> Placement:
    """Place the nodes in a row, with rightward arcs above and leftward arcs below. Overlapping arcs nest."""
    spacing = max(z.real for z in nodes) / 2 + max([link.label.real for link in links] + [40]) + 10
    centres = [complex(spacing * node_index) for node_index in range(len(nodes))]
    curves: dict[int, Curve] = {}
    placed_arcs: list[
        tuple[int, int, int, float]
    ] = []  # side, left, right, and the height of the label's top
    for link_index, (source, target, size, _) in sorted(
        enumerate(links), key=lambda x: abs(x[1][0] - x[1][1])
    ):
        side, (left, right) = 1 if source <= target else -1, sorted((source, target))
        nested_heights = (
            label_top + _CLEARANCE
            for s, a, b, label_top in placed_arcs
            if s == side and a < right and left < b
        )
        height = max([nodes[source].imag / 2 + (24 if left == right else 10), *nested_heights]) + 4
        placed_arcs.append((side, left, right, height + size.imag))
        direction = complex(0.5 if source < target else -0.5, side * 0.866)
        start = centres[source] + _compute_boundary_offset(nodes[source], direction)
        end = centres[target] + _compute_boundary_offset(nodes[target], -direction.conjugate())
        vertical_offset = 4j / 3 * (side * height - start.imag)
        horizontal_offset = -12 if left == right else (end - start).real / 6
        label_position = (start + end).real / 2 + 1j * side * (height + size.imag / 2)
        curves[link_index] = Curve(
            [
                start,
                start + vertical_offset + horizontal_offset,
                end + vertical_offset - horizontal_offset,
                end,
            ],
            label_position,
        )
    return Placement(centres, [curves[i] for i in range(len(links))])


def _compute_boundary_offset(size: Size, direction: complex) -> complex:
    return complex(size.real * direction.real, size.imag * direction.imag) / 2
