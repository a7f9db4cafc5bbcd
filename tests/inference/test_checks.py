import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import galton

N = 600


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(11)
    x, z, noise = rng.normal(size=(3, N))
    mean, trials, site = np.exp(1 + 0.5 * x), rng.integers(1, 12, N), np.arange(N) % 30
    columns = {"x": x, "z": z, "noise": noise, "trials": trials, "site": site, "g": rng.choice(["a", "b"], N)}
    columns |= {
        "y": x + noise,
        "sick": rng.binomial(1, special.expit(x)),
        "rare": (x + noise > 2.9).astype(int),
        "floored": np.maximum(rng.binomial(1, special.expit(6 * x)), rng.random(N) < 0.2),
        "hits": rng.binomial(trials, special.expit(x)),
        "count": rng.poisson(mean),
        "spread": rng.poisson(rng.gamma(2, mean / 2)),
        "inflated": rng.poisson(3 * mean) * (rng.random(N) > 0.2),
        "cost": rng.gamma(3, mean / 3),
        "share": rng.beta(8 * special.expit(x / 2), 8 * special.expit(-x / 2)),
        "grade": np.digitize(x + rng.logistic(size=N), [-1, 1]),
        "shared": rng.normal(size=30)[site],
    }
    return pl.DataFrame(columns)


def verdicts(fit):
    return dict(fit.check().select("check", "verdict").iter_rows())


def row(fit, check):
    return fit.check().row(by_predicate=pl.col("check") == check, named=True)


@pytest.mark.parametrize(
    ("formula", "options", "applying"),
    [
        ("y ~ x + z", {}, "curvature, unequal variance, influence, collinearity"),
        ("y ~ I(x + 50) * g + I((x + 50)^2) + z", {}, "curvature, unequal variance, influence, collinearity"),
        ("sick ~ x", {}, "curvature, influence, calibration, events"),
        (
            "sick ~ x",
            {"survey_weights": "100 * trials", "cluster": "site"},
            "curvature, influence, calibration, events",
        ),
        ("sick ~ x", {"weights": "100.5 * trials"}, "curvature, influence, calibration, events"),
        ("cbind(hits, trials - hits) ~ x", {}, "dispersion, curvature, influence, calibration, events"),
        ("count ~ x", {"family": "poisson"}, "dispersion, excess zeros, curvature, influence, events"),
        ("spread ~ x", {"family": "negative_binomial"}, "excess zeros, curvature, influence, events"),
        ("inflated ~ x", {"family": "poisson", "zero": "~ 1"}, "dispersion, events"),
        ("cost ~ x", {"family": "gamma", "link": "log"}, "curvature, unequal variance, influence"),
        ("share ~ x", {"family": "beta"}, "curvature, influence"),
        ("grade ~ x + z", {"family": "ordinal"}, "curvature, collinearity, calibration, events, proportional odds"),
        ("g ~ x + z", {"family": "multinomial"}, "collinearity, calibration, events"),
        ("sick ~ x + z + strata(site)", {}, "influence, collinearity, events"),
    ],
)
def test_a_right_model_passes_every_check_that_applies(data, formula, options, applying):
    found = verdicts(galton.fit(formula, data, **options))
    assert {name: verdict for name, verdict in found.items() if verdict != "does not apply"} == dict.fromkeys(
        applying.split(", "), "ok"
    )


@pytest.mark.parametrize(
    ("formula", "options", "check", "said"),
    [
        ("spread ~ x", {"family": "poisson"}, "dispersion", "negative_binomial"),
        ("inflated ~ x", {"family": "negative_binomial"}, "excess zeros", "zero="),
        ("I(y + 0.3 * z^2) ~ x + z", {}, "curvature", "ns(z, 3)"),
        ("I(x + noise * (1 + (g == 'b'))) ~ x + g", {}, "unequal variance", "g[T.b]"),
        ("y ~ x + I(x + z / 9)", {}, "collinearity", "poorly determined"),
        ("y ~ x + z + I(x - z)", {}, "collinearity", "was dropped"),
        ("floored ~ x", {}, "calibration", "Hosmer-Lemeshow"),
        ("rare ~ x + z + g", {}, "events", "firth"),
    ],
)
def test_a_wrong_model_is_told_what_to_do(data, formula, options, check, said):
    found = row(galton.fit(formula, data, **options), check)
    assert found["verdict"] == "problem" and said in found["finding"] + found["remedy"]


