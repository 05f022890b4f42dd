"""Represent the eigenvalues of a matrix by their power sums, which avoids computing roots."""

from collections.abc import Mapping
from typing import Any

import sympy
from sympy import S

from closedform.algebra import univariate
from closedform.algebra.linear import Span, SparseMatrix, multiply_vector_matrix
from closedform.algebra.rational_function import RationalFunction
from closedform.representations.linear import LinearRepresentation


def compute_power_sums(
    machine: LinearRepresentation, W: SparseMatrix, with_multiplicity: bool
) -> sympy.ImmutableMatrix:
    """Return the sums of the powers 0, 1, ... of the eigenvalues of `W`.

    They determine the eigenvalues by Newton's identities.
    """
    field, span = machine.field, Span()
    power: Mapping[int, Mapping[int, RationalFunction]] = {i: {i: field.one} for i in W}
    traces: list[RationalFunction] = []
    for n in range(len(W) + 1):
        traces.append(field.sum(row[i] for i, row in power.items() if i in row))
        # The key n records the combination, so the first dependent power gives the minimal polynomial.
        vector: dict[Any, RationalFunction] = {(i, j): x for i, row in power.items() for j, x in row.items()}
        if not with_multiplicity:
            remainder = span.reduce_vector(vector | {n: field.one})
            if not (matrix_part := {key: x for key, x in remainder.items() if isinstance(key, tuple)}):
                minimal_polynomial = [remainder.get(m, field.zero) for m in range(n + 1)]
                squarefree_part = univariate.divide(
                    minimal_polynomial,
                    univariate.compute_gcd(minimal_polynomial, univariate.differentiate(minimal_polynomial)),
                )[0]
                powers = (
                    univariate.compute_root_power(m, squarefree_part) for m in range(len(squarefree_part))
                )
                traces = [univariate.compute_trace(x, squarefree_part) for x in powers]
                break
            span.add_vector(matrix_part | remainder)
        power = {i: multiply_vector_matrix(row, W) for i, row in power.items()}
    return sympy.ImmutableMatrix(
        [machine.expression_builder.build_expression(x) if x else S.Zero for x in traces]
    )
