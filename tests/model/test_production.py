"""Rows unlike those of training: new levels, and numbers far out. And each term's share of a prediction."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import galton
from galton import DataError, GaltonNote, OptionError, plan

quiet = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


def book(n=400, seed=0):
    rng = np.random.default_rng(seed)
    zone, years = rng.integers(0, 8, n), rng.uniform(0.5, 1, n)
    age = np.r_[18, 90, rng.integers(18, 91, n - 2)]
    return pl.DataFrame(
        {"age": age, "x": rng.normal(size=n), "years": years, "zone": [f"z{at}" for at in zone]}
        | {"a": rng.choice(["p", "q", "r"], n), "b": rng.choice(["u", "v"], n), "g": rng.choice([4, 6, 8], n)}
        | {"y": rng.poisson(years * np.exp(age / 90 + zone / 7))}
    )


BOOK = book()
NEW = book(12, 1).with_columns(
    a=pl.Series(["new", "q", "new", "r", None, "p"] * 2),
    g=pl.Series([4, 5, 5, 8] * 3),
    zone=pl.Series(["z1", "z2", "new"] * 4),
    age=pl.Series([999, 5, 40, 60, 30, 95, 20, 25, None, 50, 70, 33]),
)


def poisson(right, data=BOOK, **options):
    return galton.fit(f"y ~ {right}", data, family="poisson", offset="log(years)", **options)


def notes_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        call()
    return " ".join(str(each.message) for each in caught)


SHAPES = [
    ("a * b + C(g):x + ns(age, 3)", {}, "p", "new"),
    ("0 + C(a, ref='q') + C(g) + cut(age, c(17, 40, 90))", {}, "q", "new"),
    ("interaction(a, b) + C(g) + age", {}, "p", "new"),
    ("merge(a, c('q', 'r')) + lump(g, rows=9) + cut(x, c(-4, 0, 4), missing='level') + age", {}, "p", "new"),
    ("a + C(g) + s(age, by=a, k=4)", {}, "p", "new"),
    ("a + C(g) + age", {"alpha": 0.01}, "p", "new"),
    ("a + C(g) + (1 + age || zone)", {}, "p", "new"),
    ("a:x + C(g) + age | zone", {}, "p", "z0"),
]


@pytest.fixture(scope="module", params=SHAPES, ids=lambda shape: shape[0])
def shape(request):
    right, options, a, zone = request.param
    based = NEW.with_columns(
        pl.col("a").replace("new", a), pl.col("g").replace(5, 4), pl.col("zone").replace("new", zone)
    )
    return poisson(right, **options), based


@quiet
def test_an_unseen_level_is_priced_as_the_base(shape):
    fit, based = shape
    assert_allclose(found := fit.predict(NEW, unseen="base"), fit.predict(based), rtol=1e-12)
    assert np.isfinite(found).sum() >= 6
    clamped = based.with_columns(pl.col("age").clip(18, 90))
    assert_allclose(fit.predict(NEW, unseen="base", clamp="age"), fit.predict(clamped), rtol=1e-12)


@quiet
def test_sql_agrees(shape, database):
    fit, rows = shape[0], NEW.to_dict(as_series=False)
    for options in ({}, {"clamp": True}, {"clamp": ["age"], "scale": "terms"}):
        got = database.select(fit.to_sql(database.dialect, unseen="base", **options), rows)
        assert_allclose(got, np.asarray(fit.predict(NEW, unseen="base", **options)), rtol=1e-9, atol=1e-12)


@quiet
def test_shares_sum_to_the_link_and_average_zero(shape, tmp_path):
    fit, based = shape
    fit.save(tmp_path / "model.json")
    shares = galton.load(tmp_path / "model.json").predict(based, "terms")
    assert_allclose(shares.to_numpy().sum(axis=1), fit.predict(based, "link"), atol=1e-12)
    own = fit.predict(scale="terms")
    assert_allclose(own, fit.predict(BOOK, "terms"), atol=1e-12)
    assert_allclose(own["offset"], np.log(BOOK["years"]), atol=1e-12)
    assert_allclose(own.select(list(fit.model.spans)).mean(), 0, atol=1e-12)


def test_a_share_is_the_coefficient_times_the_distance_from_the_mean():
    X, y = BOOK.select("age", "x").to_numpy(), BOOK["y"].to_numpy()
    for fit, data in ((galton.fit("y ~ age + x", BOOK), BOOK), (galton.fit_arrays(X, y, names=["age", "x"]), X)):
        shares = fit.predict(data, "terms")
        assert shares.columns == ["constant", "age", "x"]
        assert_allclose(shares, np.c_[np.full(len(y), y.mean()), (X - X.mean(axis=0)) * fit.coef[1:]], atol=1e-12)


@quiet
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("a ~ x + b", {}),
        ("g ~ x + b", {"family": "ordinal"}),
        ("y ~ x + b", {"family": "poisson", "hurdle": "~ age"}),
        ("b ~ x + a + strata(age)", {}),
        ("y ~ 1", {}),
        ("y ~ 1 | zone", {}),
    ],
)
def test_shares_in_other_families(formula, options):
    fit = galton.fit(formula, BOOK, **options)
    link = fit.predict(BOOK, "link").reshape(len(BOOK), -1)
    assert_allclose(fit.predict(BOOK, "terms").to_numpy().reshape(*link.shape, -1).sum(axis=2), link, atol=1e-12)


def test_intervals_and_classes_take_the_same_options():
    fit, rows = galton.fit("b ~ a + age", BOOK), {"a": ["new", "q"], "age": [30, 999]}
    plain, options = {"a": ["p", "q"], "age": [30, 90]}, {"unseen": "base", "clamp": True}
    with pytest.warns(GaltonNote, match="1 row got the base level"):
        assert_allclose(fit.predict_interval(rows, **options), fit.predict_interval(plain))
        assert_array_equal(fit.classify(rows, **options), fit.classify(plain))


@pytest.mark.parametrize("source", ["small", "large", "disk", "saved", "pickled"])
def test_far_values_are_flagged(source, tmp_path, monkeypatch):
    unfitted = {"years": 0.0, "y": 0} if source == "saved" else {"y": None}
    data = pl.concat([BOOK, BOOK[:1].with_columns(age=5000, **unfitted)], how="vertical_relaxed")
    if source != "small":
        monkeypatch.setattr(plan, "is_small", lambda *_: False)
    data.write_csv(path := tmp_path / "book.csv")
    fit = poisson("age + x", path, memory="10KB") if source == "disk" else poisson("age + x", data)
    if source == "saved":
        fit.save(tmp_path / "model.json")
        fit = galton.load(tmp_path / "model.json")
    fit = pickle.loads(pickle.dumps(fit)) if source == "pickled" else fit
    rows = {"age": [40, 999, 100, 150], "x": [0, 0, 0, 0], "years": [1e6, 1, 1, 1]}
    assert notes_of(lambda: fit.predict(rows)).startswith(
        "age is far outside its training range, 18 to 90, in 2 rows: 999 in row 2; 150 in row 4. Those"
    )
    assert_allclose(fit.predict(rows, clamp=True), fit.predict(rows | {"age": [40, 90, 90, 90]}))


@pytest.mark.parametrize("form", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
def test_arrays_have_ranges(form):
    X = BOOK.select("age", "x").to_numpy()
    fit, new = galton.fit_arrays(form(X), BOOK["y"].to_numpy()), X.copy()
    new[[7, 399], 0] = 999, 0
    assert "x1 is far outside its training range, 18 to 90, in 1 row: 999 in row 8." in notes_of(
        lambda: fit.predict(form(new))
    )
    assert_allclose(fit.predict(form(new), clamp=True), fit.predict(new.clip([18, -9], [90, 9])))


@pytest.mark.parametrize("n", [30, 2000])
def test_ordinary_test_sets_are_seldom_flagged(n):
    rng, shape = np.random.default_rng(n), (n + n // 4, 40)
    columns = [rng.random(shape), rng.normal(size=shape), rng.exponential(size=shape), rng.lognormal(0, 1.5, shape)]
    X = np.hstack([*columns, rng.pareto(2, shape), rng.standard_t(3, shape)])
    low, high = galton.fit_arrays(X[:n], X[:n, 0], alpha=1.0, l1_ratio=0)._ranged.ranges.far
    assert ((X[n:] < low) | (X[n:] > high)).any(axis=0).mean() < 0.03


def test_a_small_frame_may_be_edited_after_its_fit():
    data = {name: np.array(BOOK[name], float) for name in ("age", "y")}
    fit = galton.fit("y ~ age", data)
    data["age"] *= 100
    assert "18 to 90" in notes_of(lambda: fit.predict(data))


def test_a_model_without_ranges_predicts_but_cannot_clamp():
    X = np.random.default_rng(0).normal(size=(50_000, 2))
    changed = galton.fit_arrays(X, X.sum(axis=1) + np.sin(X[:, 0]))
    X *= 100
    assert "can't flag values" in notes_of(lambda: changed.predict(X))
    assert "can't flag values" in " ".join(str(pickle.loads(pickle.dumps(changed))).split())
    for fit in (changed, galton.load(Path(__file__).with_name("version-1.json"))):
        with pytest.raises(DataError, match="clamp needs the training ranges"):
            fit.to_sql(clamp=True)


def test_mistakes():
    fit = poisson("age + a")
    with pytest.raises(OptionError, match="Can't clamp 'years'"):
        fit.predict(BOOK, clamp="years")
    with pytest.raises(DataError, match="age is inf"):
        fit.predict({"age": [np.inf], "a": ["p"], "years": [1]}, clamp=True)
    with pytest.raises(OptionError, match="SQL can't refuse a row"):
        fit.to_sql(unseen="error")


@quiet
def test_command_line(cli, tmp_path):
    (fit := poisson("age + a")).save(model := tmp_path / "model.json")
    NEW.write_csv(rows := tmp_path / "new.csv")
    assert "999 in line 2" in cli("predict", model, rows, "--unseen", "nan").err
    out = pl.read_csv(cli("predict", model, rows, "--unseen", "base", "--clamp", "--scale", "terms").out.encode())
    assert_allclose(out["prediction"], fit.predict(NEW, unseen="base", clamp=True))
    assert_allclose(out["term:age"], fit.predict(NEW, "terms", "base", clamp=True)["age"])
    shown = cli("show", model, "--sql", "--unseen", "base", "--clamp-only", "age").out
    assert shown.strip() == fit.to_sql(unseen="base", clamp="age")
    assert "--clamp goes with --sql" in cli("show", model, "--clamp").err


def test_an_edit_that_leaves_the_fit_as_it_was_leaves_the_ranges_too():
    x = np.linspace(-1, 1, 50_001)
    fit = galton.fit("y ~ I(x > 0)", {"y": np.sin(9 * x), "x": x})
    x *= 1000
    assert "-1 to 1," in notes_of(lambda: fit.predict({"x": [999]}))


@quiet
def test_an_exposure_that_is_also_a_term_is_flagged_but_not_clamped():
    fit, row = poisson("age + years"), {"age": 40, "years": 30}
    assert "years is far outside" in notes_of(lambda: fit.predict(row, clamp=True))
    assert_array_equal(fit.predict(row, clamp=True), fit.predict(row))
    with pytest.raises(OptionError, match="Can't clamp 'years'"):
        fit.predict(row, clamp="years")
