"""The supervising parent process, which enforces timeouts and reports crashes of native code.

A native call can hold the GIL and never run Python's signal handlers. So the command runs in a forked child,
which sets a timer around each derivation and leaves SIGALRM its default action: the kernel ends the child.
The parent then starts the command again. In that run the same derivation, identified by its index, raises
TooLarge at once, so the command's own handlers print the other results or fall back to another algorithm.
No exception is injected into running code, which could leave a cache inconsistent.
"""

import mmap
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
lazy import ctypes
lazy import threading

from closedform import atomic_write, limits
from closedform.cli import exit_status
from closedform.errors import TooLarge

GRACE_SECONDS = 0.3  # after the deadline, for `check_time` to end the derivation without a restart
INTERRUPT_GRACE_SECONDS = 2.0  # after Ctrl-C, for a native call to return
_MAX_TIMER_SECONDS = 1e8  # setitimer rejects larger values on some systems
_PR_SET_PDEATHSIG = 1
_HANDLED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGALRM) if hasattr(os, "fork") else ()

# Offsets in the shared memory. From _TIMEOUT_FLAGS on, one byte per derivation is 1 until it ends in time.
_IS_RESTARTABLE, _IS_INTERRUPTED, _TIMEOUT_FLAGS = range(3)
_SHARED_BYTES = 1 << 24


class Watchdog:
    """The child's timer. Of nested derivations, only the outermost sets it."""

    def __init__(self, shared_memory: mmap.mmap) -> None:
        self.timeout_seconds = limits.ResourceLimits().timeout_seconds
        self._shared_memory = shared_memory
        self._next_offset = _TIMEOUT_FLAGS
        self._is_active = False

    def disable_restart(self) -> None:
        self._shared_memory[_IS_RESTARTABLE] = False

    def prepare_for_output(self) -> None:
        """A write may block on its reader, and a restart would repeat it."""
        signal.setitimer(signal.ITIMER_REAL, 0)
        self.disable_restart()

    @contextmanager
    def enforce_timeout(self) -> Iterator[None]:
        if self._is_active:
            yield
            return
        offset = self._next_offset
        if offset < _SHARED_BYTES - 1:
            self._next_offset += 1
        else:
            self.disable_restart()
        if self._shared_memory[offset] and offset < self._next_offset:
            raise limits.create_timeout_error(self.timeout_seconds)
        deadline, has_timed_out = time.monotonic() + self.timeout_seconds, False
        self._shared_memory[offset] = self._is_active = True
        signal.setitimer(signal.ITIMER_REAL, min(self.timeout_seconds + GRACE_SECONDS, _MAX_TIMER_SECONDS))
        try:
            yield
        except TooLarge:
            has_timed_out = time.monotonic() > deadline
            raise
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            self._shared_memory[offset], self._is_active = has_timed_out, False


def run_supervised(run_command: Callable[[Watchdog | None], int]) -> int:
    """Return the status of `run_command` in a child process. The parent exits without returning.

    Where `fork` is missing or fails, the command runs in this process, and without a watchdog.
    """
    if not hasattr(os, "fork"):
        return run_command(None)
    shared_memory, parent_pid = mmap.mmap(-1, _SHARED_BYTES), os.getpid()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # an inherited SIG_IGN would discard the child's status
    while True:
        shared_memory[_IS_RESTARTABLE] = True
        # Signals stay pending until each process has installed its handlers.
        signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
        try:
            child_pid = os.fork()
        except OSError:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
            return run_command(None)
        if child_pid == 0:
            return run_command(_initialize_child(parent_pid, shared_memory))
        exit_code = _wait_for_child(child_pid, shared_memory)
        if exit_code < 0 and os.isatty(2):
            with suppress(OSError):
                os.write(2, b"\r\x1b[2K\x1b[?25h")  # erase any progress bar, and show the cursor that it hid
        if exit_code != -signal.SIGALRM or not shared_memory[_IS_RESTARTABLE]:
            os._exit(exit_code if exit_code >= 0 else _report_signal(-exit_code))


