"""Beyond memory and beyond one machine. `python -m benchmarks.scale` prints the passes and bytes that a fit takes."""

import atexit
import json
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import galton
from benchmarks import truth
from benchmarks.harness import Contest, Timed
from benchmarks.truth import SCALE

FILES, NUMBERS = 20, 20
# The peak comes from the child's own status, since its rusage would inherit this process's.
CHILD = """import sys; from galton.cli import main; main(sys.argv[1:])
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")), file=sys.stderr)"""


def table(rows: int, seed: int = 0) -> pl.DataFrame:
    """22 columns: 20 numbers, a factor of 12 levels, and a binary response."""
    X, group = truth.correlated(rows, NUMBERS, seed), truth.generator(seed + 100).integers(12, size=rows)
    y = truth.draw("binomial", X @ truth.effects(NUMBERS) + 0.05 * group - 0.5, seed + 200)
    labels = pl.Series([f"g{level:02}" for level in range(12)]).gather(group)
    return pl.DataFrame({f"x{at}": X[:, at] for at in range(NUMBERS)} | {"group": labels, "y": y})


def parquet_files(rows: int) -> str:
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    for at in range(FILES):
        table(int(rows * SCALE) // FILES, at).write_parquet(Path(folder.name, f"{at:02}.parquet"))
    return os.path.join(folder.name, "*.parquet")


def command(files: str, memory: str) -> Timed:
    start = time.perf_counter()
    arguments = [sys.executable, "-c", CHILD, "fit", files, "--memory", memory, "--json"]
    child = subprocess.run(arguments, capture_output=True, text=True, check=True)
    coef = np.array(list(json.loads(child.stdout)["coef"].values()))
    return Timed(coef, time.perf_counter() - start, int(child.stderr.split()[-1]) / 1000)


def streaming() -> Contest:
    small, large = parquet_files(2_000_000), parquet_files(20_000_000)
    held, tenth = command(large, "1TB"), command(small, "500MB")
    return Contest(
        partial(command, large, "500MB"),
        {"galton in memory": partial(command, large, "1TB")},
        lambda coef: float(np.abs(coef - held.answer).max()),
        tolerance=1e-6,
        error_unit="from the fit in memory",
        target=1 / 3,
        remark=f"The peak must be under 1,000 MB. With a tenth of the rows it is {tenth.megabytes:,.0f} MB.",
    )


def two_workers() -> object:
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    client = Client(n_workers=2, silence_logs=logging.ERROR, threads_per_worker=1, **local)
    atexit.register(client.shutdown)
    return client


def dask_logistic() -> Contest:
    """The arrays are on the workers before the clock starts. Only galton's time includes standard errors."""
    import dask.array as da
    from dask_glm import algorithms
    from distributed import wait

    client, rows = two_workers(), int(2_000_000 * SCALE)
    X = truth.correlated(rows, 50)
    y = truth.draw("binomial", X @ truth.effects(50) - 0.5)

    def placed(array: np.ndarray) -> da.Array:
        pieces = np.array_split(np.ascontiguousarray(array), 8)
        workers = sorted(client.nthreads())
        held = [client.scatter(piece, workers=[workers[at % 2]], hash=False) for at, piece in enumerate(pieces)]
        lazy = da.concatenate([da.from_delayed(f, p.shape, p.dtype) for f, p in zip(held, pieces, strict=True)])
        wait(lazy := lazy.map_blocks(np.copy).persist())  # scattered arrays are misaligned, which would slow the peer
        return lazy

    plain, with_ones, response = placed(X), placed(np.column_stack([np.ones(rows), X])), placed(y)
    # The caps stop each of the others long after Newton's method has finished.
    unpenalised = {"regularizer": "l2", "lamduh": 0.0}
    solvers = {
        "newton": algorithms.newton,
        "newton, tol=0.01": partial(algorithms.newton, tol=0.01),
        "lbfgs": partial(algorithms.lbfgs, max_iter=30),
        "admm": partial(algorithms.admm, max_iter=5, **unpenalised),
        "gradient_descent": partial(algorithms.gradient_descent, max_iter=30),
        "proximal_grad": partial(algorithms.proximal_grad, max_iter=30, **unpenalised),
    }
    return Contest(
        lambda: np.asarray(galton.fit_arrays(plain, response).coef),
        {f"dask-glm {name}": partial(solve, with_ones, response) for name, solve in solvers.items()},
        truth.standard_errors_off(X, y, "binomial"),
        tolerance=0.1,
        error_unit="standard errors",
        target=3,
    )


def traffic(formula: str, frame: object, **options: object) -> str:
    """Passes over all rows and over samples, bytes to and from disk, and bytes of each part's summaries."""
    from galton.linalg.block import Block
    from galton.sources import disk, local

    counts, reduce, load = Counter(), local.Local.reduce, disk._Record.load

    def counted_reduce(source: local.Local, summarise: object, *merge: object) -> object:
        if isinstance(source.parts[0], list) and isinstance(source.parts[0][0], local._Transformed):
            return reduce(source, summarise, *merge)  # this fills a cache, which the bytes account for
        rows, largest = [], [0]

        def counted(item: object) -> object:
            rows.append(len(item) if isinstance(item, Block) else len(frame))
            largest.append(len(pickle.dumps(summary := summarise(item))))
            return summary

        result = reduce(source, counted, *merge)
        counts.update({"full" if sum(rows) > len(frame) / 2 else "sample": 1, "summaries": max(largest)})
        return result

    def counted_load(record: disk._Record) -> object:
        counts["read"] += sum(record.sizes)
        return load(record)

    def counted_write(file: disk._File, data: memoryview, at: int, write: object = disk._File.write) -> None:
        counts["written"] += len(data)
        write(file, data, at)

    with (
        mock.patch.object(local.Local, "reduce", counted_reduce),
        mock.patch.object(disk._Record, "load", counted_load),
        mock.patch.object(disk._File, "write", counted_write),
    ):
        galton.fit(formula, frame.lazy(), memory="200MB", threads=1, **options)
    per_row = (f"{counts[name] / len(frame):,.0f} B" for name in ("written", "read"))
    return f"{counts['full']} | {counts['sample']} | {' | '.join(per_row)} | {counts['summaries'] / 1000:,.0f} kB"


CASES = {"20M rows streamed from Parquet": streaming, "logistic on Dask": dask_logistic}

if __name__ == "__main__":
    data = table(1_000_000)
    print("| Fit | Full passes | Sample passes | Written per row | Read per row | Summaries per part |")
    for name, formula, options in (
        ("Least squares", "y ~ .", {"family": "gaussian"}),
        ("Logistic", "y ~ .", {}),
        ("Logistic, HC3", "y ~ .", {"cov": "HC3"}),
        ("Logistic with `ns(x0, 4)`", "y ~ . - x0 + ns(x0, 4)", {}),
    ):
        print(f"| {name} | {traffic(formula, data, **options)} |")
