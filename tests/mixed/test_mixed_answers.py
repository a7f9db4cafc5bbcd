"""Mixed models against closed forms, and against likelihoods written out with dense matrices or plain integrals."""

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

import galton
from galton.families.choice import make_family

random = np.random.default_rng(3)
N = 150
g, h, x = np.sort(random.integers(0, 12, N)), random.integers(0, 6, N), random.normal(2, 1, N)
eta = (
    0.3 * x - 0.4 + random.normal(0, 0.7, 12)[g] + random.normal(0, 0.4, 12)[g] * (x - 2) + random.normal(0, 0.5, 6)[h]
)
DATA = {
    "g": g,
    "h": h,
    "x": x,
    "w": random.uniform(0.5, 2, N),
    "y": eta + random.normal(0, 0.7, N),
    "yes": 1 * (random.logistic(size=N) < eta),
    "count": random.poisson(np.exp(eta) * random.gamma(2, 0.5, N)),
    "amount": np.exp(eta) * random.gamma(3, 1 / 3, N),
    "rank": np.digitize(eta + random.logistic(size=N), [-0.5, 1]),
}
X, G, H = np.column_stack([np.ones(N), x]), np.eye(12)[g], np.eye(6)[h]


def dense(fit):
    """Z, and the covariance of its effects, as the fit reports them."""
    columns, blocks = [], []
    for each in fit.model.groups:
        levels = {"g": G, "h": H}[each.name]
        columns += [levels * (x[:, None] if name == "x" else 1) for name in each.groups.names]
        blocks.append(np.kron(each.spread.covariance, np.eye(levels.shape[1])))
    return np.hstack(columns), blocks


def normal_loglik(V, reml):
    information = X.T @ np.linalg.solve(V, X)
    coef = np.linalg.solve(information, X.T @ np.linalg.solve(V, DATA["y"]))
    loglik = stats.multivariate_normal.logpdf(DATA["y"], X @ coef, V)
    return loglik + reml * (np.log(2 * np.pi) - np.linalg.slogdet(information)[1] / 2), coef, information


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("terms", ["(x | g)", "(x || g) + (1 | h)", "(x | g) + (x | h)"])
def test_a_linear_fit_is_the_peak_of_the_dense_likelihood(terms, reml):
    fit = galton.fit(f"y ~ x + {terms}", DATA, reml=reml, weights="w")
    (Z, blocks), noise = dense(fit), np.diag(fit.dispersion / DATA["w"])
    own = linalg.block_diag(*blocks)
    loglik, coef, information = normal_loglik(V := Z @ own @ Z.T + noise, reml)
    assert fit.loglik == pytest.approx(loglik, abs=1e-8)
    assert np.array(fit.coef) == pytest.approx(coef)
    assert fit.vcov() == pytest.approx(np.linalg.inv(information))
    effects, gain = fit.group_effects(), own @ Z.T @ np.linalg.inv(V)
    assert effects["estimate"].to_numpy() == pytest.approx(gain @ (DATA["y"] - X @ coef), abs=1e-8)
    assert effects["se"].to_numpy() ** 2 == pytest.approx((own - gain @ Z @ own).diagonal(), abs=1e-8)
    for factor in (0.99, 1.01):
        assert normal_loglik(Z @ own @ Z.T + factor * noise, reml)[0] < loglik
        scaled = linalg.block_diag(factor * blocks[0], *blocks[1:])
        assert normal_loglik(Z @ scaled @ Z.T + noise, reml)[0] < loglik


