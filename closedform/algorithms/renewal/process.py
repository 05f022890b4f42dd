"""Renewal structure: every symbol but one resets the belief, so the run length is a sufficient statistic.

A run is the path of beliefs under the remaining symbol, from the start or from a reset.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import lcm

from closedform.algebra.graphs import (
    compute_class_period,
    compute_distances,
    find_closed_classes,
    find_strong_components,
)
from closedform.algebra.linear import (
    SparseVector,
    add_to_entry,
    compute_limiting_distribution,
    normalize_vector,
    sum_nonempty,
)
from closedform.algebra.modular_points import ModularPoint
from closedform.algebra.rational_function import RationalFunction
from closedform.algebra.univariate import has_z
from closedform.algorithms.renewal.symbol_changes import recode_symbol_changes
from closedform.algorithms.sum_builder import build_labelled_matrix, compute_generating_functions
from closedform.errors import NotApplicable, Reason
from closedform.limits import check_deadline
from closedform.mixed_states.belief_graph import apply_word
from closedform.mixed_states.presentation import (
    are_orthogonal_to_futures,
    build_modular_image,
    draw_future_vector,
    iterate_word_weights,
    subtract_scaled,
)
from closedform.representations.linear import LinearRepresentation, cache_per_machine

RunPosition = tuple[int, int]  # the index of a reset, and the run length since that reset


@dataclass(frozen=True, eq=False)
class Reset:
    """The `symbols` after which the observer has `belief`, regardless of the past."""

    machine: LinearRepresentation
    symbols: list[int]
    belief: SparseVector

    @cached_property
    def _emission_probabilities(self) -> SparseVector:
        return {
            s: sum_nonempty(row.values())
            for s, row in build_labelled_matrix(self.machine, self.symbols).items()
            if row
        }

    def _compute_probability(self, weights: SparseVector) -> RationalFunction:
        return self.machine.field.sum(
            weights[s].value * P for s, P in self._emission_probabilities.items() if s in weights
        )

    @cached_property
    def rate(self) -> RationalFunction:
        """The limiting probability of this reset per step."""
        return self._compute_probability(_get_limiting_distribution(self.machine))

    @cached_property
    def deviation(self) -> RationalFunction:
        """The generating function of this reset's probability at the times 1, 2, ..., minus `rate`."""
        machine = self.machine
        if machine.is_stationary:
            return machine.field.zero
        return self._compute_probability(_get_visit_series(machine)) - self.rate / (1 - machine.field.z)

    def compute_deviation_moments(self) -> tuple[RationalFunction, RationalFunction]:
        """Return the sum of `deviation` over all times, and the same sum weighted by the time."""
        field = self.machine.field
        deviation_sum, derivative = (
            field.from_polynomial(x.num.subs({field.auxiliary_index: 1}))
            / field.from_polynomial(x.den.subs({field.auxiliary_index: 1}))
            for x in (self.deviation, self.deviation.differentiate(field.auxiliary_index))
        )
        return deviation_sum, deviation_sum + derivative


def _build_transition_matrix(machine: LinearRepresentation) -> dict[int, SparseVector]:
    return build_labelled_matrix(machine, range(len(machine.alphabet)))


@cache_per_machine
def _find_stationary_successor(machine: LinearRepresentation) -> SparseVector | None:
    """Return the distribution after one symbol if it is stationary, and otherwise None."""
    matrix = _build_transition_matrix(machine)
    distributions = [{state: x.value for state, x in machine.initial_vector.items()}]
    for _ in range(2):
        successor: SparseVector = {}
        for state, x in distributions[-1].items():
            for target, P in matrix[state].items():
                add_to_entry(successor, target, x * P)
        distributions.append(successor)
    return distributions[1] if distributions[1] == distributions[2] else None


@cache_per_machine
def _get_limiting_distribution(machine: LinearRepresentation) -> SparseVector:
    start = {state: x.value for state, x in machine.initial_vector.items()}
    if machine.is_stationary:
        return start
    return _find_stationary_successor(machine) or compute_limiting_distribution(
        start, _build_transition_matrix(machine), machine.field.one
    )


@cache_per_machine
def _get_visit_series(machine: LinearRepresentation) -> SparseVector:
    if (successor := _find_stationary_successor(machine)) is None:
        return compute_generating_functions(
            machine, machine.initial_vector, _build_transition_matrix(machine)
        )
    series = {state: x * machine.field.z / (1 - machine.field.z) for state, x in successor.items()}
    for state, x in machine.initial_vector.items():
        add_to_entry(series, state, x.value)
    return series


