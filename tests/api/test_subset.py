import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(1), 600
    frame = pl.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "x": np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n)),
            "bmi": np.where(rng.random(n) < 0.2, np.nan, rng.normal(27, 4, n)),
            "sex": rng.choice(["f", "m"], n),
            "y": rng.normal(size=n),
            "w": rng.uniform(1, 9, n),
            "stratum": np.arange(n) % 5,
            "unit": np.arange(n) // 5 % 12,
        }
    ).fill_nan(None)
    return frame.with_columns(g=pl.when(pl.col("age") < 30).then(pl.lit("a")).otherwise(rng.choice(["b", "c"], n)))


@pytest.mark.parametrize(
    "options", [{}, {"memory": "1KB"}, {"alpha": "cv", "folds": 3, "l1_ratio": 0}, {"cluster": "unit"}]
)
def test_a_subset_is_the_fit_of_its_rows(data, options, tmp_path):
    data.write_csv(path := tmp_path / "data.csv")
    formula, inside = "y ~ ns(age, 3) + g + log(age - 35) + x", (data["age"] > 40) & (data["sex"] == "f")
    fit = galton.fit(formula, path, subset="age > 40 & sex == 'f'", **options)
    expected = galton.fit(formula, data.filter(inside), **options)
    assert list(fit.coef) == list(expected.coef)
    assert (fit.n_obs, fit.n_dropped) == (expected.n_obs, expected.n_dropped)
    assert_allclose([fit.coef, fit.se], [expected.coef, expected.se], rtol=1e-7, atol=1e-12)
    residuals = fit.residuals()
    assert np.isnan(residuals[~inside.to_numpy()]).all()
    assert_allclose(residuals[inside.to_numpy()], expected.residuals(), atol=1e-8)


def test_residuals_line_up_across_many_blocks():
    x = np.random.default_rng(0).normal(size=300_000)
    fit = galton.fit("y ~ 1", {"y": x, "at": np.arange(len(x))}, subset="at > 70000 & at %% 3 != 0")
    inside = (np.arange(len(x)) > 70_000) & (np.arange(len(x)) % 3 != 0)
    assert_allclose(fit.residuals(), np.where(inside, x - x[inside].mean(), np.nan), atol=1e-12)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("bmi > 30 | age > 60", (pl.col("bmi") > 30) | (pl.col("age") > 60)),
        ("!(bmi > 30 & age > 60)", ~((pl.col("bmi") > 30) & (pl.col("age") > 60))),
        ("is.na(bmi)", pl.col("bmi").is_null()),
        ("!is.na(bmi) & g %in% c('a', 'b')", pl.col("bmi").is_not_null() & (pl.col("g") != "c")),
        ("scale(age) > 0", pl.col("age") > pl.col("age").mean()),
    ],
)
def test_missing_values_follow_three_valued_logic(data, condition, expected):
    fit = galton.fit("y ~ 1", data, subset=condition)
    assert (fit.n_obs, fit.n_dropped) == (len(data.filter(expected)), 0)


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_in_a_survey_the_other_rows_stay_with_weight_zero(data, cluster):
    design = {"survey_strata": "stratum", "cluster": cluster}
    fit = galton.fit("y ~ x", data, survey_weights="w", subset="age > 74", **design)
    zeroed = galton.fit("y ~ x", data, survey_weights="w * (age > 74)", **design)
    alone = galton.fit("y ~ x", data.filter(pl.col("age") > 74), survey_weights="w", **design)
    assert_allclose([fit.coef, fit.se, fit.p_value], [zeroed.coef, zeroed.se, zeroed.p_value])
    assert not np.allclose(fit.se, alone.se, rtol=1e-3)
    assert "weight 0" in " ".join(fit.summary().split())


def test_the_summary_the_tables_and_the_saved_model_say_so(data, tmp_path):
    galton.fit("y ~ x", data, subset="bmi > 25").save(tmp_path / "model.json")
    fit, outside = galton.load(tmp_path / "model.json"), len(data) - len(data.filter(pl.col("bmi") > 25))
    for text in (fit.summary(), fit.publish()):
        assert f"bmi > 25 (other rows, left out: {outside})" in " ".join(text.split())
    assert f"Whether {data['bmi'].null_count()} rows met the subset is unknown" in fit.summary()
    assert len(fit.predict({"x": [0.0]})) == 1


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("sex == 'F'", "sex holds 'f', 'm'"),
        ("age", "true or false"),
        ("agee > 3", "Did you mean age"),
        ("age > '2020-01-01'", "plain numbers"),
        ("1 > 0", "names no column"),
        ([True, False], "a condition in text"),
    ],
)
def test_a_mistake_is_named(data, condition, message):
    with pytest.raises(galton.GaltonError, match=message):
        galton.fit("y ~ x", data, subset=condition)


def test_an_error_points_at_the_row_of_the_input():
    with pytest.raises(galton.DataError, match="row 4"):
        galton.fit("y ~ log(x)", {"y": [1, 2, 4, 3, 5], "x": [-1, 2, 3, 0, 5]}, subset="y > 1")
    with pytest.raises(galton.OptionError, match="indexing"):
        galton.fit_arrays(np.eye(3), np.ones(3), subset="x1 > 0")
