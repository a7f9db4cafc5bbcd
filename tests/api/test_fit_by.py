from datetime import date

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import galton

N_GROUPS = 7


@pytest.fixture(scope="module")
def data():
    """Groups of several sizes, shuffled. 1 is separated, 2 aliased, 3 lacks the reference level, and 4 is tiny."""
    rng = np.random.default_rng(3)
    site = rng.permutation(np.repeat(np.arange(N_GROUPS), [80, 60, 70, 66, 3, 90, 75]))
    n, x = len(site), rng.normal(size=len(site))
    z, g = np.where(site == 2, 2 * x, rng.normal(50, 10, n)), rng.choice(["a", "b", "c"], n)
    columns = {
        "site": site,
        "x": np.where(rng.random(n) < 0.05, np.nan, x),
        "z": z,
        "g": np.where((site == 3) & (g == "a"), "b", g),
        "sick": np.where(site == 1, x > 0, rng.random(n) < expit(x)).astype(int),
        "count": rng.poisson(np.exp(0.5 + 0.3 * x)),
        "cost": rng.gamma(4, np.exp(0.3 * x)),
        "n": rng.integers(0, 4, n),
        "w": rng.uniform(0.5, 2, n),
        "unit": rng.integers(0, 30, n),
    }
    return pl.DataFrame(columns).fill_nan(None)


@pytest.mark.parametrize(
    ("formula", "options", "batched"),
    [
        ("sick ~ x + z + g", {}, True),
        ("sick ~ x", {"link": "probit", "frequency": "n"}, True),
        ("cbind(count, n) ~ x + g", {"family": "quasibinomial"}, True),
        ("cost ~ x * g + z", {"weights": "w"}, True),
        ("cost ~ 0 + x", {"frequency": "n"}, True),
        ("cost ~ x + z", {"family": "gamma", "link": "log"}, True),
        ("count ~ x + z", {"family": "poisson", "offset": "log(w)"}, True),
        ("count ~ x", {"family": "tweedie"}, True),
        ("sick ~ x", {"weights": "w"}, False),
        ("sick ~ x", {"firth": True}, False),
        ("cost ~ ns(z, 2) + scale(x)", {}, False),
        ("cost ~ x", {"cov": "HC1"}, False),
        ("cost ~ x", {"survey_weights": "w", "cluster": "unit"}, False),
        ("count ~ x", {"family": "negative_binomial"}, False),
        ("g ~ x", {}, False),
    ],
)
def test_each_group_is_its_subset(data, formula, options, batched):
    fits = galton.fit_by(formula, data, "site", **options)
    table = fits.table(level=0.9)
    assert bool(len(fits._found.batched)) == batched and len(fits) + len(fits.failures) == N_GROUPS
    for site in range(N_GROUPS):
        stated = options | ({"family": "multinomial"} if formula.startswith("g") else {})
        try:
            expected = galton.fit(formula, data, subset=f"site == {site}", **stated).table(level=0.9)
        except galton.GaltonError as error:
            assert fits.failures[site] == error.message and site not in fits
            continue
        for found in (table.filter(site=site).drop("site"), fits[site].table(level=0.9)):
            assert found.columns == expected.columns and found["term"].equals(expected["term"])
            assert_allclose(found.drop("term").to_numpy(), expected.drop("term").to_numpy(), rtol=2e-6, atol=1e-9)


def test_hard_groups_of_one_size_agree_with_the_ordinary_solver():
    """Few rows and strong effects, so that many are separated or nearly so."""
    rng, site = np.random.default_rng(0), np.repeat(np.arange(35), 14)
    x, rare = rng.normal(size=len(site)) * 10.0 ** (site % 7 - 3), rng.random(len(site)) < 0.3
    data = {"site": site, "x": x, "rare": rare, "y": rng.random(len(site)) < expit(1.5 * x / 10.0 ** (site % 7 - 3))}
    quick, slow = (galton.fit_by("y ~ x + rare", data, "site", cov=cov) for cov in (None, "none"))
    assert quick.failures == slow.failures and 5 < len(quick.failures) < 50 and len(quick._found.batched) > 9
    assert_allclose(quick.table()["estimate"], slow.table()["estimate"], rtol=1e-7)


