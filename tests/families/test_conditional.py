"""Conditional logistic regression, against a sum over every choice of cases."""

import sqlite3
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import galton
from galton import plan
from galton.cli import main
from galton.data import matching
from galton.families.matched_sets import conditional

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
FORMULA = "y ~ x + g + strata(s)"


def study(n_sets=40, most_cases=3, seed=0):
    """Sets of 2 to 7 rows, scattered."""
    random = np.random.default_rng(seed)
    sets = np.arange(n_sets).repeat(random.integers(2, 8, n_sets))
    frame = pd.DataFrame({"s": sets, "x": random.normal(size=len(sets)), "g": random.choice(list("abc"), len(sets))})
    by_set = (frame["x"] + (frame["g"] == "b") + random.gumbel(size=len(sets))).groupby(sets)
    n_cases = np.minimum(random.integers(1, most_cases + 1, n_sets)[sets], by_set.transform("size") - 1)
    frame = frame.assign(y=(by_set.rank(ascending=False) <= n_cases) * 1, age=30.1 + sets % 7, w=1 + sets % 3)
    return frame.assign(o=random.normal(size=len(sets))).sample(frac=1, random_state=seed).reset_index(drop=True)


@pytest.fixture(scope="module", params=[1, 3])
def frame(request):
    return study(most_cases=request.param)


@pytest.fixture(scope="module")
def fit(frame):
    return galton.fit(FORMULA, frame)


def enumerated(frame, coef, offset=0.0):
    """Each set's log-likelihood, score and information; and each row's chance of being a case."""
    X = np.column_stack([frame["x"], frame["g"] == "b", frame["g"] == "c"])
    eta, y, chances, parts = X @ coef + np.asarray(offset), frame["y"].to_numpy(), np.zeros(len(X)), []
    for rows in frame.groupby("s").indices.values():
        choices = np.array([np.isin(rows, chosen) for chosen in combinations(rows, y[rows].sum())])
        shares, sums = special.softmax(choices @ eta[rows]), choices @ X[rows]
        chances[rows], centred = shares @ choices, sums - shares @ sums
        loglik = y[rows] @ eta[rows] - special.logsumexp(choices @ eta[rows])
        parts.append((loglik, y[rows] @ X[rows] - shares @ sums, centred.T * shares @ centred))
    return *map(np.array, zip(*parts, strict=True)), chances


def assert_same(fit, other):
    np.testing.assert_allclose(
        [*fit.coef.values(), *fit.se.values(), fit.loglik],
        [*other.coef.values(), *other.se.values(), other.loglik],
        rtol=1e-6,
    )


def test_the_fit_is_the_exact_one(frame, fit):
    logliks, scores, informations, chances = enumerated(frame, np.asarray(fit.coef))
    assert list(fit.coef.keys()) == ["x", "g[T.b]", "g[T.c]"]
    assert fit.loglik == pytest.approx(logliks.sum(), rel=1e-12)
    assert fit.null_deviance == pytest.approx(-2 * enumerated(frame, np.zeros(3))[0].sum())
    assert fit.df_resid == len(frame) - 40 - 3
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    np.testing.assert_allclose(fit.vcov(), np.linalg.inv(informations.sum(axis=0)), rtol=1e-6)
    np.testing.assert_allclose(fit.residuals("response"), frame["y"] - chances, atol=1e-12)
    np.testing.assert_allclose(fit.residuals("pearson"), (frame["y"] - chances) / np.sqrt(chances * (1 - chances)))
    assert np.square(fit.residuals()).sum() == pytest.approx(fit.deviance)


@pytest.mark.parametrize("scale", [30, -30, 2000, -2000])
def test_far_coefficients_keep_their_digits(frame, scale):
    ordered, coef = frame.sort_values(["s", "y"], ascending=[True, False]), np.array([scale, 0, 0])
    logliks, _, _, chances = enumerated(ordered, coef)
    with np.errstate(all="ignore"):
        losses, scores, _ = conditional(ordered["y"].to_numpy(float), scale * ordered["x"].to_numpy())
    np.testing.assert_allclose(losses, -logliks, rtol=1e-11, atol=1e-11)
    np.testing.assert_allclose(scores, ordered["y"] - chances, atol=1e-11)


