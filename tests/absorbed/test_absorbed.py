"""Absorbed effects, against fixest and against the same model written with dummies."""

import json
import mmap
import pickle
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import DATA, assert_same, both

import galton
from galton import plan
from galton.absorbed import projection, room
from galton.absorbed.levels import Levels
from galton.sources import disk

HERE = Path(__file__).parent
pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


@pytest.mark.parametrize("case", json.loads((HERE / "answers.json").read_text()), ids=lambda case: str(case["options"]))
def test_agrees_with_fixest(case):
    fit = galton.fit(case["formula"], HERE / "panel.csv", **case["options"])
    assert fit.n_obs == case["n_obs"] < 260
    assert_allclose(list(fit.coef.values()), case["coef"], rtol=1e-7)
    assert_allclose(list(fit.se.values()), case["se"], rtol=1e-6)
    assert_allclose([fit.within_r_squared], case["within"] or [np.nan], rtol=1e-8)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {}),
        ("y", {"weights": "w", "offset": "w", "cov": "HC1"}),
        ("y", {"frequency": "copies", "cluster": "region"}),
        ("y", {"subset": "year > 1", "cov": "HC0"}),
        ("cost", {"family": "gaussian", "link": "log"}),
        ("count", {"family": "poisson", "offset": "log(w)", "cluster": "region"}),
        ("count", {"family": "quasipoisson"}),
        ("count", {"family": "negative_binomial"}),
        ("count", {"family": "tweedie", "power": 1.5, "weights": "w"}),
        ("cost", {"family": "gamma", "link": "log", "cov": "HC1"}),
        ("cost", {"family": "gamma", "link": "inverse"}),
        ("cost", {"family": "inverse_gaussian", "link": "log"}),
        ("event", {"family": "binomial", "frequency": "copies"}),
        ("event", {"family": "binomial", "link": "probit"}),
        ("event", {"family": "binomial", "link": "cloglog"}),
        ("share", {"family": "beta"}),
    ],
    ids=str,
)
def test_is_the_model_with_dummies(response, options):
    absorbed, dummies = both(f"{response} ~ x + z + arm", **options)
    assert absorbed.model.names == ["x", "z", "arm[T.b]", "arm[T.c]"]
    assert_same(absorbed, dummies)
    assert absorbed.settings == pytest.approx(dummies.settings, rel=1e-6)
    assert absorbed.model.settings_se == pytest.approx(dummies.model.settings_se, rel=1e-5)
    assert_allclose(absorbed.predict(DATA.tail(5)), dummies.predict(DATA.tail(5)), rtol=1e-6)
    assert_allclose(absorbed.residuals(), dummies.residuals(), atol=1e-5)


def test_effects_are_the_dummies_coefficients():
    absorbed, dummies = both("y ~ x", factors=("firm", "worker"))
    effects = {(group, level): value for group, level, _, value in absorbed.group_effects().rows()}
    assert effects["firm", "0"] == pytest.approx(dummies.coef["Intercept"])
    assert effects["worker", "0"] == 0
    assert effects["worker", "7"] == pytest.approx(dummies.coef["C(worker)[T.7]"])


def chain(n_firms, seed=0):
    """Each worker joins a firm to the next, and nothing else does."""
    random, worker = np.random.default_rng(seed), np.arange(8 * n_firms) // 4
    firm = worker // 2 + (np.arange(len(worker)) % 8 == 0)
    x = random.normal(size=len(firm)) + np.sqrt(firm)
    y = x + firm / 10 + random.normal(size=len(x))
    return {
        "worker": worker,
        "firm": firm,
        "year": random.integers(3, size=len(x)),
        "x": x,
        "y": y,
        "count": random.poisson(9, len(x)),
    }


