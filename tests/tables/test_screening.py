"""The quick look for a total among very many rows."""

import numpy as np
import polars as pl
import pytest

from galton.tables.summaries.screening import Watch

GROWING = np.repeat(np.arange(1.0, 1001), 100)


def sees(values):
    return Watch().sees_summary([pl.Series("x", values)])


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("row", [1500, 9000, 70_000, len(GROWING)])
def test_a_sum_of_the_rows_above_shows_anywhere_in_a_growing_column(row, sign):
    assert sees(sign * np.insert(GROWING, row, GROWING[:row].sum()))


def test_a_sum_of_all_the_others_shows():
    assert sees(np.insert(GROWING, 2000, GROWING.sum()))


def test_growth_alone_is_no_sign():
    assert not sees(GROWING)


def test_a_sum_of_any_run_just_above_shows():
    assert sees(np.insert(GROWING, 70_000, GROWING[3000:70_000].sum()))
