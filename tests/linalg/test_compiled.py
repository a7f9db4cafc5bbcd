"""Numba's cache saves time, and can't fail a fit."""

import errno
import os

import numba
import pytest
from numba.core import caching, config

from galton.linalg.compiled import cached, compiled
from galton.linalg.layout import Layout


def double(x):
    return 2 * x


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return tmp_path


def is_cached():
    function = compiled(double)
    assert function(4) == 8
    return bool(function.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("kept", [0, 60])
def test_a_truncated_file_is_replaced(folder, suffix, kept):
    assert not is_cached()
    [file] = folder.rglob(f"*.{suffix}")
    file.write_bytes(file.read_bytes()[:kept])
    assert [is_cached(), is_cached()] == [False, True]


def test_a_full_disk(monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fail)
    assert [is_cached(), is_cached()] == [False, False]


def test_a_change_to_what_a_loop_holds_compiles_it_again(monkeypatch):
    def holds_layout():
        function = cached(numba.njit(double), Layout)
        assert function(4) == 8
        return bool(function.stats.cache_hits)

    assert [holds_layout(), holds_layout()] == [False, True]
    monkeypatch.setattr(os.path, "getmtime", lambda file: float(file.endswith("layout.py")))
    assert [holds_layout(), holds_layout()] == [False, True]
