import signal
import subprocess
import sys
import threading
import weakref
from operator import add

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from galton.linalg.blas import single_threaded_blas
from galton.linalg.threads import reduce_on_threads
from galton.sources.local import in_memory

PATIENCE = 20  # seconds, spent only if a test is failing


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize("threads", [1, 2, 3, 40])
@pytest.mark.parametrize("count", [1, 2, 300])
def test_results_are_merged_one_by_one_from_the_left(threads, count):
    merged = reduce_on_threads(str, lambda left, right: f"({left} {right})", range(count), threads)
    assert merged == "(" * (count - 1) + "0" + "".join(f" {item})" for item in range(1, count))


def test_results_that_finish_backwards_keep_their_order():
    finished = [threading.Event() for _ in range(5)]
    finished[4].set()

    def after_the_next(item):
        assert finished[item + 1].wait(PATIENCE)
        finished[item].set()
        return [item]

    assert reduce_on_threads(after_the_next, add, range(4), 4) == [0, 1, 2, 3]


def test_few_results_wait_behind_a_slow_part():
    started, enough, too_many = [], threading.Event(), threading.Event()

    def summarise(item):
        started.append(item)
        if item >= 4:
            (too_many if item > 6 else enough).set()
        if item == 0:
            assert enough.wait(PATIENCE)
            assert not too_many.wait(0.05)
        return item

    assert reduce_on_threads(summarise, add, range(100), 3) == 4950
    assert sorted(started) == list(range(100))


def test_the_error_is_the_first_in_the_data_and_nothing_runs_on():
    later_failed, running, started = threading.Event(), set(), []

    def summarise(item):
        started.append(item)
        running.add(item)
        try:
            if item == 1:
                assert later_failed.wait(PATIENCE)
            if item == 3:
                later_failed.set()
            if item in (1, 3):
                raise ValueError(item)
        finally:
            running.remove(item)
        return item

    with pytest.raises(ValueError, match="1"):
        reduce_on_threads(summarise, add, range(1000), 3)
    assert not running
    assert len(started) < 20


@pytest.mark.parametrize("threads", [1, 3])
def test_an_error_in_a_merge_is_raised(threads):
    with pytest.raises(TypeError):
        reduce_on_threads(lambda item: None if item == 7 else item, add, range(50), threads)


@pytest.mark.parametrize("also_fails", [False, True])
def test_ctrl_c_stops_a_pass_and_is_not_hidden_by_an_error(also_fails):
    helping, interrupted, started, held = threading.Event(), threading.Event(), [], []

    def summarise(item):
        started.append(item)
        if threading.current_thread() is not threading.main_thread():
            held.append(item)
            helping.set()
            assert interrupted.wait(PATIENCE)
            if also_fails:
                raise ValueError(item)
        elif helping.wait(PATIENCE) and item > held[0]:
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        return item

    with pytest.raises(KeyboardInterrupt):
        reduce_on_threads(summarise, add, range(1000), 2)
    assert len(started) < 20
    assert reduce_on_threads(abs, add, range(10), 2) == 45


@pytest.mark.parametrize("threads", [2, 3])
def test_a_pass_inside_a_pass(threads):
    inner = in_memory(range(20), threads)
    totals = in_memory(range(12), threads).gather(lambda outer: inner.reduce(lambda item: item * outer))
    assert totals == [190 * outer for outer in range(12)]


def test_blas_has_one_thread_in_every_part_and_is_restored_after_an_error():
    together = threading.Barrier(5, timeout=PATIENCE)

    def limits(_):
        together.wait()
        return blas_threads()

    with single_threaded_blas():  # which loads SciPy's
        pass
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        assert set(reduce_on_threads(limits, add, range(5), 5)) <= {1}
        assert blas_threads() == before
        with pytest.raises(ZeroDivisionError):
            reduce_on_threads(lambda item: 1 / item, add, range(5), 5)
        assert blas_threads() == before


OUTLIVING = """
import sys, threading, galton

def fit(after=threading.main_thread().join):
    after()
    print(round(galton.fit("y ~ x + g", sys.argv[1], threads=2).coef["x"], 6))

if sys.argv[2] == "second":
    fit(int)
threading.Thread(target=fit).start()
"""


@pytest.mark.skipif((3, 12) <= sys.version_info < (3, 12, 3), reason="Python itself starts no thread then")
@pytest.mark.parametrize("turn", ["first", "second"])
def test_a_fit_after_the_main_thread_has_ended(tmp_path, turn):
    (path := tmp_path / "rows.csv").write_text("x,g,y\n" + "1,a,3.5\n2,a,6.5\n1,b,4.5\n2,b,7.5\n" * 100_000)
    done = subprocess.run([sys.executable, "-c", OUTLIVING, path, turn], capture_output=True, text=True, timeout=120)
    assert done.stdout == "3.0\n" * (1 + (turn == "second")), done.stderr


def test_a_pass_within_a_pass_keeps_no_result_while_the_pool_is_busy():
    started, checked = threading.Event(), threading.Event()

    def outer(_):
        if threading.current_thread() is not threading.main_thread():
            started.set()
            return [checked.wait(10)]
        started.wait(10)
        result = weakref.ref(reduce_on_threads(np.ones, np.add, [3, 3], 2))
        freed = result() is None
        checked.set()
        return [freed]

    assert reduce_on_threads(outer, list.__add__, [0, 1], 2) == [True, True]