def test_a_robust_covariance_excuses_only_what_it_mends(data):
    assert verdicts(galton.fit("spread ~ x", data, family="poisson", cov="HC1"))["dispersion"] == "allowed for"
    found = verdicts(galton.fit("I(x^2 + noise * exp(z)) ~ x + z", data, cov="HC3"))
    assert (found["unequal variance"], found["curvature"]) == ("allowed for", "problem")


def test_clusters_are_not_taken_for_curvature(data):
    frame = data.with_columns(y=pl.col("noise") + 3 * pl.col("shared"))
    formulas = [f"y ~ I((site * {k}) %% 31)" for k in range(2, 7)]
    plain, clustered = (
        [verdicts(galton.fit(f, frame, cluster=by))["curvature"] for f in formulas] for by in (None, "site")
    )
    assert plain.count("problem") >= 3 and clustered == ["ok"] * 5


def test_the_figures_are_the_textbooks(data):
    fit = galton.fit("spread ~ x + z", data, family="poisson")
    mean, y = fit.predict(data), data["spread"].to_numpy()
    figures = dict(fit.check().select("check", "figure").iter_rows())
    assert figures["dispersion"] == pytest.approx(((y - mean) ** 2 / mean).sum() / (N - 3))
    assert figures["excess zeros"] == pytest.approx((y == 0).sum() / np.exp(-mean).sum())
    assert figures["collinearity"] == pytest.approx(fit.vif()["vif"].max())
    assert figures["events"] == y.sum() / 2

    fit = galton.fit("count ~ x", data, family="poisson")  # van den Broek (1995), for a model with an intercept
    mean, y, X = fit.predict(data), data["count"].to_numpy(), np.c_[np.ones(N), data["x"]]
    zero, pull = np.exp(-mean), X.T @ (np.exp(-mean) * mean)
    variance = (zero * (1 - zero)).sum() - pull @ np.linalg.solve((X.T * mean) @ X, pull)
    z = ((y == 0).sum() - zero.sum()) / np.sqrt(variance)
    assert row(fit, "excess zeros")["p_value"] == pytest.approx(2 * stats.norm.sf(abs(z)), abs=0.06)


def test_hosmer_and_lemeshow():
    x, hits = np.arange(10.0), np.array([3, 4, 9, 8, 15, 22, 21, 30, 37, 36])
    fit = galton.fit("cbind(hits, 40 - hits) ~ x", {"x": x, "hits": hits})
    risk = fit.predict({"x": x})
    statistic = ((hits - 40 * risk) ** 2 / (40 * risk * (1 - risk))).sum()
    rows = {"x": np.repeat(x, 40), "y": (np.arange(40) < hits[:, None]).ravel()}
    for found in (row(fit, "calibration"), row(galton.fit("y ~ x", rows), "calibration")):
        assert (found["figure"], found["p_value"]) == pytest.approx((statistic, stats.chi2.sf(statistic, 8)))


def test_an_influential_row_is_named_as_the_input_counts_it(data):
    frame = data.head(80).with_columns(x=pl.when(pl.int_range(80) == 61).then(25).otherwise("x"))
    fit = galton.fit("y ~ x", frame, subset="site != 3")
    found = row(fit, "influence")
    assert found["verdict"] == "problem" and "row 62" in found["finding"]
    assert found["figure"] == pytest.approx(np.nanmax(fit.influence()["cooks_distance"]))


