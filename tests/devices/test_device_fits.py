"""A fit on a device is the host's, which the other tests compare with independent answers."""

import warnings
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import galton
from galton import plan

N = 400
random = np.random.default_rng(5)
X = random.normal(size=(N, 3)) + np.array([0.0, 1.0, 0.0])
ETA = X @ [0.5, -0.4, 0.0] + 0.3
Y = {
    "real": ETA + random.normal(size=N),
    "event": (ETA + random.logistic(size=N) > 0) * 1.0,
    "count": random.poisson(np.exp(ETA) * random.gamma(2, 0.5, N)) * 1.0,
    "amount": random.gamma(5, np.exp(ETA / 3) / 5),
    "share": random.beta(8 / (1 + np.exp(-ETA)), 8 / (1 + np.exp(ETA))),
    "class": np.digitize(ETA + random.logistic(size=N), [-1, 0, 1]) * 10,
    "trials": np.column_stack([hits := random.binomial(6, 1 / (1 + np.exp(-ETA))), 6 - hits]),
}
WEIGHTS, OFFSET, COPIES = random.uniform(0.5, 2, N), random.normal(0, 0.2, N), random.integers(0, 4, N)
FIRMS, YEARS = random.integers(0, 50, N) * 7, random.integers(0, 9, N)
RATIO = galton.Link(
    "ratio", lambda mean: np.log(np.expm1(mean)), lambda eta: np.log1p(np.exp(eta)), lambda eta: 1 / (1 + np.exp(-eta))
)

CASES = {
    "gaussian": ("real", {}),
    "gaussian-weighted": ("real", {"weights": WEIGHTS * (COPIES > 0), "offset": OFFSET, "cov": "HC3"}),
    "gaussian-log": ("amount", {"link": "log"}),
    "no-intercept": ("real", {"intercept": False, "cluster": FIRMS}),
    "logit": ("event", {"cov": "HC1", "frequency": COPIES}),
    "probit": ("event", {"link": "probit", "offset": OFFSET}),
    "cloglog": ("event", {"link": "cloglog", "weights": WEIGHTS}),
    "cauchit": ("event", {"link": "cauchit"}),
    "event": ("event", {"event": 0, "family": "binomial"}),
    "trials": ("trials", {}),
    "quasibinomial": ("share", {"family": "quasibinomial"}),
    "firth": ("event", {"firth": True}),
    "descent": ("event", {"solver": galton.GradientDescent()}),
    "poisson": ("count", {"family": "poisson", "offset": OFFSET, "cluster": [FIRMS, YEARS]}),
    "own-link": ("count", {"family": "quasipoisson", "link": RATIO}),
    "edge": ("count", {"family": "poisson", "link": "identity"}),
    "survey": ("event", {"survey_weights": WEIGHTS, "survey_strata": YEARS, "cluster": FIRMS}),
    "survey-rows": ("real", {"survey_weights": WEIGHTS}),
    "gamma": ("amount", {"family": "gamma"}),
    "inverse_gaussian": ("amount", {"family": "inverse_gaussian", "link": "log"}),
    "tweedie": ("count", {"family": "tweedie", "power": 1.3}),
    "negative_binomial": ("count", {"family": "negative_binomial", "cov": "HC0"}),
    "negative_binomial-fractions": ("share", {"family": "negative_binomial"}),
    "beta": ("share", {"family": "beta", "cluster": YEARS}),
    "multinomial": ("class", {"family": "multinomial", "cov": "HC0", "weights": WEIGHTS}),
    "ordinal": ("class", {"family": "ordinal", "cluster": FIRMS}),
    "ordinal-cloglog": ("class", {"family": "ordinal", "link": "cloglog", "cov": "HC0"}),
    "bounds": ("event", {"bounds": {"x1": (0, 0.2)}}),
    "lasso": ("real", {"alpha": 0.05, "weights": WEIGHTS}),
    "elastic-net": ("event", {"alpha": 0.02, "l1_ratio": 0.5, "penalty_factor": [0, 1, 1]}),
    "multinomial-ridge": ("class", {"family": "multinomial", "alpha": 0.02, "l1_ratio": 0}),
}


def moved(rig, options):
    return {name: [*map(rig.put, x)] if isinstance(x, list) else rig.put(x) for name, x in options.items()}


