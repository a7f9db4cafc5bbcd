"""Kinds of model, and what to cross them with. Each check rests on an identity that holds for any model."""

import contextlib
import io
import json
import pickle
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import galton
from galton.cli import main
from galton.fitting.penalty_path import Grid


def _simulated(n=144):
    rng = np.random.default_rng(3)
    x, z, level, firm = rng.uniform(0, 2, n), rng.normal(size=n), rng.permutation(n) % 3, np.arange(n) // 12
    eta = 0.7 * x - 0.4 * z + 0.3 * level + rng.normal(0, 0.5, 12)[firm] - 0.6
    mean, latent = np.exp(eta), eta + rng.logistic(size=n)
    count = rng.poisson(2 * mean * rng.gamma(3, 1 / 3, n))
    return pl.DataFrame({
        "x": x, "z": z, "g": np.array(["a", "b", "c"])[level], "firm": [f"f{at:02}" for at in firm],
        "y": eta + 0.6 * np.sin(3 * x) + rng.normal(0, 0.5, n), "won": (latent > 0.4) * 1, "count": count,
        "visits": count * (rng.random(n) < 0.7), "cost": mean * rng.gamma(6, 1 / 6, n),
        "loss": rng.gamma(2 * rng.poisson(mean), 0.5), "grade": np.digitize(latent, [-0.4, 1.2]),
        "share": rng.beta(8 * mean / (1 + mean), 8 / (1 + mean)),
        "copies": rng.integers(1, 4, n), "w": rng.uniform(0.5, 2, n), "kept": (rng.random(n) < 0.85) * 1,
        "shift": np.full(n, 0.25), "noise": rng.uniform(-0.2, 0.2, n), "drawn": 1.5 + firm % 3, "half": firm % 2,
    })  # fmt: skip


DATA = _simulated()
KEPT = DATA.filter(pl.col("kept") == 1)
FOLDER = tempfile.TemporaryDirectory()


def place(name):
    return Path(FOLDER.name) / name


@dataclass(frozen=True)
class Kind:
    formula: str
    options: dict

    def but(self, **options):
        return Kind(self.formula, self.options | options)

    def __call__(self, data=DATA, **options):
        return galton.fit(self.formula, data, **self.options | options)

    def known(self, data=DATA, **options):
        """A fit to compare with, whose refusal would be a fault."""
        with required():
            return self(data, **options)

    @cached_property
    def fit(self):
        return self.known()

    @cached_property
    def predicted(self):
        return self.fit.predict(DATA, self.scale)

    @property
    def scale(self):
        return "link" if "strata" in self.formula else "response"


def kind(response, more="", **options):
    return Kind(f"{response} ~ x + z + g{more}", options)


KINDS = {
    "least squares": kind("y"),
    "logistic": kind("won"),
    "poisson": kind("count", family="poisson"),
    "gamma": kind("cost", family="gamma", link="log"),
    "quasi": kind("count", family="quasipoisson"),
    "negative binomial": kind("count", family="negative_binomial"),
    "tweedie power": kind("loss", family="tweedie", power="estimate"),
    "beta": kind("share", family="beta"),
    "multinomial": kind("grade", family="multinomial"),
    "ordinal": kind("grade", family="ordinal"),
    "zero-inflated": kind("visits", family="poisson", zero="~ z"),
    "hurdle": kind("visits", family="poisson", hurdle="~ z"),
    "conditional": kind("won", " + strata(firm)"),
    "penalised": kind("won", alpha=0.01),
    "Firth": kind("won", firth=True),
    "gradient solver": kind("won", solver=galton.GradientDescent()),
    "constrained": kind("count", family="poisson", bounds={"z": (-0.1, None)}),
    "absorbed": kind("count", " | firm", family="poisson"),
    "linear mixed": kind("y", " + (1 | firm)"),
    "generalized mixed": kind("count", " + (1 | firm)", family="poisson"),
    "smooth": Kind("y ~ s(x, k=5) + z + g", {}),
}


@contextlib.contextmanager
def required():
    try:
        yield
    except galton.GaltonError as error:
        raise AssertionError(f"Refused halfway: {error}") from error


def refusal(check, model):
    """None if the check passes. Any error but a refusal is a fault."""
    try:
        check(model)
    except (galton.DataError, galton.FormulaError) as error:
        assert error.message.endswith((".", "?")) and len(error.message) < 330, error.message
        return error.message
    return None


def close(found, expected, digits=5):
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    np.testing.assert_allclose(found, expected, rtol=10.0**-digits, atol=10.0**-digits)


