"""Disjointness of the maps' images: a search for a polytope that certifies the open set condition."""

from enum import Enum
from itertools import combinations

import numpy as np
from scipy.optimize import linprog
from scipy.spatial import ConvexHull, QhullError

from closedform.representations.dense import FloatArray

_TESTED_ITERATIONS = (0, 2, 8, 32, 128, 512)
_MAX_VERTICES = 600
_MAX_HULL_DIMENSION = 4
_ROUNDING_TOLERANCE = 1e-14


class Separation(Enum):
    UNKNOWN = 0
    TOUCHING = 1  # the interiors are disjoint, up to rounding
    DISJOINT = 2


def classify_separation(matrices: FloatArray, projection: FloatArray) -> Separation:
    """Contract the simplex towards the attractor's convex hull, and test whether its images are disjoint.

    Each polytope is the hull of the images of the previous one, so every map sends it into itself.
    """
    vertices, best_separation = np.eye(matrices.shape[1]), Separation.UNKNOWN
    for iteration in range(_TESTED_ITERATIONS[-1] + 1):
        images = [image for image in (_map_vertices(vertices, T) for T in matrices) if len(image)]
        next_vertices = np.concatenate(images)
        next_vertices = next_vertices[_find_extreme_points(next_vertices @ projection)]
        is_last = (
            len(next_vertices) > _MAX_VERTICES or np.ptp(next_vertices @ projection, axis=0).max() < 1e-8
        )
        if iteration in _TESTED_ITERATIONS or is_last:
            best_separation = max(
                best_separation,
                _classify_images([image @ projection for image in images]),
                key=lambda separation: separation.value,
            )
            if is_last or best_separation is Separation.DISJOINT:
                break
        vertices = next_vertices
    return best_separation


def _map_vertices(vertices: FloatArray, matrix: FloatArray) -> FloatArray:
    images = vertices @ matrix
    images = images[images.any(axis=1)]
    return np.asarray(images / images.sum(axis=1, keepdims=True))


def _find_extreme_points(points: FloatArray) -> list[int]:
    """Return the indices of a subset of `points` whose convex hull contains all of them."""
    centred = points - points.mean(axis=0)
    coordinates, singular_values, _ = np.linalg.svd(centred, full_matrices=False)
    dimension = int((singular_values > _ROUNDING_TOLERANCE * np.sqrt(len(points))).sum())
    if dimension <= 1:
        return [int(coordinates[:, 0].argmin()), int(coordinates[:, 0].argmax())]
    try:
        if dimension <= _MAX_HULL_DIMENSION:
            return list(ConvexHull(coordinates[:, :dimension]).vertices)
    except QhullError:
        pass  # The points are too degenerate to prune, and keeping all of them is always sound.
    return list(np.unique(points, axis=0, return_index=True)[1])


def _classify_images(images: list[FloatArray]) -> Separation:
    separation = Separation.DISJOINT
    for first, second in combinations(images, 2):
        margin = _compute_margin(first, second)
        if margin < -_ROUNDING_TOLERANCE:
            return Separation.UNKNOWN
        if margin <= _ROUNDING_TOLERANCE:
            separation = Separation.TOUCHING
    return separation


def _compute_margin(first: FloatArray, second: FloatArray) -> float:
    """Return the width of a slab that separates two point sets; negative if none was found."""
    origin, centroid_offset = first.mean(axis=0), second.mean(axis=0) - first.mean(axis=0)
    scale = np.linalg.norm(centroid_offset)
    if scale < 100 * _ROUNDING_TOLERANCE:
        return -1.0
    if (
        centroid_margin := (second @ centroid_offset).min() - (first @ centroid_offset).max()
    ) > _ROUNDING_TOLERANCE * scale:
        return float(centroid_margin / scale)
    # Variables: the normal, and along it the maximum of `first` and the minimum of `second`.
    signed_points = np.vstack([first - origin, origin - second]) / scale
    _, singular_values, axes = np.linalg.svd(signed_points, full_matrices=False)
    axes = axes[singular_values * scale > _ROUNDING_TOLERANCE * np.sqrt(len(signed_points))]
    threshold_columns = np.repeat([[-1.0, 0], [0, 1]], [len(first), len(second)], axis=0)
    cost, normalization = (
        np.append(np.zeros(len(axes)), [1, -1]),
        np.append(axes @ centroid_offset / scale, [0, 0]),
    )
    constraints = np.hstack([signed_points @ axes.T, threshold_columns])
    solution = linprog(
        cost, constraints, np.zeros(len(constraints)), normalization[None], [1], bounds=(-1e3, 1e3)
    )
    if solution.x is None:
        return -1.0
    # The solver's tolerance is loose, so use only its direction and recompute the margin.
    normal = solution.x[:-2] @ axes
    return float(((second @ normal).min() - (first @ normal).max()) / np.linalg.norm(normal))


def merge_equal_maps(matrices: FloatArray, maps: FloatArray, error_scales: FloatArray) -> FloatArray:
    """Sum `matrices` over symbols with equal `maps`. `error_scales` scales the rounding errors of `maps`."""
    is_nonzero = matrices.any(axis=(1, 2))
    norms = abs(maps[is_nonzero]).sum(axis=(1, 2), keepdims=True)
    normalized_maps, tolerances = (
        maps[is_nonzero] / norms,
        _ROUNDING_TOLERANCE * error_scales[is_nonzero] / norms,
    )
    representatives = np.array(
        [
            (abs(normalized_maps - normalized_map) <= tolerances).all(axis=(1, 2)).argmax()
            for normalized_map in normalized_maps
        ]
    )
    return np.array(
        [
            matrices[is_nonzero][representatives == representative].sum(axis=0)
            for representative in np.unique(representatives)
        ]
    )


def find_repeated_map_length(matrices: FloatArray) -> int | None:
    """Return the minimum length, among short words, at which two words have the same map up to rounding."""
    symbol_matrices = word_matrices = matrices[matrices.any(axis=(1, 2))]
    for length in range(1, 5):
        if (
            len(merge_equal_maps(word_matrices, word_matrices, word_matrices))
            < word_matrices.any(axis=(1, 2)).sum()
        ):
            return length
        if len(word_matrices) * len(symbol_matrices) > 256:
            break
        word_matrices = (word_matrices[:, None] @ symbol_matrices).reshape(-1, *symbol_matrices.shape[1:])
    return None