def test_a_slight_ridge_on_dependent_columns(rig):
    rows, options = 1e6 * np.c_[X, 3 * X[:, 0]], {"alpha": 1e-3, "l1_ratio": 0, "standardize": False}
    coef = galton.fit_arrays(rig.put(rows), Y["real"], **options).model.coef
    assert coef[4] / coef[1] == pytest.approx(3, rel=1e-9)


def assert_same(found, expected):
    assert_allclose(found.model.coef, expected.model.coef, rtol=1e-7, atol=1e-10)
    if expected.model.covariance is not None:
        assert_allclose(found.model.se, expected.model.se, rtol=1e-6)
    for figure in ("deviance", "null_deviance", "loglik", "dispersion", "n_obs", "n_dropped", "df_resid"):
        assert_allclose(getattr(found, figure), getattr(expected, figure), rtol=1e-8, err_msg=figure)
    assert (found.family, found.classes) == (expected.family, expected.classes)
    assert found.model.provenance.notes == expected.model.provenance.notes


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


@pytest.mark.parametrize("case", CASES)
def test_fits_and_predictions_are_the_hosts_and_no_rows_come_over(rig, case):
    response, options = CASES[case]
    expected = galton.fit_arrays(X, Y[response], **options)
    found = galton.fit_arrays(rig.put(X), rig.put(Y[response]), **moved(rig, options))
    assert_same(found, expected)
    offset = options.get("offset")
    predicted = found.predict(rig.put(X), offset=rig.put(offset))
    assert_allclose(rig.get(predicted), expected.predict(X, offset=offset), rtol=1e-6, atol=1e-8)
    most = len({*zip(FIRMS, YEARS, strict=True)}) if case in ("poisson", "survey") else 50  # clusters
    assert max(max(shape) for shape in rig.fetched) <= most


@pytest.mark.parametrize("case", ["logit", "poisson", "multinomial"])
def test_float32_with_missing_rows_in_several_blocks(rig, monkeypatch, case):
    monkeypatch.setattr(plan, "DEVICE_CELLS", 3_000 if case != "multinomial" else 10_000)
    (response, options), narrow = CASES[case], X.astype(np.float32)
    narrow[[3, 390], 1], y = np.nan, np.where(np.arange(N) == 200, np.nan, Y[response])
    expected, found = galton.fit_arrays(narrow, y, **options), galton.fit_arrays(rig.put(narrow), rig.put(y), **options)
    assert_same(found, expected)
    assert_allclose(rig.get(found.predict()), expected.predict(), rtol=1e-6)
    assert_allclose(rig.get(found.residuals("pearson")), expected.residuals("pearson"), rtol=1e-6)


def test_many_rows_are_steered_by_a_sample_that_stays_there(rig):
    random = np.random.default_rng(0)
    X = random.normal(size=(16_000, 2))
    y = X[:, 0] + random.logistic(size=len(X)) > 0
    assert_same(galton.fit_arrays(rig.put(X), rig.put(y)), galton.fit_arrays(X, y))
    assert max(max(shape) for shape in rig.fetched) == 3


@pytest.mark.parametrize("response", ["real", "event"])
def test_aliased_and_nearly_dependent_columns(rig, response):
    hard = np.column_stack([X, X[:, 0] - X[:, 1], X[:, 2] + 1e-6 * OFFSET, np.zeros(N)])
    expected, found = galton.fit_arrays(hard, Y[response]), galton.fit_arrays(rig.put(hard), Y[response])
    assert_same(found, expected)
    new = np.vstack([hard[:3], np.ones(6), np.full(6, np.nan)])
    assert_allclose(rig.get(found.predict(rig.put(new))), expected.predict(new), rtol=1e-6)


def test_far_values_are_flagged_and_clamped(rig):
    whole = np.column_stack([X, COPIES])
    expected, found = galton.fit_arrays(whole, Y["real"]), galton.fit_arrays(rig.put(whole), rig.put(Y["real"]))
    new, notes = changed(changed(whole[:9], (slice(5), 0), 99), (7, 0), np.nan), []
    for fit, rows in ((expected, new), (found, rig.put(new))):
        with pytest.warns(galton.GaltonNote, match="far outside") as caught:
            fit.predict(rows)
        notes.append(str(caught[0].message))
    assert notes[0] == notes[1]
    assert_allclose(rig.get(found.predict(rig.put(new), clamp=True)), expected.predict(new, clamp=True))


