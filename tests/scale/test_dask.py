import json
import os
import pickle
import signal
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, futures_of
from scipy import sparse

import galton
from galton.sources import cluster


@pytest.fixture(scope="module")
def client():
    how = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **how) as workers,
        Client(workers, set_as_default=False) as own,
    ):
        yield own


@pytest.fixture
def on_workers(client):
    with client.as_current():
        yield client


def partitioned(*pieces):
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_delayed([dask.delayed(piece) for piece in pieces], meta=pieces[0][:0], verify_meta=False)


def test_every_model_is_the_same_on_workers(model, frame, pieces, same, on_workers):
    formula, options = model
    # Cross-validation makes hundreds of passes. Its functions are pickled just the same without the workers.
    with dask.config.set(scheduler="synchronous" if "folds" in options else on_workers):
        same(galton.fit(formula, partitioned(*pieces), **options), galton.fit(formula, frame, **options))


def test_without_a_client(frame, same):
    data = dd.from_pandas(frame, npartitions=11)  # more than one level of merges
    found, expected = (galton.fit("won ~ ns(z, 3) + group", rows) for rows in (data, frame))
    same(found, expected)
    np.testing.assert_allclose(found.residuals(), expected.residuals(), atol=1e-7)
    np.testing.assert_allclose(found.margins()["se"], expected.margins()["se"], rtol=1e-6)
    np.testing.assert_allclose(found.predict(data.rename(columns=str.upper)), expected.predict(frame), rtol=1e-7)


def test_effects(frame, same_effects, monkeypatch):
    same_effects(dd.from_pandas(frame, npartitions=2), frame, monkeypatch)


def test_scores_and_gradient_solvers(frame, pieces, on_workers):
    fit = galton.fit("won ~ x + group", frame)
    assert str(fit.evaluate(partitioned(*pieces))) == str(fit.evaluate(frame))
    descended = galton.fit("won ~ x + group", partitioned(*pieces), solver=galton.SGD(epochs=5))
    assert descended.deviance == pytest.approx(fit.deviance, rel=1e-2)


def test_a_cached_part_is_aligned_after_it_travels():
    buffers = []
    head = pickle.dumps(cluster._Kept([np.arange(9.0)]), 5, buffer_callback=buffers.append)
    [array] = pickle.loads(head, buffers=[memoryview(b"x" + bytes(buffer))[1:] for buffer in buffers])
    assert array.flags.aligned and array.tolist() == list(range(9))


def test_only_summaries_travel(frame, on_workers, monkeypatch):
    data, sizes, compute = dd.from_pandas(frame, npartitions=4), [], cluster.Cluster._compute

    def measured(self, task):
        sizes.append(len(pickle.dumps(result := compute(self, task))))
        return result

    monkeypatch.setattr(cluster.Cluster, "_compute", measured)
    fit = galton.fit("won ~ x + u + group", data, cov="HC1")
    assert max(sizes) < 8 * len(frame) / 10
    assert len(pickle.dumps(fit._result.trained("").training.likelihood.source)) < 100


def test_errors_come_back_as_themselves(frame, pieces, on_workers):
    with pytest.raises(galton.SeparationError, match=r"group = a \(100 rows"):
        galton.fit("rare ~ x + group", partitioned(*pieces))
    with pytest.raises(galton.DataError, match="row 3 of partition 2"):
        galton.fit("level ~ x", partitioned(frame[:9], frame[9:].assign(x=lambda d: d.x.mask(d.index == 11, np.inf))))
    with pytest.raises(galton.FormulaError, match="nope"):
        galton.fit("level ~ nope", partitioned(*pieces))


@pytest.mark.parametrize(
    ("term", "first", "second"),
    [
        ("v", [1, 2, 4, 4], [0.5, 2.5, np.nan, 1.0]),
        ("v", ["a", "b", "a", "b"], [np.nan] * 4),
        ("v", [None] * 4, [1.0, 2.0, 4.0, 4.0]),
        ("C(v)", [1, 2, 1, 2], [2.0, 3.0, np.nan, 3.0]),
        ("C(v)", [np.nan] * 4, [2, 3, 2, 3]),
        ("v", pd.Categorical(list("zyzy"), list("zy")), pd.Categorical(list("ayay"), list("ay"))),
    ],
)
def test_partitions_of_different_types(term, first, second, same):
    parts = [pd.DataFrame({"v": v, "y": y}) for v, y in ((first, [1.5, 2, 4, 8]), (second, [3.5, 1, 4, 1]))]
    if isinstance(first, pd.Categorical):
        values = pd.api.types.union_categoricals([first, second])
    else:
        values = [*first, *second]
    whole = {"v": values, "y": pd.concat(parts)["y"]}
    same(galton.fit(f"y ~ {term}", partitioned(*parts)), galton.fit(f"y ~ {term}", whole))


@pytest.mark.parametrize(
    ("second", "message"),
    [(["a", "b"], "'a' at row 1 of partition 2"), (pd.to_datetime(["2024", "2025"]), "dates in one")],
)
def test_partitions_that_cannot_agree(second, message):
    parts = [pd.DataFrame({"v": v, "y": np.arange(len(v)) ** 2.0}) for v in ([1, 2, 4, 5], second)]
    with pytest.raises(galton.DataError, match=message):
        galton.fit("y ~ v", partitioned(*parts))