@pytest.mark.parametrize("route", ["compiled", "matrix-free", "plain steps"])
@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_barely_connected_levels_by_every_route(route, response, family, monkeypatch):
    monkeypatch.setattr(plan, "factorises_densely", lambda _: False)
    monkeypatch.setattr(plan, "tabulates_densely", lambda n_cells, _: n_cells < 500)
    monkeypatch.setattr(plan, "compiles_levels", lambda _: route == "compiled")
    monkeypatch.setattr(plan, "forms_complement", lambda *_: route != "matrix-free")
    monkeypatch.setattr(plan, "factorises_sparsely", lambda *_: route != "plain steps")
    data = pl.DataFrame(chain(70)).filter(pl.col("firm") < 70)
    assert_same(*both(f"{response} ~ x", data, family=family, cov="HC0"), rtol=1e-7)


def test_a_solve_that_falls_short_says_so(monkeypatch):
    monkeypatch.setattr(plan, "factorises_sparsely", lambda *_: False)
    monkeypatch.setattr(projection, "MOST_STEPS", 20)
    with pytest.raises(galton.ConvergenceError, match="stated precision"):
        galton.fit("y ~ x | worker + firm", chain(700))


@pytest.mark.parametrize("dense", [True, False])
@pytest.mark.parametrize(
    "factors",
    [("worker", "island"), ("worker", "island", "year"), ("cohort", "year", "age"), ("half", "worker", "firm", "year")],
)
def test_degrees_of_freedom_are_the_exact_rank(factors, dense, monkeypatch):
    monkeypatch.setattr(plan, "factorises_densely", lambda _: dense)
    worker, cohort = pl.col("worker"), pl.col("worker") % 6
    data = DATA.with_columns(
        island=pl.col("firm") + 8 * (worker // 10), cohort=cohort, age=(cohort + pl.col("year")), half=worker // 15
    )
    absorbed, dummies = both("y ~ x", data, factors)
    assert_same(absorbed, dummies)
    assert "disconnected" in str(absorbed)
    shuffled = data.with_columns(pl.col(name).shuffle(seed) for seed, name in enumerate(factors))
    assert_allclose(absorbed.predict(shuffled), dummies.predict(shuffled), rtol=1e-6)
    assert 0 < np.isnan(absorbed.predict(shuffled)).sum() < len(data)


@pytest.mark.parametrize("dense", [True, False])
def test_rank_of_many_small_designs(dense, monkeypatch):
    monkeypatch.setattr(plan, "factorises_densely", lambda _: dense)
    for seed in range(60):
        random = np.random.default_rng(seed)
        codes = [np.unique(random.integers(size, size=13), return_inverse=True)[1] for size in (8, 6, 3, 2)]
        dummies = np.hstack([np.eye(each.max() + 1)[each] for each in codes])
        found = projection.Projection(Levels(codes, [each.max() + 1 for each in codes]), None)
        assert found.rank == np.linalg.matrix_rank(dummies), seed


def test_absorbed_columns_are_named_and_bind_predictions(tmp_path):
    data = DATA.with_columns(age=1e3 + pl.col("worker") / 7 + pl.col("year"), twin=2 * pl.col("x") + pl.col("firm") / 3)
    absorbed, dummies = both("y ~ x + age + I(age^2) + twin", data)
    assert_same(absorbed, dummies)
    assert "other columns): age, twin." in " ".join(str(absorbed).split())
    new = pl.concat([data.head(2), data.head(1).with_columns(pl.col("age") + 1), data.head(1).with_columns(twin=0.0)])
    absorbed.save(tmp_path / "model.json")
    wanted = [*dummies.predict()[:2], np.nan, np.nan]
    assert_allclose(galton.load(tmp_path / "model.json").predict(new), wanted, rtol=1e-7)
    assert_allclose(duckdb.sql(f"SELECT {absorbed.to_sql()} FROM new").pl().to_series(), wanted, rtol=1e-7)
    assert absorbed.evaluate(new).n_obs == 2


def test_a_column_that_is_nearly_absorbed_keeps_its_digits():
    data = DATA.with_columns(big=1e8 * (pl.col("worker") + pl.col("firm")) + (pl.col("x") * 1024).round() / 1024)
    data = data.with_columns(x=(pl.col("x") * 1024).round() / 1024)
    big, small = (galton.fit(f"y ~ {name} + z | worker + firm", data) for name in ("big", "x"))
    assert_allclose(list(big.coef.values()), list(small.coef.values()), rtol=1e-6)


def test_rows_that_effects_fit_are_left_out_repeatedly():
    # Worker 90 has only zeros. Without those rows, firm 9 has one row; and then worker 91 has.
    more = pl.DataFrame({"worker": [90, 90, 91, 91], "firm": [9, 0, 9, 0], "x": [1.0, 2, 3, 4], "count": [0, 0, 5, 2]})
    data = pl.concat([more, DATA.select(more.columns)])
    fit, plain = (galton.fit("count ~ x | worker + firm", own, family="poisson") for own in (data, DATA))
    assert (fit.n_obs, fit.coef["x"]) == (300, pytest.approx(plain.coef["x"]))
    assert "2 rows alone in a group; 2 rows in groups where count never varies" in " ".join(str(fit).split())
    for values in (fit.predict(), fit.predict(data), fit.residuals()):
        assert np.isnan(values).tolist() == [True] * 4 + [False] * 300
    assert_allclose(fit.margins()["effect"], plain.margins()["effect"])


def test_a_long_chain_of_single_rows_is_left_out():
    steps = np.arange(101)
    tail = pl.DataFrame({"worker": 100 + steps // 2, "firm": 7 + (steps + 1) // 2, "x": steps**0.5, "y": steps * 1.0})
    fit = galton.fit("y ~ x | worker + firm", pl.concat([tail, DATA.select(tail.columns)]))
    assert (fit.n_obs, fit.se["x"]) == (300, pytest.approx(galton.fit("y ~ x | worker + firm", DATA).se["x"]))


@pytest.mark.parametrize(("response", "family"), [("count", "poisson"), ("event", "binomial")])
def test_separation_is_named_or_dropped(response, family):
    marked = (pl.col(response) == 0) & (pl.col("year") == 5)
    data = DATA.with_columns(tell=marked + pl.col("worker") / 3)
    with pytest.raises(galton.SeparationError, match="tell, with the effects of worker, firm"):
        galton.fit(f"{response} ~ x + tell | worker + firm", data, family=family)
    assert_same(*both(f"{response} ~ x + tell", data, ("worker", "firm"), family=family, separation="drop"))


@pytest.mark.parametrize("factors", [("worker", "firm"), ("worker", "year", "firm")])
def test_rows_that_the_effects_alone_separate_are_left_out(factors):
    data = DATA.with_columns(firm=pl.col("firm") % 4 + 4 * (pl.col("worker") // 15))
    data = pl.concat([data, data.head(1).with_columns(firm=pl.lit(5, pl.Int64), count=pl.lit(0, pl.Int64))])
    assert_same(
        galton.fit(f"count ~ x | {' + '.join(factors)}", data, family="poisson"),
        both("count ~ x", data, factors, family="poisson", separation="drop")[1],
    )


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "region"}], ids=str)
def test_means_and_tests_of_least_squares(options):
    absorbed, dummies = both("y ~ x * arm + z", **options)
    for call in (lambda fit: fit.means("arm"), lambda fit: fit.contrasts("arm"), lambda fit: fit.test("x = z")):
        assert_allclose(call(absorbed)["estimate", "se"], call(dummies)["estimate", "se"], rtol=1e-7)
    assert_allclose(absorbed.margins()["effect", "se"], dummies.margins()["effect", "se"].tail(4), rtol=1e-6)
    terms = pl.col("term").is_in(["x", "arm", "z", "x:arm"])
    assert_allclose(absorbed.anova().filter(terms)["p_value"], dummies.anova().filter(terms)["p_value"], rtol=1e-6)


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson")])
def test_one_treated_cluster_has_no_clustered_error(response, family):
    data = DATA.with_columns(treated=((pl.col("worker") == 3) & (pl.col("year") > 4)) * 1.0)
    for fit in both(f"{response} ~ x + treated", data, ("worker", "year"), family=family, cluster="worker"):
        assert np.isnan(fit.se["treated"])
        assert fit.se["x"] > 0


def test_an_exact_fit_has_nothing_to_test():
    data = DATA.with_columns(y=pl.col("worker") / 7 + pl.col("firm") / 3 + pl.col("x"))
    assert np.isnan(galton.fit("y ~ x | worker + firm", data).p_value["x"])


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "negative_binomial")])
def test_nested_fits(response, family):
    small, large = both(f"{response} ~ x", factors=["firm"], family=family), both(f"{response} ~ x + z", family=family)
    assert small[0].anova(large[0])["p_value"][1] == pytest.approx(small[1].anova(large[1])["p_value"][1], rel=1e-5)
    with pytest.raises(galton.DataError, match="not nested"):
        large[0].anova(galton.fit(f"{response} ~ x | region", DATA, family=family))