def test_a_balanced_split_plot_gives_the_analysis_of_variance():
    plot, part = np.repeat(np.arange(12), 4), np.tile(np.arange(4), 12)
    y = random.normal(0, 2, 12)[plot] + random.normal(size=48)
    data = {"y": y, "plot": plot, "a": [f"a{at % 3}" for at in plot], "b": [f"b{at}" for at in part]}
    fit, table = galton.fit("y ~ a + b + (1 | plot)", data), y.reshape(12, 4)
    means = table.mean(axis=1)
    between = 4 * np.square(means - np.tile(means.reshape(4, 3).mean(axis=0), 4)).sum() / 9
    within = np.square(table - means[:, None] - table.mean(axis=0) + y.mean()).sum() / 33
    assert fit.variances()["sd"].to_list() == pytest.approx(np.sqrt([(between - within) / 4, within]), rel=1e-5)
    assert fit.variances()["icc"][0] == pytest.approx((between - within) / (between + 3 * within), rel=1e-5)
    tests = fit.anova()
    assert tests["df_resid"].to_list() == pytest.approx([9, 33], rel=1e-3)
    expected = stats.f_oneway(*means.reshape(4, 3).T)
    assert (tests["statistic"][0], tests["p_value"][0]) == pytest.approx(tuple(expected), rel=1e-3)
    spread = np.sqrt((2 * between**2 / 9 + 2 * within**2 / 33) / (between - within) ** 2) / 2  # of log sd
    assert np.log(fit.variances()["upper"][0] / fit.variances()["sd"][0]) == pytest.approx(1.95996 * spread, rel=1e-3)
    assert fit.variances()["upper"][1] == pytest.approx(np.sqrt(within) * np.exp(1.95996 / np.sqrt(66)), rel=1e-4)
    assert fit.table()["df"].to_list()[1:] == pytest.approx([9, 9, 33, 33, 33], rel=1e-3)


def test_many_balanced_groups_give_the_analysis_of_variance_too():
    """With so many levels, average information leads the way."""
    rng, (a, b) = np.random.default_rng(1), np.indices((80, 60)).reshape(2, -1)
    table = rng.normal(0, 1, (80, 1)) + rng.normal(0, 0.3, 60) + rng.normal(size=(80, 60))
    rows, columns = table.mean(axis=1), table.mean(axis=0)
    within = np.square(table - rows[:, None] - columns + table.mean()).sum() / (79 * 59)
    expected = [rows.var(ddof=1) - within / 60, columns.var(ddof=1) - within / 80, within]
    fit = galton.fit("y ~ (1 | a) + (1 | b)", {"y": table.ravel(), "a": a, "b": b})
    assert fit.variances()["sd"].to_list() == pytest.approx(np.sqrt(expected), rel=1e-6)


def log_density(fit, name, eta):
    y = DATA[name].reshape(-1, *[1] * (eta.ndim - 1))
    if name == "rank":
        ends = np.r_[-np.inf, np.array(fit.coef)[:2], np.inf]
        return np.log(special.expit(ends[y + 1] - eta) - special.expit(ends[y] - eta))
    if name == "count":
        return stats.nbinom.logpmf(y, fit.theta, fit.theta / (fit.theta + np.exp(eta)))
    if name == "amount":
        return stats.gamma.logpdf(y, 1 / fit.dispersion, scale=np.exp(eta) * fit.dispersion)
    return stats.bernoulli.logpmf(y, special.expit(eta))


FAMILIES = {
    "yes": {},
    "count": {"family": "negative_binomial"},
    "amount": {"family": "gamma", "link": "log"},
    "rank": {"family": "ordinal"},
}


def fixed_part(fit, slope):
    return (fit.coef["Intercept"] if "Intercept" in dict(fit.coef) else 0) + slope * x


@pytest.mark.parametrize("name", FAMILIES)
def test_quadrature_finds_the_peak_of_the_integral(name):
    fit, grid = galton.fit(f"{name} ~ x + (1 | g)", DATA, **FAMILIES[name]), np.linspace(-8, 8, 401)

    def loglik(slope, sd):
        logs = G.T @ log_density(fit, name, fixed_part(fit, slope)[:, None] + sd * grid) + stats.norm.logpdf(grid)
        return (special.logsumexp(logs, axis=1) + np.log(grid[1] - grid[0])).sum()

    slope, sd = fit.coef["x"], fit.variances()["sd"][0]
    assert fit.loglik == pytest.approx(loglik(slope, sd), abs=2e-4)
    better = optimize.minimize(lambda pair: -loglik(*pair), [slope, sd])
    assert better.x == pytest.approx([slope, sd], abs=1e-3)