def test_arrays(frame, same, on_workers):
    X, y, u, firm = (frame[names].to_numpy() for names in (["x", "z"], "count", "u", "firm"))
    lazy = da.from_array(X, chunks=((0, 1000, 3800), 1))
    options = {"family": "poisson", "names": ["a", "b"], "offset": np.log(u)}
    found = galton.fit_arrays(lazy, da.from_array(y, 700), weights=da.from_array(u), cluster=firm, **options)
    expected = galton.fit_arrays(X, y, weights=u, cluster=firm, **options)
    same(found, expected)
    np.testing.assert_allclose(found.predict(lazy, offset=u), expected.predict(X, offset=u))
    np.testing.assert_allclose(found.residuals(), expected.residuals(), atol=1e-7)
    np.testing.assert_allclose(found.margins()["se"], expected.margins()["se"], rtol=1e-6)


def test_other_kinds_of_array(frame, same):
    X, counts = frame[["x", "u"]], frame[["count", "firm"]].to_numpy()
    colour = frame["colour"].astype(pd.CategoricalDtype(["red", "blue", "green"]))
    same(galton.fit_arrays(dd.from_pandas(X, 3), dd.from_pandas(colour, 2)), galton.fit_arrays(X, colour))
    lazy = da.from_array(X.to_numpy(), chunks=(2000, 2))
    same(galton.fit_arrays(lazy, da.from_array(counts)), galton.fit_arrays(X.to_numpy(), counts))
    coded = lazy.map_blocks(sparse.csr_array, meta=sparse.csr_array((0, 0)))
    same(
        galton.fit_arrays(coded, frame["won"], intercept=False),
        galton.fit_arrays(X.to_numpy(), frame["won"], intercept=False),
    )
    kept = lazy[:, 0] > 0  # so that the sizes of the chunks are unknown
    same(
        galton.fit_arrays(lazy[kept][:, 1], lazy[kept][:, 0]), galton.fit_arrays(X.u[X.x > 0].to_numpy(), X.x[X.x > 0])
    )


def test_bad_arrays():
    X = da.from_array(np.array([[1.0], [2.0], [np.inf], [3.0]]), chunks=2)
    with pytest.raises(galton.DataError, match="x1 is infinite in row 3"):
        galton.fit_arrays(X, [1.5, 2, 3, 5])
    with pytest.raises(galton.DataError, match="one value for each of the 4 rows"):
        galton.fit_arrays(X, da.ones(5))


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_scheduler_on_the_command_line(suffix, cli, client, folder, frame):
    address = client.scheduler.address
    outcome = cli("fit", folder / f"*.{suffix}", "won ~ x + group", "--scheduler", address, "--json")
    assert json.loads(outcome.out)["coef"] == pytest.approx(dict(galton.fit("won ~ x + group", frame).coef))


def test_a_scheduler_that_cannot_be_used(folder, frame, monkeypatch):
    with pytest.raises(galton.OptionError, match="in files and Dask collections"):
        galton.fit("won ~ x", frame, scheduler="tcp://127.0.0.1:8786")
    with pytest.raises(galton.OptionError, match="Can't reach a Dask scheduler"):
        galton.fit("won ~ x", folder / "1.csv", scheduler="nonsense://127.0.0.1")
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(galton.OptionError, match=r'pip install "\.\[dask\]"'):
        galton.fit("won ~ x", folder / "1.csv", scheduler="tcp://127.0.0.1:8786")


def test_a_closed_client(client, frame):
    with Client(client.scheduler.address, set_as_default=False) as brief, dask.config.set(scheduler=brief):
        fit = galton.fit("won ~ x", dd.from_pandas(frame, 2))
    assert len(fit.predict(frame)) == len(frame)
    with pytest.raises(galton.DataError, match="client is now closed"):
        fit.residuals()


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_worker_changes_nothing(frame, on_workers, monkeypatch):
    """Last, since the cluster may be left a worker short."""
    data = dd.from_pandas(frame, npartitions=6)
    expected, passes, reduce = galton.fit("won ~ x + group", data), [], cluster.Cluster.reduce

    def kill_then_reduce(self, *arguments):
        passes.append(1)
        if len(passes) == 5:
            [holder, *_] = on_workers.who_has(futures_of(list(self.parts)))[self.parts[0].key]
            os.kill(on_workers.run(os.getpid)[holder], signal.SIGKILL)
        return reduce(self, *arguments)

    monkeypatch.setattr(cluster.Cluster, "reduce", kill_then_reduce)
    found = galton.fit("won ~ x + group", data)
    assert len(passes) > 5
    assert (dict(found.coef), dict(found.se)) == (dict(expected.coef), dict(expected.se))


def test_columns_of_a_merge_on_workers(frame, same, on_workers):
    keyed = frame.assign(key=np.arange(len(frame)))
    merged = dd.from_pandas(keyed[["key", "x", "colour"]], 3).merge(dd.from_pandas(keyed[["key", "u"]], 2), on="key")
    for columns in (["x"], ["x", "colour"]):
        same(galton.fit_arrays(merged[columns], merged.u), galton.fit_arrays(keyed[columns], keyed.u))


@pytest.mark.parametrize("name", ["frequency", "survey_weights", "survey_strata"])
def test_arrays_take_each_kind_of_weight(name, on_workers):
    random = np.random.default_rng(0)
    X, y, given = random.normal(size=(300, 2)), random.normal(size=300), random.integers(0, 4, 300)
    found = galton.fit_arrays(da.from_array(X, (100, 2)), y, **{name: da.from_array(given, 70)})
    np.testing.assert_allclose(found.p_value, galton.fit_arrays(X, y, **{name: given}).p_value)