@pytest.mark.parametrize("counts", [[4, 1, 2, 7], [9000, 4000, 3000, 8000], [3, 2, 500, 20_000]])
def test_a_large_set_is_a_noncentral_hypergeometric(counts):
    table = {"y": [1, 1, 0, 0], "x": [1, 0, 1, 0], "s": [1] * 4, "n": counts}
    fit = galton.fit("y ~ x + strata(s)", table, frequency="n")
    exposed, cases = counts[0] + counts[2], counts[0] + counts[1]
    values = np.arange(min(exposed, cases) + 1)
    shares = special.softmax(stats.hypergeom.logpmf(values, sum(counts), exposed, cases) + fit.coef["x"] * values)
    assert shares @ values == pytest.approx(counts[0], rel=1e-9)
    assert fit.se["x"] == pytest.approx((shares @ (values - counts[0]) ** 2) ** -0.5, rel=1e-6)


def test_offsets_weights_and_errors_by_set(frame):
    fit = galton.fit(FORMULA, frame, offset="o", weights="w")
    weights = 1 + np.arange(40) % 3
    logliks, scores, informations, _ = enumerated(frame, np.asarray(fit.coef), frame["o"])
    bread, scores = np.linalg.inv(np.tensordot(weights, informations, 1)), scores * weights[:, None]
    assert fit.loglik == pytest.approx(weights @ logliks) and "numbers of matched sets" in str(fit)
    np.testing.assert_allclose(scores.sum(axis=0), 0, atol=1e-8)
    np.testing.assert_allclose(fit.vcov(), bread, rtol=1e-6)
    for options, factor in (
        ({"weights": "w", "cov": "HC0"}, 1),
        ({"weights": "w / 7"}, 1),
        ({"weights": "w", "cov": "HC1"}, 40 / 37),
        ({"weights": "w", "cluster": "s"}, 40 / 39),
        ({"survey_weights": "w", "cluster": "s"}, 40 / 39),
    ):
        robust = galton.fit(FORMULA, frame, offset="o", **options)
        np.testing.assert_allclose(robust.vcov(), factor * bread @ scores.T @ scores @ bread, rtol=1e-5)


def test_a_frequency_repeats_a_row_within_its_set(frame):
    counts = np.arange(len(frame)) % 3
    repeated = frame.loc[frame.index.repeat(counts)]
    assert_same(galton.fit(FORMULA, frame.assign(n=counts), frequency="n"), galton.fit(FORMULA, repeated))


def test_profiles_and_tests_are_refits(frame, fit):
    smaller = galton.fit("y ~ g + strata(s)", frame)
    gain = 2 * (fit.loglik - smaller.loglik)
    assert [fit.anova()["statistic"][0], fit.anova(smaller)["statistic"][1]] == pytest.approx([gain, gain])
    for limit in fit.conf_int(method="profile").row(0)[1:]:
        held = galton.fit(f"y ~ g + offset({limit} * x) + strata(s)", frame)
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-4)
    with pytest.raises(galton.DataError, match=r"different rows|not nested"):
        fit.anova(galton.fit("y ~ x + strata(age)", frame))


@pytest.mark.parametrize("over", ["rows", "grid"])
def test_contrasts_are_odds_ratios_within_sets(frame, over):
    fit = galton.fit("y ~ x + g * age + strata(s)", frame)
    table = fit.contrasts("g", at={"age": 33}, over=over, scale="odds_ratio")
    expected = fit.test("g[T.c] + 33 * g[T.c]:age = 0")
    assert [np.log(table["estimate"][1]), table["p_value"][1]] == pytest.approx(expected["estimate", "p_value"].row(0))
    with pytest.warns(galton.GaltonNote, match="aliased"):
        assert np.isnan(fit.contrasts("age", at={"age": [31, 32]}, over=over, scale="odds_ratio")["estimate"][0])
    for call in (fit.contrasts, fit.means):
        with pytest.raises(galton.DataError, match="no risk"):
            call("g", over=over)


def test_every_source_and_spelling_gives_the_same_fit(tmp_path, monkeypatch):
    fit = galton.fit(FORMULA, frame := study())
    monkeypatch.setattr(plan, "shuffled_parts", lambda *_: 5)
    monkeypatch.setattr(matching, "STRIDE", 4)
    frame = frame.assign(a=frame["s"] // 6, b=frame["s"] % 6, long=frame["s"] + 10**18, name="n" + frame["s"].map(str))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for other in (
        galton.fit(FORMULA, frame.sort_values("s"), family="binomial"),
        galton.fit("y ~ 0 + x + g + strata(long)", tmp_path / "rows.csv", memory=1000),
        galton.fit("y ~ x + g + strata(name)", dd.from_pandas(frame, npartitions=3)),
        galton.fit("y ~ strata(a, b) + x + g", frame),
        galton.fit("y ~ . + strata(a) + strata(b)", frame[["y", "x", "g", "a", "b"]]),
    ):
        assert_same(other, fit)
        np.testing.assert_allclose(np.sort(other.residuals()), np.sort(fit.residuals()), atol=1e-7)
    monkeypatch.setattr(plan, "expands", lambda *_: False)
    assert_same(galton.fit(FORMULA, frame), fit)