def test_labels_on_the_host_and_on_the_device(rig):
    words = np.where(Y["event"], "yes", "no")
    found = galton.fit_arrays(rig.put(X), words, cluster=FIRMS.astype(str))
    assert_same(found, galton.fit_arrays(X, words, cluster=FIRMS))
    with pytest.raises(galton.DataError, match="labels aren't numbers"):
        found.classify(rig.put(X))
    fit = galton.fit_arrays(rig.put(X), rig.put(2 * Y["event"] - 1))
    assert (rig.get(fit.classify(rig.put(X))) == galton.fit_arrays(X, 2 * Y["event"] - 1).classify(X)).all()


@pytest.mark.parametrize(
    ("response", "options"),
    [("event", {"folds": 3}), ("real", {"fold_group": YEARS, "folds": 3}), ("class", {"family": "ordinal"})],
)
def test_paths_and_their_folds(rig, response, options):
    options = options | {"alphas": [0.1, 0.01]}
    expected = galton.path_arrays(X, Y[response], **options)
    for found in (
        galton.path_arrays(rig.put(X), rig.put(Y[response]), **moved(rig, options)),
        galton.path_arrays(X, Y[response], device="cuda", **options),
    ):
        assert_allclose(found.coef, expected.coef, atol=1e-8)
        if "folds" in options:
            assert_allclose(found.cv_deviance, expected.cv_deviance, rtol=1e-7)
    assert max(max(shape) for shape in rig.fetched) < 20


def test_a_wide_lasso_needs_no_gram_matrix(rig, monkeypatch):
    monkeypatch.setattr(plan, "WIDEST_LASSO_GRAM", 5)
    wide = np.column_stack([X, np.random.default_rng(1).normal(size=(N, 700))])[:60]
    y = Y["event"][:60]
    assert_same(galton.fit_arrays(rig.put(wide), rig.put(y), alpha=0.17), galton.fit_arrays(wide, y, alpha=0.17))


def changed(values, place, value):
    values = values.astype(float)
    values[place] = value
    return values


