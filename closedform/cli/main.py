"""The `closedform` command. Each subcommand has its own module, which imports the engine lazily."""

import gc
import os
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module

import typer

from closedform.cli import exit_status
from closedform.cli.command import Command
from closedform.cli.supervisor import Watchdog, run_supervised
from closedform.version import __version__

# Each subcommand is the function of that name in the module of that name.
SUBCOMMANDS = (
    *("derive", "evaluate", "verify", "check", "catalog", "spectrum", "structure", "identify", "plan"),
    *("probability", "sample", "fit", "mle", "ifs", "sweep", "report", "draw", "plot", "expand"),
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"closedform {__version__}")
        raise typer.Exit


def _handle_global_options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Exact Fisher information and entropy of parametrized hidden Markov models.

    MODEL is a catalog name or a model file. Try: closedform derive even

    Exit status: 0 done or proved; 1 refuted; 2 invalid input; 3 undecided, no formula, no limit, or a
    resource limit exceeded; 70 internal error.
    """


def _create_app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_handle_global_options)
    for subcommand in [
        subcommand for subcommand in SUBCOMMANDS if subcommand in arguments[:1]
    ] or SUBCOMMANDS:
        module = import_module(f"closedform.cli.{subcommand}")
        app.command(cls=Command, context_settings=getattr(module, "CONTEXT", None))(
            getattr(module, subcommand)
        )
    return app


def run(arguments: Sequence[str], watchdog: Watchdog | None = None) -> int:
    """Run one command, and return its exit status."""
    try:
        _create_app(arguments)(list(arguments), prog_name="closedform", obj=watchdog)
    except SystemExit as system_exit:
        if isinstance(system_exit.__context__, BrokenPipeError):  # for which Typer exits with 1
            return exit_status.BROKEN_PIPE
        if isinstance(system_exit.__context__, typer.Exit) or system_exit.code in (
            None,
            0,
            exit_status.BAD_INPUT,
        ):
            return int(system_exit.code or 0)
        return exit_status.report_exception(system_exit)
    except BaseException as error:
        return exit_status.report_exception(error)
    return 0


def _flush_streams(status: int) -> int:
    """Return `status`, or that of a failed write. Python's own flush at exit would print an exception."""
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None and not stream.closed:
                stream.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            status = status or exit_status.report_exception(error)
    return status


def main() -> None:
    # Importing SymPy makes many objects and no garbage, so the collector would only slow it.
    gc.set_threshold(200_000)
    sys.set_int_max_str_digits(0)
    # Plots go to files. Jupyter exports a backend that this environment may lack, and Matplotlib rejects it.
    os.environ.pop("MPLBACKEND", None)
    if sys.stdout is not None:
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = _flush_streams(run_supervised(partial(run, sys.argv[1:])))
    except (Exception, KeyboardInterrupt) as error:
        status = exit_status.report_exception(error)
    gc.freeze()
    sys.exit(status)
