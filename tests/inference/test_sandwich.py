"""Robust covariances against the textbook's dense formulas, where the rows or the levels are too many for one block."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import galton


def dense_covariance(X, residual, weight, options, data, least_squares):
    (n, k), bread = X.shape, np.linalg.inv((X.T @ sparse.diags(weight) @ X).toarray())
    if "cov" in options:
        hat = weight * X.multiply(X @ bread).sum(axis=1)
        factor = {"HC1": n / (n - k), "HC3": (1 - hat) ** -2}[options["cov"]]
        return bread @ (X.T @ sparse.diags(residual**2 * factor) @ X) @ bread

    def meat(*names):
        codes = np.unique(data.select(names).to_numpy() @ [1, 10**6][: len(names)], return_inverse=True)[1]
        sums = sparse.csr_array((residual, (codes, np.arange(n)))) @ X
        return (sums.T @ sums).toarray() * sums.shape[0] / (sums.shape[0] - 1)

    first, *second = options["cluster"]
    total = meat(first) + (meat(*second) - meat(first, *second) if second else 0)
    return bread @ total @ bread * ((n - 1) / (n - k) if least_squares else 1)


def panel(n_rows, n_levels):
    rng = np.random.default_rng(1)
    unit, x = rng.permutation(n_rows) % n_levels, rng.normal(size=n_rows)
    y = 1 + rng.poisson(np.exp(1 + 0.3 * x + 0.3 * np.sin(unit)))
    data = pl.DataFrame({"y": y, "x": x, "unit": unit, "day": rng.integers(300, size=n_rows)})
    dummies = sparse.csr_array((np.ones(n_rows), (np.arange(n_rows), unit)))[:, 1:]
    return data, sparse.hstack([sparse.csr_array(np.c_[np.ones(n_rows), x]), dummies], format="csr")


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
@pytest.mark.parametrize(
    ("shape", "family", "options"),
    [
        ((5_000, 1_010), "poisson", {"cov": "HC3"}),
        ((5_000, 1_010), "gaussian", {"cov": "HC1"}),
        ((5_000, 1_010), "poisson", {"cluster": ["day"]}),
        ((5_000, 1_010), "gaussian", {"cluster": ["unit", "day"]}),
        ((140_000, 5), "poisson", {"cov": "HC3"}),
        ((140_000, 5), "poisson", {"cluster": ["day", "unit"]}),
    ],
)
def test_errors_and_margins_equal_a_dense_computation(shape, family, options):
    data, X = panel(*shape)
    fit = galton.fit("y ~ x + C(unit)", data, family=family, **options)
    coef, mean = np.asarray(fit.coef), fit.predict(data)
    weight = mean if family == "poisson" else np.ones(len(mean))
    covariance = dense_covariance(X, data["y"].to_numpy() - mean, weight, options, data, family == "gaussian")
    with np.errstate(invalid="ignore"):
        assert_allclose(fit.se, np.sqrt(covariance.diagonal()), rtol=1e-5)
    gradient = coef[1] * (X.T @ mean) / len(mean) * (family == "poisson")
    gradient[1] += weight.mean()
    term, effect, se, *_ = fit.margins().row(0)
    assert (term, effect) == ("x", pytest.approx(coef[1] * weight.mean()))
    assert se == pytest.approx(np.sqrt(gradient @ covariance @ gradient), rel=1e-5)
    assert fit.anova()["statistic"][0] == pytest.approx(coef[1] ** 2 / covariance[1, 1], rel=1e-5)


def test_a_large_factor_is_tested_by_refitting_and_left_out_of_margins(monkeypatch):
    monkeypatch.setattr("galton.inference.margin_plans.MOST_LEVELS", 1_000)
    data, _ = panel(5_000, 1_010)
    fit, without = (galton.fit(formula, data) for formula in ("y ~ x + C(unit)", "y ~ x"))
    expected = (without.deviance - fit.deviance) / 1_009 / fit.dispersion
    assert fit.anova()["statistic"][1] == pytest.approx(expected)
    assert without.anova(fit)["statistic"][1] == pytest.approx(expected)
    assert fit.influence()["leverage"].sum() == pytest.approx(1_011)
    with pytest.warns(galton.GaltonNote, match="over 1,000 levels"):
        assert fit.margins()["term"].to_list() == ["x"]


def test_clusters_that_span_the_blocks_of_an_array():
    data, X = panel(140_000, 3)
    y, clusters = data["y"].to_numpy(), [data["day"].to_numpy(), np.arange(len(data)) // 7]
    fit = galton.fit_arrays(X[:, 1:].toarray(), y, cluster=clusters)
    data = data.with_columns(unit=clusters[1])
    expected = dense_covariance(X, fit.residuals(), np.ones(len(y)), {"cluster": ["day", "unit"]}, data, True)
    assert_allclose(fit.vcov(), expected, rtol=1e-7)


@pytest.mark.parametrize("options", [{"cov": "HC0"}, {"cluster": "firm"}])
def test_a_multinomial(options, data):
    fit, X = galton.fit("kind ~ x", data, **options), np.c_[np.ones(len(data)), data["x"]]
    scores = (fit.residuals("response")[:, 1:, None] * X[:, None, :]).reshape(len(X), 4)
    if "cluster" in options:
        scores = np.array([scores[data["firm"] == firm].sum(axis=0) for firm in range(1, 13)]) * np.sqrt(12 / 11)
    bread = galton.fit("kind ~ x", data).vcov()
    assert_allclose(fit.vcov(), bread @ scores.T @ scores @ bread, rtol=1e-7)


def test_undefined_covariances_name_their_cause(data):
    data = data.with_columns(lone=pl.int_range(pl.len()) == 0, one=1)
    for kind in ("HC2", "HC3"):
        with pytest.raises(galton.DataError, match="1 row has a leverage of one"):
            galton.fit("y ~ x + lone", data, cov=kind)
    with pytest.raises(galton.DataError, match="one has only one"):
        galton.fit("y ~ x", data, cluster=["firm", "one"])
    with pytest.raises(galton.DataError, match="no residual degrees"):
        galton.fit("y ~ x", data[:2], cov="HC1")


def test_too_few_clusters_for_a_joint_test(data):
    fit = galton.fit("y ~ x + C(firm)", data, cluster="g")
    with pytest.warns(galton.GaltonNote, match="No test for C.firm."):
        assert fit.anova()["statistic"].is_nan().to_list() == [False, True]
    with pytest.warns(galton.GaltonNote, match="fewer clusters"):
        assert np.isnan(fit.test("x = C(firm)[T.2] = C(firm)[T.3] = 0")["statistic"][0])


def test_a_negative_two_way_variance_is_noted(data):
    with pytest.warns(galton.GaltonNote, match="negative variance"):
        assert np.isnan(galton.fit("y ~ x + g * h", data, cluster=["g", "h"]).se).any()


def test_a_joint_test_uses_a_two_way_covariance_with_negative_parts(data):
    fit = galton.fit("y ~ x + years + C(period)", data, cluster=["firm", "period"])
    assert np.linalg.eigvalsh(fit.vcov())[0] < 0
    coef, covariance = np.asarray(fit.coef)[1:3], fit.vcov()[1:3, 1:3]
    assert fit.test("x = 0, years = 0")["statistic"][0] == pytest.approx(coef @ np.linalg.solve(covariance, coef) / 2)
