"""At each limit, a general-purpose optimiser must find the deviance up by exactly the critical value."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, logsumexp

import galton

CRITICAL = 3.841458820694124


def least(loss, start, held=None, value=0.0):
    if held is None:
        return minimize(loss, start, tol=1e-9).fun
    return minimize(lambda rest: loss(np.insert(rest, held, value)), np.delete(start, held), tol=1e-9).fun


def assert_limits(fit, loss):
    coef, table = np.asarray(fit.coef), fit.conf_int(method="profile")
    assert (table["lower"].to_numpy() < coef).all() and (table["upper"].to_numpy() > coef).all()
    best = least(loss, coef)
    for at, limits in enumerate(table.select("lower", "upper").rows()):
        assert_allclose([2 * (least(loss, coef, at, limit) - best) for limit in limits], CRITICAL, rtol=1e-5)


def penalised_logistic(X, y):
    def loss(coef):
        eta = X @ coef
        information = (X.T * expit(eta) * expit(-eta)) @ X
        return (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(information)[1] / 2

    return loss


def test_firth_profiles_and_tests_under_separation(data):
    data = data[:40].with_columns(sure=(pl.col("event") == 1) & (pl.col("g") == "b"))
    fit = galton.fit("event ~ x + sure", data, firth=True)
    loss = penalised_logistic(np.c_[np.ones(40), data["x"], data["sure"]], data["event"].to_numpy())
    assert_limits(fit, loss)
    coef = np.asarray(fit.coef)
    assert_allclose(fit.anova()["statistic"], [2 * (least(loss, coef, at) - loss(coef)) for at in (1, 2)], rtol=1e-6)


def test_firth_profiles_under_complete_separation():
    x = np.arange(10.0) - 4.5
    fit = galton.fit_arrays(x, x > 1, firth=True)
    assert_limits(fit, penalised_logistic(np.c_[np.ones(10), x], x > 1))


def test_a_multinomial(data):
    X, own = np.c_[np.ones(len(data)), data["x"]], np.unique(data["kind"], return_inverse=True)[1]

    def loss(coef):
        eta = np.c_[np.zeros(len(X)), X @ coef.reshape(2, 2).T]
        return (logsumexp(eta, axis=1) - eta[np.arange(len(X)), own]).sum()

    assert_limits(galton.fit("kind ~ x", data), loss)


def test_many_rows_with_a_rare_exposure():
    rng = np.random.default_rng(2)
    x, rare = rng.normal(size=110_000), np.arange(110_000) % 9_000 == 0
    data = {"y": rng.random(len(x)) < expit(x - 1 + rare), "x": x, "rare": rare * 1.0}
    fit = galton.fit("y ~ x + rare", data)
    for limit in fit.conf_int(method="profile").row(2)[1:]:
        held = galton.fit("y ~ x", data, offset=f"{limit!r} * rare")
        assert held.deviance - fit.deviance == pytest.approx(CRITICAL, rel=1e-5)
    assert fit.anova()["statistic"][1] == pytest.approx(galton.fit("y ~ x", data).deviance - fit.deviance, rel=1e-6)


def test_an_aliased_column_changes_nothing_else(data):
    found = galton.fit("event ~ x + twice + g", data).conf_int(method="profile")
    assert np.isnan(found["lower"][2])
    expected = galton.fit("event ~ x + g", data).conf_int(method="profile")
    assert_allclose(found.filter(pl.col("term") != "twice").drop("term"), expected.drop("term"), rtol=1e-6)


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_a_limit_beyond_the_links_domain_is_never_a_wrong_number():
    data = {"y": [1, 0, 0, 1, 3, 2, 5, 4], "x": [0, 0, 1, 1, 2, 2, 3, 3]}
    fit = galton.fit("y ~ x", data, family="poisson", link="identity")
    for limit in fit.conf_int(method="profile").row(1)[1:]:
        held = galton.fit("y ~ 1", data, family="poisson", link="identity", offset=f"{limit!r} * x")
        assert held.deviance - fit.deviance == pytest.approx(CRITICAL, rel=1e-5)


def test_refusals(data):
    with pytest.raises(galton.OptionError, match="ignores the HC1"):
        galton.fit("event ~ x", data, cov="HC1").conf_int(method="profile")
    with pytest.raises(galton.OptionError, match="between 0 and 1"):
        galton.fit("event ~ x", data).conf_int(95, "profile")
    with pytest.raises(galton.DataError, match="only at the optimum"):
        galton.fit("event ~ x", data, solver=galton.GradientDescent(0.001, 2), cov="none").conf_int(method="profile")
