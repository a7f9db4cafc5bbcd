"""Beta regression, against a general optimiser on SciPy's density."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import galton
from galton import plan
from galton.families.special import log_gamma

random = np.random.default_rng(0)
X = np.column_stack([np.ones(80), random.normal(size=(80, 2))])


def draw(precision):
    mean = special.expit(X @ [0.3, 0.8, 0])
    return np.random.default_rng(1).beta(mean * precision, (1 - mean) * precision).clip(1e-12, 1 - 1e-12)


def logliks(parameters, y, offset=0.0, columns=X):
    mean, precision = special.expit(columns @ parameters[:-1] + offset), np.exp(parameters[-1])
    return stats.beta.logpdf(y, mean * precision, (1 - mean) * precision)


def best(y, offset=0.0, columns=X):
    return optimize.minimize(
        lambda b: -logliks(b, y, offset, columns).sum(), np.zeros(columns.shape[1] + 1), jac="3-point"
    )


@pytest.mark.parametrize("precision", [0.4, 8, 3000])
def test_the_maximum_its_tests_and_its_profile(precision):
    y = draw(precision)
    fit, found = galton.fit_arrays(X[:, 1:], y, family="beta"), best(y)
    np.testing.assert_allclose([*fit.coef.values(), np.log(fit.settings["precision"])], found.x, atol=1e-5)
    assert (fit.loglik, fit.aic) == pytest.approx((-found.fun, 2 * found.fun + 8))
    assert fit.anova()["statistic"][1] == pytest.approx(2 * (best(y, columns=X[:, :2]).fun - found.fun), abs=1e-6)
    upper = fit.conf_int(method="profile")["upper"][2]
    assert 2 * (best(y, upper * X[:, 2], X[:, :2]).fun - found.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-5)
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)


def test_robust_errors_allow_for_the_estimated_precision():
    y = draw(3)
    fit = galton.fit_arrays(X[:, 1:], y, family="beta", cov="HC0")
    at, moves = np.append(fit.coef, np.log(fit.settings["precision"])), 1e-6 * np.eye(4)
    scores = np.array([logliks(at + move, y) - logliks(at - move, y) for move in moves]) / 2e-6
    mean, precision = special.expit(X @ at[:3]), np.exp(at[3])
    shapes = [mean * precision, (1 - mean) * precision, np.full(80, precision)]
    turns = [precision * mean * (1 - mean) * sign for sign in (1, -1, 0)]
    jacobians = [np.column_stack([X * turn[:, None], shape]) for turn, shape in zip(turns, shapes, strict=True)]
    parts = zip(jacobians, shapes, (1, 1, -1), strict=True)
    bread = np.linalg.inv(sum((J.T * sign * special.polygamma(1, shape)) @ J for J, shape, sign in parts))
    np.testing.assert_allclose(fit.vcov(), (bread @ scores @ scores.T @ bread)[:3, :3], rtol=1e-5)


@pytest.mark.parametrize("end", [0, 1])
def test_a_response_at_either_end_is_refused(end):
    with pytest.raises(galton.DataError, match=rf"y is {end} in row 2.*strictly between 0 and 1.*quasibinomial"):
        galton.fit("y ~ 1", {"y": [0.2, end, 0.5]}, family="beta")


@pytest.mark.parametrize("slope", [1, 0])
def test_a_perfect_fit_has_no_precision(slope):
    with pytest.raises(galton.ConvergenceError, match="precision did not settle"):
        galton.fit_arrays(X[:, 1], special.expit(slope * X[:, 1] - 0.8), family="beta")


def test_the_table_of_gamma_functions_is_scipys():
    x = np.append(np.exp(np.random.default_rng(0).uniform(-9, 12, 5000)), [0.0, np.nan, np.inf])
    exact = special.gammaln(x), special.digamma(x), special.polygamma(1, x)
    with np.errstate(all="ignore"):
        for found, want, tolerance in zip(log_gamma(x), exact, (1e-14, 1e-13, 1e-9), strict=True):
            np.testing.assert_allclose(found, want, rtol=tolerance, atol=tolerance)


def test_means_near_one_keep_the_digits_of_those_near_zero():
    x = np.append(np.linspace(-1, 1, 30), 25.0)
    y = special.expit(np.minimum(2 * x, 20) + 0.1 * np.cos(np.arange(31) * 2.4))
    fit, mirrored = (galton.fit("y ~ x", {"y": values, "x": x}, family="beta") for values in (y, 1 - y))
    np.testing.assert_allclose([*fit.coef.values(), fit.loglik], [*np.negative(mirrored.coef), mirrored.loglik], 1e-6)


def test_a_sample_steers_a_large_fit_to_the_same_answer(monkeypatch):
    random = np.random.default_rng(3)
    X = random.normal(size=(16_000, 2))
    y = special.expit(X @ [1, -0.5] + random.normal(size=len(X)))  # no beta, so the two informations differ
    steered = galton.fit_arrays(X, y, family="beta")
    monkeypatch.setattr(plan, "sample_parts", lambda *_: 0)
    monkeypatch.setattr(plan, "tabulates", lambda _: False)
    plain = galton.fit_arrays(X, y, family="beta")
    np.testing.assert_allclose([steered.coef, steered.se], [plain.coef, plain.se], atol=2e-6)
    np.testing.assert_allclose([steered.loglik, steered.deviance], [plain.loglik, plain.deviance], rtol=1e-6)


@pytest.mark.parametrize("size", [1e-8, 1e-11])
def test_tiny_proportions_give_the_gamma_fit_that_is_their_limit(size):
    y = draw(8) * size
    fit = galton.fit_arrays(X[:, 1:], y, family="beta")

    def loss(b):  # the shape is the precision times the mean, and the rate is the precision
        return -stats.gamma.logpdf(y / size, np.exp(X @ b[:3] + b[3]), scale=np.exp(-b[3])).sum()

    found = optimize.minimize(loss, np.zeros(4), jac="3-point").x + np.log(size) * np.array([1, 0, 0, -1])
    np.testing.assert_allclose([*fit.coef.values(), np.log(fit.settings["precision"])], found, atol=1e-5)


def test_a_high_precision_gives_the_same_likelihood():
    y = draw(1e6)
    fit = galton.fit_arrays(X[:, 1:], y, family="beta")
    assert fit.loglik == pytest.approx(
        logliks(np.append(fit.coef, np.log(fit.settings["precision"])), y).sum(), abs=1e-5
    )


def test_fits_are_compared_by_their_likelihoods():
    data = {"y": (y := draw(8)), "x": X[:, 1]}
    expected = [2 * best(y, columns=X[:, :width]).fun for width in (1, 2)]
    small, large = (galton.fit(formula, data, family="beta") for formula in ("y ~ 1", "y ~ x"))
    np.testing.assert_allclose(large.anova(small)["minus_2_loglik"], expected)
    path = galton.path("y ~ x", data, family="beta", alphas=[1e3, 1e-9])
    np.testing.assert_allclose(path.table()["minus_2_loglik"], expected, rtol=1e-6)


def test_deviance_residuals_pass_smoothly_through_zero():
    y = stats.beta.ppf((np.arange(400) + 0.5) / 400, 1.5, 6)
    steps = np.diff(galton.fit("y ~ 1", {"y": y}, family="beta").residuals())[100:300]
    assert 0 < steps.max() < 1.5 * steps.min()