def _initialize_child(parent_pid: int, shared_memory: mmap.mmap) -> Watchdog:
    def handle_interrupt(*_: object) -> None:
        # Ctrl-C arrives from the terminal and from the parent. The second must not interrupt the cleanup.
        if not shared_memory[_IS_INTERRUPTED]:
            shared_memory[_IS_INTERRUPTED] = True
            raise KeyboardInterrupt

    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        _discard_native_output(libc)
        libc.prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent_pid:
            os._exit(exit_status.INTERNAL_ERROR)
    else:
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, handle_interrupt)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
    watchdog = Watchdog(shared_memory)
    limits.TIMEOUT_ENFORCER.set(watchdog.enforce_timeout)
    atomic_write.BEFORE_WRITE_CALLBACKS.append(watchdog.prepare_for_output)
    return watchdog


def _discard_native_output(libc: ctypes.CDLL) -> None:
    """Before it aborts, FLINT prints to C's `stdout`, among the results. Only glibc lets that be assigned."""
    if hasattr(libc, "gnu_get_libc_version"):
        libc.fopen.restype = ctypes.c_void_p
        if null_stream := libc.fopen(os.devnull.encode(), b"we"):
            ctypes.c_void_p.in_dll(libc, "stdout").value = null_stream


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.2)
    os._exit(exit_status.INTERNAL_ERROR)


def _wait_for_child(child_pid: int, shared_memory: mmap.mmap) -> int:
    """Forward SIGINT and SIGTERM. Return the exit code, or minus the signal that ended the command."""
    interrupt_time: float | None = None

    def send_signal(signal_number: int, *_: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child_pid, signal_number)

    def handle_interrupt(*_: object) -> None:
        nonlocal interrupt_time
        if interrupt_time is None:
            interrupt_time = time.monotonic()
            send_signal(signal.SIGINT)
            signal.setitimer(signal.ITIMER_REAL, INTERRUPT_GRACE_SECONDS)
        elif time.monotonic() > interrupt_time + INTERRUPT_GRACE_SECONDS:
            send_signal(signal.SIGKILL)

    def kill_unresponsive_child(*_: object) -> None:
        # A child that has handled the interrupt may be saving a sweep.
        if not shared_memory[_IS_INTERRUPTED]:
            send_signal(signal.SIGKILL)

    handlers = {signal.SIGINT: handle_interrupt, signal.SIGTERM: send_signal}
    previous_handlers = {number: signal.getsignal(number) for number in handlers}
    for number, handler in handlers.items():
        if previous_handlers[number] is not signal.SIG_IGN:
            signal.signal(number, handler)  # type: ignore[arg-type]
    signal.signal(signal.SIGALRM, kill_unresponsive_child)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _HANDLED_SIGNALS)
    exit_code = os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, _HANDLED_SIGNALS)
    for number, previous_handler in previous_handlers.items():
        signal.signal(number, previous_handler)
    return -signal.SIGINT if interrupt_time is not None and exit_code < 0 else exit_code


def _report_signal(signal_number: int) -> int:
    """Print why a signal ended the command, and return the exit status."""
    name = signal.strsignal(signal_number)
    match signal_number:
        case signal.SIGALRM:
            message = "The computation did not finish within the time limit. Raise it with --time-limit."
            return exit_status.report_failure(message, exit_status.NO_ANSWER)
        # FLINT and GMP abort when an allocation fails, and the kernel's OOM killer sends SIGKILL.
        case signal.SIGABRT | signal.SIGKILL:
            message = f"The computation ended ({name}), probably out of memory. {exit_status.MEMORY_REMEDY}"
            return exit_status.report_failure(message, exit_status.NO_ANSWER)
        case signal.SIGINT:
            return exit_status.INTERRUPTED
        case signal.SIGTERM | signal.SIGHUP | signal.SIGQUIT:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal_number])
            signal.raise_signal(signal_number)  # so that the caller sees the signal as the cause
            return 128 + signal_number
    return exit_status.report_failure(f"Internal error: {name}.", exit_status.INTERNAL_ERROR)