@dataclass(frozen=True, eq=False)
class Renewal:
    machine: LinearRepresentation
    symbol: int  # the symbol that continues a run
    resets: list[Reset]
    states: list[int]  # the states that are reachable from the start
    is_recoded: bool = False  # whether `machine` emits the symbol changes of a Markov renewal process

    @cached_property
    def matrix(self) -> dict[int, SparseVector]:
        """The labelled matrix of the symbol that continues a run."""
        full_matrix = build_labelled_matrix(self.machine, [self.symbol])
        return {state: full_matrix[state] for state in self.states}

    @cached_property
    def has_finite_runs(self) -> bool:
        """Whether a reset occurs with probability 1 from every state."""
        edges = self.machine.edges
        return all(
            any(symbol != self.symbol for state in states for symbol, _, _ in edges[state])
            for states in find_closed_classes(self.matrix)
        )

    def check_finite_runs(self, consequence: str) -> NotApplicable | None:
        """Decline unless `has_finite_runs`. `consequence` completes the message."""
        if self.has_finite_runs:
            return None
        symbol = self.machine.alphabet[self.symbol]
        return NotApplicable(Reason.NO_CLOSED_FORM, f"A run of {symbol} may be infinite, so {consequence}.")

    def check_causal_states(self, from_start: bool) -> NotApplicable | None:
        """Decline unless the causal states are run lengths: in the limit, or from L = 0 if `from_start`."""
        if self.is_recoded:
            return NotApplicable(
                Reason.NO_CLOSED_FORM, "No series enumerates the causal states of a Markov renewal process."
            )
        if self.has_finite_runs and from_start and not self.machine.is_stationary:
            return NotApplicable(
                Reason.NO_CLOSED_FORM, "A series for S needs a stationary start.", "Leave `start` out."
            )
        return self.check_finite_runs("no series enumerates the causal states")

    def check_convergence(self) -> NotApplicable | None:
        """Decline if the probability of a reset oscillates without converging."""
        machine = self.machine
        if not machine.is_stationary:
            common_period = lcm(
                *(
                    compute_class_period(machine.transition_matrix, states)
                    for states in machine.closed_classes
                )
            )
            roots_of_unity = (machine.field.z**common_period - 1).num
            if any(has_z(reset.deviation.den.gcd(roots_of_unity)) for reset in self.resets):
                return NotApplicable(
                    Reason.NO_CLOSED_FORM,
                    "The start is not stationary and the reset probabilities oscillate with a period that "
                    f"divides {common_period}, so no series gives a limit.",
                )
        return None

    @cached_property
    def max_repeat_length(self) -> int:
        """An upper bound on the length at which the beliefs of a run first repeat, if they do.

        The nilpotent part of the matrix vanishes within as many steps as there are states. A later repetition
        comes from the eigenvalues of largest modulus, so its period divides that of the blocks.
        """
        blocks = (
            {state: [target for target in self.matrix[state] if target in block] for state in block}
            for block in map(set, find_strong_components(self.matrix))
        )
        return len(self.states) + lcm(*(compute_class_period(block, list(block)) or 1 for block in blocks))

    def find_merges(self, max_length: int) -> dict[RunPosition, RunPosition]:
        """Map each recurrent run's first repeated belief, up to `max_length`, to its earlier position."""
        attempt = 0
        while True:
            try:
                merges = self._find_candidate_merges(ModularPoint(self.machine.field, attempt), max_length)
                if all(
                    _are_equivalent(self.machine, *map(self._compute_weights, pair))
                    for pair in merges.items()
                ):
                    return merges
            except ZeroDivisionError:
                check_deadline()
            attempt += 1

    def find_repeat_residuals(self) -> list[list[RationalFunction]]:
        """Return a list for each unbounded recurrent run, which is all zero where its beliefs repeat."""
        residuals = []
        for reset_index, reset in enumerate(self.resets):
            periodic_weights = apply_word(self.machine, reset.belief, (self.symbol,) * len(self.states))
            if reset.rate and periodic_weights and self.machine.domain.symbols:
                repeated_weights = self._compute_weights((reset_index, self.max_repeat_length))
                residual = subtract_scaled(
                    periodic_weights,
                    repeated_weights,
                    sum_nonempty(periodic_weights.values()) / sum_nonempty(repeated_weights.values()),
                )
                residuals.append([mass for _, mass in iterate_word_weights(self.machine, [residual]) if mass])
        return residuals

    def _compute_weights(self, position: RunPosition) -> SparseVector:
        weights = self.resets[position[0]].belief
        for _ in range(position[1]):
            weights = self.machine.compute_successors(weights)[self.symbol]
        return weights

    def _find_candidate_merges(self, point: ModularPoint, max_length: int) -> dict[RunPosition, RunPosition]:
        """Find candidate merges modulo a prime. The caller verifies them exactly."""
        machine = build_modular_image(self.machine, point)
        future = draw_future_vector(machine, point)
        runs = {
            reset_index: {state: point(x) for state, x in reset.belief.items()}
            for reset_index, reset in enumerate(self.resets)
            if reset.rate
        }
        seen: dict[int, RunPosition] = {}
        merges = {}
        for length in range(max_length + 1):
            for reset_index, weights in list(runs.items()):
                mean = sum_nonempty(x * future[state] for state, x in weights.items()) / sum_nonempty(
                    weights.values()
                )
                if (earlier_position := seen.setdefault(int(mean), (reset_index, length))) != (
                    reset_index,
                    length,
                ):
                    merges[reset_index, length] = earlier_position
                if (reset_index, length) in merges or not (
                    successor_weights := machine.compute_successors(weights).get(self.symbol)
                ):
                    del runs[reset_index]
                else:
                    runs[reset_index] = successor_weights
        return merges


