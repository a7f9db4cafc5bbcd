"""Figures that would mislead: each is put right, withheld or marked, in every output."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton

random = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "state": np.repeat(list("abcdef"), 20),
        "year": np.tile(np.arange(20.0), 6),
        "y": random.normal(size=120),
        "x": random.normal(size=120),
        "ill": random.integers(0, 2, 120),
        "kind": random.choice(list("uvw"), 120),
        "w": random.uniform(900, 9000, 120),
        "visits": random.poisson(6 * random.gamma(1, 1, 120)),
    }
)


def words(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize(("response", "cov"), [("y", "cluster"), ("y", "CR2"), ("kind", "cluster")])
def test_a_prediction_has_no_limits_where_its_variance_is_zero_by_construction(response, cov, tmp_path):
    fit = galton.fit(f"{response} ~ year + state", DATA, cluster="state", cov=cov)
    fit.save(tmp_path / "model.json")
    for model in (fit, galton.load(tmp_path / "model.json")):
        with pytest.warns(galton.GaltonNote, match="2 rows got NaN limits.*zero by construction"):
            found = model.predict_interval({"year": [9.5, 12, 200], "state": ["a", "b", "b"]}).to_numpy()
        assert np.isnan(found[:, :3]).tolist() == [[False, True, True]] * 2 + [[False] * 3]


def test_a_test_and_a_prediction_agree_on_what_has_a_variance():
    data = DATA.with_columns(group=pl.Series(["alone"] + ["rest"] * 119))
    fit = galton.fit("y ~ group + x", data, cov="HC0")
    expected = galton.fit("y ~ x", data[1:], cov="HC0").se["Intercept"]
    assert np.isnan(fit.se["Intercept"])
    assert fit.test("Intercept + group[T.rest] = 0")["se"][0] == pytest.approx(expected)
    assert np.isfinite(fit.predict_interval({"group": ["rest"], "x": [0]}).to_numpy()).all()


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_fractional_weights_on_a_risk_ratio_get_the_sandwich(family):
    fit = galton.fit("ill ~ x", DATA, weights="w", family=family)
    X, w, mean = np.column_stack([np.ones(120), DATA["x"]]), DATA["w"].to_numpy(), fit.predict()
    sliced = np.linalg.solve((X.T * w * mean) @ X, X.T * w * (DATA["ill"].to_numpy() - mean))
    assert_allclose(fit.se, np.linalg.norm(sliced, axis=1), rtol=1e-6)
    grouped = galton.fit_by("ill ~ x", DATA.with_columns(all=1), by="all", weights="w", family=family)
    assert_allclose(grouped.table()["se"], fit.se)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_large_whole_weights_on_single_trials_are_questioned(family):
    fit = galton.fit("ill ~ x", DATA, weights="round(w)", family=family)
    assert "CHECK THIS" in str(fit) and "negative_binomial" not in str(fit)
    for text in (fit, fit.publish()):
        assert "as survey_weights" in words(text) and "as frequency" in words(text)
    assert "CHECK THIS" not in str(galton.fit("ill ~ x", DATA, frequency="round(w)", family=family))


def test_overdispersion_reaches_the_table():
    assert "overdispersed" in galton.fit("visits ~ x", DATA, family="poisson").publish()


@pytest.mark.parametrize("response", ["y", "kind"])
def test_a_term_that_carries_a_dropped_one_is_marked(response):
    fit = galton.fit(f"{response} ~ year + age + x", DATA.with_columns(age=pl.col("year") + 30))
    for text in map(words, (fit, fit.publish())):
        assert "year (carries age)" in text and "x (carries" not in text and "Not identified: year." in text


def test_strata_without_weights_say_what_they_assume():
    assert "equally likely" in words(galton.fit("y ~ x", DATA, survey_strata="state"))


@pytest.mark.parametrize(("response", "options"), [("kind", {}), ("late", {}), ("y", {"fold_group": "state"})])
def test_names_do_not_change_the_folds(response, options):
    data = DATA.with_columns(late=pl.col("year").ge(10).replace_strict({True: "u", False: "v"}))
    data = data.with_columns(side=pl.Series(np.where(DATA["w"] < 3000, "a", "b")))
    data = data.filter((pl.col("state") != "c") | (pl.col("x") > 0) | (response != "y"))
    renamed = data.with_columns(pl.col(pl.String).replace({"u": "z", "a": "z"}))
    first, second = (
        galton.path(f"{response} ~ x + side", rows, folds=3, alphas=[0.01], **options) for rows in (data, renamed)
    )
    assert_allclose(first.cv_deviance, second.cv_deviance, rtol=1e-4)
