"""Numba's cache saves time, and can't fail a fit."""

import errno

import pytest
from numba.core import caching, config

from galton.linalg.compiled import compiled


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
