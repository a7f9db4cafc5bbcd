"""fit_arrays on frames and Series: factors are coded as in a formula, and rows stay together."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import galton

N = 240


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(5)
    columns = {
        "x": random.normal(size=N),
        "zone": pd.Categorical(random.integers(1, 5, N), [3, 1, 2, 4]),
        "colour": random.choice(["red", "blue", "green"], N),
        "count": random.poisson(2, N),
        "w": random.integers(1, 4, N),
        "o": random.normal(size=N) / 5,
        "firm": random.integers(0, 20, N),
    }
    return pd.DataFrame(columns, index=[f"row {number:03}" for number in range(N)])


def test_integer_categories_give_the_group_means(frame):
    means = frame.groupby("zone", observed=True)["count"].transform("mean")
    for X in (frame[["zone"]], frame["zone"], frame["zone"].array):
        assert_allclose(galton.fit_arrays(X, frame["count"], family="poisson").predict(X), means)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table, lambda X: dd.from_pandas(X, 3)])
def test_a_frame_is_fitted_as_by_a_formula(frame, container, tmp_path):
    X, beside = container(frame[["x", "colour"]].reset_index(drop=True)), frame.reset_index(drop=True)
    fit = galton.fit_arrays(
        X, beside["count"], family="poisson", weights=beside.w, offset=beside.o, cluster=beside.firm
    )
    expected = galton.fit("count ~ x + colour", frame, family="poisson", weights="w", offset="o", cluster="firm")
    assert fit.model.names == ["Intercept", "x", "colour[T.green]", "colour[T.red]"]
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se])
    fit.save(tmp_path / "model.json")
    assert_allclose(galton.load(tmp_path / "model.json").predict(X, offset=beside.o), expected.predict(frame))
    scores = fit.evaluate(X, beside["count"], weights=beside.w, offset=beside.o)
    assert scores.deviance == pytest.approx(expected.deviance)


def test_columns_may_be_named_as_the_vectors_are(frame):
    names, counts = ["y", "offset", "successes"], np.column_stack([frame["count"], frame.w])
    X = frame[["x", "zone", "colour"]]
    fit = galton.fit_arrays(X, counts, names=names, offset=frame.o, intercept=False)
    expected = galton.fit("cbind(count, w) ~ 0 + x + zone + colour", frame, offset="o")
    assert fit.model.names[:2] == ["y", "offset[3]"]
    assert_allclose(fit.predict(X.set_axis(names, axis=1), offset=frame.o), expected.predict(frame))


def test_a_path_with_factors(frame):
    found = galton.path_arrays(frame[["x", "zone"]], frame.o, n_alphas=4, folds=3, fold_group=frame.firm)
    expected = galton.path("o ~ x + zone", frame, n_alphas=4, folds=3, fold_group="firm")
    assert found.names == expected.names
    assert_allclose(found.cv_deviance, expected.cv_deviance)


def test_numbers_held_as_objects_stay_a_matrix(frame):
    fit = galton.fit_arrays(frame[["x"]].astype(object), frame.o)
    assert_allclose(fit.predict(np.array([[0.0]])), np.polyfit(frame.x, frame.o, 1)[1])


@pytest.mark.parametrize("columns", [["x"], ["x", "zone"]])
@pytest.mark.parametrize("moved", ["y", "weights", "offset", "cluster"])
def test_series_are_paired_by_their_labels(frame, columns, moved):
    X, given = frame[columns], {"y": frame["count"], "weights": frame.w, "offset": frame.o, "cluster": frame.firm}
    expected = galton.fit_arrays(X, family="poisson", **given)
    shuffled = given | {moved: given[moved].sample(frac=1, random_state=0)}
    fit = galton.fit_arrays(X, family="poisson", **shuffled)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se])
    del shuffled["cluster"]
    assert fit.evaluate(X, **shuffled).deviance == pytest.approx(expected.deviance)
    assert_allclose(fit.predict(X, offset=shuffled["offset"]), expected.predict(X, offset=frame.o.to_numpy()))


def test_a_dict_of_series_is_paired_by_its_labels(frame):
    fit = galton.fit("o ~ x", {"o": frame.o, "x": frame.x.sort_values()})
    assert_allclose(fit.coef, np.polyfit(frame.x, frame.o, 1)[::-1])


def test_a_doubtful_pairing_is_refused(frame):
    X, y, numbered = frame[["x"]], frame.o, frame.reset_index(drop=True)
    for attempt in (
        lambda: galton.fit_arrays(numbered[["x"]].sort_values("x"), numbered.o),  # either index may have been reset
        lambda: galton.fit_arrays(X[1:], y[:-1]),
        lambda: galton.fit_arrays(X.set_axis(frame.firm), y.set_axis(frame.firm)[::-1]),
        lambda: galton.fit_arrays(X, y[::-1], weights=frame.w.to_numpy()),
        lambda: galton.fit_arrays(X.to_numpy(), y, cluster=[frame.firm, frame.zone[::-1]]),
        lambda: galton.fit("o ~ x", {"o": numbered.o[1:], "x": numbered.x[:-1]}),
        lambda: galton.fit_arrays(dd.from_pandas(X[::-1], 2), y[::-1]),  # Dask sorts by the index
        lambda: galton.fit_arrays(dd.from_pandas(X, 2).sort_values("x"), dd.from_pandas(y, 2)),
    ):
        with pytest.raises(galton.DataError, match="different indexes"):
            attempt()


def test_columns_of_a_dask_merge_stay_together(frame):
    keyed = frame.assign(key=np.arange(N), y=2 * frame.x + (frame.colour == "red")).reset_index(drop=True)
    merged = dd.from_pandas(keyed[["key", "x", "colour"]], 4).merge(dd.from_pandas(keyed[["key", "y"]], 3), on="key")
    fit = galton.fit_arrays(merged[["x", "colour"]], merged.y)
    assert_allclose(fit.coef, [0, 2, 0, 1], atol=1e-10)
    assert fit.evaluate(merged[["x", "colour"]], merged.y).rmse < 1e-10
    slope = np.polyfit(keyed.x, keyed.y, 1)[::-1]
    assert_allclose(galton.fit_arrays(merged[["x"]], merged.y).coef, slope)
    assert_allclose(galton.fit_arrays(keyed[["x"]], dd.from_pandas(keyed.y, 2)).coef, slope)
    assert_allclose(galton.fit("y ~ x", {"x": merged.x, "y": merged.y}).coef, slope)
    both = merged[["x", "y"]].to_dask_array(lengths=True)
    assert_allclose(galton.fit_arrays(both[:, 0], both[:, 1]).coef, slope)
    with pytest.raises(galton.DataError, match="different orders"):
        galton.fit_arrays(merged[["x"]].values, merged.y.values)


def test_dask_row_numbers_need_not_agree(frame):
    X, y = (dd.from_pandas(part, n).reset_index(drop=True) for part, n in ((frame[["x"]], 2), (frame.o, 3)))
    assert_allclose(galton.fit_arrays(X, y).coef, np.polyfit(frame.x, frame.o, 1)[::-1])
