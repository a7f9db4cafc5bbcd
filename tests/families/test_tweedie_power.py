"""The estimated power, against a likelihood that is summed here from SciPy's Poisson and gamma."""

import numpy as np
import pytest
from scipy import special, stats

import galton
from galton.families.compound import log_series


def loglik(y, mean, power, dispersion):
    count, shape = mean ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
    n, some, scale = np.arange(1, 60)[:, None], y > 0, dispersion * (power - 1) * mean ** (power - 1)
    terms = stats.poisson.logpmf(n, count[some]) + stats.gamma.logpdf(y[some], n * shape, scale=scale[some])
    return special.logsumexp(terms, axis=0).sum() - count[~some].sum()


def draw(n, power, seed=0):
    random = np.random.default_rng(seed)
    x, years, zone = random.normal(size=n), random.uniform(0.2, 2, n), random.integers(0, 15, n)
    mean = np.exp(0.5 * x + random.normal(0, 0.4, 15)[zone])
    counts = random.poisson(years * mean ** (2 - power) / (2 * (2 - power)))
    y = random.gamma(counts * (2 - power) / (power - 1), 2 / years * (power - 1) * mean ** (power - 1))
    return {"y": y, "x": x, "years": years, "zone": zone, "copies": random.integers(1, 4, n)}


def estimated(formula, data, **options):
    return galton.fit(formula, data, family="tweedie", power="estimate", **options)


@pytest.mark.parametrize("power", [1.15, 1.5, 1.85])
def test_it_is_the_peak_of_the_exact_likelihood(power):
    data = draw(300, power)
    fit, X = estimated("y ~ x", data, weights="years"), np.column_stack([np.ones(300), data["x"]])

    def at(values):
        return loglik(data["y"], np.exp(X @ values[:2]), values[2], np.exp(values[3]) / data["years"])

    best, steps = np.append(fit.coef, [fit.power, np.log(fit.dispersion)]), 1e-4 * np.eye(4)
    assert fit.loglik == pytest.approx(at(best), abs=1e-9)
    assert fit.aic == pytest.approx(8 - 2 * fit.loglik)
    assert max(abs(at(best + step / 10) - at(best - step / 10)) for step in steps) / 2e-5 < 1e-4
    bends = [
        [at(best + a + b) - at(best + a - b) - at(best - a + b) + at(best - a - b) for a in steps[2:]]
        for b in steps[2:]
    ]
    assert fit.power_se == pytest.approx(np.sqrt(np.linalg.inv(np.divide(bends, -4e-8))[0, 0]), rel=1e-4)


@pytest.mark.parametrize("shape", [0.01, 1.0, 50.0])
def test_the_table_for_many_rows_is_the_series(shape):
    log_count = np.linspace(-1, 3 + 8 / (1 + shape), 4000)
    tabulated, summed = log_series(log_count, shape, True)[:, ::41], log_series(log_count[::41], shape, True)
    errors = np.abs(tabulated - summed).max(axis=1) / np.abs(summed).max(axis=1)
    assert (errors < np.repeat([1e-10, 1e-7], 3)).all()


def test_units_and_frequencies():
    data = draw(200, 1.4)
    repeated = {name: np.repeat(values, data["copies"]) for name, values in data.items()}
    fit, other = estimated("y ~ x", data, frequency="copies"), estimated("I(y * 1e6) ~ x", repeated)
    assert (fit.power, fit.power_se) == pytest.approx((other.power, other.power_se), rel=1e-6)
    assert other.dispersion == pytest.approx(fit.dispersion * 1e6 ** (2 - fit.power), rel=1e-5)


def test_nested_fits_saving_and_cross_validation(tmp_path):
    data = draw(200, 1.4)
    fit, null = estimated("y ~ x", data), estimated("y ~ 1", data)
    assert fit.anova(null, test="LR")["statistic"][1] == pytest.approx(2 * (fit.loglik - null.loglik))
    fit.save(tmp_path / "model.json")
    assert str(galton.load(tmp_path / "model.json").summary()) == str(fit.summary())
    path = galton.path("y ~ x", data, family="tweedie", power="estimate", alphas=[1e-9], alpha="cv", folds=3)
    assert path.cv_deviance[0] * 200 == pytest.approx(fit.aic, rel=0.03)


def test_beside_random_effects_and_smooths():
    """The first is glmmTMB's answer, and the second that of mgcv's tw() with REML."""
    data = draw(400, 1.4)
    mixed = estimated("y ~ x + (1 | zone)", data, quadrature=1)
    assert (mixed.power, mixed.power_se, mixed.loglik) == pytest.approx((1.454667, 0.026161, -615.5136), rel=1e-4)
    smooth = estimated("y ~ s(x)", data)
    assert smooth.power == pytest.approx(1.479643, rel=1e-4)


@pytest.mark.parametrize(
    ("response", "options", "message"),
    [
        ("exp(2 * x)", {}, 'runs to 2.*family="gamma"'),
        ("I(1 * (x > 0))", {}, 'runs to 1.*family="quasipoisson"'),
        ("y", {"survey_weights": "years"}, "no survey"),
    ],
)
def test_refusals(response, options, message):
    with pytest.raises(galton.GaltonError, match=message):
        estimated(f"{response} ~ years", draw(200, 1.4), **options)
