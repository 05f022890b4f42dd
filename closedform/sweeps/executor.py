"""The process pool of a sweep. Its workers exit when the parent process does."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import Executor

import loky

_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
_POLL_INTERVAL_SECONDS = 0.2
_IDLE_TIMEOUT_SECONDS = 5


def can_start_processes() -> bool:
    """Return False in a daemonic process, such as a worker of `multiprocessing.Pool`."""
    return not multiprocessing.current_process().daemon


def create_process_pool(worker_count: int) -> Executor:
    executor: Executor = loky.ProcessPoolExecutor(
        worker_count, timeout=_IDLE_TIMEOUT_SECONDS, initializer=_exit_with_parent, initargs=(os.getpid(),)
    )
    return executor


def shut_down_executor(executor: Executor, *, has_running_tasks: bool) -> None:
    if isinstance(executor, loky.ProcessPoolExecutor):
        executor.shutdown(kill_workers=has_running_tasks)
    else:
        executor.shutdown(wait=not has_running_tasks)


def _exit_with_parent(parent_pid: int) -> None:
    # Ctrl-C reaches the whole process group. The parent handles it, and then kills the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Unlike the polling thread, the signal also ends a worker inside a library call that holds the GIL.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.name == "posix":
        threading.Thread(target=_poll_parent, args=(parent_pid,), daemon=True).start()


def _poll_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_INTERVAL_SECONDS)
    os._exit(1)
