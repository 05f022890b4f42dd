"""The `check` and `claim_tests` functions, which verify model files, claim files and manuscripts."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

lazy import pytest

from closedform.engine.arguments import resolve_model
from closedform.errors import ClosedFormError, ModelError
from closedform.model.catalog import find_catalog_paths
from closedform.model.files import load, normalize_keys, read_toml
from closedform.model.model import Model
from closedform.model.points import prefix_errors
from closedform.progress import track_progress
from closedform.verification.claim_tables import (
    CheckPlan,
    PendingCheck,
    build_claim_checks,
    cache_resized_models,
)
from closedform.verification.report import Outcome, Report
lazy from closedform.verification.manuscript.checks import plan_manuscript_checks

_LATEX_SUFFIXES = (".tex", ".ltx", ".latex")
_MARKDOWN_SUFFIXES = (".md", ".markdown", ".qmd", ".rmd")
_SHARED_CLAIM_KEYS = ("set", "names", "unit")
_CLAIM_FILE_KEYS = ("model", "claims", "title", "description", *_SHARED_CLAIM_KEYS)

CheckTarget = Model | str | os.PathLike[str]


def check(*targets: CheckTarget, model: CheckTarget | None = None) -> Report:
    """Verify the claims of models, of claim files, and of LaTeX or Markdown manuscripts.

    Parameters
    ----------
    *targets : Model, str or path-like
        Models, catalog names, model files, claim files, manuscripts, and directories to search recursively
        for TOML files. The default is the entire catalog.
    model : Model, str or path-like, optional
        The model of each manuscript, until a ``closedform:`` comment selects another.

    Returns
    -------
    Report
        ``outcomes`` has one item for each claim and combination of sizes, and ``failures`` has those
        without their expected verdict. The report is truthy if there are no failures. An invalid file or
        claim is a failure, and does not stop the other checks. So is a manuscript with no claims.
        ``skipped`` lists the equations of manuscripts that are not claims.

    Raises
    ------
    ModelError
        If the targets contain no claims.

    Examples
    --------
    >>> report = cf.check("biased-coin")
    >>> bool(report), report.failures
    (True, [])
    """
    plan, outcomes = _plan_checks(targets, model), []
    with track_progress("Checking claims", len(plan.checks)) as advance:
        for pending_check in plan.checks:
            outcomes.append(pending_check.run())
            advance(1)
    return Report(tuple(outcomes), tuple(plan.skipped), tuple(plan.input_paths))


def claim_tests(*targets: CheckTarget, model: CheckTarget | None = None) -> Callable[..., None]:
    """Return a parametrized pytest function with one test case for each claim.

    Assign the result to a name that starts with ``test_`` in a test module. This function requires pytest.

    Parameters
    ----------
    *targets : Model, str or path-like
        As for ``check``. A relative path is resolved from the directory of the calling module, or from
        the working directory if it does not exist there.
    model : Model, str or path-like, optional
        The model of each manuscript, until a ``closedform:`` comment selects another.

    Returns
    -------
    callable
        A test function that fails for each claim without its expected verdict.

    Raises
    ------
    ModelError
        If the targets contain no claims.

    Examples
    --------
    >>> test_claims = cf.claim_tests("biased-coin")
    >>> callable(test_claims)
    True
    """
    frame = inspect.currentframe()
    caller_path = frame.f_back.f_globals.get("__file__") if frame and frame.f_back else None
    directory = Path(caller_path).absolute().parent if caller_path else None
    pending_checks = _plan_checks(
        tuple(_resolve_from_directory(target, directory) for target in targets),
        None if model is None else _resolve_from_directory(model, directory),
    ).checks
    test_ids = [x.name.removeprefix(f"{directory}{os.sep}") for x in pending_checks]

    @pytest.mark.parametrize("claim", pending_checks, ids=test_ids)
    def test_claim(claim: PendingCheck) -> None:
        if not (outcome := claim.run()).is_as_expected:
            pytest.fail(outcome.explanation, pytrace=False)

    return test_claim


def _resolve_from_directory(target: CheckTarget, directory: Path | None) -> CheckTarget:
    """Return `target` relative to `directory` if it exists there, and is not a catalog name."""
    if directory is None or not isinstance(target, str | os.PathLike) or target in find_catalog_paths():
        return target
    return directory / target if os.path.exists(directory / target) else target  # noqa: PTH110


def _plan_checks(targets: tuple[CheckTarget, ...], model: CheckTarget | None) -> CheckPlan:
    """Return the checks for `targets`. Raise ModelError if there are none, so that an empty run fails."""
    expanded_targets = list(_expand_directories(targets))
    manuscript_suffixes = (*_LATEX_SUFFIXES, *_MARKDOWN_SUFFIXES)
    if model is not None and not any(_get_suffix(x) in manuscript_suffixes for x in expanded_targets):
        raise ModelError(
            "`model` applies to manuscripts, and no target is a .tex or .md file.",
            'In a file of claims, write model = "NAME".',
        )
    initial_model = None if model is None else resolve_model(model)
    plans = [
        plan_manuscript_checks(Path(str(x)), initial_model, is_markdown=_get_suffix(x) in _MARKDOWN_SUFFIXES)
        if _get_suffix(x) in manuscript_suffixes
        else _plan_model_checks(x)
        for x in expanded_targets
    ]
    if not any(plan.checks for plan in plans):
        raise ModelError(
            "There are no claims to check.", "Add [[claims]] to a model file, as in docs/verifying.md."
        )
    return CheckPlan(
        [check for plan in plans for check in plan.checks],
        [equation for plan in plans for equation in plan.skipped],
        [path for plan in plans for path in plan.input_paths],
    )


def _get_suffix(target: CheckTarget) -> str:
    return Path(target).suffix.lower() if isinstance(target, str | os.PathLike) else ""


def _plan_model_checks(target: CheckTarget) -> CheckPlan:
    """Return the checks of a model, or of a file of claims that names its model."""
    name = target.name if isinstance(target, Model) else str(target)
    input_paths = []
    try:
        if claim_file := _read_claim_file(target):
            model_name, tables = claim_file
            input_paths.append(Path(name).parent / model_name)
            model = load(model_name if model_name in find_catalog_paths() else input_paths[0])
        else:
            model = target if isinstance(target, Model) else load(target)
            tables = list(model.definition.claims)
    except ClosedFormError as error:
        return CheckPlan([PendingCheck(name, partial(Outcome, name, "file", error=error))], (), input_paths)
    get_resized_model = cache_resized_models(model)
    checks = [
        pending_check
        for claim_number, table in enumerate(tables, 1)
        for pending_check in build_claim_checks(name, f"claim {claim_number}", table, get_resized_model)
    ]
    return CheckPlan(checks, (), input_paths)


def _read_claim_file(target: CheckTarget) -> tuple[str, list[Mapping[str, Any]]] | None:
    """Return the `model` key and the claims of `target`, or None if it is not a file with that key."""
    is_path = isinstance(target, str | os.PathLike) and target not in find_catalog_paths()
    if not is_path or not os.path.isfile(path := Path(str(target))):  # noqa: PTH113
        return None
    with prefix_errors(path.name):
        if "model" not in map(str.lower, document := read_toml(path)):
            return None
        keys = normalize_keys(document, _CLAIM_FILE_KEYS)
        tables = keys.get("claims", [])
        if not isinstance(keys["model"], str):
            raise ModelError("`model` must be a catalog name or a path.", 'Example: model = "even".')
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise ModelError("`claims` must be a list of tables.", "Start each claim with [[claims]].")
    defaults = {key: keys[key] for key in _SHARED_CLAIM_KEYS if key in keys}
    return keys["model"], [
        {key: value for key, value in defaults.items() if key not in map(str.lower, table)} | table
        for table in tables
    ]


def _expand_directories(targets: tuple[CheckTarget, ...]) -> Iterator[CheckTarget]:
    for target in targets or find_catalog_paths():
        is_path = isinstance(target, str | os.PathLike) and target not in find_catalog_paths()
        if is_path and os.path.isdir(target):  # type: ignore[arg-type]  # noqa: PTH112, as in files.find
            directory = Path(target)  # type: ignore[arg-type]
            for path in sorted(directory.rglob("*.toml")):
                is_hidden = any(part.startswith(".") for part in path.relative_to(directory).parts)
                if not is_hidden and path.name not in ("pyproject.toml", "ruff.toml"):
                    yield path
        else:
            yield target