def test_a_bad_value_fails_only_its_group(data):
    spoilt = data.with_columns(count=pl.when(pl.col("site") == 5).then(-1).otherwise("count"))
    fits = galton.fit_by("count ~ z", spoilt, "site", family="poisson")
    assert list(fits.failures) == [5] and f"row {data['site'].index_of(5) + 1}," in fits.failures[5]
    assert "Not fitted, site = 5" in " ".join(str(fits).split())
    with pytest.raises(KeyError, match="could not be fitted"):
        fits[5]


def test_data_that_has_changed_is_not_refitted_in_silence():
    data = {"by": np.arange(40) % 2, "x": np.arange(40.0), "y": np.cos(np.arange(40.0))}
    fits = galton.fit_by("y ~ x", data, "by")
    data["y"] += data["x"]
    with pytest.raises(galton.DataError, match="has changed"):
        fits[1]


def test_overdispersion_in_any_group_is_noted():
    data = {"by": np.repeat([1, 2, 3], 30), "y": [4, 5, 6] * 10 + [0, 0, 15] * 10 + [3, 4, 5] * 10}
    for subset, noted in (("by > 0", True), ("by != 2", False)):
        notes = galton.fit_by("y ~ 1", data, "by", family="poisson", subset=subset).notes
        assert any("overdispersed" in note for note in notes) == noted


def test_the_family_is_that_of_all_the_rows():
    data = {"by": [1] * 5 + [2] * 5, "y": [0, 1, 1, 0, 1, 3, 1, 4, 1, 5], "x": [*range(5)] * 2}
    assert {fit.family for fit in galton.fit_by("y ~ x", data, "by", cov="HC1").values()} == {"gaussian"}


def test_keys_keep_their_types_and_a_dot_leaves_them_out(data):
    days = [date(2024, 1, 1 + site % 2) for site in data["site"]]
    frame = data.select("cost", "z", term=pl.col("g").replace("c", None), day=pl.Series(days), high=pl.col("w") > 1)
    with pytest.warns(galton.GaltonNote, match="belonged to no group"):
        fits = galton.fit_by("cost ~ .", frame, ["term", "day", "high"], subset="z > 30")
    assert next(iter(fits)) == ("a", "2024-01-01", False) and len(fits) == 8
    assert fits.table().columns[:4] == ["by:term", "day", "high", "term"]
    own = frame.filter(pl.col("z") > 30, term="b", day=date(2024, 1, 2), high=True)
    assert_allclose(fits["b", date(2024, 1, 2), True].coef, galton.fit("cost ~ z", own).coef)
    assert_allclose(fits.predict(own), galton.fit("cost ~ z", own).predict(own))


def test_each_row_is_predicted_by_its_own_group(data):
    fits = galton.fit_by("sick ~ x + g", data, "site")
    with pytest.warns(galton.GaltonNote, match="could not be fitted"):
        predicted = fits.predict(data.drop("sick"), scale="link")
    for site in range(N_GROUPS):
        own = data.filter(site=site)
        expected = fits[site].predict(own, scale="link") if site in fits else np.nan
        assert_allclose(predicted[(data["site"] == site).to_numpy()], expected, atol=1e-8)
    assert any("reference is another" in note for note in fits.notes)
    new = {"site": [0, 99], "x": [0.0, 0.0], "g": ["a", "a"]}
    with pytest.raises(galton.DataError, match="site is 99 in row 2"):
        fits.predict(new)
    with pytest.warns(galton.GaltonNote, match="never saw"):
        assert np.isnan(fits.predict(new, unseen="nan")).tolist() == [False, True]


def test_the_forest_has_a_line_for_every_group(data):
    fits = galton.fit_by("sick ~ x + z", data, "site")
    [axes] = fits.plot("x", exponentiate=True).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == list("0123456")
    assert_allclose(axes.lines[0].get_xdata(), fits.table(exponentiate=True).filter(term="x")["estimate"])
    assert sum(text.get_text() == "not fitted" for text in axes.texts) == len(fits.failures) > 0


@pytest.mark.parametrize(
    ("formula", "by", "options", "message"),
    [
        ("sick ~ x", "sight", {}, "no column 'sight'"),
        ("sick ~ x", [], {}, "by names a column"),
        ("sick ~ log(-w)", "site", {}, "No group could be fitted. For site = 0: log"),
        ("count ~ x", "site", {"offset": "log(w)"}, "state the family"),
        ("sick ~ x", "site", {"memory": "1KB"}, "memory"),
    ],
)
def test_a_mistake_is_named(data, formula, by, options, message):
    with pytest.raises(galton.GaltonError, match=message):
        galton.fit_by(formula, data, by, **options)
