"""Zero-inflated and hurdle models, against pscl (zeros.R) and against a likelihood written with scipy.stats."""

import json
import sqlite3
from dataclasses import replace
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import galton

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
FILE = Path(__file__).with_name("zeros.csv")
DATA, R = pd.read_csv(FILE), json.loads(FILE.with_suffix(".json").read_text())
FORMULA, NB = "y ~ x + g + offset(log(t))", "negative_binomial"
DUMMIES = np.column_stack([DATA["g"] == "b", DATA["g"] == "c"])
X, Z = (np.column_stack([np.ones(len(DATA)), DATA[name], DUMMIES]) for name in "xz")


@pytest.fixture(scope="module", params=[name for name in R if name != "plain"])
def case(request):
    return request.param


def fitted(case, data=DATA, formula=FORMULA, zeros="~ z + g", **options):
    form, family = case.split()
    return galton.fit(formula, data, family=family, **{form: zeros}, **options)


@pytest.fixture(scope="module")
def fit(case):
    return fitted(case)


def parameters(fit):
    return np.append(fit.coef, np.log(fit.theta) if fit.theta else [])


def row_logliks(case, at):
    y, mean, p = DATA["y"].to_numpy(), DATA["t"].to_numpy() * np.exp(X @ at[:4]), special.expit(Z @ at[4:8])
    law, shapes = (
        (stats.nbinom, (np.exp(at[8]), 1 / (1 + mean / np.exp(at[8])))) if at[8:].size else (stats.poisson, [mean])
    )
    counts = law.pmf(y, *shapes) * (1 if case.startswith("zero") else (y > 0) / (1 - law.pmf(0, *shapes)))
    return np.log(p * (y == 0) + (1 - p) * counts)


def slopes(function, at, step=1e-4):
    return np.array([(function(at + move) - function(at - move)) / (2 * step) for move in step * np.eye(len(at))])


def test_it_matches_pscl(case, fit):
    expected, first = R[case], DATA[:6]
    assert list(fit.coef.keys())[3:6] == ["g[T.c]", "zero:Intercept", "zero:z"]
    assert_allclose([fit.coef, fit.se], [expected["coef"], expected["se"]], rtol=1e-4, atol=1e-6)
    assert_allclose(fit.loglik, expected["loglik"], atol=1e-6)
    assert_allclose([fit.theta, fit.theta_se] if fit.theta else [], expected["theta"], rtol=1e-4)
    assert_allclose([fit.predict(first), fit.predict(first, "count")], [expected["mean"], expected["count"]], rtol=1e-5)
    assert_allclose(fit.residuals("pearson")[:6], expected["pearson"], rtol=1e-4)
    assert_allclose(fit.anova()["statistic"], expected["lr"], atol=1e-5)
    assert fit.anova()["term"].to_list() == ["x", "g", "zero:z", "zero:g"]
    if case.startswith("hurdle"):
        assert_allclose(fit.predict(first, "zero"), expected["p_zero"], rtol=1e-5)
    if not fit.theta:  # the null deviance holds theta, and pscl's sandwich leaves it out
        assert_allclose(fit.null_deviance - fit.deviance, 2 * (fit.loglik - expected["null"][0]), atol=1e-5)
        assert_allclose(fitted(case, cov="HC0").se, expected["HC0"], rtol=1e-4)
        assert_allclose(fitted(case, cluster="site").se, expected["cluster"], rtol=1e-4)


@pytest.mark.parametrize("case", [f"zero {NB}", f"hurdle {NB}"])
def test_sandwiches_allow_for_theta(case):
    for options, units, factor in (({"cov": "HC0"}, DATA.index, 1), ({"cluster": "site"}, DATA["site"], 48 / 47)):
        robust = fitted(case, **options)
        at = parameters(robust)
        bread = np.linalg.inv(slopes(lambda b: slopes(lambda c: row_logliks(case, c).sum(), b), at))
        sums = pd.DataFrame(slopes(lambda b: row_logliks(case, b), at).T).groupby(units).sum().to_numpy()
        expected = np.sqrt(factor * np.diag(bread @ sums.T @ sums @ bread))
        assert_allclose([*robust.se.values(), robust.theta_se / robust.theta], expected, rtol=1e-4)


