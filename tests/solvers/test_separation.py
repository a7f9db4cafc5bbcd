import numpy as np
import pytest
from oracles import plain_fit, precise_fit, separated_rows, simulate, with_ones

import galton


def small_problem(seed):
    """Few rows on a coarse grid, so that ties and every kind of separation are common."""
    random = np.random.default_rng(seed)
    rows, columns = random.integers(6, 30), random.integers(1, 5)
    X = random.integers(-2, 3, (rows, columns)) * (random.random((rows, columns)) < random.uniform(0.3, 1)) * 1.0
    return random, X, X @ random.normal(0, 1.2, columns)


def disguised(X, random):
    """Exact changes of unit and origin, which alter no verdict."""
    return (X + random.choice([0, 0, 2000, 1.7e9], X.shape[1])) * 2.0 ** random.integers(-20, 20, X.shape[1])


@pytest.mark.parametrize(
    ("family", "link"),
    [
        *(("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit")),
        *((family, "log") for family in ("poisson", "tweedie", "negative_binomial")),
    ],
)
def test_verdicts_agree_with_a_plain_linear_programme(family, link, seeds=(*range(30), 50, 309, 336)):
    verdicts = []
    for seed in seeds:
        random, X, eta = small_problem(seed)
        y = (
            simulate("binomial", eta, random)
            if family == "binomial"
            else simulate("poisson", np.minimum(eta - 1.5, 3), random)
        )
        if y.min() == y.max():
            continue
        expected = separated_rows(with_ones(X), 2 * y - 1 if family == "binomial" else -1.0 * (y == 0))
        verdicts.append(expected.any())
        X, options = disguised(X, random), {"family": family, "link": link}
        if not expected.any():
            assert galton.fit_arrays(X, y, **options).converged, seed
            continue
        with pytest.raises(galton.SeparationError, match="every row" if expected.all() else f" {expected.sum()} of "):
            galton.fit_arrays(X, y, **options)
        if not expected.all():
            dropped = galton.fit_arrays(X, y, separation="drop", **options)
            assert np.array_equal(np.isnan(dropped.residuals()), expected), seed
    assert 0 < np.mean(verdicts) < 1


def test_multinomial_verdicts_agree_with_a_plain_linear_programme(seeds=range(25)):
    verdicts = []
    for seed in seeds:
        random, X, eta = small_problem(seed)
        y = np.digitize(eta / 2 + random.logistic(size=len(eta)), [-0.7, 0.7])
        if len(set(y)) < 3:
            continue
        pairs = [
            np.kron((np.eye(3)[own] - np.eye(3)[rival])[1:], x)
            for x, own in zip(with_ones(X), y, strict=True)
            for rival in range(3)
            if rival != own
        ]
        verdicts.append(separated_rows(np.array(pairs), np.ones(len(pairs))).any())
        if verdicts[-1]:
            with pytest.raises(galton.SeparationError):
                galton.fit_arrays(disguised(X, random), y, family="multinomial")
        else:
            assert galton.fit_arrays(disguised(X, random), y, family="multinomial").converged
    assert 0 < np.mean(verdicts) < 1


@pytest.mark.parametrize("overlap", [1e-2, 1e-5, 1e-8])
def test_the_slightest_overlap_has_a_finite_fit(overlap):
    x = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3.0])
    y = np.array([0, 0, 0, 0, 1, 1, 1, 1.0])
    fit = galton.fit_arrays(x + 0.25, y)
    np.testing.assert_allclose([fit.coef, fit.se], precise_fit(x + 0.25, y, "binomial", fit.coef), rtol=1e-5)


@pytest.mark.parametrize("threshold", [0, 1e-15, 1e-12, 3e-10, 1e-9, 1e-8, 1e-6])
def test_a_tie_just_off_zero_is_still_a_tie(threshold):
    with pytest.raises(galton.SeparationError, match="4 of 7 rows"):
        galton.fit_arrays([-2, -1, threshold, threshold, threshold, 1, 2], [0, 0, 0, 1, 1, 1, 1])