def test_rows_on_disk_give_the_same_fit(tmp_path):
    pl.concat([DATA.head(1).with_columns(worker=pl.lit(99, pl.Int64)), DATA]).write_csv(tmp_path / "panel.csv")
    fits = (
        galton.fit("y ~ x | worker + firm", data, subset="year != 3", **more)
        for data, more in ((tmp_path / "panel.csv", {"memory": "1KB"}), (DATA, {}))
    )
    assert_allclose(*(fit.margins()["effect", "se"] for fit in fits), rtol=1e-9)


@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("y", {"cluster": "firm"}),
        ("count", {"family": "negative_binomial"}),
        ("event", {"link": "probit", "cov": "HC3"}),
    ],
)
def test_rows_beyond_the_budget_are_mapped(response, options, monkeypatch):
    """With a row to leave out, an aliased column, and a factor that is stored sparsely."""
    data = pl.concat([DATA.head(1).with_columns(worker=pl.lit(-1, pl.Int64)), DATA])
    formula, sizes = f"{response} ~ x + I(2 * worker) + C(year) | worker + firm", []
    held = galton.fit(formula, data, subset="year != 3", **options)
    monkeypatch.setattr(plan, "WORKING_BYTES", 10_000)
    monkeypatch.setattr(plan, "expands", lambda *_: False)
    monkeypatch.setattr(room, "PIECE", 64)
    monkeypatch.setattr(mmap, "mmap", lambda file, size, real=mmap.mmap: sizes.append(size) or real(file, size))
    mapped = galton.fit(formula, data, subset="year != 3", memory="1KB", **options)
    assert sum(sizes) > 8 * 5 * mapped.n_obs
    assert_allclose(mapped.table()["estimate", "se"], held.table()["estimate", "se"], rtol=1e-8)
    assert_allclose(mapped.predict(), held.predict(), rtol=1e-8)


