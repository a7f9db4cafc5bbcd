"""python -m benchmarks.threads [PATTERN]. Times of galton and glum, with the process held to 1, 2, 4 and more cores.

It needs Linux, which lets a process choose its cores.
"""

import os
import re
import statistics
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import galton
from benchmarks import core, peers, truth
from benchmarks.harness import timed

Calls = dict[str, Callable[[], object]]
SECONDS = 1.5  # after which a contender gets no more rounds


def dense(family: str, rows: int, columns: int) -> Calls:
    X = truth.correlated(rows, columns, rho=0.3)
    y = truth.draw(family, X @ truth.effects(columns) - 0.5)
    return {"galton": lambda: core.with_errors(galton.fit_arrays(X, y))} | peers.glum(family, X, y)


def with_factors(rows: int, sizes: tuple[int, ...]) -> Calls:
    frame, factors, numbers = core.policies(rows, sizes)
    formula = "claims ~ " + " + ".join(factors + numbers)
    others = peers.on_frame("poisson", frame, factors, numbers, frame["claims"].to_numpy(), frame["years"].to_numpy())
    ours = partial(galton.fit, formula, frame, family="poisson", offset="log(years)")
    return {"galton": lambda: core.with_errors(ours()), "glum": others["glum"]}


CASES = {
    "logistic 1M x 50": partial(dense, "binomial", 1_000_000, 50),
    "logistic 4M x 50": partial(dense, "binomial", 4_000_000, 50),
    "logistic 60k x 1,000": partial(dense, "binomial", 60_000, 1000),
    "least squares 2M x 50": partial(dense, "gaussian", 2_000_000, 50),
    "poisson 1M, 424 levels": partial(with_factors, 1_000_000, (200, 100, 50, 36, 20, 12, 4, 2)),
}


def hold_to(cores: list[int]) -> None:
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread), cores)


def median_seconds(call: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < 5 and sum(times) < SECONDS:
        times.append(timed(call).seconds)
    return statistics.median(times)


def main(pattern: str = "") -> None:
    cores = sorted(os.sched_getaffinity(0))
    counts = 2 ** np.arange(len(cores).bit_length())
    print("| Work | Fitted by |", " | ".join(map(str, counts)), "| Speed-up |")
    for case in filter(re.compile(pattern).search, CASES):
        for name, call in CASES[case]().items():
            call()
            times = []
            for count in counts.tolist():
                hold_to(cores[:count])
                with threadpool_limits(count):
                    times.append(median_seconds(call))
            cells = " | ".join(f"{1000 * seconds:,.0f}" for seconds in times)
            print(f"| {case} | {name} | {cells} | {times[0] / times[-1]:.1f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
