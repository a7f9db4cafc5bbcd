"""What a family must do. One passes through all of this by being listed in `FAMILIES`."""

import pickle
import sqlite3

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import galton
from galton.families.choice import FAMILIES
from galton.families.links import LINKS
from galton.linalg.rows import RowHessian
from galton.objectives.joint import Joint

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
FORMULA = "y ~ x * g"


def response(family, trend, random):
    """Noisy values of whatever kind the family says that it takes."""
    if family.classifies:
        return np.digitize(trend + random.logistic(size=len(trend)), [0, 1] if family.per_class else [0])
    if family.mean_range[1] == 1:
        return random.beta(3 * np.exp(trend), 4)
    amounts = random.gamma(2, np.exp(trend))
    return amounts if family.continuous else random.poisson(amounts)


@pytest.fixture(scope="module", params=[name for name, family in FAMILIES.items() if family.has_mean])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def frame(name):
    random = np.random.default_rng(1)
    x, g = random.uniform(-1, 1, 240), random.integers(0, 3, 240)
    y = response(FAMILIES[name], 0.4 * x + 0.2 * g, random)
    return pd.DataFrame({"y": y, "x": x, "g": np.array(list("abc"))[g], "site": np.arange(240) % 48})


@pytest.fixture(scope="module")
def fit(name, frame):
    return galton.fit(FORMULA, frame, family=name)


def slopes(function, at, step=1e-5):
    moves = step * np.eye(len(at))
    return np.array([(np.asarray(function(at + move)) - function(at - move)) / (2 * step) for move in moves])


@pytest.mark.parametrize("link", list(LINKS))
def test_derivatives_are_the_numerical_ones(name, frame, link):
    try:
        estimate = galton.fit("y ~ x", frame, family=name, link=link)._result.rows.estimate
    except galton.GaltonError:  # a link that does not suit these responses
        assert link != FAMILIES[name].link.name
        return
    likelihood, at = estimate.likelihood, estimate.working * 1.01
    objective = likelihood
    if ancillary := likelihood.family.ancillary:
        objective, at = Joint(likelihood, ancillary), np.append(at, ancillary.values + 0.1)
    point = objective.at(at, "observed")
    hessian = point.curvature @ np.eye(len(at))
    np.testing.assert_allclose(point.gradient, slopes(lambda b: objective.at(b).loss, at), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(hessian, slopes(lambda b: objective.at(b).gradient, at), rtol=1e-5, atol=1e-5)


def test_the_jacobian_and_its_slope_are_the_numerical_ones(fit):
    family = fit.model.family
    count, speed = family.n_predictors, np.arange(1.0, family.n_predictors + 1)
    point = np.append(fit.model.mean_function.runs[0], fit.model.coef[: family.n_thresholds])

    def mean(at):
        return family.holding(at[count:]).mean(at[None, :count])[0]

    def change(at):
        return family.holding(at[count:]).jacobian(at[None, :count])[0, :, :count] @ speed

    np.testing.assert_allclose(family.jacobian(point[None, :count])[0].T, slopes(mean, point), rtol=1e-6, atol=1e-9)
    found = family.jacobian_slope(point[None, :count], speed[None])[0]
    np.testing.assert_allclose(found.T, slopes(change, point), rtol=1e-6, atol=1e-9)


def test_shortcuts_agree_with_the_plain_products(fit):
    estimate = fit._result.rows.estimate
    [block], family = estimate.likelihood.blocks, estimate.likelihood.family
    _, score, hessian = family.derivatives(block.y, block.predictor(family.shaped(estimate.working)), "expected")
    assert isinstance(hessian, RowHessian) == (family.n_predictors > 1)
    if family.n_predictors > 1:
        np.testing.assert_allclose(hessian.curvature(block).matrix, RowHessian.curvature(hessian, block).matrix)
        np.testing.assert_allclose(hessian.times(score), RowHessian.times(hessian, score), atol=1e-14)


def test_the_figures_agree_with_each_other(name, frame, fit):
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)
    assert fit.evaluate(frame).deviance == pytest.approx(fit.deviance)
    assert 0 < fit.deviance < fit.null_deviance
    profile, wald = (fit.conf_int(method=method)[:, 1:].to_numpy() for method in ("profile", "wald"))
    np.testing.assert_allclose(profile, wald, rtol=0, atol=0.6 * np.max(fit.se))
    for options in ({"cov": "HC1"}, {"cluster": "site"}, {"survey_weights": "1 + 0 * x"}):
        robust = galton.fit(FORMULA, frame, family=name, **options)
        np.testing.assert_allclose(np.log(np.divide(robust.se, fit.se)), 0, atol=0.9)
        assert robust.anova()["df"].to_list() == fit.anova()["df"].to_list()[: len(fit.model.spans)]


def test_margins_are_the_slopes_of_the_predictions(frame, fit):
    above, below = (fit.predict(frame.assign(x=frame["x"] + step)) for step in (1e-5, -1e-5))
    table = fit.margins()
    found = table.filter(table["term"].str.ends_with("x"))["effect"]
    np.testing.assert_allclose(found, (above - below).mean(axis=0) / 2e-5, rtol=1e-6, atol=1e-9)


def test_a_vanishing_penalty_gives_the_plain_fit(name, frame, fit):
    penalised = galton.fit(FORMULA, frame, family=name, alpha=1e-9, l1_ratio=0.5)
    np.testing.assert_allclose(penalised.predict(frame), fit.predict(frame), rtol=1e-4)
    assert penalised.settings == pytest.approx(fit.settings, rel=1e-4)
    path = galton.path(FORMULA, frame, family=name, n_alphas=3, folds=2, alpha_min_ratio=0.1)
    assert path.n_nonzero[0] == 0 < path.n_nonzero[-1] and np.isfinite(path.cv_deviance).all()


def test_saving_loses_nothing(frame, fit, tmp_path):
    fit.save(tmp_path / "model.json")
    for copy in (galton.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert copy.predict_interval(frame).equals(fit.predict_interval(frame))


def test_sql_is_predict(frame, fit):
    frame.to_sql("rows", connection := sqlite3.connect(":memory:"))
    found = connection.execute(f"SELECT {fit.to_sql('sqlite')} FROM rows").fetchall()
    connection.close()
    np.testing.assert_allclose(np.squeeze(found), fit.predict(frame), rtol=1e-12)


def test_every_source_gives_the_same_fit(name, frame, fit, tmp_path):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    dummies = np.eye(3)[frame["g"].map("abc".index)][:, 1:]
    X = np.column_stack([frame["x"], dummies, dummies * frame[["x"]].to_numpy()])
    for other in (
        galton.fit(FORMULA, tmp_path / "rows.csv", family=name, memory=1000),
        galton.fit(FORMULA, dd.from_pandas(frame, npartitions=2), family=name),
        galton.fit_arrays(X, frame["y"].to_numpy(), family=name),
        galton.fit_arrays(sparse.csr_array(X), frame["y"].to_numpy(), family=name),
    ):
        np.testing.assert_allclose([other.coef, other.se], [fit.coef, fit.se], rtol=1e-6)


def test_it_can_be_drawn(name, frame):
    fit = galton.fit("y ~ x", frame, family=name)
    assert all(fit.plot(kind).axes[0].has_data() for kind in ("fit", "diagnostics"))