def _are_equivalent(machine: LinearRepresentation, first: SparseVector, second: SparseVector) -> bool:
    """Return whether the unnormalized beliefs `first` and `second` have equal futures."""
    scale = sum_nonempty(first.values()) / sum_nonempty(second.values())
    residual = subtract_scaled(first, second, scale)
    # Most inequivalent beliefs differ in the next symbol's distribution, which is cheap to check.
    if any(
        any(machine.ring.get_components(sum_nonempty(successor_weights.values())))
        for successor_weights in machine.compute_successors(residual).values()
    ):
        return False
    return are_orthogonal_to_futures(machine, [residual] if residual else [])


def build_start_notes(machine: LinearRepresentation) -> list[str]:
    return (
        [] if machine.is_stationary else ["The start is not stationary; C_mu uses the limiting distribution."]
    )


def start_after_reset(machine: LinearRepresentation) -> LinearRepresentation | None:
    """Return `machine` started at a recurrent reset, so that each belief is a recurrent causal state.

    Return None unless it is a renewal process with finite runs.
    """
    if (process := _find_renewal(machine)) is None or process.is_recoded or not process.has_finite_runs:
        return None
    return replace(
        machine, explicit_initial_vector=next(reset.belief for reset in process.resets if reset.rate)
    )


def detect_renewal(machine: LinearRepresentation) -> Renewal | NotApplicable:
    return _find_renewal(machine) or NotApplicable(
        Reason.PRECONDITION,
        "The model is not a renewal process: all symbols but one, or all changes of symbol, must reset the "
        "belief.",
    )


def _do_symbol_changes_reset(machine: LinearRepresentation, rows: dict[int, list[SparseVector]]) -> bool:
    """Return whether each pair of distinct symbols determines the belief. `rows` holds the matrices' rows."""
    for previous, previous_rows in rows.items():
        beliefs: dict[int, SparseVector] = {}
        for row in previous_rows:
            for symbol, weights in machine.compute_successors(row).items():
                belief = beliefs.setdefault(symbol, weights)
                if (
                    symbol != previous
                    and belief is not weights
                    and not _are_equivalent(machine, belief, weights)
                ):
                    return False
    return True


def _find_markov_renewal(
    machine: LinearRepresentation, states: list[int], rows: dict[int, list[SparseVector]]
) -> Renewal | None:
    if not _do_symbol_changes_reset(machine, rows):
        return None
    process = _find_renewal(recode_symbol_changes(machine, states))
    return process and replace(process, is_recoded=True)


@cache_per_machine
def _find_renewal(machine: LinearRepresentation) -> Renewal | None:
    states = sorted(compute_distances(machine.transition_matrix, machine.initial_weights))
    rows: dict[int, list[SparseVector]] = {}
    for state in states:
        for symbol, row in machine.compute_successors({state: machine.one}).items():
            rows.setdefault(symbol, []).append(row)
    run_symbols = []
    for symbol, (first, *others) in rows.items():
        if not all(_are_equivalent(machine, first, other) for other in others):
            run_symbols.append(symbol)
            if len(run_symbols) > 1:
                return _find_markov_renewal(machine, states, rows)
    if not run_symbols or len(rows) == 1:
        return None
    resets: list[Reset] = []
    for symbol in sorted(rows.keys() - {*run_symbols}):
        belief = normalize_vector(min(rows[symbol], key=len))
        if equivalent_reset := next(
            (reset for reset in resets if _are_equivalent(machine, reset.belief, belief)), None
        ):
            equivalent_reset.symbols.append(symbol)
        else:
            resets.append(Reset(machine, [symbol], belief))
    return Renewal(machine, run_symbols[0], resets, states)
