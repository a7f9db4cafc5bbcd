"""What follows a mixed fit, and what is refused."""

import re

import duckdb
import numpy as np
import polars as pl
import pytest
from scipy import stats

import galton

random = np.random.default_rng(5)
N = 240
school, room, x = random.integers(0, 8, N), random.integers(0, 3, N), random.normal(size=N)
y = (
    x * (1 + random.normal(0, 0.5, 8)[school])
    + random.normal(size=8)[school]
    + random.normal(size=(8, 3))[school, room]
)
DATA = pl.DataFrame({"y": y + random.normal(size=N), "x": x, "school": [f"s'{at}" for at in school], "room": room})
DATA = DATA.with_columns(yes=pl.col("y") > 0, id=np.arange(N), one=1, same=pl.col("school") + "!")
FORMULA = "y ~ x + (x | school) + (1 | school:room)"
NEW = pl.DataFrame({"x": [2.0, 2, 2, 2, None], "school": ["s'1", "s'1", "new", None, "s'1"], "room": [0, 7, 0, 0, 0]})


@pytest.fixture(scope="module")
def fit():
    return galton.fit(FORMULA, DATA)


def test_a_prediction_adds_the_effects_that_are_known(fit, tmp_path):
    effects = {(level, term): value for _, level, term, value, _ in fit.group_effects().rows()}
    typical = fit.coef["Intercept"] + 2 * fit.coef["x"]
    own = typical + effects["s'1", "Intercept"] + 2 * effects["s'1", "x"]
    expected = pytest.approx([own + effects["s'1:0", "Intercept"], own, typical, np.nan, np.nan], nan_ok=True)
    fit.save(tmp_path / "model.json")
    loaded = galton.load(tmp_path / "model.json")
    for each in (fit, loaded):
        with pytest.warns(galton.GaltonNote, match="2 rows got random effects of zero"):
            assert each.predict(NEW) == expected
    assert str(loaded) == str(fit)
    assert loaded.variances().equals(fit.variances())
    assert np.array(duckdb.from_arrow(NEW.to_arrow()).select(fit.to_sql()).fetchall(), float).ravel() == expected
    assert fit.predict({"x": [2.0]}, groups=False) == pytest.approx([typical])
    assert fit.predict(groups=False) == pytest.approx(fit.coef["Intercept"] + fit.coef["x"] * x)
    assert fit.residuals("response") == pytest.approx(DATA["y"].to_numpy() - fit.predict(DATA))
    assert fit.evaluate(DATA).rmse == pytest.approx(np.sqrt(np.mean(fit.residuals("response") ** 2)))


def test_means_keep_each_rows_groups_and_the_grid_sets_them_to_zero():
    fit = galton.fit("yes ~ x + (1 | school)", DATA)
    expected = fit.predict(DATA.with_columns(x=1.0)).mean()
    assert fit.means(at={"x": 1.0})["estimate"][0] == pytest.approx(expected)
    assert fit.means(at={"x": 1.0}, over="grid")["estimate"][0] == pytest.approx(
        fit.predict({"x": [1]}, groups=False)[0]
    )
    crude, adjusted = re.findall(r"\(.+? to .+?\)", fit.publish(crude=True))  # x is the only term
    assert crude == adjusted


def test_nested_fits_are_compared_by_maximum_likelihood(fit):
    small = galton.fit("y ~ (x | school) + (1 | school:room)", DATA)
    with pytest.warns(galton.GaltonNote, match="Refitted"):
        table = fit.anova(small)
    logliks = [galton.fit(text, DATA, reml=False).loglik for text in table["model"]]
    assert table["p_value"][1] == pytest.approx(stats.chi2.sf(2 * (logliks[1] - logliks[0]), 1))
    with pytest.raises(galton.DataError, match="not nested"):
        fit.anova(galton.fit("y ~ x + (1 | room)", DATA))


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_nesting_goes_by_the_covariances_and_not_by_their_names():
    fit = galton.fit("y ~ x + (1 | school/room)", DATA)
    assert fit.anova(galton.fit("y ~ x + (0 + C(room) | school)", DATA))["df"][1] == 4
    for other in ("y ~ (1 | school)", DATA.with_columns(school=np.arange(N) % 5)), ("y ~ x | school", DATA):
        with pytest.raises(galton.DataError, match="special case"):
            fit.anova(galton.fit(*other))


