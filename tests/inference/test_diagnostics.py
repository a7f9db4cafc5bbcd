"""Results that need the training rows are right or refused, whatever happened to the data after the fit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton

USES = {
    "residuals": lambda fit: fit.residuals("standardized"),
    "influence": lambda fit: fit.influence().to_numpy(),
    "margins": lambda fit: fit.margins().drop("term").to_numpy(),
    "anova": lambda fit: fit.anova().drop("term").to_numpy(),
}


def assert_same_or_refused(fit, change):
    before = {name: use(fit) for name, use in USES.items()}
    change()
    for name, use in USES.items():
        try:
            assert_allclose(use(fit), before[name], rtol=1e-9, err_msg=name)
        except galton.DataError as error:
            assert "has changed" in str(error)


@pytest.mark.parametrize("n_rows", [50, 110_000])
@pytest.mark.parametrize("kind", ["logistic", "large mean", "timestamps"])
def test_one_cell_of_an_array_changes(n_rows, kind):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(n_rows, 2))
    y = X.sum(axis=1) + rng.normal(size=n_rows)
    y = y + 1e6 if kind == "large mean" else y > 0
    X[:, 0] += 1e6 * (kind == "timestamps")
    assert_same_or_refused(galton.fit_arrays(X, y), lambda: X.__setitem__((7, 0), X[7, 0] + 1))


@pytest.mark.parametrize("kind", [dict, lambda columns: pd.DataFrame(columns, copy=False)])
@pytest.mark.parametrize("column", ["y", "x", "w", "t"])
@pytest.mark.parametrize("value", [2.0, np.nan])
def test_a_column_of_a_frame_changes(kind, column, value):
    rng = np.random.default_rng(4)
    columns = {name: rng.uniform(1, 3, 60) for name in "yxwt"}
    fit = galton.fit("y ~ log(x)", kind(columns), family="gamma", link="log", weights="w", offset="t")
    assert_same_or_refused(fit, lambda: columns[column].__setitem__(5, value))


@pytest.mark.parametrize("n_rows", [30, 40_000])
@pytest.mark.parametrize(
    "case", ["exact", "large mean", "tiny", "large counts", "negative_binomial", "gamma", "firth", "sgd", "multinomial"]
)
def test_unchanged_arrays_raise_no_alarm(n_rows, case):
    rng = np.random.default_rng(5)
    x, noise = rng.normal(size=(2, n_rows))
    y, options = {
        "exact": (0.1 + 0.3 * x, {}),
        "large mean": (1e9 + x + noise, {}),
        "tiny": (1e-20 * (x + noise), {}),
        "large counts": (rng.poisson(np.exp(18 + x)), {"family": "poisson"}),
        "negative_binomial": (rng.poisson(np.exp(1 + x + noise)), {"family": "negative_binomial"}),
        "gamma": (np.exp(x + 1e-4 * noise), {"family": "gamma", "link": "log"}),
        "firth": (x > noise, {"firth": True}),
        "sgd": (x + noise, {"solver": galton.GradientDescent(epochs=2)}),
        "multinomial": (rng.integers(3, size=n_rows), {"family": "multinomial"}),
    }[case]
    fit = galton.fit_arrays(x, y, **options)
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance, rel=1e-5, abs=1e-20)


def test_rows_left_out_keep_their_places_across_blocks():
    rng = np.random.default_rng(6)
    x, y, weights = rng.normal(size=140_000), rng.normal(size=140_000), np.ones(140_000)
    x[::1_000], weights[70_001] = np.nan, 0
    for fit in (
        galton.fit("y ~ x", {"x": x, "y": y, "w": weights}, weights="w"),
        galton.fit_arrays(x, y, weights=weights),
    ):
        assert_allclose(fit.residuals("response"), np.where(weights, y - fit.coef[0] - fit.coef[1] * x, np.nan))


def test_a_row_of_leverage_one_has_no_standardized_residual(data):
    fit = galton.fit("y ~ x + lone", data.with_columns(lone=pl.int_range(pl.len()) == 0))
    assert fit.influence().row(0) == pytest.approx((1, np.nan), nan_ok=True)
    assert np.flatnonzero(np.isnan(fit.residuals("standardised"))).tolist() == [0]


def test_variance_inflation_of_a_saved_model(data, tmp_path):
    for cov in ("classical", "HC1"):
        galton.fit("y ~ x + twice + years", data, cov=cov).save(tmp_path / cov)
    table = galton.load(tmp_path / "classical").vif()
    assert table["term"].to_list() == ["x", "years"]
    assert_allclose(table["vif"], 1 / (1 - np.corrcoef(data["x"], data["years"])[0, 1] ** 2))
    with pytest.raises(galton.DataError, match="classical"):
        galton.load(tmp_path / "HC1").vif()
    assert galton.fit("y ~ 1", data).vif().height == 0
