import json
import pickle
import re

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import galton
from galton.inference import experience


def book(seed, n=900):
    random = np.random.default_rng(seed)
    age, years = random.integers(18, 80, n), random.uniform(0.1, 1, n).round(2)
    region, zone = random.choice(["city", "country", "suburb"], n), random.integers(0, 12, n)
    claims = random.poisson(years * np.exp(1 - age / 40 + 0.4 * (region == "city") + 0.5 * np.sin(zone)))
    value = np.where(random.random(n) < 0.1, np.nan, random.lognormal(9, 1, n))
    columns = {"age": age, "years": years, "region": region, "zone": zone, "claims": claims, "value": value}
    more = {"cost": random.gamma(2 * claims, 500), "any": (claims > 0) * 1, "premium": years * (400.0 - age)}
    return pl.DataFrame(columns | more).with_columns(fuel=pl.when(pl.col("zone") > 1).then(pl.col("zone") % 2 == 0))


TRAIN, TEST = book(0), book(1)
YEARS, CLAIMS = TEST["years"].to_numpy(), TEST["claims"].to_numpy()
RATE = {"family": "poisson", "offset": "log(years)"}
FIT = galton.fit("claims ~ region + age", TRAIN, **RATE)
SUMS = ["exposure", "actual", "expected"]


def pairwise_gini(rate, exposure, actual):
    """Each unit of the response against each unit of exposure: ranked higher, less ranked lower."""
    return actual @ np.sign(np.subtract.outer(rate.round(9), rate.round(9))) @ exposure / actual.sum() / exposure.sum()


def grouped(by, expected):
    sums = pl.col("years").sum(), pl.col("claims").sum(), pl.col("expected").sum()
    return TEST.with_columns(expected=expected).group_by(by).agg(*sums).sort(by, nulls_last=True)


@pytest.mark.parametrize("by", [["region"], ["fuel"], ["zone"], ["fuel", "region"]])
def test_totals_by_level_with_exact_poisson_limits(by):
    found, wanted = FIT.evaluate(TEST, by=by).by, grouped(by, FIT.predict(TEST))
    assert found[by].rows() == wanted[by].rows()
    assert found[SUMS].to_numpy() == pytest.approx(wanted.drop(by).to_numpy())
    actual, expected = wanted["claims"].to_numpy(), wanted["expected"].to_numpy()
    limits = np.c_[2 * actual, stats.chi2.ppf(0.025, 2 * actual), stats.chi2.ppf(0.975, 2 * actual + 2)]
    assert found["ratio", "lower", "upper"].to_numpy() == pytest.approx(limits / 2 / expected[:, None])


def test_bands_hold_the_rows_that_their_names_say():
    scores = FIT.evaluate(TEST, by=["value", "age", "cut(age, c(17, 30, 80))"], bands=5)
    value, age, cut = scores.one_way.partition_by("variable")
    *bands, missing = value["level"]
    breaks = [float(name.split()[-1].rstrip("]")) for name in bands[:-1]]
    places = np.searchsorted([*breaks, np.inf], TEST["value"].to_numpy())
    assert missing is None
    assert value["actual"].to_numpy() == pytest.approx(np.bincount(places, CLAIMS))
    assert np.ptp(value["exposure"].to_numpy()[:-1]) < 0.4 * value["exposure"][0]
    held = [
        TEST.filter(pl.col("age").is_between(*map(int, name.split(" to "))))["years"].sum() for name in age["level"]
    ]
    assert age["exposure"].to_list() == pytest.approx(held)
    assert cut["actual"].to_list() == np.bincount(TEST["age"] > 30, CLAIMS).tolist()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("claims ~ region + age", RATE),
        ("claims ~ region", RATE | {"zero": "~ 1"}),
        ("claims ~ region + (1 | zone)", RATE),
        ("claims ~ region | zone", RATE),
        ("claims / years ~ region + age", {"family": "quasipoisson", "weights": "years"}),
    ],
)
def test_gini_ranks_by_rate_and_weighs_by_exposure(formula, options):
    fit = galton.fit(formula, TRAIN, **options)
    scores, rate = fit.evaluate(TEST), fit.predict(TEST.with_columns(years=1.0))
    gini = pairwise_gini(rate, YEARS, CLAIMS)
    assert [scores[name] for name in SUMS] == pytest.approx([YEARS.sum(), CLAIMS.sum(), rate @ YEARS])
    assert (scores.gini, scores.gini_normalized) == pytest.approx(
        (gini, gini / pairwise_gini(CLAIMS / YEARS, YEARS, CLAIMS))
    )
    below = rate.round(9) <= rate.round(9)[:, None]
    assert scores.ks == pytest.approx(np.abs(below @ (YEARS / YEARS.sum() - CLAIMS / CLAIMS.sum())).max())
    assert fit.evaluate(TEST.sort("claims")).gini == pytest.approx(gini, abs=1e-13)
    if "offset" in options:
        assert fit.evaluate(TEST, CLAIMS).gini == pytest.approx(gini)
    bars = fit.plot("one_way", terms="region").axes[1].patches
    assert sum(bar.get_height() for bar in bars) == pytest.approx(TRAIN["years"].sum())