def test_a_profile_limit_costs_the_chi_squared_quantile():
    fit = fitted(case := f"zero {NB}")
    limit = fit.conf_int(method="profile")["upper"][5]
    best = optimize.minimize(lambda b: -row_logliks(case, np.insert(b, 5, limit)).sum(), np.delete(parameters(fit), 5))
    assert 2 * (fit.loglik + best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


def test_a_hurdles_deviance_is_from_each_counts_best_mean():
    fit = fitted("hurdle poisson")

    def least(y):
        return optimize.minimize_scalar(lambda m: np.log(-np.expm1(-m)) - stats.poisson.logpmf(y, m), bounds=(0, y)).fun

    saturated = -sum(n * least(y) for y, n in DATA["y"].value_counts().items() if y > 1)
    assert fit.deviance == pytest.approx(2 * (saturated - fit.loglik)) == fit.evaluate(DATA).deviance


def test_effects_are_those_of_the_predictions(case):
    fit = fitted(case, zeros="~ z + x")
    margins, means = fit.margins(), fit.means("g")

    def effects(coef):
        other = galton.Fit(replace(fit.model, coef=coef))
        at = [other.predict(DATA.assign(**{name: DATA[name] + step})).mean() for name in "xz" for step in (1e-4, -1e-4)]
        return np.array([(at[0] - at[1]) / 2e-4, (at[2] - at[3]) / 2e-4, other.predict(DATA.assign(g="b")).mean()])

    gradient = slopes(effects, np.array(fit.coef))
    assert_allclose([*margins["effect"][[0, 3]], means["estimate"][1]], effects(np.array(fit.coef)), rtol=1e-6)
    expected = np.sqrt(np.diag(gradient.T @ fit.vcov() @ gradient))
    assert_allclose([*margins["se"][[0, 3]], means["se"][1]], expected, rtol=1e-4)


def test_saving_and_sql_lose_nothing(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    copy, rows = galton.load(tmp_path / "model.json"), DATA[:20].assign(x=np.linspace(-60, 12, 20))
    assert str(copy) == str(fit) and copy.predict_interval(rows).equals(fit.predict_interval(rows))
    rows.to_sql("rows", connection := sqlite3.connect(":memory:"))
    for scale in ("response", "link", "count", "zero"):
        found = connection.execute(f"SELECT {copy.to_sql('sqlite', scale)} FROM rows").fetchall()
        assert_allclose(np.ravel(found), fit.predict(rows, scale), rtol=1e-9)
    connection.close()


def test_frequencies_sources_and_spellings_give_the_same_fit():
    case, repeated = f"zero {NB}", DATA.loc[DATA.index.repeat(DATA["w"])]
    plain = fitted(case, repeated)
    for other in (fitted(case, FILE, frequency="w", memory=20_000), fitted(case, dd.from_pandas(repeated, 2))):
        assert_allclose([other.coef, other.se], [plain.coef, plain.se], rtol=1e-6)
    recoded = fitted(case, zeros="0 + g + I(z + 2000) + z", weights="w")
    assert (recoded.loglik, recoded.df_resid) == (pytest.approx(plain.loglik), len(DATA) - 8)


@pytest.mark.parametrize("case", ["zero poisson", f"hurdle {NB}"])
def test_a_sample_only_steers(case):
    """Enough rows for a sample, and for factors to be stored as codes."""
    many = pd.concat([DATA] * 250).assign(site=lambda rows: rows["site"] % 4)
    options = {"formula": "y ~ x * g", "zeros": "~ C(site) + g + z", "cluster": "t"}
    large, small = fitted(case, many, **options), fitted(case, many[:240], **options)
    assert_allclose([large.coef, large.se], [small.coef, small.se], rtol=1e-4, atol=1e-6)
    assert large.null_deviance == pytest.approx(250 * small.null_deviance, rel=1e-6)


def five_groups(zeros, counts):
    y = np.concatenate([[0] * n + [count] * (20 - n) for n, count in zip(zeros, counts, strict=True)])
    data = {"y": y, "z": (z := np.repeat([-2, -1, 0, 1, 2], 20))}

    def loss(b):
        p = special.expit(b[2] + b[3] * z)
        return -np.log(p * (y == 0) + (1 - p) * stats.poisson.pmf(y, np.exp(b[0] + b[1] * z))).sum()

    return galton.fit("y ~ z", data, family="poisson", zero="~ z"), loss


def test_the_higher_of_two_peaks_is_found():
    """Zeros at both ends of z. The usual start leads to the lower peak."""
    fit, loss = five_groups((15, 12, 1, 4, 16), (4, 1, 3, 4, 6))
    usual, other = (optimize.minimize(loss, start).fun for start in ([1, 0.4, 0, 0], [1, 0.5, -4, 3]))
    assert usual > other + 4 and fit.loglik == pytest.approx(-other)


def test_a_degenerate_limit_above_the_peak_is_remarked_on():
    fit, loss = five_groups((18, 16, 11, 1, 7), (2, 1, 1, 4, 6))
    assert fit.loglik == pytest.approx(-optimize.minimize(loss, [0, 1, 0, 0]).fun)
    limit = min(optimize.minimize(lambda b, s=s: loss([*b[:2], b[2] - 60, s * 30]), [0, 1, 0]).fun for s in (1, -1))
    assert f"{-limit - fit.loglik:.1f} higher in a degenerate limit" in " ".join(fit.model.provenance.notes)


@pytest.mark.parametrize("form", ["zero", "hurdle"])
def test_infinite_theta_is_the_poisson_fit(form):
    data = DATA.assign(y=(DATA["y"] > 0) * (3 + DATA["w"]))
    poisson, general = (fitted(f"{form} {family}", data, "y ~ x") for family in ("poisson", NB))
    assert general.theta == np.inf and "theta is infinite" in str(general)
    assert_allclose([general.coef, general.se], [poisson.coef, poisson.se], rtol=1e-6, atol=1e-8)
    assert general.anova(poisson)["p_value"][1] == 1


def test_theta_has_an_error_and_a_test_at_the_boundary():
    general, poisson = (galton.fit("y ~ x + g", DATA, family=family) for family in (NB, "poisson"))
    assert_allclose([general.theta, general.theta_se], R["plain"]["theta"], rtol=1e-3)  # R's lags a step
    row = general.anova(poisson).row(1, named=True)
    assert_allclose([row["statistic"], row["p_value"]], [lr := R["plain"]["lr"][0], stats.chi2.sf(lr, 1) / 2], 1e-5)
    row = galton.fit("y ~ x", DATA, family="poisson").anova(general).row(1, named=True)
    assert_allclose([row["df"], row["p_value"]], [3, stats.chi2.sf(row["statistic"], [2, 3]).mean()])
    for other in (galton.fit("y ~ x", DATA, family=NB), fitted("zero poisson", formula="y ~ x + g")):
        with pytest.raises(galton.DataError, match="aic"):
            poisson.anova(other)


@pytest.mark.parametrize("level", [6, 12])
def test_large_overdispersed_counts_are_fitted_to_every_digit(level):
    random = np.random.default_rng(0)
    y = random.poisson(np.exp(level + 0.3 * X[:, 1]) * random.gamma(2, 0.5, len(X)))
    fit = galton.fit_arrays(X[:, 1:], y, family=NB)
    mean = np.exp(X @ np.array(fit.coef))
    assert_allclose(fit.vcov() @ X.T @ ((y - mean) / (1 + mean / fit.theta)), 0, atol=1e-8)  # Newton's next step


IN_C, Y = DATA["g"] == "c", DATA["y"]
SKEWED = np.resize([0, 0, 1, 1, 1, 1, 1, 1, 1, 2, 1, 400], len(DATA))


@pytest.mark.parametrize(
    ("case", "y", "zeros", "message"),
    [
        ("zero poisson", Y * ~IN_C, "~ z", r"count part.*\(\d+ rows, y always 0\).*responsible: g\."),
        ("hurdle poisson", Y * ~IN_C, "~ z", r"don't determine.*g = c \(\d+ rows, y always 0\)"),
        (f"zero {NB}", Y + IN_C, "~ z + g", r"zero part.*runs to 0.*g = c \(\d+ rows, y never 0\).*: zero:g\."),
        ("hurdle poisson", Y.mask(IN_C, Y.clip(0, 1)), "~ z", r"count part.*g = c \(\d+ rows, y never above 1\)"),
        ("hurdle poisson", (Y + 1) * (DATA["z"] < 0), "~ x + z", r"zero part.*responsible: zero:z\."),
        ("zero poisson", DATA["w"] - (DATA["site"] < 5), "~ 1", "inflation runs to zero"),
        (f"hurdle {NB}", SKEWED, "~ 1", "Theta runs to zero"),
        ("zero poisson", Y + 1, "~ 1", "never 0"),
        ("zero poisson", Y / 2, "~ 1", "whole number"),
        ("zero poisson", Y, "y ~ z", "is ~ terms"),
        ("zero poisson", Y, "~ I(y > 0)", "is the response"),
        ("zero poisson", Y, "~ offset(t)", "no offset"),
        ("hurdle quasipoisson", Y, "~ 1", "hurdle is for"),
    ],
)
def test_it_says_why_there_is_no_fit(case, y, zeros, message):
    with pytest.raises(galton.GaltonError, match=f"(?s){message}"):
        fitted(case, DATA.assign(y=y), "y ~ x + g", zeros)


def test_what_has_no_meaning_is_refused():
    fit = fitted("zero poisson")
    for call in (
        fit.influence,
        fit.vif,
        lambda: fitted("zero poisson", cov="HC3"),
        lambda: fitted("zero poisson", alpha=1),
    ):
        with pytest.raises(galton.DataError, match=r"zero"):
            call()
    with pytest.raises(galton.DataError, match="named columns"):
        galton.fit_arrays(X[:, 1:], Y.to_numpy(), family="poisson", zero="~ 1")


def test_tables_pictures_and_commands_show_both_parts(cli, tmp_path):
    model, page = tmp_path / "model.json", tmp_path / "report.html"
    outcome = cli("fit", FILE, "y ~ x", "--family", NB, "--hurdle", "~ z", "--save", model, "--report", page)
    assert "zero:z" in outcome.out and "(std. error" in outcome.out
    assert "Zero part: odds of a zero" in (text := page.read_text(encoding="utf-8")) and "Not shown" not in text
    logistic = galton.fit("I(y == 0) ~ z", DATA)
    first = cli("predict", model, FILE, "--scale", "zero").out.splitlines()[1]
    assert float(first.split(",")[-1]) == pytest.approx(logistic.predict(DATA)[0])
    table = fitted("hurdle poisson", zeros="~ x + z").publish(crude=True, counts=True, keep=["z"], digits=4)
    assert f"{logistic.coef['z']:.4g}" in table


def sparse_zeros(seed):
    """Counts whose zeros say little about the zero part."""
    random = np.random.default_rng(seed)
    x, z, g = random.normal(size=(3, 120))
    y = random.negative_binomial(0.6, 0.6 / (0.6 + np.exp(0.5 + 0.6 * x))) * (random.random(120) > 0.08)
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": np.where(g > 0, "a", "b")})


def test_the_ratio_plot_has_a_panel_for_each_part_that_holds_the_column():
    fit = fitted("hurdle poisson", formula="y ~ x", zeros="~ x + z")
    panels = fit.plot("ratio").axes
    assert [axes.get_ylabel()[:4] for axes in panels] == ["Coun", "Zero", "Zero"]
    for axes, name in zip(panels, ["x", "zero:x", "zero:z"], strict=True):
        along, ratios = axes.lines[0].get_data()
        assert np.polyfit(along, np.log(ratios), 1)[0] == pytest.approx(fit.coef[name])


def test_checks_see_a_few_huge_counts_and_too_few_zeros():
    random = np.random.default_rng(0)
    y, x = 1 + random.poisson(4, 300), random.normal(size=300)
    y[:6], y[6:9] = 0, 60
    text = " ".join(str(galton.fit("y ~ 1", {"y": y, "x": x}, family="poisson", hurdle="~ x").check()).split())
    assert "dispersion PROBLEM" in text and "events PROBLEM 6 events for 1 coefficient of the zero part" in text
    assert "events for" not in str(fitted("hurdle poisson", formula="y ~ 1", zeros="~ 1").check())


def test_row_order_and_level_names_do_not_change_the_climb():
    """Or they would decide between a peak and a limit, and so between a fit and a refusal."""
    data = sparse_zeros(0).assign(y=lambda rows: rows["y"] ** 2)
    renamed = data[::-1].replace({"g": {"a": "c"}})
    first, second = (fitted("zero poisson", rows, "y ~ x + g", "~ x + g").trace["loss"][:4] for rows in (data, renamed))
    assert_allclose(first, second, rtol=1e-9)


def test_a_term_is_not_tested_against_a_higher_limit():
    fit = fitted("zero " + NB, sparse_zeros(178), "y ~ x + g", "~ z")
    with pytest.warns(galton.GaltonNote, match="No test for g: the smaller model's likelihood is the higher"):
        assert fit.anova()["p_value"].is_nan().to_list() == [False, True, False]


def test_separation_is_named_in_a_weighted_fit():
    data = DATA.assign(y=(Y + 1) * (DATA["z"] < 0))
    with pytest.raises(galton.SeparationError, match=r"responsible: zero:z\."):
        fitted("hurdle poisson", data, "y ~ x", "~ x + z", weights="w")
