"""Progress bars on standard error, for computations that last longer than `DISPLAY_DELAY_SECONDS`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

from closedform.limits import check_deadline

DISPLAY_DELAY_SECONDS = 2.0

_is_bar_active = False


@contextmanager
def track_progress(description: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which checks the deadline and updates a bar on a terminal or in Jupyter."""
    start_time, completed = time.monotonic(), 0.0
    bar: Any = None

    def advance(amount: float) -> None:
        nonlocal completed, bar
        check_deadline()
        completed += amount
        if (
            bar is None
            and not _is_bar_active
            and time.monotonic() - start_time > DISPLAY_DELAY_SECONDS
            and _is_interactive()
        ):
            bar = stack.enter_context(_show_bar(description, total))
        if bar is not None:
            bar.update(bar.task_ids[0], completed=completed)

    with ExitStack() as stack:
        yield advance


def _is_interactive() -> bool:
    return sys.stderr.isatty() or "ipykernel" in sys.modules


@contextmanager
def _show_bar(description: str, total: float | None) -> Iterator[Any]:
    global _is_bar_active
    _is_bar_active = True
    try:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            bar.add_task(description, total=total)
            yield bar
    finally:
        _is_bar_active = False