@pytest.mark.parametrize("most_cases", [1, 3])
def test_a_sample_of_whole_sets_steers_many_rows(most_cases):
    frame = study(most_cases=most_cases)
    copies = pd.concat(frame.assign(s=frame["s"] + 40 * at) for at in range(100))
    many, few = (galton.fit("y ~ x + o + strata(s)", rows) for rows in (copies, frame))
    assert many._result.rows.estimate.likelihood.sample is not None
    np.testing.assert_allclose([many.coef, np.multiply(many.se, 10)], [few.coef, few.se], rtol=1e-6)


def test_sets_without_information_are_counted(frame, fit):
    extra = pd.DataFrame({"s": [100, 100, 101, 102, 102, None], "y": [1, 1, 0, 1, 0, 1], "x": [1, 2, 3, 4, None, 5]})
    padded = galton.fit(FORMULA, pd.concat([extra.assign(g="a"), frame]))
    assert_same(padded, fit)
    assert "40 sets of s" in str(padded) and "3 more sets (4 rows)" in " ".join(str(padded).split())
    assert (padded.n_obs, padded.n_dropped) == (len(frame), 2)
    np.testing.assert_allclose(padded.residuals(), [*[np.nan] * 6, *fit.residuals()])


def test_a_subset_lines_up_with_the_input(frame):
    inside = frame["o"] > -1
    part, plain = galton.fit(FORMULA, dd.from_pandas(frame, 2), subset="o > -1"), galton.fit(FORMULA, frame[inside])
    np.testing.assert_allclose(part.residuals(), pd.Series(plain.residuals(), frame.index[inside]).reindex(frame.index))


def test_what_is_constant_within_sets_has_no_estimate(frame, fit):
    frame = frame.assign(noisy=frame["age"] + frame["x"] - frame["x"], shifted=frame["x"] + 1e4 * frame["age"])
    wider = galton.fit("y ~ x + g + age + noisy + shifted + strata(s)", frame)
    np.testing.assert_allclose(wider.coef, [*fit.coef.values(), *[np.nan] * 3], rtol=1e-6)
    assert "constant within every set" in str(wider) and "age, noisy, shifted." in " ".join(str(wider).split())
    with pytest.warns(galton.GaltonNote, match="agree in age, noisy, shifted"):
        np.testing.assert_allclose(wider.predict(frame, scale="link"), fit.predict(frame, scale="link"), atol=1e-6)


def test_separation_is_named_and_can_be_dropped(frame):
    frame = frame.assign(z=(frame["s"] < 5) * (frame["y"] + frame["o"] / 100) + frame["age"])
    with pytest.raises(galton.SeparationError, match=rf"{(frame['s'] < 5).sum()} of .*\nTerms responsible: z\."):
        galton.fit(f"{FORMULA} + z", frame)
    dropped, rest = galton.fit(f"{FORMULA} + z", frame, separation="drop"), galton.fit(FORMULA, frame[frame["s"] >= 5])
    np.testing.assert_allclose(
        [*dropped.coef.values(), dropped.df_resid], [*rest.coef.values(), np.nan, rest.df_resid], rtol=1e-6
    )
    assert np.isnan(dropped.predict(frame[frame["s"] < 5], scale="link")).all()


def test_separation_that_takes_two_directions_is_complete():
    rows = {"y": [1, 0, 0, 1, 0], "a": [0, -1, 0, 0, -1], "b": [0, 1, -1, 0, -2], "s": [1, 1, 1, 2, 2]}
    with pytest.raises(galton.SeparationError, match="every row"):
        galton.fit("y ~ a + b + strata(s)", rows, separation="drop")


def test_a_saved_model_gives_log_odds(frame, fit, tmp_path, capsys):
    rows, saved = str(tmp_path / "rows.csv"), str(tmp_path / "model.json")
    frame.to_csv(rows, index=False)
    assert not main(["fit", rows, FORMULA, "--save", saved])
    expected = np.column_stack([frame["x"], frame["g"] == "b", frame["g"] == "c"]) @ fit.coef
    loaded = galton.load(saved)
    assert FORMULA in str(loaded)
    np.testing.assert_allclose(loaded.predict(frame[["x", "g"]], scale="link"), expected)
    assert not main(["predict", saved, rows, "--scale", "link", "-o", str(tmp_path / "out.csv")])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv")["prediction"], expected)
    frame.to_sql("rows", connection := sqlite3.connect(":memory:"))
    found = connection.execute(f"SELECT {loaded.to_sql('sqlite', scale='link')} FROM rows").fetchall()
    connection.close()
    np.testing.assert_allclose(np.squeeze(found), expected)


