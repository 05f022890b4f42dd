"""The keys of a claim, and the deferred checks that they specify."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from closedform.errors import ClosedFormError, ModelError, TooLarge, format_suggestion
from closedform.model.catalog import find_catalog_paths
from closedform.model.files import normalize_keys
from closedform.model.model import Model
from closedform.model.points import convert_to_exact, parse_integer, prefix_errors
from closedform.parsing.api import Scope
from closedform.verification.api import verify
from closedform.verification.report import Outcome, SkippedEquation
from closedform.verification.verdict import format_assignments

CLAIM_KEYS = (
    "quantity",
    "formula",
    "value",
    "at",
    "entry",
    "word",
    "symbol",
    "source",
    "note",
    "expect",
    "computed",
    "sizes",
    "set",
    "tolerance",
    "names",
    "unit",
    "reference",
)
EXPECTATIONS = ("proved", "refuted", "numeric")
_MAX_SIZE_COMBINATIONS = 1_000
_VERIFY_KEYS = ("entry", "at", "word", "symbol", "tolerance", "names", "unit")


class PendingCheck(NamedTuple):
    """A deferred check of one claim at one combination of sizes, or a deferred report of a load error."""

    name: str
    run: Callable[[], Outcome]


class CheckPlan(NamedTuple):
    """The checks of one target, the equations that it skips, and the files that it refers to."""

    checks: Sequence[PendingCheck]
    skipped: Sequence[SkippedEquation] = ()
    input_paths: Sequence[Path] = ()


def cache_resized_models(model: Model) -> Callable[..., Model]:
    """Return a cached function that applies (name, value) pairs to `model`, as `Model.set` does."""
    return cache(lambda *settings: model.set(**dict(settings)) if settings else model)


@dataclass(frozen=True)
class _ClaimTable:
    keys: Mapping[str, Any]

    def __post_init__(self) -> None:
        keys = self.keys
        if "quantity" not in keys or ("formula" in keys) == ("value" in keys):
            raise ModelError(
                f"The claim has the keys {', '.join(keys) or '(none)'}.",
                "A claim needs a `quantity`, and either a `formula` or a `value`.",
            )
        if self.expect not in EXPECTATIONS:
            raise ModelError(
                f"`expect` cannot be {self.expect}.{format_suggestion(self.expect, EXPECTATIONS)}",
                f"Use one of {', '.join(EXPECTATIONS)}.",
            )
        if not isinstance(keys.get("computed", False), bool):
            raise ModelError("`computed` must be a boolean.", "Write true or false, without quotes.")
        for key, example in (("at", 'p = "1/2"'), ("sizes", 'M = "1..8"'), ("set", 'q = "1/2"')):
            if not isinstance(keys.get(key, {}), Mapping):
                raise ModelError(f"`{key}` must be a table.", f"Example: {key} = {{ {example} }}.")
        if any(isinstance(value, list | Mapping) for value in keys.get("set", {}).values()):
            raise ModelError("`set` must give one value to each name.", 'Example: set = { q = "1/2" }.')

    @property
    def expect(self) -> str:
        return str(self.keys.get("expect", EXPECTATIONS[0])).strip().lower()

    def format_title(self, sizes: Mapping[str, int]) -> str:
        keys = self.keys
        entry = keys.get("entry", "")
        title = str(keys["quantity"])
        if "word" in keys:
            title += f"({keys['symbol']} | {keys['word']})" if "symbol" in keys else f"({keys['word']})"
        title += f"[{','.join(map(str, entry)) if isinstance(entry, list) else entry}]" if entry else ""
        values = {**sizes, **keys.get("set", {}), **keys.get("at", {})}
        return f"{title} at {format_assignments(values)}" if values else title

    def compute_outcome(
        self, name: str, sizes: Mapping[str, int], get_resized_model: Callable[..., Model]
    ) -> Outcome:
        keys = self.keys
        build_outcome = partial(
            Outcome,
            name,
            self.format_title(sizes),
            self.expect,
            str(keys.get("source", "")),
            str(keys.get("note", "")),
            keys.get("computed", False),
        )
        options = {key: keys[key] for key in _VERIFY_KEYS if key in keys}
        if (reference := str(keys.get("reference", ""))) in find_catalog_paths():
            options["reference"] = reference
        elif reference:
            options["reference"] = Path(name).parent / reference
        try:
            model = get_resized_model(*{**sizes, **keys.get("set", {})}.items())
            return build_outcome(
                verify(model, keys["quantity"], keys.get("formula", keys.get("value")), **options)
            )
        except ClosedFormError as error:
            return build_outcome(error=error)


def build_claim_checks(
    name: str, fallback_title: str, table: Mapping[str, Any], get_resized_model: Callable[..., Model]
) -> list[PendingCheck]:
    """Return one check per combination of sizes. `fallback_title` is the title if `table` is invalid."""
    try:
        claim = _ClaimTable(normalize_keys(table, CLAIM_KEYS))
        combinations = _list_size_combinations(claim.keys.get("sizes", {}), get_resized_model().sizes)
    except ClosedFormError as error:
        return [
            PendingCheck(f"{name}: {fallback_title}", partial(Outcome, name, fallback_title, error=error))
        ]
    return [
        PendingCheck(
            f"{name}: {claim.format_title(sizes)}",
            partial(claim.compute_outcome, name, sizes, get_resized_model),
        )
        for sizes in combinations
    ]


def _list_size_combinations(ranges: Mapping[str, Any], defaults: Mapping[str, int]) -> list[dict[str, int]]:
    """Return every combination of sizes in `ranges`. A range may refer to earlier sizes."""
    combinations: list[dict[str, int]] = [{}]
    for name, values in ranges.items():
        if name not in defaults:
            raise ModelError(
                f"The model has no size {name}.", f"Its sizes are: {', '.join(defaults) or 'none'}."
            )
        with prefix_errors(f"the range of {name}"):
            fixed_sizes = {other: size for other, size in defaults.items() if other not in ranges}
            combinations = [
                {**c, name: n} for c in combinations for n in _parse_size_range(values, {**fixed_sizes, **c})
            ]
        if len(combinations) > _MAX_SIZE_COMBINATIONS:
            raise TooLarge(
                f"The claim has over {_MAX_SIZE_COMBINATIONS:,} combinations of sizes.",
                "Narrow the ranges in `sizes`.",
            )
    if not combinations:
        raise ModelError("The ranges in `sizes` are empty.", 'Write each in ascending order, as in "1..8".')
    return combinations


def _parse_size_range(values: Any, size_values: Mapping[str, int]) -> list[int]:
    scope = Scope({name: convert_to_exact(size) for name, size in size_values.items()})
    sizes: list[int] = []
    for item in values if isinstance(values, list) else str(values).split(","):
        endpoints = [
            parse_integer("a size", convert_to_exact(end, scope), 0) for end in str(item).split("..", 1)
        ]
        sizes += range(endpoints[0], min(endpoints[-1], endpoints[0] + _MAX_SIZE_COMBINATIONS) + 1)
    return sizes
