"""The model files that ship with the package."""

import tomllib
from importlib.resources import files
from pathlib import Path


def find_catalog_paths() -> dict[str, Path]:
    """Return the path of each catalog model's file, keyed by model name."""
    return dict(sorted((path.stem, path) for path in Path(str(files("closedform.catalog"))).glob("*.toml")))


def list_models() -> dict[str, str]:
    """List the models in the catalog.

    Returns
    -------
    dict of str to str
        The title of each model, keyed by the name that `load` accepts, in alphabetical order.

    Examples
    --------
    >>> cf.list_models()["perturbed-coin"]
    'Perturbed Coin'
    """
    return {
        name: tomllib.loads(path.read_text(encoding="utf-8"))["title"]
        for name, path in find_catalog_paths().items()
    }