def test_a_full_disk_is_explained(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(disk._File, "write", full)
    for write in (lambda: disk.mapped_empty((2, 3)), lambda: disk.mapped([[np.ones(3)]])):
        with pytest.raises(galton.DataError, match="No space left on device"):
            write()


def test_summary_and_tables_show_the_factors(tmp_path):
    fit, pooled = galton.fit("y ~ x | worker + firm", DATA), galton.fit("y ~ x", DATA)
    assert "worker (30 levels); firm (8 levels)" in str(fit)
    assert f"{fit.statistic['x'] ** 2:.3f}"[:5] in next(line for line in str(fit).splitlines() if "F test" in line)
    assert ["firm", "effects", "No", "Yes"] in [line.split() for line in galton.side_by_side(pooled, fit).splitlines()]
    assert galton.fit("y ~ 1 | worker + firm", DATA).within_r_squared == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    "call",
    [
        lambda fit: pickle.loads(pickle.dumps(fit)).predict_interval(DATA),
        lambda fit: fit.conf_int(method="profile"),
        lambda fit: fit.anova(test="LR"),
        lambda fit: fit.bootstrap(10),
        lambda fit: fit.plot("effects"),
        lambda _: galton.fit("arm ~ x | worker", DATA),
        lambda _: galton.fit("share ~ x | worker", DATA, family="beta", cluster="firm"),
        lambda _: galton.fit("y ~ x | worker:year", DATA),
    ],
)
def test_what_would_be_wrong_is_refused(call):
    with pytest.raises(galton.GaltonError, match=r"(?i)absorbed|effects"):
        call(galton.fit("count ~ x | worker", DATA, family="poisson"))


