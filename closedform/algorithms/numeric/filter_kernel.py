"""The compiled loop of the simulated filter.

A filter is an array [1 + parameter, state]: the belief, then its gradient. Arrays of the model put the
probability and its gradient along their last axis in the same order.
"""

import math

import numpy as np
from numpy.typing import NDArray

from closedform.jit import compile_kernel
from closedform.representations.dense import FloatArray


@compile_kernel
def advance_filters(
    emissions: FloatArray,  # [symbol, state, 1 + parameter]
    edge_offsets: NDArray[np.intp],  # [symbol + 1]: the index of each symbol's first edge
    endpoints: NDArray[np.uintp],  # [edge, (from, to)]
    edges: FloatArray,  # [edge, 1 + parameter]
    filters: FloatArray,  # [orbit, observer, 1 + parameter, state], updated in place
    uniforms: FloatArray,  # [orbit, time]
    shares_symbols: bool,
    weights: FloatArray,  # [observer, time, row]
    totals: FloatArray,  # [row, parameter, parameter], accumulated in place
    symbols: NDArray[np.intp],  # [orbit, time], set to the first observer's symbols
) -> None:
    """Advance `filters` by sampling symbols from their predictions, and add their terms to `totals`.

    If `shares_symbols`, every observer receives the first observer's symbol. Otherwise each samples its
    own from the same random number, which couples observers with equal predictions. Each observer's term
    is the expectation over the next symbol, multiplied by `weights`.
    """
    symbol_count, state_count, component_count = emissions.shape
    probabilities, updated = (
        np.empty((symbol_count, component_count)),
        np.empty((component_count, state_count)),
    )
    for orbit in range(uniforms.shape[0]):
        for time in range(uniforms.shape[1]):
            sampled_symbol = 0
            for observer in range(filters.shape[1]):
                current = filters[orbit, observer]
                for x in range(symbol_count):
                    for k in range(component_count):
                        total = 0.0
                        for i in range(state_count):
                            total += current[k, i] * emissions[x, i, 0]
                            if k:
                                total += current[0, i] * emissions[x, i, k]
                        probabilities[x, k] = total
                for row in range(weights.shape[2]):
                    weight = weights[observer, time, row]
                    for x in range(symbol_count):
                        P = probabilities[x, 0]
                        if weight != 0 and P > 0:
                            if component_count == 1:
                                totals[row, 0, 0] -= weight * P * math.log2(P)
                            for m in range(1, component_count):
                                for n in range(1, component_count):
                                    totals[row, m - 1, n - 1] += (
                                        weight / P * probabilities[x, m] * probabilities[x, n]
                                    )
                if observer == 0 or not shares_symbols:
                    remaining_mass = uniforms[orbit, time]
                    for x in range(symbol_count):
                        if remaining_mass >= 0 and probabilities[x, 0] > 0:
                            sampled_symbol = x
                        remaining_mass -= probabilities[x, 0]
                if observer == 0:
                    symbols[orbit, time] = sampled_symbol
                for k in range(component_count):
                    for i in range(state_count):
                        updated[k, i] = 0
                for edge in range(edge_offsets[sampled_symbol], edge_offsets[sampled_symbol + 1]):
                    source, target = endpoints[edge, 0], endpoints[edge, 1]
                    updated[0, target] += current[0, source] * edges[edge, 0]
                    for k in range(1, component_count):
                        updated[k, target] += (
                            current[k, source] * edges[edge, 0] + current[0, source] * edges[edge, k]
                        )
                scale = 1 / probabilities[sampled_symbol, 0]
                for i in range(state_count):
                    current[0, i] = updated[0, i] * scale
                    for k in range(1, component_count):
                        current[k, i] = (
                            updated[k, i] - probabilities[sampled_symbol, k] * current[0, i]
                        ) * scale