def test_an_outlier_on_its_own_side_is_no_alarm():
    random = np.random.default_rng(0)
    x = random.standard_normal(200)
    y = simulate("binomial", x, random)
    expected, _ = plain_fit(with_ones(x), y, "binomial")
    for far in (1e3, 1e7, 1e12, 1e15):
        np.testing.assert_allclose(galton.fit_arrays(np.append(x, far), np.append(y, 1)).coef, expected, rtol=1e-8)


@pytest.fixture
def clinics():
    random = np.random.default_rng(1)
    data = {
        "age": random.normal(50, 10, 120),
        "clinic": np.repeat(["a", "b", "c", "d"], 30),
        "sex": np.tile(["f", "m"], 60),
    }
    return data | {"cured": simulate("binomial", (data["age"] - 50) / 20, random)}


@pytest.mark.parametrize("level", ["a", "c"])
def test_a_level_is_named_and_can_be_dropped(clinics, level):
    """Also the reference level, which has no column of its own."""
    pure = clinics["clinic"] == level
    clinics["cured"][pure] = 1
    with pytest.raises(galton.SeparationError, match=rf"clinic = {level} \(30 rows, cured always 1\)") as raised:
        galton.fit("cured ~ age + clinic", clinics)
    assert all(way in str(raised.value) for way in ("firth=True", "alpha=", 'separation="drop"'))
    assert "Terms responsible" not in str(raised.value)
    fit = galton.fit("cured ~ age + clinic", clinics, separation="drop")
    others = {name: column[~pure] for name, column in clinics.items()}
    rest = galton.fit("cured ~ age + clinic", others)
    with pytest.warns(galton.GaltonNote, match="30 rows got NaN"):
        predicted = fit.predict(clinics)
    assert np.isnan(predicted[pure]).all()
    np.testing.assert_allclose(predicted[~pure], rest.predict(others), rtol=1e-9)
    assert (fit.n_obs, fit.df_resid) == (90, 86)
    assert fit.se["age"] == pytest.approx(rest.se["age"])
    assert f"clinic = {level}" in fit.summary()


def test_a_cell_of_an_interaction_is_named(clinics):
    clinics["cured"][(clinics["clinic"] == "b") & (clinics["sex"] == "f")] = 0
    with pytest.raises(galton.SeparationError, match=r"clinic = b and sex = f \(15 rows, cured always 0\)"):
        galton.fit("cured ~ age + clinic * sex", clinics)


def test_only_the_terms_that_are_needed_are_named():
    X = np.random.default_rng(2).standard_normal((200, 4))
    with pytest.raises(galton.SeparationError, match=r"Terms responsible: x2 with x4\."):
        galton.fit_arrays(X, X[:, 1] > X[:, 3])


@pytest.mark.parametrize("cov", ["classical", "none"])
def test_a_few_separated_rows_among_many_are_found(cov):
    random = np.random.default_rng(3)
    X = random.standard_normal((40_000, 3))
    y = simulate("binomial", X[:, 0], random)
    X[:, 2] = X[:, 1]
    X[np.flatnonzero(y)[[11, 5000]], 2] += 1
    with pytest.raises(galton.SeparationError, match="2 of 40,000 rows"):
        galton.fit_arrays(X, y, cov=cov)


@pytest.mark.parametrize("rows", [100, 20_000])
def test_firth_with_a_level_of_one_row_adds_a_half_to_each_count(rows):
    data = {"y": np.arange(rows) % 2, "g": np.where(np.arange(rows) == 0, "rare", "common")}
    fit = galton.fit("y ~ g", data, firth=True)
    common = np.log((rows / 2 + 0.5) / (rows / 2 - 0.5))
    np.testing.assert_allclose(fit.coef, [common, np.log(0.5 / 1.5) - common], atol=1e-8)
    assert fit.conf_int(method="profile")["lower"].is_finite().all()
