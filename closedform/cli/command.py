"""The wrapper of every subcommand, which checks its file arguments and applies its timeout."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import Any
lazy import select

import typer
from typer.core import TyperCommand

from closedform.cli import exit_status
from closedform.cli.file_arguments import check_outputs, is_standard_output, reads_stream
from closedform.cli.supervisor import Watchdog
from closedform.limits import allow, apply_timeout

_SINGLE_DERIVATION_COMMANDS = {"verify", "spectrum", "identify", "plan", "probability", "mle", "ifs", "draw"}


class Command(TyperCommand):
    """A subcommand. The context's `obj` is the watchdog, or None without a supervising process."""

    def invoke(self, ctx: Any) -> Any:
        parameters = ctx.params
        if parameters.get("output") is not None and is_standard_output(parameters["output"]):
            parameters["output"] = None
        check_outputs(parameters)
        try:
            with _apply_timeout(str(self.name), parameters, ctx.obj):
                return super().invoke(ctx)
        except (EOFError, typer.Abort) as error:  # Typer would exit with 1
            raise typer.Exit(exit_status.report_exception(error)) from None


@contextmanager
def _apply_timeout(name: str, parameters: Mapping[str, Any], watchdog: Watchdog | None) -> Iterator[None]:
    """The default timeout covers exact work. An explicit one also covers the numeric work that follows it."""
    timeout_seconds = parameters.get("time_limit")
    if watchdog is not None and reads_stream(parameters):
        watchdog.disable_restart()
    if watchdog is None or timeout_seconds is None:
        yield
        return
    with allow(seconds=timeout_seconds):
        watchdog.timeout_seconds = timeout_seconds
        import_module("closedform.model.files")  # start-up does not count towards the timeout
        quantities = list(parameters.get("quantities") or ())
        has_one_quantity = len(quantities) == 1 and "," not in quantities[0]
        if name in _SINGLE_DERIVATION_COMMANDS or (name == "evaluate" and has_one_quantity):
            watchdog.disable_restart()  # there is no other result to print
            if parameters.get("formula") == "-":
                select.select([0], [], [])  # nor does the wait for standard input count
            with apply_timeout():
                yield
            return
        yield
