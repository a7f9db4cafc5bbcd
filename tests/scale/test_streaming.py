import errno
import gc
import os
import stat
import sys
import tempfile
import tracemalloc

import numpy as np
import polars as pl
import pytest

import galton
from galton import plan
from galton.data import loading, placing
from galton.sources import disk
from galton.sources.budget import budget, container_limits

SMALL = "100kB"


@pytest.fixture
def cache_files(monkeypatch):
    """Every file that a cache opens."""
    opened, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **how: opened.append(make(**how)) or opened[-1])
    return opened


def test_every_model_is_the_same_streamed(model, frame, folder, same, cache_files):
    formula, options = model
    same(galton.fit(formula, folder / "*.parquet", memory=SMALL, **options), galton.fit(formula, frame, **options))
    assert cache_files


@pytest.mark.parametrize("kind", ["csv", "lazy", "pandas", "polars"])
def test_every_input_streams(kind, frame, folder, same, cache_files):
    lazy = pl.concat(map(pl.scan_parquet, sorted(folder.glob("*.parquet"))), how="vertical_relaxed")
    data = {"csv": folder / "*.csv", "lazy": lazy, "pandas": frame, "polars": lazy.collect()}[kind]
    found, expected = (galton.fit("won ~ ns(z, 3) + group", d, memory=m) for d, m in ((data, SMALL), (frame, None)))
    same(found, expected)
    assert cache_files
    np.testing.assert_allclose(found.residuals(), expected.residuals(), atol=1e-7)
    np.testing.assert_allclose(found.margins()["se"], expected.margins()["se"], rtol=1e-6)
    np.testing.assert_allclose(found.predict(data, memory=SMALL), expected.predict(frame), rtol=1e-7)


def test_effects_stream(frame, folder, same_effects, monkeypatch):
    same_effects(folder / "*.parquet", frame, monkeypatch, memory=SMALL)


def test_scores_stream(frame, folder, monkeypatch):
    fit = galton.fit("won ~ x + group", frame)
    expected = fit.evaluate(frame)
    monkeypatch.setattr(placing, "budget", lambda _: 1000)
    assert str(fit.evaluate(folder / "*.csv")) == str(expected)


def test_threads_change_no_digit(folder):
    one, three = (galton.fit("won ~ x + group", folder / "*.parquet", memory=SMALL, threads=n) for n in (1, 3))
    assert dict(one.coef) == dict(three.coef)


def test_separation_is_explained_alike(frame, folder):
    with pytest.raises(galton.SeparationError, match=r"group = a \(100 rows, rare always 0\)"):
        galton.fit("rare ~ x + group", folder / "*.csv", memory=SMALL)


def test_types_are_decided_by_the_whole_file_in_one_parse(tmp_path, same, monkeypatch):
    from galton.tables.text.delimited import Delimited

    random = np.random.default_rng(1)
    rows = (f"{at % 28 + 1}/03/2024;{at % 7},5 %;{'abc'[at % 3]};{random.integers(99)},25\n" for at in range(9000))
    (path := tmp_path / "sales.csv").write_text("day;share;shop;y\n" + "".join(rows))
    expected, parses, pieces = galton.fit(None, path), [], Delimited.pieces
    monkeypatch.setattr(Delimited, "pieces", lambda *arguments: parses.append(1) or pieces(*arguments))
    found = galton.fit(None, path, memory=SMALL)
    same(found, expected)
    assert sorted(found.model.provenance.reading_notes) == sorted(expected.model.provenance.reading_notes)
    assert len(parses) == 1


def test_a_column_that_turns_to_text_is_read_as_in_memory(tmp_path, same):
    rows = (f"{at % 2 if at < 30_000 else 'ab'[at % 2]},{at % 11}\n" for at in range(70_000))
    (path := tmp_path / "late.csv").write_text("code,y\n" + "".join(rows))
    same(galton.fit("y ~ code", path, memory="1MB"), galton.fit("y ~ code", path))


def test_a_mistake_names_its_line_and_leaves_no_cache(frame, tmp_path, cache_files):
    frame.assign(count=np.where(frame.index == 4000, -1, frame["count"])).to_csv(tmp_path / "bad.csv", index=False)
    with pytest.raises(galton.DataError, match=r"line 4002 of bad\.csv"):
        galton.fit("count ~ x", tmp_path / "bad.csv", family="poisson", memory=SMALL)
    assert cache_files and all(file.closed for file in cache_files)


@pytest.mark.skipif(os.name != "posix", reason="needs unlinked files")
def test_the_cache_is_private_nameless_and_goes_with_the_fit(folder, cache_files):
    fit = galton.fit("level ~ x", folder / "*.parquet", memory=SMALL)
    status = os.fstat(cache_files[0].fileno())
    assert (stat.S_IMODE(status.st_mode), status.st_nlink) == (0o600, 0)
    del fit
    gc.collect()
    assert all(file.closed for file in cache_files)


