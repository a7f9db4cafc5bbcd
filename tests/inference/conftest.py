from pathlib import Path

import polars as pl
import pytest


@pytest.fixture(scope="session")
def data():
    """Simulated by answers.R. Rows 3 and 40 lack z."""
    return pl.read_csv(Path(__file__).with_name("data.csv"), null_values="NA")
