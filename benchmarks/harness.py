"""Run galton and its peers in turn, judge their answers, and compare the times.

A benchmark module has `CASES`: a dict from a case's name to a function that builds its data and returns a `Contest`.
"""

import gc
import math
import signal
import statistics
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PAUSE = 0.1  # lets the last contender's idle threads stop spinning
FINALISTS = 2  # the peers that go on after the first timed round


@dataclass(frozen=True)
class Timed:
    """The answer of a contender that runs elsewhere and times itself, such as R."""

    answer: Any
    seconds: float
    megabytes: float | None = None


@dataclass(frozen=True)
class Contest:
    """Every contender returns an answer in the same form, and `error` says how far one is from the truth."""

    galton: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    error: Callable[[Any], float] = lambda _: 0.0
    tolerance: float = 0.0  # a peer with a larger error doesn't count
    error_unit: str = ""
    target: float | None = None  # the least acceptable ratio of the fastest accurate peer's time to galton's
    remark: str = ""


@dataclass
class Entry:
    name: str
    times: list[float] = field(default_factory=list)
    error: float = float("nan")
    megabytes: float | None = None
    failure: str = ""

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def _memory(name: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) / 1000 for line in lines if line.startswith(name))


def _with_peak_memory(call: Callable[[], Any]) -> tuple[Any, float | None]:
    """The rise in resident memory during the call, where Linux can tell."""
    import ctypes

    try:
        ctypes.CDLL("libc.so.6").malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
    except OSError:
        return call(), None
    before = _memory("VmRSS")
    return call(), _memory("VmHWM") - before


def timed(call: Callable[[], Any]) -> Timed:
    gc.collect()
    time.sleep(PAUSE)
    start = time.perf_counter()
    answer = call()
    seconds = time.perf_counter() - start
    if isinstance(answer, Timed):
        return answer
    if seconds > 0.02:
        return Timed(answer, seconds)
    repeats, start = int(0.05 / seconds) + 1, time.perf_counter()
    for _ in range(repeats):
        call()
    return Timed(answer, (time.perf_counter() - start) / repeats)


class _TooSlow(BaseException):
    pass


def _within(seconds: float, call: Callable[[], Any]) -> Timed:
    def stop(*_: object) -> None:
        raise _TooSlow(f"stopped after {seconds:.0f} s, far behind another peer")

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, min(seconds, 3600))
    try:
        return timed(call)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def run(contest: Contest) -> dict[str, Any]:
    """A first round warms each contender up, and drops the peers that are inaccurate or far behind another."""
    calls = {"galton": contest.galton, **contest.peers}
    entries, accurate, quickest = [Entry(name) for name in calls], [], math.inf
    warnings.simplefilter("ignore")
    for entry in entries:
        try:
            first = _within(1.5 * quickest + 4, calls[entry.name])
        except (Exception, _TooSlow) as error:
            if entry.name == "galton":
                raise
            entry.failure = str(error)[:100]
            continue
        entry.times, entry.error, entry.megabytes = [first.seconds], float(contest.error(first.answer)), first.megabytes
        if entry.name != "galton" and entry.error <= contest.tolerance:
            accurate.append(entry)
            quickest = min(quickest, first.seconds)
    racing = [entries[0], *(entry for entry in accurate if entry.seconds < 1.5 * quickest + 0.3)]
    for entry in racing:
        entry.times = []
    for turn in range(7 if quickest < 1 or not accurate else 3 if quickest < 8 else 1):
        for entry in racing:
            entry.times.append(timed(calls[entry.name]).seconds)
        if not turn:
            racing[1:] = sorted(racing[1:], key=lambda entry: entry.seconds)[:FINALISTS]
    best = min(racing[1:], key=lambda entry: entry.seconds, default=None)
    for entry in filter(None, (entries[0], best)):
        if entry.megabytes is None and entry.seconds < 8:
            answer, peak = _with_peak_memory(calls[entry.name])
            entry.megabytes = None if isinstance(answer, Timed) else peak
    return {
        "best": best and best.name,
        "ratio": best and best.seconds / entries[0].seconds,
        "target": contest.target,
        "accurate": entries[0].error <= contest.tolerance,
        "error_unit": contest.error_unit,
        "remark": contest.remark,
        "entries": {
            entry.name: {"failure": entry.failure}
            if entry.failure
            else {"seconds": entry.seconds, "error": entry.error, "megabytes": entry.megabytes}
            for entry in entries
        },
    }