@pytest.mark.parametrize("name", FAMILIES)
def test_laplace_finds_the_peak_of_its_approximation(name):
    fit = galton.fit(f"{name} ~ x + (x || g) + (1 | h)", DATA, **FAMILIES[name])
    Z, blocks = dense(fit)
    sds = np.sqrt(linalg.block_diag(*blocks).diagonal())

    def loglik(slope, sds):
        u, A = np.zeros(len(sds)), Z * sds
        for _ in range(12):
            below, at, above = log_density(fit, name, (fixed_part(fit, slope) + A @ u)[:, None] + [-1e-3, 0, 1e-3]).T
            curvature = A.T * (2 * at - above - below) / 1e-6 @ A + np.eye(len(u))
            u += np.linalg.solve(curvature, A.T @ (above - below) / 2e-3 - u)
        return at.sum() - u @ u / 2 - np.linalg.slogdet(curvature)[1] / 2

    peak = loglik(fit.coef["x"], sds)
    assert fit.loglik == pytest.approx(peak, abs=1e-4)
    for change in (-0.003, 0.003):
        assert loglik(fit.coef["x"] + change, sds) < peak
        for effects in np.split(np.arange(30), [12, 24]):
            assert loglik(fit.coef["x"], sds + change * np.isin(np.arange(30), effects)) < peak + 1e-8


def test_a_variance_of_zero_is_exact_and_explained():
    data = {"y": np.tile([1.0, 3, 2, 6], 6) + np.repeat([0, 0.1], 12), "g": np.repeat(np.arange(6), 4)}
    fit = galton.fit("y ~ (1 | g)", data)
    assert fit.variances()["sd"][0] == 0
    assert np.array(fit.se) == pytest.approx(np.array(galton.fit("y ~ 1", data).se))
    assert "exactly zero" in fit.summary()


def test_a_correlation_of_one_is_exact_and_explained():
    time, person = np.tile([0.0, 1, 2, 3], 8), np.repeat(np.arange(8), 4)
    y = person * (1 + time) + np.tile([1, -1, -1, 1], 8) * random.normal(size=8)[person]
    fit = galton.fit("y ~ time + (time | person)", {"y": y, "time": time, "person": person})
    assert fit.variances()["correlation"][2] == 1
    assert "perfectly correlated" in fit.summary()


def test_counts_that_the_groups_explain_leave_theta_infinite():
    data = {"g": g, "y": np.round(np.exp(2 + np.cos(g))) + np.arange(N) % 2}
    fit = galton.fit("y ~ (1 | g)", data, family="negative_binomial")
    assert fit.theta == np.inf
    assert fit.loglik == pytest.approx(galton.fit("y ~ (1 | g)", data, family="poisson").loglik)


def test_nothing_depends_on_order_names_origin_or_the_route():
    fit, order = galton.fit("y ~ x + (x | g)", DATA), random.permutation(N)
    other = {"y": DATA["y"][order], "x": 1e6 + 100 * x[order], "g": [f"g{11 - at}" for at in g[order]]}
    assert galton.fit("y ~ x + (x | g)", other).predict() == pytest.approx(fit.predict()[order], abs=1e-5)
    counted = galton.fit("y ~ x + (x | g)", DATA | {"n": np.full(N, 40)}, frequency="n")
    repeated = galton.fit("y ~ x + (x | g)", {name: np.tile(values, 40) for name, values in DATA.items()})
    assert [counted.loglik, *counted.se.values()] == pytest.approx([repeated.loglik, *repeated.se.values()], rel=1e-5)


@pytest.mark.parametrize(("power", "dispersion"), [(1.5, 1.0), (1.2, 0.5), (1.8, 3.0), (1.5, 0.001)])
def test_the_tweedie_density_is_a_poisson_number_of_gammas(power, dispersion):
    family, y, n = make_family("tweedie", None, 2, power=power), 2.0, np.arange(1, 6000)
    rate, scale = y ** (2 - power) / (dispersion * (2 - power)), dispersion * (power - 1) * y ** (power - 1)
    expected = stats.poisson.pmf(n, rate) @ stats.gamma.pdf(y, n * (2 - power) / (power - 1), scale=scale)
    found = family.log_density_at_mean(np.array([0.0, y]), np.full(2, dispersion))
    assert found == pytest.approx([0, np.log(expected)], abs=1e-9)
