"""The files that a command reads and writes, and the check that no output replaces an input."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from closedform.atomic_write import check_writable, find_file_descriptor
from closedform.errors import ModelError
lazy from closedform.model.catalog import find_catalog_paths

# Names of subcommands' parameters. tests/cli/test_file_arguments.py checks that no Path is missing here.
MODEL_PARAMETERS = ("model", "other", "reference", "targets")
INPUT_PARAMETERS = (*MODEL_PARAMETERS, "data", "document", "preamble")
OUTPUT_PARAMETERS = ("output", "junit")


def is_standard_output(path: str | os.PathLike[str]) -> bool:
    """A link such as out.json -> /dev/stdout does not count, since its extension selects a format."""
    return str(path) == "-" or (not Path(path).suffix and find_file_descriptor(Path(path)) == 1)


def reads_stream(parameters: Mapping[str, Any]) -> bool:
    """Whether an input, such as a pipe, can be read only once."""
    paths = [Path(value) for _, value in _list_arguments(parameters, INPUT_PARAMETERS)]
    return any(str(value) == "-" for value in parameters.values()) or any(
        find_file_descriptor(path) is not None or (path.exists() and not (path.is_file() or path.is_dir()))
        for path in paths
    )


def check_outputs(parameters: Mapping[str, Any]) -> None:
    """Raise ModelError if an output is read-only, or is the same file as an input."""
    for _, value in _list_arguments(parameters, OUTPUT_PARAMETERS):
        output_path = Path(value)
        if not output_path.is_file() or find_file_descriptor(output_path) is not None:
            continue
        output_stat = output_path.stat()
        for source in (*_list_input_files(parameters), 0):
            with suppress(OSError):  # the subcommand reports an unreadable input
                if os.path.samestat(output_stat, os.fstat(0) if source == 0 else Path(str(source)).stat()):
                    name = "standard input" if source == 0 else f"the input {source}"
                    raise ModelError(
                        f"The output {output_path} is the same file as {name}. Choose another output path."
                    )
        check_writable(output_path)


def _list_arguments(parameters: Mapping[str, Any], names: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for name in names:
        value = parameters.get(name)
        for item in value if isinstance(value, list | tuple) else [value]:
            if item is not None:
                yield name, str(item)


def _list_input_files(parameters: Mapping[str, Any]) -> Iterator[Path]:
    catalog = find_catalog_paths()
    if "targets" in parameters and not parameters["targets"]:
        yield from catalog.values()
    for name, value in _list_arguments(parameters, INPUT_PARAMETERS):
        if name in MODEL_PARAMETERS and value in catalog:
            yield catalog[value]
        elif name == "targets" and Path(value).is_dir():
            yield from Path(value).rglob("*.toml")
        else:
            yield Path(value)
