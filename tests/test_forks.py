import multiprocessing
import sys

import numpy as np
import polars as pl
import pytest

import galton

PIECES = pl.concat([pl.DataFrame({"x": np.arange(60_000.0), "y": np.arange(60_000.0) * 2})] * 3, rechunk=False)


def slope(lazy):
    return galton.fit("y ~ x", PIECES.lazy() if lazy else PIECES).coef["x"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_frame_in_pieces_never_hangs_a_forked_worker():
    assert slope(lazy=True) == pytest.approx(2)  # which starts polars' threads
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(slope, [False]).get(60) == pytest.approx(2)
        with pytest.raises(galton.DataError, match="Collect it before the fork"):
            pool.apply_async(slope, [True]).get(60)
