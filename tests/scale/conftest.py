"""One table that is awkward to split, and models whose fit in memory is the answer for every other source."""

import numpy as np
import pandas as pd
import pytest

import galton

MODELS = {
    "gaussian splines": ("level ~ ns(x, 4) + bs(z, 5) + poly(u, 2) + group", {}),
    "weights and HC3": ("level ~ scale(x) * side + cut(u, 3)", {"weights": "u", "cov": "HC3"}),
    "frequency": ("level ~ ns(x, 3) + poly(u, 2)", {"frequency": "round(u * u)", "cluster": "group", "cov": "CR2"}),
    "survey": ("level ~ x + z", {"survey_weights": "u", "survey_strata": "side", "cluster": "group"}),
    "ill conditioned": ("level ~ I(x + 1000) + I((x + 1000)^2) + I(2 * x)", {}),
    "two-way clusters": ("won ~ x + group", {"cluster": ["firm", "group"]}),
    "probit": ("won ~ x + C(firm)", {"link": "probit", "cov": "HC1"}),
    "quasibinomial": ("cbind(count, 2 * u) ~ x", {"family": "quasibinomial"}),
    "poisson offset": ("count ~ x + group", {"family": "poisson", "offset": "log(u)", "cluster": "firm"}),
    "quasipoisson": ("count ~ x", {"family": "quasipoisson"}),
    "negative binomial": ("count ~ x + side", {"family": "negative_binomial"}),
    "gamma": ("size ~ x + group", {"family": "gamma", "link": "log"}),
    "inverse gaussian": ("size ~ x", {"family": "inverse_gaussian", "link": "log"}),
    "tweedie": ("count ~ x + z", {"family": "tweedie"}),
    "multinomial": ("colour ~ x + side", {"cov": "HC0"}),
    "smooths": ("count ~ s(z) + side + s(x, by=side, k=5)", {"family": "poisson"}),
    "firth": ("rare ~ x + group", {"firth": True}),
    "separation dropped": ("rare ~ x + group", {"separation": "drop"}),
    "many levels": ("size ~ x + side + person", {"family": "gamma", "link": "log", "cluster": "firm"}),
    "elastic net": ("won ~ x + z + group", {"alpha": 0.01, "l1_ratio": 0.5}),
    "cross-validated": ("level ~ x + z + u", {"alpha": "cv", "folds": 3}),
}


@pytest.fixture(scope="session")
def frame():
    """Sorted by `group`, whose last level has only the last few rows, and `rare` is never 1 there."""
    random, n = np.random.default_rng(8), 4800
    x, z, u = random.normal(size=n), random.normal(size=n), random.uniform(0.5, 2, n)
    group = np.repeat(["m", "b", "k", "a"], [2000, 1500, 1200, 100])
    eta = 0.5 * x + 0.3 * (group == "b")
    columns = {
        "x": x,
        "z": np.where(random.random(n) < 0.02, np.nan, z),
        "u": u,
        "group": group,
        "side": random.choice(["left", "right"], n),
        "firm": random.integers(0, 30, n),
        "person": [f"p{at}" for at in random.permutation(n) % 1200],
        "level": eta + np.sin(z) + random.normal(size=n),
        "won": random.binomial(1, 1 / (1 + np.exp(-eta))),
        "rare": random.binomial(1, 0.2, n) * (group != "a"),
        "count": random.negative_binomial(3, 3 / (3 + np.exp(eta))),
        "size": random.gamma(4, np.exp(eta) / 4),
        "colour": random.choice(["red", "green", "blue"], n),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="session")
def pieces(frame):
    return [frame[:0], frame[:1700], frame[:0], frame[1700:4700], frame[4700:]]


@pytest.fixture(scope="session")
def folder(pieces, tmp_path_factory):
    path = tmp_path_factory.mktemp("parts")
    for at, piece in enumerate(pieces):
        piece.to_parquet(path / f"{at}.parquet")
        piece.to_csv(path / f"{at}.csv", index=False)
    return path


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="session")
def same_effects():
    def tables(fit):
        boot = fit.bootstrap(3)
        return (
            fit.contrasts("group", by="side", at={"z": [0, 1]})["se"],
            fit.means("side", over="grid")["lower"],
            fit.anova(type=3)["statistic"],
            boot.coef,
            boot.means("side", level=0.5)["lower"],
        )

    def check(data, frame, monkeypatch, **options):
        expected = tables(galton.fit("won ~ z + group * side", frame))
        monkeypatch.setattr("galton.plan.batches_replicates", lambda *_: False)  # as on many rows
        for pair in zip(tables(galton.fit("won ~ z + group * side", data, **options)), expected, strict=True):
            np.testing.assert_allclose(*pair, rtol=1e-4)

    return check


@pytest.fixture(scope="session")
def same():
    def check(found: galton.Fit, expected: galton.Fit):
        assert list(dict(found.coef)) == list(dict(expected.coef))
        np.testing.assert_allclose(np.asarray(found.coef), np.asarray(expected.coef), rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(np.asarray(found.se), np.asarray(expected.se), rtol=1e-5)
        assert (found.n_obs, found.n_dropped, found.family) == (expected.n_obs, expected.n_dropped, expected.family)
        figures = ("deviance", "null_deviance", "alpha")
        assert [getattr(found, name) for name in figures] == pytest.approx(
            [getattr(expected, name) for name in figures]
        )

    return check
