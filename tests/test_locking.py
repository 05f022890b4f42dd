import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import flint
import mpmath
import pytest

import closedform as cf
from closedform import limits
from closedform.algebra.precision import use_precision

SNS_POINT = {"p": "1/2", "q": "1/3"}


@pytest.fixture
def frequent_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("frequent_thread_switches")
def test_concurrent_calls_equal_serial_calls_and_restore_the_precisions():
    calls = [("h", SNS_POINT, digits) for digits in (150, 5, 60, None)]
    calls += [("H_L", {**SNS_POINT, "L": length}, 30) for length in (9, 4, 12, 7)]

    def evaluate_call(model, call):
        result = cf.evaluate(model, *call[:2], digits=call[2])
        return result.value, result.error, str(result)

    precisions = flint.ctx.prec, mpmath.mp.prec
    model = cf.load("sns")
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(lambda call: evaluate_call(model, call), calls * 2))
    assert (flint.ctx.prec, mpmath.mp.prec) == precisions
    assert actual[0][1] < 1e-149
    assert actual == [evaluate_call(cf.load("sns"), call) for call in calls] * 2


def test_waiting_for_the_lock_does_not_consume_the_timeout(monkeypatch):
    mock_time = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: mock_time.seconds))

    def get_deadline():
        with cf.allow(seconds=1), limits.apply_timeout():
            return limits.get_resource_limits().deadline

    with ThreadPoolExecutor(1) as pool:
        with use_precision(100):
            future = pool.submit(get_deadline)
            with pytest.raises(TimeoutError):
                future.result(timeout=0.05)
            mock_time.seconds = 100.0
        assert future.result() == 101


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_forked_child_inherits_neither_the_lock_nor_the_precision_of_another_thread():
    default_bits, is_locked = flint.ctx.prec, threading.Event()

    def hold_lock():
        with use_precision(999):
            is_locked.set()
            threading.Event().wait(0.2)

    def check_precision():
        with limits.apply_timeout():
            assert flint.ctx.prec == default_bits

    thread = threading.Thread(target=hold_lock)
    thread.start()
    is_locked.wait()
    child = multiprocessing.get_context("fork").Process(target=check_precision, daemon=True)
    child.start()
    child.join(20)
    thread.join()
    assert child.exitcode == 0
