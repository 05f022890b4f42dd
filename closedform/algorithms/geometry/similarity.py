"""Maps that are similarities with constant probabilities (Jurgens and Crutchfield 2021, Appendix D)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, product
from typing import Any

import sympy

from closedform.algebra import balls
from closedform.algebra.factored_expressions import assemble_sum
from closedform.algebra.rational_function import RationalFunction
from closedform.errors import NotApplicable, Reason
from closedform.limits import NUMERIC_REMEDY, check_deadline
from closedform.representations.domain import Point
from closedform.representations.linear import LinearRepresentation, cache_per_machine

VertexImages = list[list[RationalFunction]]  # [vertex, state]: the images of the simplex's vertices

_SAMPLE_POINT_COUNT = 60


@dataclass(frozen=True, eq=False)
class Similarities:
    """The probability, the map and the squared similarity ratio of each symbol that can occur."""

    machine: LinearRepresentation
    probabilities: list[RationalFunction]
    images: list[VertexImages]
    squared_ratios: list[RationalFunction]

    @cached_property
    def separation_conditions(self) -> tuple[Any, ...] | None:
        """Conditions under which the images of the open simplex are disjoint: the open set condition.

        Each pair of images must be separated along one coordinate. None if no sample point satisfies the
        inequalities strictly.
        """
        if not all(self.squared_ratios):
            return None
        separations = [list(self._find_separating_margins(*pair)) for pair in combinations(self.images, 2)]
        domain = self.machine.domain
        samples = (
            [domain.example, *islice(domain.generate_points(), _SAMPLE_POINT_COUNT)]
            if domain.symbols
            else [{}]
        )
        for point in samples if all(separations) else ():
            satisfied = [
                [margins for margins in pair if self._are_positive(margins, point)] for pair in separations
            ]
            if all(satisfied):
                margins = self._remove_dominated(
                    [margin for pair in satisfied for margin in min(pair, key=len)]
                )
                return tuple(dict.fromkeys(map(self._build_inequality, margins)))
        return None

    def _find_separating_margins(
        self, first: VertexImages, second: VertexImages
    ) -> Iterator[list[RationalFunction]]:
        """Yield, for each coordinate and order, the margins that must be non-negative for separation."""
        for state, (lower_image, upper_image) in product(
            range(len(first)), ((first, second), (second, first))
        ):
            check_deadline()
            margins = dict.fromkeys(
                upper_vertex[state] - lower_vertex[state]
                for lower_vertex, upper_vertex in product(lower_image, upper_image)
            )
            signs = {margin: self._compute_sign(margin) for margin in margins}
            if -1 not in signs.values():
                yield self._remove_dominated([margin for margin, sign in signs.items() if sign is None])

    def _remove_dominated(self, margins: list[RationalFunction]) -> list[RationalFunction]:
        margins = list(dict.fromkeys(margins))
        return [
            margin
            for margin in margins
            if not any(self._compute_sign(margin - other) == 1 for other in margins)
        ]

    def _are_positive(self, margins: list[RationalFunction], point: Point) -> bool:
        return all(balls.compute_sign(self.machine.field.to_sympy(margin), point) == 1 for margin in margins)

    @cached_property
    def _positive_elements(self) -> list[RationalFunction]:
        """Elements that are positive on the whole domain."""
        entries = (x for vertices in self.images for vertex in vertices for x in vertex if x)
        return list(dict.fromkeys([self.machine.field.one, *self.probabilities, *entries]))

    def _compute_sign(self, element: RationalFunction) -> int | None:
        """Return the sign of `element`, or None if it may depend on the parameters."""
        for positive_element in self._positive_elements:
            if not (ratio := self.machine.field.to_sympy(element / positive_element)).free_symbols:
                return balls.compute_sign(ratio, {})
        return None

    def _build_inequality(self, margin: RationalFunction) -> Any:
        """Return `margin` ≥ 0 without its positive factors, and with negative terms on the other side."""
        while (
            reduced := min((margin / x for x in self._positive_elements), key=_get_degrees)
        ) and _get_degrees(reduced) < _get_degrees(margin):
            margin = reduced
        terms = sympy.Add.make_args(sympy.expand(self.machine.field.to_sympy(margin)))
        left = assemble_sum(term for term in terms if not term.could_extract_minus_sign())
        right = assemble_sum(-term for term in terms if term.could_extract_minus_sign())
        return (
            sympy.Le(right, left, evaluate=False) if left.is_number else sympy.Ge(left, right, evaluate=False)
        )


def _get_degrees(element: RationalFunction) -> tuple[int, int]:
    return int(element.den.total_degree()), int(element.num.total_degree())


@cache_per_machine
def find_similarities(component: LinearRepresentation) -> Similarities | NotApplicable:
    """Return the maps of an ergodic machine, if they are similarities with constant probabilities."""
    field, states = component.field, range(len(component.states))
    rows = [component.compute_successors({state: component.one}) for state in states]
    result = Similarities(component, [], [], [])
    for symbol in sorted({symbol for row in rows for symbol in row}):
        probabilities = {field.sum(row[symbol].values()) if symbol in row else field.zero for row in rows}
        if len(probabilities) > 1:
            return NotApplicable(
                Reason.NO_CLOSED_FORM,
                f"The probability of symbol {component.alphabet[symbol]} depends on the state.",
                NUMERIC_REMEDY,
            )
        (probability,) = probabilities
        vertices = [[row[symbol].get(state, field.zero) / probability for state in states] for row in rows]
        if len(squared_ratios := _compute_squared_edge_ratios(vertices)) != 1:
            return NotApplicable(
                Reason.NO_CLOSED_FORM,
                f"The map of the symbol {component.alphabet[symbol]} is not a similarity.",
                NUMERIC_REMEDY,
            )
        result.probabilities.append(probability)
        result.images.append(vertices)
        result.squared_ratios.extend(squared_ratios)
    return result


def _compute_squared_edge_ratios(vertices: VertexImages) -> set[RationalFunction]:
    """Return the edges' squared scale factors. An affine map is a similarity if they are all equal."""
    field = vertices[0][0].field
    return {
        field.sum((x - y) * (x - y) for x, y in zip(first, second, strict=True)) / 2
        for first, second in combinations(vertices, 2)
    }
