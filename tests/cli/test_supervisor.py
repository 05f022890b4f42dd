"""The command line as a process: timeouts, signals and crashes."""

import os
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals")

# `sum(repeat(0))` holds the GIL and never runs a signal handler, like a long call into FLINT.
PROGRAM = """
import itertools, os, resource, signal, sys, time
import closedform
from closedform import limits
from closedform.cli import catalog, main

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

def block():
    sum(itertools.repeat(0))

{setup}
main.main()
"""


def start_command(setup, *arguments, **options):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-c", PROGRAM.format(setup=setup), *arguments]
    return subprocess.Popen(command, text=True, **options)


def collect_result(process):
    try:
        stdout, stderr = process.communicate(timeout=60)
    finally:
        process.kill()
    return process.returncode, stdout, stderr


def start_body(body, setup="", **options):
    """Run `body` in place of a subcommand, which saves importing SymPy."""
    definition = "def catalog_stub():\n" + "".join(f"    {line}\n" for line in body.splitlines())
    stub = f"{definition}catalog_stub.__name__ = 'catalog'\ncatalog.catalog = catalog_stub"
    return start_command(f"{setup}\n{stub}", "catalog", **options)


SHORT_DEFAULT_TIMEOUT = "limits.ResourceLimits.__init__.__defaults__ = (5000, 0.05, None)"


def test_timeout_in_native_call_keeps_the_other_results():
    setup = """
from closedform.engine.api import evaluate
closedform.evaluate = lambda model, name, *a, **k: block() if name == "E" else evaluate(model, name, *a, **k)
"""
    arguments = ("evaluate", "even", "h", "E", "f", "--at", "p=1/2", "--time-limit", "1.5")
    status, stdout, stderr = collect_result(start_command(setup, *arguments))
    assert status == 3
    assert [line.split(" ≈")[0] for line in stdout.splitlines()] == ["h = 2/3", "f = 8/3"]
    assert "time limit of 1.5 s" in stderr


def test_explicit_timeout_covers_work_outside_exact_derivations():
    arguments = ("verify", "even", "f", "1", "--time-limit", "0.2")
    status, stdout, stderr = collect_result(
        start_command("closedform.verify = lambda *a, **k: block()", *arguments)
    )
    assert (status, stdout, stderr.count("\n")) == (3, "", 1)
    assert "time limit" in stderr


def test_default_timeout_spares_the_numeric_fallback():
    body = """
try:
    with limits.apply_timeout():
        block()
except closedform.TooLarge:
    time.sleep(0.6)
    print("fallback")
"""
    assert collect_result(start_body(body, SHORT_DEFAULT_TIMEOUT)) == (0, "fallback\n", "")


def test_output_is_not_repeated_after_a_timeout():
    body = "catalog.options.write_result('result', None)\nwith limits.apply_timeout():\n    block()"
    assert collect_result(start_body(body, SHORT_DEFAULT_TIMEOUT))[:2] == (3, "result\n")


@pytest.mark.parametrize(
    ("body", "expected_status", "expected_text"),
    [
        ("raise OverflowError('two\\nlines')", 70, "OverflowError: two lines"),
        ("raise EOFError", 70, "EOFError"),
        ("raise main.typer.Abort", 70, "Abort"),
        ("sys.exit(1)", 70, "SystemExit"),
        ("raise MemoryError", 3, "out of memory"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", 70, "Segmentation fault"),
        (
            "import flint\nresource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
            "flint.fmpz_mat(10**5, 10**5)",
            3,
            "out of memory",
        ),
    ],
)
def test_failure_prints_one_line(body, expected_status, expected_text):
    status, stdout, stderr = collect_result(start_body(body))
    assert (status, stdout, stderr.count("\n")) == (expected_status, "", 1)
    assert expected_text in stderr


@pytest.mark.parametrize(
    ("signal_number", "work", "expected_status"),
    [
        (signal.SIGKILL, "block()", -signal.SIGKILL),
        (signal.SIGTERM, "block()", -signal.SIGTERM),
        (signal.SIGINT, "block()", 130),
        (signal.SIGINT, "time.sleep(100)", 130),
    ],
)
def test_signal_to_the_parent_ends_the_child(signal_number, work, expected_status):
    setup = "signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start_body(f"print('started', flush=True)\n{work}", setup)
    assert process.stdout.readline() == "started\n"
    process.send_signal(signal_number)
    # The pipes reach their end only when the child has exited too.
    assert collect_result(process) == (expected_status, "", "")


@pytest.mark.parametrize("arguments", [("--help",), ("--version",), ("catalog", "even")])
def test_broken_pipe_is_silent(arguments):
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    process = start_command("", *arguments, stdout=write_descriptor)
    os.close(write_descriptor)
    assert collect_result(process) == (141, None, "")


def test_command_runs_without_fork():
    assert collect_result(start_body("print('result')", "del os.fork")) == (0, "result\n", "")


@pytest.mark.parametrize("path", ["-", "/dev/stdout", "/dev/fd/1", "/dev/stderr"])
def test_output_to_a_standard_stream_appends(path, tmp_path):
    log_path = tmp_path / "log"
    log_path.write_text("earlier line\n")
    with log_path.open("a") as log:
        stream = {"stderr" if path == "/dev/stderr" else "stdout": log}
        process = start_command("", "catalog", "even", "-o", path, cwd=tmp_path, **stream)
        assert collect_result(process)[0] == 0
    assert log_path.read_text().startswith("earlier line\n")
    assert "[edges]" in log_path.read_text()
    assert list(tmp_path.iterdir()) == [log_path]


def test_output_does_not_replace_redirected_standard_input(tmp_path):
    data_path = tmp_path / "data.txt"
    data_path.write_text("0110\n")
    with data_path.open() as data:
        status, _, stderr = collect_result(start_command("", "fit", "even", "-", "-o", data_path, stdin=data))
    assert (status, data_path.read_text()) == (2, "0110\n")
    assert "standard input" in stderr


@pytest.mark.slow
def test_plot_ignores_an_unavailable_backend(tmp_path):
    environment = os.environ | {"MPLBACKEND": "not-installed"}
    process = start_command("", "plot", "even", "-o", tmp_path / "plot.svg", env=environment)
    assert collect_result(process)[0] == 0
    assert "<svg" in (tmp_path / "plot.svg").read_text()