def test_fitted_log_odds_are_in_the_order_of_the_input(frame, fit):
    np.testing.assert_allclose(fit.predict(scale="link"), fit.predict(frame, scale="link"))


def test_crude_odds_ratios_keep_the_sets(frame):
    crude = np.exp(galton.fit("y ~ x + strata(s)", frame).coef["x"])
    assert f"{crude:.2f} (" in galton.fit("y ~ x + g:o + strata(s)", frame).publish(exponentiate=True, crude=True)


def test_the_bootstrap_draws_sets():
    fit = galton.fit("y ~ g + strata(s)", study(300), cov="HC0")
    drawn = fit.bootstrap(60)
    np.testing.assert_allclose(drawn.table()["se"], fit.se, rtol=0.3)
    np.testing.assert_allclose(drawn.contrasts("g", scale="odds_ratio")["se"], drawn.table()["se"])


def test_the_check_finds_the_most_influential_set(frame, fit):
    _, scores, _, _ = enumerated(frame, np.asarray(fit.coef))
    cook = np.vecdot(scores @ fit.vcov(), scores) / 3
    found = next(row for row in fit.check().iter_rows(named=True) if row["check"] == "influence")
    assert found["figure"] == pytest.approx(cook.max(), rel=1e-6)
    assert frame["s"][int(found["finding"].split()[-1][:-1]) - 1] == cook.argmax()


def test_groups_and_selection_keep_the_sets(frame):
    group, plain = (
        galton.fit_by("y ~ x + strata(s)", frame, by="w")[2],
        galton.fit("y ~ x + strata(s)", frame[frame["w"] == 2]),
    )
    np.testing.assert_allclose(group.residuals(), plain.residuals())
    chosen = galton.stepwise("y ~ o + strata(s)", frame, criterion="bic")
    assert not len(chosen.coef) and chosen.deviance == pytest.approx(-2 * enumerated(frame, np.zeros(3))[0].sum())


def test_the_report_has_what_applies(tmp_path):
    galton.fit(FORMULA, study()).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert all(part in page for part in ("Odds ratios", "Tests by term", "Diagnostics")) and "Not shown" not in page


def test_there_is_no_absolute_risk(frame, fit):
    calls = (fit.predict, fit.predict_interval, fit.classify, fit.evaluate)
    for call in (*(lambda call=call: call(frame) for call in calls), fit.margins, fit.to_sql):
        with pytest.raises(galton.DataError, match="no risk"):
            call()


@pytest.mark.parametrize(
    ("formula", "options", "reason"),
    [
        (FORMULA, {"family": "poisson"}, "not the poisson family"),
        (FORMULA, {"link": "probit"}, "only under the logit link"),
        (FORMULA, {"firth": True}, "takes no firth"),
        (FORMULA, {"alpha": 0.1}, "takes no penalty"),
        (FORMULA, {"cov": "HC3"}, "HC3 is defined for"),
        (FORMULA, {"weights": "1 + x * x"}, "A set has one weight"),
        (FORMULA, {"cluster": "g"}, "A set has one cluster"),
        (FORMULA, {"survey_weights": "w"}, "samples whole sets"),
        (FORMULA, {"frequency": "w * 1e9"}, "at most 1,000,000 rows"),
        ("y ~ x", {"family": "conditional_logistic"}, "names the sets"),
        ("y ~ x * strata(s)", {}, "can only be added"),
        ("y ~ x + I(strata(s))", {}, "can only be added"),
        ("y ~ x + strata()", {}, "takes the columns"),
        ("y ~ x + strata(y)", {}, "No set of y has both"),
        ("I(y / 2) ~ x + strata(s)", {}, "1 for a case"),
        ("cbind(y, 1 - y) ~ x + strata(s)", {}, "rows of their own"),
    ],
)
def test_refusals(formula, options, reason):
    with pytest.raises(galton.GaltonError, match=reason):
        galton.fit(formula, study(), **options)


def test_dummies_for_small_sets_point_to_strata():
    frame = study()
    assert "strata(s)" in str(galton.fit("y ~ x + C(s)", frame))
    assert "strata" not in str(galton.fit("y ~ x + C(age)", frame))
    with pytest.raises(galton.SeparationError, match=r"strata\(s\)"):
        galton.fit("y ~ x + C(s)", frame.assign(y=frame["y"] * (frame["s"] > 0)))