def test_an_events_gini_and_ks():
    fit, y = galton.fit("any ~ region + age", TRAIN), TEST["any"].to_numpy()
    scores, p = fit.evaluate(TEST, against="premium"), fit.predict(TEST).round(12)
    assert scores.gini == pytest.approx(2 * metrics.roc_auc_score(y, p) - 1)
    assert scores.gini_against == pytest.approx(2 * metrics.roc_auc_score(y, TEST["premium"].round(9)) - 1)
    assert scores.ks == pytest.approx(stats.ks_2samp(p[y == 1], p[y == 0], method="asymp").statistic)


def test_each_class_has_its_own_totals():
    fit = galton.fit("region ~ age", TRAIN)
    table = fit.evaluate(TEST, by="any").by.filter(any=1)
    assert table["outcome"].to_list() == list(fit.classes)
    assert table["actual"].to_list() == TEST.filter(any=1)["region"].value_counts().sort("region")["count"].to_list()
    assert table["expected"].to_numpy() == pytest.approx(fit.predict(TEST.filter(any=1)).sum(axis=0))


@pytest.mark.parametrize("family", ["gaussian", "gamma", "tweedie", "binomial"])
def test_limits_cover_a_right_models_ratio(family):
    random, n = np.random.default_rng(3), 20_000
    mean, w = np.exp(x := random.uniform(-2, -0.5, n)), random.integers(1, 4, n)
    y = {
        "gaussian": mean + random.normal(size=n) / np.sqrt(w),
        "gamma": random.gamma(w, mean / w),
        "tweedie": random.gamma(random.poisson(2 * w * np.sqrt(mean)), np.sqrt(mean) / 2 / w),
        "binomial": random.binomial(w, mean) / w,
    }[family]
    data = {"x": x, "y": y, "w": w, "cell": np.arange(n) % 400}
    table = galton.fit("y ~ x", data, family=family, link="log", weights="w").evaluate(data, by="C(cell)").by
    assert 0.92 < ((table["lower"] < 1) & (table["upper"] > 1)).mean() < 0.985


def test_clustered_rows_have_no_limits():
    scores = galton.fit("claims ~ age", TRAIN, cluster="zone", **RATE).evaluate(TEST, by="region")
    assert np.isnan([scores.ratio_lower, *scores.by["upper"]]).all()


def test_pooling_many_values_is_blind_to_order_and_close(monkeypatch):
    random = np.random.default_rng(0)
    rate = random.normal(size=5000)
    sums = np.array([random.uniform(size=5000), random.poisson(np.exp(rate))])
    exact = experience.Lorenz.of(*sums[:, rate.argsort()]).gini
    monkeypatch.setattr(experience, "MOST_VALUES", 256)
    found = []
    for order in (np.arange(5000), rate.argsort(), sums[1].argsort()):
        piles = (experience.Pile.of(rate[rows], *sums[:, rows]) for rows in np.array_split(order, 17))
        found.append(sum(piles, experience.Pile([])).whole())
    assert 100 < len(found[0].low) <= 256
    assert all(along.low.tolist() == found[0].low.tolist() for along in found)
    assert experience.Lorenz.of(*found[1].sums).gini == pytest.approx(exact, abs=1e-3)


def test_a_streamed_file_and_arrays_give_the_same_tables(tmp_path):
    TEST.fill_nan(None).sort("region", "fuel").write_csv(tmp_path / "test.csv")
    asked = {"by": ["region", "value", "fuel"], "against": "premium", "bands": 4}
    whole = pickle.loads(pickle.dumps(FIT.evaluate(TEST, **asked)))
    for other in (FIT.evaluate(tmp_path / "test.csv", memory="2kB", **asked), FIT.evaluate(TEST, CLAIMS, **asked)):
        assert dict(other) == pytest.approx(dict(whole))
        assert other.by["value"].to_list() == whole.by["value"].to_list()
        assert other.by[SUMS].to_numpy() == pytest.approx(whole.by[SUMS].to_numpy())
        assert other.double_lift.to_numpy() == pytest.approx(whole.double_lift.to_numpy())
    X, offset = TEST.select("age").to_numpy(), np.log(YEARS)
    fit = galton.fit_arrays(X, CLAIMS, family="poisson", offset=offset)
    table = fit.evaluate(X, CLAIMS, offset=offset, by=TEST["region"].to_numpy(), against=fit).by
    assert table[SUMS].to_numpy() == pytest.approx(grouped("region", fit.predict(X, offset=offset))[:, 1:].to_numpy())