@pytest.mark.parametrize(("response", "family"), [("y", "gaussian"), ("count", "poisson"), ("event", "binomial")])
def test_an_absorbed_column_spoils_only_the_figures_that_change_it(response, family):
    data = DATA.with_columns(team=(pl.col("worker") % 4).cast(pl.String), age=pl.col("worker") + pl.col("year"))
    absorbed, dummies = both(f"{response} ~ x + age + team * arm", data, family=family)
    for call in (lambda fit: fit.means("arm"), lambda fit: fit.contrasts("arm", by="team")):
        assert_allclose(call(absorbed)["estimate"], call(dummies)["estimate"].to_numpy(), rtol=1e-5, equal_nan=False)
    effects, wanted = (dict(fit.margins()["term", "effect"].rows()) for fit in (absorbed, dummies))
    assert [name for name, value in effects.items() if np.isfinite(value)] == ["x", "arm[T.b]", "arm[T.c]"]
    assert effects["x"] == pytest.approx(wanted["x"], rel=1e-5)
    assert absorbed.means("team")["estimate"].is_nan().all()  # the reference level's too
    assert absorbed.means("arm", at={"age": 0})["estimate"].is_nan().all()


@pytest.mark.parametrize("terms", ["x:year + arm", "x * C(year) + arm"])
def test_an_absorbed_factor_groups_rows_but_is_never_set(terms):
    absorbed, dummies = both(f"y ~ {terms}")
    assert set(absorbed.margins()["term"]) == {"x", "arm[T.b]", "arm[T.c]"}
    for by in ("year", "firm"):
        assert_allclose(*(fit.means("arm", by=by)["estimate"] for fit in (absorbed, dummies)), equal_nan=False)
    for call in (
        lambda: absorbed.means("year"),
        lambda: absorbed.contrasts("firm"),
        lambda: absorbed.plot("ratio", terms="year"),
        lambda: absorbed.margins(at={"year": 3}),
        lambda: absorbed.means("arm", by="year", over="grid"),
    ):
        with pytest.raises(galton.DataError, match="is absorbed"):
            call()


def test_a_level_without_an_effect_says_why_it_predicts_nan():
    fit = galton.fit("y ~ x | worker", DATA.tail(-9))
    with pytest.warns(galton.GaltonNote) as notes:
        values = fit.predict({"x": [0.0] * 5, "worker": [0, 0, 77, None, 1]}, unseen="nan")
    assert np.isnan(values).tolist() == [True] * 4 + [False]
    assert [str(each.message)[:25] for each in notes] == ["1 row got NaN for holding", "2 rows got NaN because th"]


@pytest.mark.parametrize(
    ("call", "advice"),
    [
        (lambda: galton.fit("y ~ x | worker + firm^year", DATA), "write firm:year"),
        (lambda: galton.fit("y ~ x | worker", DATA, cluster="worker + year"), r"\['worker', 'year'\]"),
        (lambda: galton.fit("y ~ x", DATA, cluster="worker^year"), "arithmetic"),
        (lambda: galton.compare("y ~ x | worker", DATA), "gradient solvers"),
        (lambda: galton.compare("y ~ x + (1 | worker)", DATA), "gradient solvers"),
    ],
)
def test_what_would_be_misread_is_refused(call, advice):
    with pytest.raises(galton.GaltonError, match=advice):
        call()


def test_captions_say_what_became_of_the_effects():
    fit = galton.fit("y ~ x + arm | worker", DATA)
    table = " ".join(fit.publish(crude=True).split())
    assert f"{galton.fit('y ~ x | worker', DATA).coef['x']:.3f} (" in table
    assert "variable with only the groups' effects" in table
    assert "effects at their mean over the rows" in " ".join(str(fit.means("arm", over="grid")).split())
