"""Requests for models that are given as arrays."""

from sympy import Integer

from closedform.algebra.sympy_functions import L
from closedform.engine.dispatch import solve_request
from closedform.errors import require_applicable
from closedform.quantities.request import VALUE_KINDS, Request
from closedform.quantities.table import QUANTITIES
from closedform.results.value import Value
lazy from closedform.algorithms.geometry import estimates


def estimate_from_arrays(arrays, quantity, *, length=None, **options):
    point = {} if length is None else {L: Integer(length)}
    request = Request(Value, VALUE_KINDS, None, QUANTITIES[quantity], point, representation=arrays, **options)
    return require_applicable(solve_request(request))


def estimate_geometric_quantity(arrays, quantity, **options):
    return require_applicable(
        estimates.estimate_quantity(arrays, quantity, lambda part: estimate_from_arrays(part, "h"), **options)
    )