def figures(fit):
    return np.r_[fit.coef, fit.se, fit.deviance, fit.null_deviance, fit.loglik, fit.aic, fit.df_resid, fit.n_obs]


def same(found, expected):
    assert list(found.coef) == list(expected.coef)
    close(figures(found), figures(expected), 4)


def differ(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape != expected.shape or not np.allclose(found, expected, 1e-7, 1e-9, True), "It changed nothing."


# Options


def frequency(model):
    same(model(frequency="copies"), model.known(DATA[np.repeat(np.arange(len(DATA)), DATA["copies"])]))


def weights(model):
    data = DATA.with_columns(w=(pl.col("firm") != "f03") * (1 + pl.col("half")))
    found, rest = model(data, weights="w"), data.filter(pl.col("w") > 0)
    differ(found.coef, model.known(rest).coef)
    digits = 1 if "s(x" in model.formula else 4  # whose knots count every row
    close(found.predict(rest, "link"), model.known(rest, weights="w").predict(rest, "link"), digits)


def subset(model):
    same(model(subset="kept == 1"), model.known(KEPT))


def offset(model):
    found = model(offset="shift")
    close([found.deviance, found.coef["z"]], [model.fit.deviance, model.fit.coef["z"]], 4)
    differ(model.known(offset="noise").coef, model.fit.coef)


def survey(model):
    found = model(survey_weights="drawn", survey_strata="half", cluster="firm")
    close(found.coef, model.known(weights="drawn").coef, 4)
    differ(found.se, model.known(survey_weights="drawn", cluster="firm").se)


def errors_by(**options):
    def check(model):
        found = model(**options)
        close(found.coef, model.fit.coef)
        differ(found.se, model.fit.se)

    return check


def changes(**options):
    return lambda model: differ(figures(model(**options)), figures(model.fit))


def keeps(**options):
    return lambda model: close(model(**options).coef, model.fit.coef, 4)


def link(model):
    other = {"logit": "probit", "log": "sqrt"}.get(model.fit.link, "log")
    differ(model(DATA.with_columns(pl.col("y") + 3), link=other).coef, model.fit.coef)


def event(model):
    close(model(event=0).predict(DATA, "link"), -model.fit.predict(DATA, "link"), 4)


def zeros(name):
    def check(model):
        found = model(DATA.with_columns(count="visits"), **{name: "~ 1"})
        assert [term for term in found.coef if term.startswith("zero:")] == ["zero:Intercept"]

    return check


def penalty(model):
    found = model(alpha=0.05, l1_ratio=0.5)
    differ(found.coef, model.fit.coef)
    for options in {"l1_ratio": 0}, {"standardize": False}, {"penalty_factor": {"x": 0}}:
        differ(model.known(**{"alpha": 0.05, "l1_ratio": 0.5} | options).coef, found.coef)


def cross_validation(model):
    with mock.patch("galton.fitting.penalised.Grid", partial(Grid, n_alphas=5)):  # for speed
        found = model(alpha="cv", folds=2, fold_group="firm", seed=1)
    close(found.coef, model.known(alpha=found.alpha).coef, 3)


def bounds(model):
    name = last_level(model)
    given, value = model.options.get("bounds", {}), model.fit.coef[name]
    close(model(bounds=given | {name: (value - 5, value + 5)}).coef, model.fit.coef, 4)
    close(model.known(bounds=given | {name: (value + 0.1, None)}).coef[name], value + 0.1)


def monotone(model):
    found = model(monotone={"x": "decreasing"})
    line = DATA[[0] * 9].with_columns(x=np.linspace(0.1, 1.9, 9))
    assert (np.diff(found.predict(line, "link"), axis=0) < 1e-7).all()


def solver(model):
    found = model(solver=galton.GradientDescent(epochs=2))
    assert not found.converged


OPTIONS = {
    "`weights`": weights,
    "`frequency`": frequency,
    "`offset`": offset,
    "`subset`": subset,
    "`link`": link,
    "`event`": event,
    "`power`": changes(power=1.2),
    "`zero`": zeros("zero"),
    "`hurdle`": zeros("hurdle"),
    "`survey_weights`, `survey_strata`": survey,
    '`cov="HC1"`': errors_by(cov="HC1"),
    '`cov="HC3"`': errors_by(cov="HC3"),
    "`cluster`": errors_by(cluster="firm"),
    '`cov="CR2"`': errors_by(cov="CR2", cluster="firm"),
    '`cov="none"`': keeps(cov="none"),
    "`firth`": lambda model: differ(model(firth=True).coef, model.known(firth=False).coef),
    "`separation`": keeps(separation="drop"),
    "`alpha`, `l1_ratio`, `standardize`, `penalty_factor`": penalty,
    '`alpha="cv"`, `folds`, `fold_group`, `seed`': cross_validation,
    "`bounds`": bounds,
    "`monotone`": monotone,
    "`solver`": solver,
    "`reml`": lambda model: differ(model(reml=True).loglik, model(reml=False).loglik),
    "`quadrature`": lambda model: differ(model(quadrature=5).loglik, model.known(quadrature=1).loglik),
    "`threads`": keeps(threads=2),
}


# Sources


def written(name):
    if not (path := place(name)).exists():
        (DATA.write_csv if name.endswith("csv") else DATA.write_parquet)(path)
    return path


def agrees(model, found):
    same(found, model.fit)
    close(found.predict(scale=model.scale), model.fit.predict(scale=model.scale), 4)
    return found


def streamed(model):
    found = model(written("rows.parquet"), memory="10kB")
    assert not found._result.rows.training.chunks.in_memory
    return agrees(model, found)


def partitioned():
    import dask.dataframe as dd
    import pandas as pd

    return dd.from_pandas(pd.DataFrame(DATA.to_dict(as_series=False)), npartitions=2)


@contextlib.contextmanager
def strict_device():
    import array_api_strict as xp

    from galton.devices.device import Device

    device = Device(xp, xp.Device("device1"))
    with (
        mock.patch("galton.devices.device.named_device", lambda _: device),
        mock.patch("galton.data.devices.named_device", lambda _: device),
    ):
        yield device


def on_device(model):
    with strict_device():
        return agrees(model, model(device="cuda"))


def arrays(convert):
    def check(model):
        if not model.formula.endswith("~ x + z + g"):
            raise galton.DataError("Arrays have no formula.")
        X = DATA.select("x", "z", b=pl.col("g") == "b", c=pl.col("g") == "c").to_numpy().astype(float)
        options = {
            name: DATA[value].to_numpy() if isinstance(value, str) and value in DATA.columns else value
            for name, value in model.options.items()
        }
        X, y = convert(X, DATA[model.formula.split()[0]].to_numpy())
        found = galton.fit_arrays(X, y, names=["x", "z", "b", "c"], **options)
        if model.options.get("alpha"):  # which codes a factor with every level
            model = Kind(model.formula.replace("+ g", "+ I(1 * (g == 'b')) + I(1 * (g == 'c'))"), model.options)
        close(figures(found), figures(model.fit), 4)
        return found

    return check


def _sparse(X, y):
    import scipy.sparse

    return scipy.sparse.csr_array(X), y


def _chunked(X, y):
    import dask.array as da

    return da.from_array(X, chunks=(72, 4)), da.from_array(y, chunks=72)


def _sent(X, y):
    with strict_device() as device:
        return device.send(X), device.send(y)


def command_line(model):
    flags = []
    for name, value in model.options.items():
        flag = "--" + name.replace("_", "-")
        if name in ("bounds", "monotone"):
            ((term, way),) = value.items()
            value = f"{term}=" + (way if name == "monotone" else ",".join("" if e is None else str(e) for e in way))
        flags += [flag] if value is True else [flag, "gd" if name == "solver" else str(value)]
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert not main(
            ["fit", str(written("rows.csv")), model.formula, *flags, "--json", "--save", str(place("m.json"))]
        )
    assert json.loads(out.getvalue())
    same(galton.load(place("m.json")), model.fit)


def saved(model):
    model.fit.save(place("model.json"))
    with required():
        for found in pickle.loads(pickle.dumps(model.fit)), galton.load(place("model.json")):
            same(found, model.fit)
            close(found.predict(DATA, model.scale), model.predicted, 10)
            assert found.summary() == model.fit.summary()
    return found


SOURCES = {
    "A file": lambda model: agrees(model, model(written("rows.csv"))),
    "Streamed, with `memory`": streamed,
    "A Dask frame": lambda model: agrees(model, model(partitioned())),
    "`device`": on_device,
    "Arrays": arrays(lambda X, y: (X, y)),
    "Sparse arrays": arrays(_sparse),
    "Dask arrays": arrays(_chunked),
    "Arrays on a GPU": arrays(_sent),
    "The command line": command_line,
    "`save`, `load`": saved,
}


# Methods


def mean_at(model, **values):
    rows = DATA.with_columns(**{name: pl.lit(v) if isinstance(v, str) else v for name, v in values.items()})
    return np.average(model.fit.predict(rows)[counted(model)], 0, row_weights(model)[counted(model)])


def counted(model):
    return DATA["kept"].to_numpy() == 1 if "subset" in model.options else slice(None)


def row_weights(model):
    names = [model.options[name] for name in ("frequency", "survey_weights", "weights") if name in model.options]
    return DATA[names[0]].to_numpy() if names else np.ones(len(DATA))


def bracketed(table, name="estimate"):
    rows = table.filter(pl.col("lower").is_not_nan())
    assert (rows["lower"] <= rows[name] + 1e-9).all() and (rows[name] <= rows["upper"] + 1e-9).all()
    return table[name].to_numpy()


def tables(model):
    close(bracketed(model.fit.table()), model.fit.coef)
    assert "z" in model.fit.summary() and "z" in model.fit.publish("latex")


def counts(model):
    exposed, rows = model.fit.family == "poisson", KEPT.filter(g="b")
    found = model.known(subset="kept == 1", offset="log(w)" if exposed else None)
    text = found.publish("markdown", counts=True)
    assert f" {len(rows)} " in text and (not exposed or f" {rows['w'].sum():.1f} " in text)


def crude(model):
    alone = Kind(model.formula.replace("x + z + ", ""), model.options if "z" not in str(model.options) else {})
    text = model.fit.publish("markdown", crude=True, keep="g", digits=4)
    if alone.options == model.options:
        assert f"{abs(alone.fit.coef[last_level(model)]):.3f}"[:-1] in text


def last_level(model):
    return [name for name in model.fit.coef if "g[" in name][-1]


def covariance(model):
    known = ~np.isnan(model.fit.se)
    close(np.sqrt(np.diag(model.fit.vcov())[known]), np.asarray(model.fit.se)[known])
    close(model.fit.conf_int()["lower"], model.fit.table()["lower"])


def profile(model):
    limits = model.fit.conf_int(method="profile")
    assert (np.abs(limits["lower"] - model.fit.conf_int()["lower"]).to_numpy() < np.asarray(model.fit.se)).all()


def wald_test(model):
    name = last_level(model)
    close(model.fit.test(f"`{name}` = 0")["p_value"][0], model.fit.p_value[name])


def anova(model):
    for type in (2, 3) if "s(x" in model.formula else (1, 2, 3):
        table = model.fit.anova(type=type)
        assert 0 <= table.filter(pl.col("term") == "g")["p_value"][0] <= 1


def nested(model):
    smaller = Kind(model.formula.replace(" + g", ""), model.options).fit
    assert 0 <= smaller.anova(model.fit)["p_value"][-1] <= 1


def fitted(model):
    for found in model.fit.predict(None, model.scale), model.fit.predict(DATA, model.scale, clamp=True):
        close(found[counted(model)], model.predicted[counted(model)], 8)
    new, base = (DATA.with_columns(g=pl.lit(level)) for level in ("new", "a"))
    close(model.fit.predict(new, model.scale, "base"), model.fit.predict(base, model.scale), 8)


def shares(model):
    link = model.fit.predict(DATA, "link").reshape(len(DATA), -1)
    close(model.fit.predict(DATA, "terms").sum_horizontal(), link.sum(1), 8)


def interval(model):
    table = model.fit.predict_interval(DATA, groups=(groups := "(1 |" not in model.formula)).to_numpy()
    close(table[:, ::3].squeeze(), model.fit.predict(DATA, groups=groups), 8)
    assert not (table[:, 1::3] > table[:, ::3]).any() and not (table[:, ::3] > table[:, 2::3]).any()


def classify(model):
    labels, chances = model.fit.classify(DATA), model.predicted
    close(labels, chances.argmax(1) if chances.ndim == 2 else chances > 0.5)


def sql(model):
    import duckdb

    rows = duckdb.read_csv(str(written("rows.csv")))
    close(np.array(rows.project(model.fit.to_sql(scale=model.scale)).fetchall()).squeeze(), model.predicted, 8)


def evaluate(model):
    scores = model.fit.evaluate(DATA, by="g")
    if model.predicted.ndim == 1 and row_weights(model).std() == 0:
        close(scores.by["expected"].sum(), model.predicted.sum())


def means(model):
    close(np.sort(bracketed(model.fit.means("g"))), np.sort([mean_at(model, g=level) for level in "abc"], None))


def contrasts(model):
    found = bracketed(model.fit.contrasts("g"))
    close(np.sort(found), np.sort([mean_at(model, g=level) - mean_at(model, g="a") for level in "bc"], None))


def margins(model):
    table = model.fit.margins().filter(pl.col("term").str.contains("(^|:)z$"))
    close(table["effect"], (mean_at(model, z=pl.col("z") + 1e-5) - mean_at(model, z=pl.col("z") - 1e-5)) / 2e-5)


def bootstrap(model):
    table = model.fit.bootstrap(9).table(level=0.5)
    close(table["estimate"], model.fit.coef)
    assert table["se"].fill_nan(None).max() > 0


def residuals(model):
    found = model.fit.residuals("response")
    if model.scale == "response" and model.predicted.ndim == 1:
        close(found[counted(model)], (DATA[model.formula.split()[0]].to_numpy() - model.predicted)[counted(model)])
    assert len(model.fit.residuals()) == len(DATA)


def quantile_residuals(model):
    assert 0.5 < np.nanstd(model.fit.residuals("quantile")) < 2


def influence(model):
    leverage = model.fit.influence()["leverage"].drop_nans()
    assert leverage.min() >= 0 and leverage.max() < 1 and leverage.sum() > 2
    assert np.nanstd(model.fit.residuals("standardized")) > 0


def rating_table(model):
    table = model.fit.rating_table(at={"x": [0.5, 1.5], "z": [0.0, 1.0]})
    rows = table.filter(
        (pl.col("variable") == "base")
        | (pl.col("variable") + "=" + pl.col("level")).is_in(["x=1.5", "z=1", "g=c", "firm=f03"])
    )
    row = DATA[:1].with_columns(x=1.5, z=1.0, g=pl.lit("c"), firm=pl.lit("f03"), noise=0.0)
    found = rows["addition"].sum() if "addition" in table.columns else np.log(rows["relativity"].product())
    close(found, model.fit.predict(row, "link")[0])


def scorecard(model):
    assert model.fit.scorecard(at={"x": [0.5, 1.5], "z": [0.0, 1.0]})["points"].is_finite().all()


def rows_of(name, count):
    def check(model):
        assert len(getattr(model.fit, name)()) >= count

    return check


def plot(kind):
    def check(model):
        assert model.fit.plot(kind).axes

    return check


def report(model):
    """Without drawing its figures, which is slow."""
    with mock.patch("matplotlib.figure.Figure.savefig", lambda _, file, **__: file.write(b'<svg viewBox="0 0 1 1"/>')):
        model.fit.report(place("report.html"))
    assert "z" in place("report.html").read_text()


def fit_by(model):
    fits = galton.fit_by(model.formula, DATA, "half", **model.options)
    expected = model.known(part := DATA.filter(pl.col("half") == 1))
    same(fits[1], expected)
    close(fits.table().filter(pl.col("half") == 1).select("estimate", "se"), np.c_[expected.coef, expected.se], 4)
    close(fits.predict(part, model.scale), expected.predict(part, model.scale), 4)


def stepwise(model):
    wider = model.formula.replace("+ z", "+ z + w")
    found = galton.stepwise(wider, DATA, keep=["z", "g"], **model.options)
    close(found.aic, found.steps["aic"][-1])
    assert found.aic <= Kind(wider, model.options).fit.aic + 1e-6


def path(model):
    options = {name: value for name, value in model.options.items() if name != "alpha"}
    close(galton.path(model.formula, DATA, alphas=[0.05, 0.02], **options).coef[1], model.known(alpha=0.02).coef, 4)


def compare(model):
    close(galton.compare(model.formula, DATA, **model.options).fits["exact"].coef, model.fit.coef)


METHODS = {
    "`summary`, `table`, `publish`": tables,
    "`publish(counts=True)`": counts,
    "`publish(crude=True)`": crude,
    "`vcov`, `conf_int`": covariance,
    '`conf_int(method="profile")`': profile,
    "`test`": wald_test,
    "`anova`": anova,
    "`anova(other)`": nested,
    "`predict`": fitted,
    '`predict(scale="terms")`': shares,
    "`predict_interval`": interval,
    "`classify`": classify,
    "`to_sql`": sql,
    "`evaluate`": evaluate,
    "`means`": means,
    "`contrasts`": contrasts,
    "`margins`": margins,
    "`bootstrap`": bootstrap,
    "`residuals`": residuals,
    '`residuals("quantile")`': quantile_residuals,
    "`influence`": influence,
    "`vif`": rows_of("vif", 2),
    "`check`": rows_of("check", 1),
    "`proportional_odds`": rows_of("proportional_odds", 4),
    "`variances`": rows_of("variances", 1),
    "`group_effects`": rows_of("group_effects", 12),
    "`smooths`": rows_of("smooths", 1),
    "`rating_table`": rating_table,
    "`scorecard`": scorecard,
    "`plot`": plot(None),
    "`report`": report,
    "`fit_by`": fit_by,
    "`stepwise`": stepwise,
    "`path`": path,
    "`compare`": compare,
}
