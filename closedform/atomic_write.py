"""Atomic file writes."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

from closedform.errors import ModelError

# Jupyter MIME bundle renderers by class name. `closedform/__init__.py` registers them, because a lower layer
# cannot import the drawing code.
NOTEBOOK_VIEWS: dict[str, Callable[[Any], dict[str, str]]] = {}

# Called before any result is written. The command line's watchdog registers one.
BEFORE_WRITE_CALLBACKS: list[Callable[[], None]] = []

_MAX_SYMLINK_DEPTH = 40


def notify_before_write() -> None:
    for callback in BEFORE_WRITE_CALLBACKS:
        callback()


def find_file_descriptor(path: Path) -> int | None:
    """Return the descriptor that a path such as /dev/stdout or /dev/fd/3 names, or None."""
    for _ in range(_MAX_SYMLINK_DEPTH):
        if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def check_writable(path: Path) -> None:
    """Raise ModelError for a read-only file. A rename would replace it, and root ignores its mode."""
    write_bits = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    if path.is_file() and not (path.stat().st_mode & write_bits and os.access(path, os.W_OK)):
        raise ModelError(f"Cannot write {path}: the file is read-only.", "Choose another path.")


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Write `content` to a temporary file and rename it to `path`, so a failure leaves `path` unchanged."""
    data = content.encode() if isinstance(content, str) else content
    output_path = Path(path)
    notify_before_write()
    try:
        if (descriptor := find_file_descriptor(output_path)) is not None:
            # Opening the path again would truncate a file that the shell opened for appending.
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
            return
        check_writable(output_path)
        if output_path.exists() and not output_path.is_file():
            # A pipe or a device, such as /dev/null, must not be replaced.
            output_path.write_bytes(data)
            return
        target = output_path.resolve()
        temporary_path = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            temporary_path.write_bytes(data)
            if target.exists():
                temporary_path.chmod(target.stat().st_mode)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise ModelError(f"Cannot write {output_path}: {error.strerror}.", "Choose another path.") from None
