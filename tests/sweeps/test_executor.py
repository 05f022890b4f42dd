"""Worker processes of a sweep: abrupt termination, daemonic callers and the exit of the parent."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import closedform as cf
from closedform.sweeps import api, tasks

GRID = {"p": [0, 1, 0, 0.5]}


@pytest.mark.slow
def test_killed_worker_gives_an_error_and_a_resumable_file(monkeypatch, tmp_path):
    path, test_pid, create_task = tmp_path / "out.npz", os.getpid(), tasks.create_point_task

    def create_fatal_task(*arguments):
        task = create_task(*arguments)
        return lambda: task() if os.getpid() == test_pid else os.kill(os.getpid(), signal.SIGKILL)

    with monkeypatch.context() as patch:
        patch.setattr(api, "_MAX_SERIAL_SECONDS", 0)
        patch.setattr(tasks, "create_point_task", create_fatal_task)
        with pytest.raises(cf.TooLarge, match="worker process"):
            cf.sweep("even", "h", GRID, output=path)
    assert not cf.load_sweep(path).is_complete
    assert cf.sweep("even", "h", GRID, output=path)["h"].tolist() == pytest.approx([0, 0, 0, 2 / 3])


def run_sweep():
    api._MAX_SERIAL_SECONDS = 0
    return cf.sweep("even", "h", GRID)["h"].tolist()


@pytest.mark.slow
def test_sweep_runs_in_a_multiprocessing_pool():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(run_sweep) == pytest.approx([0, 0, 0, 2 / 3])


PARENT_SCRIPT = """
import os
from closedform.sweeps.executor import create_process_pool

def hold_gil():
    print(os.getpid(), flush=True)
    sum(range(10**10))

create_process_pool(1).submit(hold_gil).result()
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_busy_worker_exits_with_its_parent(signal_name):
    command = [sys.executable, "-c", PARENT_SCRIPT]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as parent:
        worker_pid = int(parent.stdout.readline())
        parent.send_signal(signal.Signals[signal_name])
    deadline = time.monotonic() + 10
    while is_running(worker_pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    if has_survived := is_running(worker_pid):
        os.kill(worker_pid, signal.SIGKILL)
    assert not has_survived