def test_ctrl_c_removes_the_cache(folder, cache_files, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(loading, "table_training", interrupt)
    with pytest.raises(KeyboardInterrupt):
        galton.fit("level ~ x", folder / "*.parquet", memory=SMALL)
    assert cache_files and all(file.closed for file in cache_files)


def test_a_full_disk(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(disk._File, "write", full)
    with pytest.raises(galton.DataError, match=r"No space left on device.*TMPDIR"):
        galton.fit("level ~ x", folder / "*.parquet", memory=SMALL)


def test_a_file_that_changes(frame, tmp_path, monkeypatch):
    frame.to_csv(path := tmp_path / "growing.csv", index=False)
    store = disk.Disk.store

    def append_then_store(self, items):
        path.write_text(path.read_text() + "\n")
        return store(self, items)

    monkeypatch.setattr(disk.Disk, "store", append_then_store)
    with pytest.raises(galton.DataError, match=r"growing\.csv changed"):
        galton.fit("level ~ x", path, memory=SMALL)


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::RuntimeWarning")
def test_a_forked_child_leaves_the_cache_alone():
    cache = disk.Disk()
    first = cache.store([np.arange(5), np.empty(0)])
    wait, go = os.pipe()
    if not (child := os.fork()):
        try:
            os.read(wait, 1)
            cache.store([np.zeros(500)])
            cache.close()
        finally:
            os._exit(0)
    second = cache.store([np.ones(3)])
    os.write(go, b"x")
    os.waitpid(child, 0)
    assert [item.tolist() for item in (*first, *second)] == [[0, 1, 2, 3, 4], [], [1, 1, 1]]


def test_the_design_counts_against_the_budget(frame, cache_files):
    galton.fit("level ~ x + u", frame, memory="1MB")
    assert not cache_files
    galton.fit("level ~ bs(x, 8) * bs(u, 8)", frame, memory="1MB")
    assert cache_files


def test_arrays_in_use_stay_within_the_budget(tmp_path):
    random = np.random.default_rng(2)
    pl.DataFrame(random.normal(size=(400_000, 8))).write_parquet(path := tmp_path / "tall.parquet")
    galton.fit(None, pl.scan_parquet(path).head(1000), memory=1000)  # imports are not the fit's memory
    tracemalloc.start()
    try:
        galton.fit(None, path, memory="8MB", threads=2)
        assert tracemalloc.get_traced_memory()[1] < 8e6
    finally:
        tracemalloc.stop()


def test_a_model_too_wide_for_the_budget_is_refused_first(monkeypatch, frame):
    monkeypatch.setattr(plan, "CURVATURE_COPIES", 10**6)
    with pytest.raises(galton.DataError, match=r"With 31 coefficients.*over the budget"):
        galton.fit("level ~ x + C(firm)", frame, memory=SMALL)


def test_the_command_line_streams(cli, folder, frame, tmp_path):
    saved, out = tmp_path / "model.json", tmp_path / "out.csv"
    assert cli("fit", folder / "*.csv", "won ~ x + group", "--memory", SMALL, "--save", saved).status == 0
    assert cli("predict", saved, folder / "*.csv", "--memory", SMALL, "-o", out).status == 0
    np.testing.assert_allclose(pl.read_csv(out)["prediction"], galton.fit("won ~ x + group", frame).predict(frame))


@pytest.mark.parametrize(
    ("given", "size"),
    [("500MB", 5 * 10**8), ("2GiB", 2**31), ("1.5 gb", 15 * 10**8), ("64k", 64_000), ("99", 99), (1e9, 10**9)],
)
def test_sizes(given, size):
    assert budget(given) == size


@pytest.mark.parametrize("given", ["lots", "", "-1GB", "0", 0, True, float("nan"), float("inf"), [1], "1PB2"])
def test_bad_sizes(given):
    with pytest.raises(galton.OptionError, match="memory must be a size"):
        galton.fit_arrays([1, 2, 3], [2, 3, 5], memory=given)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/app", {"pod/app/memory.max": "max", "pod/memory.max": "4096"}),
        ("3:cpu:/x\n2:memory:/not/mounted", {"memory/memory.limit_in_bytes": "4096"}),
    ],
)
def test_container_limits(groups, files, tmp_path):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(container_limits(tmp_path)) == [4096]


def test_predicting_a_libsvm_file(cli, tmp_path):
    (path := tmp_path / "rows.svm").write_text("1.5 1:1\n2 1:2 2:1\n4 2:3\n3.5 1:1 2:1\n7 1:3 2:2\n")
    assert cli("fit", path, "--save", tmp_path / "model.json").status == 0
    assert cli("predict", tmp_path / "model.json", path, "-o", tmp_path / "out.csv").status == 0
    X, out = np.array([[1, 1, 0], [1, 2, 1], [1, 0, 3], [1, 1, 1], [1, 3, 2]]), pl.read_csv(tmp_path / "out.csv")
    np.testing.assert_allclose(out["prediction"], X @ np.linalg.lstsq(X, out["y"].to_numpy())[0])