def test_a_file_on_disk_a_subset_and_missing_groups_give_the_same_fit(fit, tmp_path):
    extra = DATA.head(5).with_columns(one=2), DATA.head(5).with_columns(school=pl.lit(None, pl.String))
    pl.concat([*extra, DATA]).write_csv(tmp_path / "data.csv")
    other = galton.fit(FORMULA, tmp_path / "data.csv", subset="one == 1", memory="1KB")
    assert (other.n_dropped, other.loglik) == (5, pytest.approx(fit.loglik))
    assert other.predict()[10:] == pytest.approx(fit.predict(), abs=1e-5)


def test_the_command_line_and_the_report(cli, fit, tmp_path):
    DATA.write_csv(data := tmp_path / "data.csv")
    page, model = tmp_path / "report.html", tmp_path / "model.json"
    outcome = cli("fit", data, FORMULA, "--no-reml", "--variances", "--report", page, "--save", model)
    assert "Intercept, x" in outcome.out
    assert "maximum likelihood" in outcome.out
    assert "school:room" in page.read_text(encoding="utf-8")
    assert cli("predict", model, data, "--no-groups", "--interval", "confidence").status == 0
    drawn = fit.plot("caterpillar").axes[0].lines[-1].get_xdata()
    assert drawn == pytest.approx(np.sort(fit.group_effects()["estimate"][:8]))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + (1 | one)", {}, "only one level"),
        ("y ~ x + (1 | id)", {}, "told from the residual"),
        ("yes ~ x + (1 | id)", {}, "single outcome"),
        ("y ~ x + (1 | school) + (1 | same)", {}, "the same groups"),
        ('y ~ x + (I(school == "s\'1") | school)', {}, "never varies within a group"),
        ("y ~ (0 + C(room) | school) + (1 | school:room)", {}, "can't tell apart"),
        ('I(school == "s\'1") ~ x + (1 | school)', {"quadrature": 1}, "never varies within a school"),
        ('I(yes | school == "s\'1") ~ (1 | school)', {"link": "log"}, "Under the log link"),
        ("y ~ school + (1 | school)", {}, "already give each"),
        ("y ~ x + (one | school)", {}, "combination of the others"),
        ("y ~ x + (1 | school) | room", {}, "not both"),
        ("y ~ x + (y | school)", {}, "is the response"),
        ("y ~ x + (1 | school)", {"cluster": "room"}, "no cluster"),
        ("y ~ x + (1 | school)", {"alpha": 1}, "without firth, alpha"),
        ("y ~ x + (1 | school)", {"quadrature": 5}, "generalized model"),
        ("yes ~ x + (1 | school)", {"reml": True}, "gaussian"),
        ("room ~ x + (1 | school)", {"family": "quasipoisson"}, "need a likelihood"),
        ("same ~ x + (1 | room)", {}, "multinomial"),
        ("y ~ x", {"reml": False}, "with random effects"),
    ],
)
def test_what_cannot_be_fitted_says_why(formula, options, message):
    with pytest.raises(galton.GaltonError, match=message):
        galton.fit(formula, DATA, **options)


def test_counts_that_vary_too_much_within_groups_get_a_remark():
    for shape, remarked in ((0.5, True), (1e6, False)):
        counts = DATA.with_columns(y=random.poisson(random.gamma(shape, np.exp(school / 4) / shape)))
        fit = galton.fit("y ~ (1 | school)", counts, family="poisson")
        assert ("overdispersed" in fit.summary()) == (fit.check()["verdict"][0] == "problem") == remarked


def test_a_crossed_design_too_large_is_refused_with_its_size():
    rows = np.arange(20_000)
    with pytest.raises(galton.DataError, match="9,000 effects"):
        galton.fit("y ~ (1 | a) + (1 | b)", {"y": np.cos(rows), "a": rows % 9_001, "b": rows % 9_000})


def test_what_would_ignore_the_random_effects_is_refused(fit):
    for call in (fit.influence, fit.bootstrap, lambda: fit.conf_int(method="profile")):
        with pytest.raises(galton.DataError, match="effects"):
            call()


def test_a_table_says_which_groups_are_random_and_which_likelihood_is_restricted():
    rng = np.random.default_rng(0)
    rows = {"g": (g := np.arange(60) % 10), "x": rng.normal(size=60), "y": rng.normal(size=60) + g}
    fixed, random = galton.fit("y ~ x | g", rows), galton.fit("y ~ x + (1 | g)", rows)
    table = " ".join(galton.side_by_side(fixed, random).split())
    assert "g effects Yes Random" in table
    assert "AIC (REML)" in table
    assert "AIC (REML)" not in galton.fit("y ~ x + (1 | g)", rows, reml=False).publish()
