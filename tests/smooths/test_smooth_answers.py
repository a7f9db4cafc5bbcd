"""Smooths against mgcv, against SciPy's splines, and against a restricted likelihood written out in full."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import integrate, interpolate, optimize, stats

import galton
from galton import plan
from galton.formula.smooths.basis import Smooth
from galton.inference.smooth_tests import weighted_tail

R = json.loads(Path(__file__).with_name("mgcv.json").read_text())
DATA, NEW = (pl.DataFrame(R[name], strict=False) for name in ("data", "new"))
pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


@pytest.mark.parametrize("name", R["cases"])
def test_fits_are_mgcvs(name):
    case = R["cases"][name]
    fit = galton.fit(case["formula"], DATA, **case["options"])
    smooths, link = fit.smooths(), fit.predict(NEW, scale="link")
    np.testing.assert_allclose(smooths["edf"], case["edf"], atol=2e-3)
    if name == "ordinal":  # mgcv holds the first threshold at -1
        link = link - fit.coef["1|2"] - 1
    else:
        assert fit.n_obs - fit.df_resid == pytest.approx(case["total"], abs=3e-3)
    np.testing.assert_allclose(link, case["link"], atol=2e-3)
    if name not in ("ordinal", "groups", "grouped_counts"):
        extra = fit.model.statistics.n_parameters - fit.model.statistics.rank - len(fit.settings)
        extra -= not fit.model.family.fixed_dispersion
        assert extra == pytest.approx(
            case["corrected"] - case["total"], abs=0.15, rel=0.45
        )  # theirs depends on the basis
    assert fit.dispersion == pytest.approx(case["dispersion"], rel=1e-3)
    if fit.settings:
        assert [*fit.settings.values()] == pytest.approx([case["setting"]], rel=1e-3)
    if name != "cyclic":
        np.testing.assert_allclose(smooths["test_df"], case["test_df"], atol=0.02)
        np.testing.assert_allclose(smooths["p_value"], case["p_value"], rtol=0.02, atol=2e-5)


def errors_at_new(fit):
    ends = fit.predict_interval(NEW, level=0.2).select("lower", "upper").to_numpy()
    return np.ptp(fit.model.family.link.link(ends), axis=1) / (2 * stats.t.ppf(0.6, fit.model.test_df))


@pytest.mark.parametrize("name", ["gaussian", "by_factor", "by_number", "cyclic", "tensor", "quasi", "theta"])
def test_bands_are_mgcvs(name):
    case = R["cases"][name]
    fit = galton.fit(case["formula"], DATA, **case["options"])
    np.testing.assert_allclose(errors_at_new(fit), case["se"], rtol=5e-3)


@pytest.mark.parametrize("name", ["by_factor", "by_number", "cyclic"])
def test_robust_bands_are_mgcvs(name):
    case = R["cases"][name]
    fit = galton.fit(case["formula"], DATA, cov="HC1", **case["options"])
    np.testing.assert_allclose(errors_at_new(fit), case["robust"], rtol=5e-3)


def test_clustered_and_survey_errors_are_the_penalised_sandwich():
    fit = galton.fit("yes ~ s(x, k=6)", DATA, survey_weights="1000 * w", cluster="h")
    [(_, smooth)], mean, weights = (
        fit.model.predictors.smooths,
        fit.predict(),
        (DATA["w"] / DATA["w"].mean()).to_numpy(),
    )
    columns = np.column_stack([np.ones(len(DATA)), smooth(DATA["x"].to_numpy())])
    penalty = np.diag(np.append(0, smooth.penalties[0])) * fit.model.curves[0].smoothness[0]
    bread = np.linalg.inv(columns.T * weights * mean * (1 - mean) @ columns + penalty)
    sums = DATA["h"].to_dummies().to_numpy().T * weights * (DATA["yes"].to_numpy() - mean) @ columns
    np.testing.assert_allclose(sums.sum(axis=0), penalty @ np.array(fit.coef), atol=1e-6)
    expected = bread @ (len(sums) * np.cov(sums.T) + penalty) @ bread
    np.testing.assert_allclose(fit.se, np.sqrt(expected.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("curve", ["s(u)", "s(x, period=1)"])
def test_copies_within_clusters_add_no_evidence(curve):
    rows = DATA.with_row_index("id").with_columns(noise=np.random.default_rng(3).normal(size=len(DATA)))
    plain, clustered = (galton.fit(f"noise ~ {curve}", pl.concat([rows] * 12), cluster=by) for by in (None, "id"))
    assert plain.smooths()["p_value"][0] < 1e-4 < 0.05 < clustered.smooths()["p_value"][0]


@pytest.mark.parametrize("cyclic", [False, True])
def test_columns_are_splines_with_diagonal_penalties(cyclic):
    knots = (0.0, 0.3, 1.0, 1.2, 3.0, 4.0)
    smooth, x = Smooth.on([knots], [cyclic]), np.linspace(0, 4, 4001)[:-1] + 5e-4
    spline = interpolate.CubicSpline(knots, smooth(np.array(knots)), bc_type="periodic" if cyclic else "natural")
    np.testing.assert_allclose(smooth(x), spline(x), atol=1e-12)
    np.testing.assert_allclose(smooth.slope(x), spline(x, 1), atol=1e-11)
    roughness = spline(x, 2).T @ spline(x, 2) * 1e-3 * 4**3
    np.testing.assert_allclose(roughness, np.diag(smooth.penalties[0]), atol=1e-5 * roughness.max())


def test_the_smoothness_maximises_the_restricted_likelihood():
    fit = galton.fit("y ~ s(x)", DATA)
    [(_, smooth)], y = fit.model.predictors.smooths, DATA["y"].to_numpy()
    line, waves = np.vander(DATA["x"], 2), smooth(DATA["x"].to_numpy())[:, 1:]
    contrasts = np.linalg.qr(line, "complete")[0][:, 2:]
    rooted = contrasts.T @ waves / np.sqrt(smooth.penalties[0, 1:])
    spreads, turn = np.linalg.eigh(rooted @ rooted.T)

    def loss(log):
        variances = 1 + spreads / np.exp(log)
        return np.log(variances).sum() + len(spreads) * np.log(np.square(y @ contrasts @ turn) @ (1 / variances))

    best = optimize.minimize_scalar(loss, bounds=(-12, 5), options={"xatol": 1e-8}).x
    assert fit.model.curves[0].smoothness[0] == pytest.approx(np.exp(best), rel=1e-4)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_line_is_found_exactly(family):
    x = np.repeat(np.arange(12.0), 3)
    data = {"x": x, "y": (1.3**x if family == "poisson" else x) + np.tile([-1, 0, 1], 12)}
    smooth, line = (galton.fit(formula, data, family=family) for formula in ("y ~ s(x)", "y ~ x"))
    assert smooth.smooths()["edf"].to_list() == [1.0]
    assert not np.array(smooth.coef)[2:].any()
    assert smooth.aic == pytest.approx(line.aic, rel=1e-10)
    assert smooth.smooths()["p_value"][0] == pytest.approx(line.p_value["x"], rel=1e-4, abs=0)
    np.testing.assert_allclose(smooth.predict_interval({"x": [40.0]}), line.predict_interval({"x": [40.0]}), rtol=1e-6)


def test_counts_that_the_curve_explains_are_poisson():
    x = np.linspace(0, 1, 80)
    data = {"x": x, "y": np.round(8 * np.exp(np.sin(6 * x)) + np.tile([-1, 1], 40))}
    found, poisson = (galton.fit("y ~ s(x)", data, family=name) for name in ("negative_binomial", "poisson"))
    assert found.theta == np.inf
    np.testing.assert_allclose(found.predict(), poisson.predict(), rtol=1e-6)


def test_frequencies_are_repeated_rows_and_zero_weights_are_absent_ones():
    counts = DATA["w"].to_numpy() - 1
    repeated = galton.fit("size ~ g + s(x)", DATA[np.repeat(np.arange(len(DATA)), counts)], family="gamma", link="log")
    counted = galton.fit("size ~ g + s(x)", DATA, family="gamma", link="log", frequency="w - 1")
    np.testing.assert_allclose([counted.coef, counted.se], [repeated.coef, repeated.se], rtol=1e-5)
    weighted, without = galton.fit("y ~ s(x)", DATA, weights="x < 0.8"), galton.fit("y ~ s(x)", DATA, subset="x < 0.8")
    np.testing.assert_allclose(weighted.coef, without.coef, rtol=1e-6)


def test_units_and_repeated_lines_change_nothing():
    expected = galton.fit("y ~ s(x) + z", DATA).predict()
    for formula in ("y ~ s(1e9 - 1e4 * x) + z", "y ~ x + s(x) + I(z + 1e7)"):
        np.testing.assert_allclose(galton.fit(formula, DATA).predict(), expected, atol=1e-6)
    np.testing.assert_allclose(galton.fit("I(1e-9 * y) ~ s(x) + z", DATA).predict(), 1e-9 * expected, atol=1e-15)


@pytest.mark.parametrize(
    "formula",
    ["yes ~ g * u + s(x, by=g, k=5) + te(z, u, k=4)", "count ~ s(x, by=u, period=1) + h", "y ~ s(x) + (u | h)"],
)
def test_bands_of_b_splines_give_the_same_fit(formula, monkeypatch):
    options = {"family": "poisson"} if formula.startswith("count") else {}
    expected = galton.fit(formula, DATA, **options)
    monkeypatch.setattr(plan, "expands", lambda *_: False)
    monkeypatch.setattr(plan, "is_small", lambda *_: False)
    found = galton.fit(formula, DATA, **options)
    assert type(next(iter(found._result.rows.training.likelihood.source)).design).__name__ == "Banded"
    np.testing.assert_allclose([found.coef, found.se], [expected.coef, expected.se], atol=2e-5)
    np.testing.assert_allclose(found.residuals(), expected.residuals(), atol=2e-5)


def test_many_rows_reach_the_exact_optimum_in_a_few_passes(monkeypatch):
    from galton.mixed.smooth.rows import Passes

    random, sums, sizes = np.random.default_rng(1), Passes.sums, []
    x, z = random.uniform(size=(2, 30_000))
    data = {"x": x, "z": z, "y": random.logistic(size=len(x)) < np.sin(7 * x) + z * z}
    monkeypatch.setattr(
        Passes, "sums", lambda own, *rest: sizes.append(own.likelihood.totals.n_rows) or sums(own, *rest)
    )
    found = galton.fit("y ~ s(x) + s(z)", data)
    assert sizes.count(len(x)) <= 4
    monkeypatch.setattr(plan, "curvature_is_cheap", lambda _: True)
    exact = galton.fit("y ~ s(x) + s(z)", data)
    np.testing.assert_allclose(found.predict(), exact.predict(), atol=2e-6)
    np.testing.assert_allclose(found.smooths()["edf"], exact.smooths()["edf"], atol=1e-4)


def test_many_rows_of_rare_events_are_as_exact(monkeypatch):
    random = np.random.default_rng(1)
    x, z = random.uniform(size=105_000), random.gamma(2, size=105_000)
    data = {"x": x, "z": z, "y": random.poisson(np.exp(np.sin(6 * x) - 3) * z**0.5)}
    found = galton.fit("y ~ s(x) + s(z)", data, family="poisson").predict()
    monkeypatch.setattr(plan, "curvature_is_cheap", lambda _: True)
    np.testing.assert_allclose(found, galton.fit("y ~ s(x) + s(z)", data, family="poisson").predict(), rtol=plan.EXACT)


def test_overlapping_terms_find_one_peak_however_the_rows_are_held(tmp_path):
    random = np.random.default_rng(0)
    x, z, g = np.sort(random.uniform(size=24_000)), random.normal(size=24_000), random.choice(["a", "b"], 24_000)
    y = random.poisson(np.exp(np.sin(6 * x) + 0.2 * z * z))
    data = pl.DataFrame({"x": x, "z": np.where(x < 0.2, np.nan, z), "g": g, "y": y})
    for at, part in enumerate((data[:3000], data[3000:])):  # the first has no complete row
        part.write_parquet(tmp_path / f"{at}.parquet")
    found, expected = (
        galton.fit("y ~ g + s(x) + te(x, z)", rows, family="poisson", memory=memory)
        for rows, memory in ((tmp_path / "*.parquet", "100kB"), (data.reverse(), None))
    )
    np.testing.assert_allclose(found.predict(), expected.predict()[::-1], rtol=1e-4)


@pytest.mark.parametrize("x", [0.01, 3.0, 40.0, 600.0])
def test_tails_of_weighted_squares(x):
    assert weighted_tail(x, np.ones(1), np.inf) == pytest.approx(stats.chi2.sf(x, 1), rel=1e-6, abs=0)
    assert weighted_tail(x, np.ones(3), 17.5) == pytest.approx(stats.f.sf(x / 3, 3, 17.5), rel=1e-6, abs=0)
    by_angle = integrate.quad(lambda a: np.exp(-x / 2 / (0.2 + 1.1 * np.cos(a) ** 2)), 0, np.pi / 2, epsabs=0)[0]
    assert weighted_tail(x, np.array([1.3, 0.2]), np.inf) == pytest.approx(by_angle * 2 / np.pi, rel=1e-6, abs=0)