def test_double_lift_sorts_by_the_ratio_of_predictions():
    severity = galton.fit("cost / claims ~ region", TRAIN.filter(any=1), family="gamma", link="log", weights="claims")
    premium = galton.fit("cost / years ~ age + zone", TRAIN, family="tweedie", weights="years")
    scores = premium.evaluate(TEST, against=[FIT, severity], bands=2)
    ours, theirs = premium.predict(TEST) * YEARS, FIT.predict(TEST) * severity.predict(TEST)
    order, table = (ours / theirs).argsort(), scores.double_lift
    n_low = np.abs(YEARS[order].cumsum() - table["exposure"][0]).argmin() + 1
    assert table["exposure"][0] == pytest.approx(YEARS.sum() / 2, rel=0.01)
    assert table.row(0)[2:] == pytest.approx(np.c_[TEST["cost"], ours, theirs][order[:n_low]].sum(axis=0))
    assert scores.gini_against == pytest.approx(pairwise_gini(theirs / YEARS, YEARS, TEST["cost"].to_numpy()))
    drawn = scores.plot("double_lift").axes[0].lines[2].get_ydata()
    assert drawn == pytest.approx((table["against"] / table["exposure"]).to_numpy() * YEARS.sum() / theirs.sum())


def test_charts_draw_the_table_and_keep_legends_off_the_data():
    scores = FIT.evaluate(TEST, by=["age", "C(age)"], against="premium")
    figure, table = scores.plot(), scores.one_way.filter(variable="age")
    observed, fitted = (line.get_ydata() for line in figure.axes[0].lines[:2])
    assert np.c_[observed, fitted] == pytest.approx((table["actual", "expected"] / table["exposure"]).to_numpy())
    assert figure.axes[1].get_xticklabels()[-1].get_text() == "23 others"
    assert sum(bar.get_height() for bar in figure.axes[5].patches) == pytest.approx(YEARS.sum())
    assert 1 - 2 * np.trapezoid(*figure.axes[3].lines[0].get_data()[::-1]) == pytest.approx(scores.gini, abs=1e-4)
    figure.draw_without_rendering()
    assert all(axes.get_legend().get_window_extent().y0 >= axes.bbox.y1 for axes in figure.axes[:4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FIT.evaluate(TEST, by="regoin"), "Did you mean region"),
        (lambda: FIT.evaluate(TEST, by=TEST["region"]), "by names columns"),
        (lambda: FIT.evaluate(TEST, by="age", bands=1), "whole number"),
        (lambda: FIT.evaluate(TEST, bands=5), "is for by or against"),
        (lambda: FIT.evaluate(TEST, against=3), "another fit"),
        (lambda: FIT.evaluate(TEST, against="0 * premium"), "no ratio"),
        (lambda: FIT.evaluate(TEST).plot("one_way"), "needs columns"),
        (lambda: FIT.plot("double_lift"), "needs a rival"),
        (lambda: FIT.plot("double_lift", against="premium"), "keeps only its own"),
        (lambda: galton.fit("age - 40 ~ zone", TRAIN).plot("lorenz"), "not below zero"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(galton.GaltonError, match=message):
        call()


def test_the_command(cli, tmp_path):
    TEST.write_parquet(data := tmp_path / "test.parquet")
    FIT.save(model := tmp_path / "model.json")
    galton.fit("claims ~ age", TRAIN, **RATE).save(old := tmp_path / "old.json")
    flags = "--by", "fuel", "--against", old, "--table", tmp_path / "fuel.csv"
    found = json.loads(cli("evaluate", model, data, *flags, "--json").out)
    assert [row["actual"] for row in found["by"]] == grouped("fuel", 0)["claims"].to_list()
    assert found["gini_against"] == pytest.approx(galton.load(old).evaluate(TEST).gini)
    assert pl.read_csv(tmp_path / "fuel.csv")["actual"].sum() == CLAIMS.sum()
    assert "(missing)" in cli("evaluate", model, data, "--by", "fuel", "--by", "region", "--one-way").out
    assert "goes with --by" in cli("evaluate", model, data, "--one-way").err


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
@pytest.mark.parametrize("formula", ["claims ~ region + age", "claims ~ age | region"])
def test_new_levels_and_rows_without_exposure_are_treated_as_in_predict(formula):
    fit = galton.fit(formula, TRAIN, **RATE)
    new = TEST.with_columns(pl.col("region").replace("suburb", "moon"), years=pl.col("years") * pl.col("any"))
    for given in ((new,), (new, CLAIMS)):
        scores = fit.evaluate(*given, unseen="base", by="region")
        assert scores.expected == pytest.approx(fit.predict(new, unseen="base").sum())
        assert (scores.n_obs, scores.by["region"][-1]) == (TEST["any"].sum(), "moon")


def test_a_pricing_models_report_leads_with_its_experience(tmp_path):
    FIT.report(path := tmp_path / "report.html")
    page = path.read_text()
    assert re.findall("<h2>(.*)</h2>", page)[:3] == ["Actual against expected", "Rating table", "Coefficients"]
    assert f"<dt>Gini</dt><dd>{FIT.evaluate(TRAIN).gini:.3f}" in page