@pytest.mark.parametrize(
    ("formula", "family"), [("y", "gaussian"), ("sick", "binomial"), ("spread", "negative_binomial")]
)
def test_frequencies_streaming_and_row_order_change_no_check(data, formula, family, tmp_path):
    formula, few = f"{formula} ~ x + z + g", data.with_columns(n=pl.col("trials") % 3)
    counted = galton.fit(formula, few, family=family, frequency="n").check()
    few[np.repeat(np.arange(N), few["n"])].reverse().write_csv(tmp_path / "rows.csv")
    repeated = galton.fit(formula, tmp_path / "rows.csv", family=family, memory="1KB").check()
    assert_allclose(counted["figure", "p_value"], repeated["figure", "p_value"], rtol=1e-5)


def test_what_cannot_be_checked_says_why(data):
    exact = row(galton.fit("I(2 * x) ~ x", data), "curvature")
    assert exact["verdict"] == "not checked" and "exactly" in exact["finding"]
    with pytest.raises(galton.DataError, match="penalised"):
        galton.fit("y ~ x", data, alpha=0.1).check()


@pytest.mark.parametrize(
    ("formula", "options", "distribution"),
    [
        ("y ~ x", {"weights": "trials"}, lambda fit, m, n: stats.norm(m, np.sqrt(fit.dispersion / n))),
        ("count ~ x", {"family": "poisson"}, lambda fit, m, n: stats.poisson(m)),
        ("sick ~ x", {"weights": "trials"}, lambda fit, m, n: stats.bernoulli(m)),
        ("cbind(hits, trials - hits) ~ x", {}, lambda fit, m, n: stats.binom(n, m)),
        ("spread ~ x", {"family": "negative_binomial"}, lambda f, m, n: stats.nbinom(f.theta, 1 / (1 + m / f.theta))),
        (
            "cost ~ x",
            {"family": "gamma", "link": "log"},
            lambda f, m, n: stats.gamma(1 / (d := f.dispersion), 0, m * d),
        ),
        (
            "cost ~ x",
            {"family": "inverse_gaussian", "link": "log"},
            lambda fit, m, n: stats.invgauss(m * fit.dispersion, scale=1 / fit.dispersion),
        ),
        ("share ~ x", {"family": "beta"}, lambda f, m, n: stats.beta(m * (s := f.settings["precision"]), (1 - m) * s)),
    ],
)
def test_quantile_residuals_follow_the_distribution_function(data, formula, options, distribution):
    fit, y = galton.fit(formula, data, **options), data[formula.removeprefix("cbind(").split()[0].strip(",")].to_numpy()
    law, uniform = (
        distribution(fit, fit.predict(data), data["trials"].to_numpy()),
        np.random.default_rng(4).spawn(1)[0].random(N),
    )
    expected = law.cdf(y) - ((1 - uniform) * law.pmf(y) if hasattr(law, "pmf") else 0)
    assert_allclose(stats.norm.cdf(fit.residuals("quantile", seed=4)), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("inflated ~ x", {"family": "poisson", "zero": "~ 1"}),
        ("spread ~ x", {"family": "negative_binomial", "hurdle": "~ x"}),
        ("grade ~ x", {"family": "ordinal"}),
        ("grade ~ x", {"family": "multinomial"}),
    ],
)
def test_quantile_residuals_of_a_right_model_are_normal(data, formula, options):
    assert stats.kstest(galton.fit(formula, data, **options).residuals("quantile"), "norm").pvalue > 0.05


def test_quantile_residuals_keep_far_tails_and_need_a_distribution(data):
    fit = galton.fit("y ~ 1", {"y": [2] * 999 + [40]}, family="poisson")
    assert stats.norm.isf(stats.poisson.sf(39, 2.038)) < fit.residuals("quantile")[-1] < 13
    for formula, family, message in (("count ~ x", "quasipoisson", "has none"), ("cost ~ x", "poisson", "whole")):
        with pytest.raises(galton.DataError, match=message):
            galton.fit(formula, data, family=family).residuals("quantile")
