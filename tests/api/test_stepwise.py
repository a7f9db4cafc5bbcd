from itertools import combinations

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import galton


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(5), 300
    a, b, c, d = rng.normal(size=(4, n))
    columns = {"a": a, "b": b, "c": c, "d": d, "g": rng.choice(["p", "q", "r"], n)}
    columns |= {"gappy": np.where(np.arange(n) < 40, np.nan, rng.normal(size=n)), "noise": rng.normal(size=n)}
    columns |= {"y": a + 0.13 * b + rng.normal(size=n), "sick": rng.random(n) < expit(a + 0.3 * b)}
    return pl.DataFrame(columns).fill_nan(None)


@pytest.mark.parametrize(("response", "criterion"), [("y", "aic"), ("y", "bic"), ("sick", "aic")])
def test_it_finds_the_best_of_all_subsets_of_independent_terms(data, response, criterion):
    terms, complete = ["a", "b", "gappy", "g"], data.drop_nulls()
    subsets = (chosen for size in range(5) for chosen in combinations(terms, size))
    fits = [galton.fit(f"{response} ~ {' + '.join(['1', *chosen])}", complete) for chosen in subsets]
    best = min(fits, key=lambda fit: getattr(fit, criterion))
    for direction in ("both", "backward", "forward"):
        fit = galton.stepwise(f"{response} ~ {' + '.join(terms)}", data, criterion, direction)
        assert list(fit.coef) == list(best.coef) and (fit.n_obs, fit.n_dropped) == (260, 40)
        assert_allclose([fit.coef, fit.se], [best.coef, best.se], rtol=1e-6)
        assert fit.steps[criterion][-1] == pytest.approx(getattr(best, criterion))
        assert fit.steps[criterion].is_sorted(descending=True)


def test_a_term_stays_while_another_contains_it(data):
    frame = data.with_columns(y=pl.col("a") * pl.col("b") + pl.col("c") ** 2 + pl.col("noise"))
    fit = galton.stepwise("y ~ a * b + c + I(c^2) + d + g + d:g", frame, "bic")
    assert set(fit.model.predictors.spans) == {"a", "b", "c", "a:b", "I(c ** 2)"}
    assert fit.steps["term"][1] == "d:g"
    kept = galton.stepwise("y ~ a * b + d * g", frame, "bic", keep="g:d")
    assert set(kept.model.predictors.spans) == {"a", "b", "a:b", "d", "g", "d:g"}


def test_rows_outside_a_dropped_band_or_the_subset_stay_out(data, tmp_path):
    fit = galton.stepwise("y ~ a + cut(d, c(-1, 0, 1))", data, "bic", subset="b > -1")
    inside = ((data["d"].abs() < 1) & (data["b"] > -1)).to_numpy()
    assert_allclose(fit.coef, galton.fit("y ~ a", data.filter(inside)).coef)
    assert (np.isfinite(fit.residuals()) == inside).all()
    fit.save(tmp_path / "model.json")
    loaded = galton.load(tmp_path / "model.json")
    assert loaded.predict({"a": [0.0]}) == pytest.approx(fit.coef[0])
    assert all("p-values are too small" in " ".join(text.split()) for text in (loaded.summary(), loaded.publish()))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "quasibinomial"}, "no AIC"),
        ({"firth": True}, "no AIC"),
        ({"separation": "drop"}, "same rows"),
        ({"keep": "z"}, "keep names"),
        ({"criterion": "p"}, "criterion must be"),
    ],
)
def test_a_mistake_is_named(data, options, message):
    with pytest.raises(galton.OptionError, match=message):
        galton.stepwise("sick ~ a + b", data, **options)