RARE = np.column_stack([X[:, 0], (np.arange(N) < 30) & (Y["event"] == 1)])
MISTAKES = {
    "complete separation": (X, (ETA > 0) * 1.0, {}),
    "quasi-complete separation": (RARE, Y["event"], {}),
    "separated classes": (X[:60], np.digitize(X[:60, 0], [-0.5, 0.5]), {"family": "multinomial"}),
    "separated ranks": (X[:60], np.digitize(X[:60, 0], [-0.5, 0.5]), {"family": "ordinal"}),
    "infinite X": (changed(X, (17, 2), np.inf), Y["real"], {}),
    "infinite y": (X, changed(Y["real"], 4, -np.inf), {}),
    "negative count": (X, changed(Y["count"], 9, -1), {"family": "poisson"}),
    "negative weight": (X, Y["real"], {"weights": changed(WEIGHTS, 5, -2)}),
    "fractional frequency": (X, Y["real"], {"frequency": changed(COPIES, 5, 1.5)}),
    "short y": (X, Y["real"][:-1], {}),
    "one class": (X, np.ones(N), {"family": "binomial"}),
    "no complete row": (X * np.nan, Y["real"], {}),
    "no rows": (X[:0], Y["real"][:0], {}),
    "complex": (X * 1j, Y["real"], {}),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_errors_are_the_hosts_word_for_word(rig, mistake):
    X, y, options = MISTAKES[mistake]
    with pytest.raises(galton.GaltonError) as expected:
        galton.fit_arrays(X, y, **options)
    with pytest.raises(type(expected.value)) as found:
        galton.fit_arrays(rig.put(X), rig.put(y), **moved(rig, options))
    assert str(found.value) == str(expected.value)


def test_separated_rows_are_dropped(rig):
    expected = galton.fit_arrays(RARE, Y["event"], separation="drop")
    assert_same(galton.fit_arrays(rig.put(RARE), rig.put(Y["event"]), separation="drop"), expected)
    visited = galton.fit_arrays(RARE, Y["event"], separation="drop", device="cuda")
    assert_allclose(visited.residuals(), expected.residuals(), rtol=1e-6)


def test_what_needs_the_rows_on_the_host_is_refused(rig):
    on, y = rig.put(X), rig.put(Y["event"])
    fit, expected = galton.fit_arrays(on, y), galton.fit_arrays(X, Y["event"])
    assert_allclose(fit.anova()["p_value"], expected.anova()["p_value"], rtol=1e-6)
    on_new_rows = partial(fit.predict_interval, on), partial(fit.evaluate, on, y)
    for method in (fit.margins, fit.influence, fit.bootstrap, *on_new_rows):
        with pytest.raises(galton.DataError, match="needs the rows on the host"):
            method()
    for options in ({"cov": "CR2", "cluster": FIRMS}, {"solver": galton.SGD()}):
        with pytest.raises(galton.OptionError, match="only on the CPU"):
            galton.fit_arrays(on, y, **options)
    with pytest.raises(galton.DataError, match=r"y is on .* but X is on the host"):
        galton.fit_arrays(X, y)
    with pytest.raises(galton.OptionError, match="is fitted there"):
        galton.fit_arrays(on, y, device="cpu")
    assert (rig.get(on) == X).all() and max(max(shape) for shape in rig.fetched) == 4
    findings = zip(fit.check()["finding"], expected.check()["finding"], strict=True)
    assert all(found == known or found.startswith("This needs") for found, known in findings)


@pytest.mark.parametrize("expands", [True, False])
def test_a_formulas_design_visits_the_device(rig, monkeypatch, expands):
    monkeypatch.setattr(plan, "expands", lambda *_: expands)
    monkeypatch.setattr(plan, "block_rows", lambda *_: 90)
    monkeypatch.setattr(plan, "DEVICE_CELLS", 6_000)
    table = {"y": Y["count"], "x": changed(X[:, 0], 7, np.nan), "year": YEARS, "firm": FIRMS}
    expected = galton.fit("y ~ x + C(year)", table, family="poisson", cluster="firm")
    found = galton.fit("y ~ x + C(year)", table, family="poisson", cluster="firm", device="cuda")
    assert_same(found, expected)
    assert rig.fetched
    rig.fetched.clear()
    assert_allclose(found.margins()["effect"], expected.margins()["effect"], rtol=1e-6)
    assert_allclose(found.residuals(), expected.residuals(), rtol=1e-6)
    assert not rig.fetched


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x | g", {}),
        ("y ~ s(x)", {}),
        ("y ~ x", {"family": "tweedie", "power": "estimate"}),
        ("y ~ x + (1 | g)", {}),
        ("y ~ x", {"family": "poisson", "zero": "~ x"}),
    ],
)
def test_models_that_need_the_cpu_say_so(rig, formula, options):
    with pytest.raises(galton.OptionError, match="only on the CPU"):
        galton.fit(formula, {"y": Y["count"], "x": X[:, 0], "g": YEARS}, device="cuda", **options)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_rows_in_many_parts_blocks_and_batches(rig, monkeypatch, family, order):
    monkeypatch.setattr(plan, "DEVICE_CELLS", 60_000)
    monkeypatch.setattr(plan, "device_batch_rows", lambda _: 100)
    monkeypatch.setattr(plan, "BLOCK_CELLS", 50_000)
    random = np.random.default_rng(1)
    X, offset, weights = random.normal(size=(17_003, 4)), random.normal(0, 0.2, 17_003), random.uniform(1, 2, 17_003)
    y, given = 1.0 * (X[:, 0] + random.logistic(size=len(X)) > 0), {"offset": offset, "weights": weights}
    for spoilt in (False, True):
        X[-2, 1] = np.nan if spoilt else 40.0  # in the last part, and outside the sample
        there = rig.put(X) if order == "C" else rig.put(X.T).T
        expected = galton.fit_arrays(X, y, family=family, **given)
        found = galton.fit_arrays(there, rig.put(y), family=family, **moved(rig, given))
        assert_same(found, expected)
        assert_allclose(rig.get(found.predict(there, offset=offset)), expected.predict(X, offset=offset), atol=1e-8)
