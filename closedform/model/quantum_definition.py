"""The raw operators of a quantum model, from nested lists, SymPy, NumPy or QuTiP."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from closedform.errors import ModelError, TooLarge, format_suggestion
from closedform.limits import MAX_HILBERT_DIMENSION, MAX_QUANTUM_OPERATORS
from closedform.model.definition import ModelDefinition, RawValue, extract_matrix_rows
from closedform.model.quantum_floats import RawMatrix, convert_float_operators
lazy from closedform.model.quantum_model import KrausModel, LindbladModel

_RECORD_KEYS = {"kraus", "channel", "jumps", "hamiltonian", "dissipators", "weights"}
_OPTION_KEYS = {"states", *ModelDefinition.__dataclass_fields__} - {"alphabet"}


@dataclass(frozen=True)
class QuantumDynamics:
    """Unvalidated operators. `matrices` holds them by source location, and the other fields refer to it."""

    matrices: Mapping[str, RawMatrix]
    symbol_locations: Mapping[str, Sequence[str]]
    unobserved_locations: Sequence[str]  # of `channel`, or of `dissipators`
    weights: Mapping[str, RawValue]

    @property
    def model_class(self) -> type[Any]:
        return LindbladModel if "hamiltonian" in self.matrices else KrausModel

    def collect_raw_values(self) -> dict[str, RawValue]:
        entries = {
            format_entry_location(location, j, k): entry
            for location, matrix in self.matrices.items()
            for j, row in enumerate(matrix)
            for k, entry in enumerate(row)
        }
        return entries | {f"weights.{symbol}": weight for symbol, weight in self.weights.items()}


def format_entry_location(location: str, row: int, column: int) -> str:
    return f"{location}, row {row + 1}, column {column + 1}"


def define_from_kraus(kraus: Any, channel: Any = None, **options: Any) -> ModelDefinition:
    operators = _collect_symbol_operators("kraus", kraus)
    matrices = convert_float_operators(
        {k: x for group in operators.values() for k, x in group.items()}, "kraus"
    )
    channel_matrices = convert_float_operators(_list_operators("channel", channel), "kraus")
    dynamics = QuantumDynamics(
        matrices | channel_matrices, {x: [*group] for x, group in operators.items()}, [*channel_matrices], {}
    )
    return _build_definition(dynamics, **options)


def define_from_lindblad(
    hamiltonian: Any, jumps: Any, dissipators: Any = None, weights: Any = None, **options: Any
) -> ModelDefinition:
    operators = _collect_symbol_operators("jumps", jumps)
    matrices = {location: x for group in operators.values() for location, x in group.items()}
    unobserved = _list_operators("dissipators", dissipators)
    dimension = len(next(iter(matrices.values())))
    if callable(hamiltonian) and not hasattr(hamiltonian, "full"):
        raise ModelError("A `hamiltonian` that depends on time is not supported.", "Use a rotating frame.")
    hamiltonian = [[0] * dimension] * dimension if hamiltonian is None else hamiltonian
    if not isinstance(weights, Mapping | None):
        raise ModelError("`weights` must map symbols to values.")
    weights = {str(symbol): weight for symbol, weight in (weights or {}).items()}
    for symbol in weights.keys() - operators.keys():
        raise ModelError(
            f"`weights` names {symbol}, which is not a symbol.{format_suggestion(symbol, operators)}"
        )
    matrices = convert_float_operators(matrices | unobserved) | convert_float_operators(
        {"hamiltonian": _read_matrix("hamiltonian", hamiltonian)}, "hermitian"
    )
    dynamics = QuantumDynamics(
        matrices, {x: [*group] for x, group in operators.items()}, [*unobserved], weights
    )
    return _build_definition(dynamics, **options)


def define_from_file(options: Mapping[str, Any]) -> ModelDefinition:
    """Return the definition for the keys of a model file, of which at least one is quantum."""
    keys = options.keys() - _OPTION_KEYS
    if "kraus" in keys and keys <= {"kraus", "channel"}:
        return define_from_kraus(**options)
    if "jumps" in keys and keys <= {"jumps", "hamiltonian", "dissipators", "weights"}:
        return define_from_lindblad(**{"hamiltonian": None, **options})
    raise ModelError(
        "A quantum model needs either [kraus], with optional `channel`, or [jumps], with optional "
        f"`hamiltonian`, `dissipators` and `weights`. This file has {', '.join(sorted(keys))}.",
        "Only measurement outcomes and counted jumps are supported as records, not homodyne currents.",
    )


def _build_definition(
    dynamics: QuantumDynamics, states: Sequence[Any] | None = None, start: Any = None, **options: Any
) -> ModelDefinition:
    first_location, first_matrix = next(iter(dynamics.matrices.items()))
    dimension = len(first_matrix)
    names = [*map(str, range(dimension) if states is None else states)]
    if len({*names}) != len(names) or len(names) != dimension:
        raise ModelError(f"`states` must contain {dimension} distinct names, to match the operators.")
    matrices = {**dynamics.matrices, **convert_float_operators(_read_start(start, names), "hermitian")}
    for location, matrix in matrices.items():
        if len(matrix) != dimension:
            raise ModelError(f"{location} has {len(matrix)} rows, but {first_location} has {dimension}.")
    if len(matrices) > MAX_QUANTUM_OPERATORS:
        raise TooLarge(f"The model has {len(matrices):,} operators; the limit is {MAX_QUANTUM_OPERATORS}.")
    for key in (key for key in ("indices", "infinite", "normalize") if options.get(key)):
        raise ModelError(f"A quantum model has no `{key}`.", "Remove it.")
    dynamics = QuantumDynamics(
        matrices, dynamics.symbol_locations, dynamics.unobserved_locations, dynamics.weights
    )
    return ModelDefinition(
        {name: {} for name in names}, [*dynamics.symbol_locations], dynamics=dynamics, **options
    )


def _collect_symbol_operators(key: str, table: Any) -> dict[str, dict[str, RawMatrix]]:
    """Return the operators of each symbol by location. The symbols of a list are its indices."""
    table = dict(enumerate(table)) if isinstance(table, list | tuple) else table
    if not isinstance(table, Mapping) or not table:
        raise ModelError(
            f"`{key}` must be a non-empty mapping from each symbol to its operator or operators."
        )
    if len({*map(str, table)}) < len(table):
        raise ModelError(f"Two keys of `{key}` have the same string form.", "Rename one of the symbols.")
    operators = {}
    for symbol, value in table.items():
        if symbol in _RECORD_KEYS | _OPTION_KEYS:
            raise ModelError(
                f"`{symbol}` is below [{key}], so it would be a symbol.", "Move it above the header."
            )
        if not (group := _list_operators(f"{key}.{symbol}", value)):
            raise ModelError(f"{key}.{symbol} has no operator.", "Remove the symbol.")
        operators[str(symbol)] = group
    return operators


def _count_dimensions(value: Any) -> int:
    if shape := getattr(value, "shape", ()):
        return len(shape)
    return 1 + (_count_dimensions(value[0]) if value else 2) if isinstance(value, list | tuple) else 0


def _list_operators(location: str, value: Any) -> dict[str, RawMatrix]:
    """Return one operator, or each of a list of operators, by location."""
    if value is None:
        return {}
    if _count_dimensions(value) < 3:
        return {location: _read_matrix(location, value)}
    locations = (f"{location}, operator {number}" for number in range(1, len(value) + 1))
    return {name: _read_matrix(name, matrix) for name, matrix in zip(locations, value, strict=True)}


def _read_matrix(location: str, matrix: Any) -> RawMatrix:
    if _count_dimensions(matrix) > 2 or getattr(matrix, "issuper", False):
        raise ModelError(f"{location} must be one constant operator, not a list or a superoperator.")
    dimension = (
        matrix.shape[0]
        if getattr(matrix, "shape", ())
        else len(matrix)
        if isinstance(matrix, list | tuple)
        else 0
    )
    if dimension > MAX_HILBERT_DIMENSION:
        raise TooLarge(
            f"{location} has dimension {dimension:,}; the limit is {MAX_HILBERT_DIMENSION}.",
            "Truncate the Hilbert space.",
        )
    rows = extract_matrix_rows(location, matrix.full() if hasattr(matrix, "full") else matrix)
    if any(len(row) != len(rows) for row in rows):
        raise ModelError(
            f"{location} must be square: each of its {len(rows)} rows needs {len(rows)} entries."
        )
    return [list(row) for row in rows]


def _read_start(start: Any, states: Sequence[str]) -> dict[str, RawMatrix]:
    """Return the initial density matrix under the key "start", or nothing for the stationary state."""
    if start is None or (isinstance(start, str) and start == "stationary" and start not in states):
        return {}
    if (dimension_count := _count_dimensions(start)) > 1:
        if len(states) > 1 and 1 in getattr(start, "shape", ()):
            raise ModelError("`start` is a ket, which is not supported.", "Give its density matrix.")
        return {"start": _read_matrix("start", start)}
    if dimension_count:
        if len(start) != len(states):
            raise ModelError(f"`start` lists {len(start)} populations for {len(states)} states.")
        start = dict(zip(states, start, strict=True))
    populations = (
        {str(name): x for name, x in start.items()} if isinstance(start, Mapping) else {str(start): 1}
    )
    for name in populations.keys() - states:
        raise ModelError(f"`start` names {name}, which is not a state.{format_suggestion(name, states)}")
    return {
        "start": [[populations.get(row, 0) if row == column else 0 for column in states] for row in states]
    }
