"""Ordinal regression, against R's clm (ordinal.R) and a likelihood written out plainly."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import optimize, special

import galton
from galton import plan
from galton.cli import main

R = json.loads(Path(__file__).with_name("ordinal.json").read_text(encoding="utf-8"))
FRAME = pd.DataFrame(R["data"])
X, Y = np.column_stack([FRAME["x"], FRAME["g"] == "b", FRAME["g"] == "c"]), FRAME["y"].to_numpy() - 1
WORDS = ["none", "mild", "bad", "awful"]
LABELS = np.array(WORDS)[Y]


def ordinal(formula="y ~ x + g", data=FRAME, **options):
    return galton.fit(formula, data, family="ordinal", **options)


@pytest.fixture(scope="module")
def fit():
    return ordinal()


def probabilities(thresholds, slopes, X=X):
    """`slopes` is columns x thresholds, or one column for them all."""
    return np.diff(special.expit(thresholds - X @ slopes.reshape(X.shape[1], -1)), axis=1, prepend=0, append=1)


def log_likelihoods(coef, X=X, y=Y):
    return np.log(probabilities(coef[:3], coef[3:], X)[np.arange(len(y)), y])


def jacobian(function, at):
    return np.stack([(function(at + move) - function(at - move)) / 2e-5 for move in 1e-5 * np.eye(len(at))], axis=-1)


@pytest.mark.parametrize("link", list(R["links"]))
def test_each_link_with_weights_and_an_offset_matches_clm(link):
    fit, want = ordinal("y ~ x + g + offset(o)", link=link, weights="w"), R["links"][link]
    rtol = 1e-3 if link == "cauchit" else 1e-7  # clm ends the scale at 100,000, which a Cauchy's tails can tell
    assert list(fit.coef) == ["1|2", "2|3", "3|4", "x", "g[T.b]", "g[T.c]"]
    np.testing.assert_allclose([fit.coef, fit.se], [want["coef"], want["se"]], rtol=rtol)
    np.testing.assert_allclose([fit.loglik, fit.null_deviance], [want["loglik"], want["null"]], rtol=rtol)
    assert (fit.aic, fit.df_resid) == (pytest.approx(12 - 2 * fit.loglik), 114)


def test_a_wild_offset_is_taken_back_by_its_slope():
    plain, wild = (ordinal(f"y ~ x + offset({size} * x)", link="cloglog") for size in (0, 40))
    assert wild.coef["x"] + 40 == pytest.approx(plain.coef["x"]) and wild.null_deviance < 1e5


def test_profiles_and_term_tests_match_clm(fit):
    limits = fit.conf_int(method="profile").drop("term").to_numpy()
    np.testing.assert_allclose(limits[3:], R["profile"], atol=1e-4)
    np.testing.assert_allclose(fit.anova()["statistic"], R["terms"], rtol=1e-7)
    assert fit.anova(test="wald")["statistic"][0] == pytest.approx(fit.statistic["x"] ** 2)
    rest = optimize.minimize(lambda b: -log_likelihoods(np.insert(b, 1, limits[1, 0])).sum(), np.delete(fit.coef, 1))
    assert 2 * (rest.fun + fit.loglik) == pytest.approx(3.84146, abs=1e-3)


def test_sandwiches_are_those_of_the_rows_scores(fit):
    scores, bread = jacobian(log_likelihoods, np.asarray(fit.coef)), fit.vcov()
    sums = scores.reshape(4, 30, -1).sum(axis=0)
    for options, meat in (({"cov": "HC0"}, scores.T @ scores), ({"cluster": "site"}, sums.T @ sums * 30 / 29)):
        np.testing.assert_allclose(ordinal(**options).vcov(), bread @ meat @ bread, rtol=1e-5)


def test_predictions_and_their_errors_allow_for_the_thresholds(fit):
    coef, at_b = np.asarray(fit.coef), X * [1, 0, 0] + [0, 1, 0]
    np.testing.assert_allclose(fit.predict(FRAME), probabilities(coef[:3], coef[3:]), rtol=1e-10)
    np.testing.assert_allclose(fit.predict(FRAME, scale="link"), X @ coef[3:], atol=1e-12)
    gradient = jacobian(lambda b: probabilities(b[:3], b[3:], at_b).mean(axis=0), coef)
    for model in (fit, ordinal("y ~ x + I(1 + 2 * x) + g")):
        se = model.means("g").filter(g="b")["se"]
        np.testing.assert_allclose(se, np.sqrt(np.diag(gradient @ fit.vcov() @ gradient.T)), rtol=1e-6)


def test_far_tails_keep_their_digits(fit):
    far = fit.predict({"x": [-100.0, 100.0], "g": ["a", "a"]})
    odds = np.exp(np.asarray(fit.coef)[:3] - 100 * fit.coef["x"])
    np.testing.assert_allclose(far[1], [*np.diff(odds, prepend=0), 1], rtol=1e-9)
    assert far[0, 0] == 1 and (far[0] > 0).all()


@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_proportional_odds_is_the_score_test(fit, cov):
    def freed(b):
        return probabilities(b[:3], b[3:])

    at = np.append(np.asarray(fit.coef)[:3], np.repeat(np.asarray(fit.coef)[3:], 3))
    slopes, p = jacobian(freed, at), freed(at)
    scores = (slopes / p[:, :, None])[np.arange(len(Y)), Y]
    bread = np.linalg.inv(np.einsum("nka,nk,nkb->ab", slopes, 1 / p, slopes))
    covariance, step = bread if cov == "classical" else bread @ scores.T @ scores @ bread, bread @ scores.sum(axis=0)
    contrasts = np.kron(np.eye(4)[1:], [[1, -1, 0], [1, 0, -1]])
    want = [
        (c @ step) @ np.linalg.solve(c @ covariance @ c.T, c @ step) for c in (contrasts, *np.split(contrasts, [2]))
    ]
    table = ordinal("y ~ I(x + 1e6) + g", cov=cov).proportional_odds()
    np.testing.assert_allclose(table["statistic"], want, rtol=1e-5)
    assert table["df"].to_list() == [6, 2, 4]
    if cov == "classical":
        assert want[0] == pytest.approx(scores.sum(axis=0) @ step)


def test_check_finds_a_term_that_widens_the_scale_without_moving_it(fit):
    random = np.random.default_rng(0)
    x, z = random.uniform(-1, 1, (2, 400))
    wide = ordinal("y ~ x + z", {"y": np.digitize(x + np.exp(z) * random.logistic(size=400), [-1, 1]), "x": x, "z": z})
    found, sound = (each.check().filter(check="proportional odds").row(0, named=True) for each in (wide, fit))
    assert (found["verdict"], sound["verdict"]) == ("problem", "ok") and " z shows" in found["finding"]


@pytest.mark.parametrize(
    ("formula", "column"),
    [
        ("C(y, levels=c('none', 'mild', 'bad', 'awful')) ~ x + g", LABELS),
        ("y ~ x + g", pd.Categorical(LABELS, WORDS, ordered=True)),
        ("y ~ x + g", pd.Categorical(10 * Y, [30, 0, 20, 10])),
        ("y ~ x + g", Y**3 - 2.5),
    ],
)
def test_where_the_order_comes_from(fit, formula, column):
    np.testing.assert_allclose(ordinal(formula, FRAME.assign(y=column)).coef, fit.coef)


def test_only_an_ordered_categorical_is_inferred(fit, tmp_path):
    frame = FRAME.assign(y=pd.Categorical(LABELS, WORDS, ordered=True))
    frame.to_parquet(tmp_path / "rows.parquet")
    for found in (galton.fit("y ~ x + g", frame), galton.fit("y ~ x + g", tmp_path / "rows.parquet")):
        assert found.coef["mild|bad"] == pytest.approx(fit.coef["2|3"])
    assert galton.fit_arrays(X, frame["y"]).family == "ordinal"
    assert galton.fit("y ~ x", frame.assign(y=frame["y"].cat.as_unordered())).family == "multinomial"
    assert galton.fit("y ~ x", frame[Y < 2]).family == "binomial"
    enum = pl.DataFrame({"x": X[:, 0], "y": pl.Series(LABELS, dtype=pl.Enum(WORDS))})
    assert (galton.fit("y ~ x", enum).family, ordinal("y ~ x", enum).classes) == ("multinomial", tuple(WORDS))


@pytest.mark.parametrize(
    ("response", "column"), [("y", LABELS), ("y", pd.Categorical(LABELS)), ("C(y, ref='none')", LABELS)]
)
def test_text_without_an_order_gets_a_question(response, column):
    with pytest.raises(galton.DataError, match=r"In what order .*C\(y, levels="):
        ordinal(f"{response} ~ x", FRAME.assign(y=column))


def test_an_empty_class_is_left_out_with_a_note(fit):
    column = pd.Categorical(Y, [0, 1, 9, 2, 3], ordered=True)
    listed = ordinal("C(y, levels=c(1, 2, 9, 3, 4)) ~ x + g")
    for found in (listed, ordinal(data=FRAME.assign(y=column)), galton.fit_arrays(X, column)):
        np.testing.assert_allclose(found.coef, fit.coef)
        assert "= 9. The best estimate of an empty class's" in " ".join(str(found).split())


def test_two_classes_are_logistic_regression():
    two, logistic = ordinal("I(y > 2) ~ x"), galton.fit("I(y > 2) ~ x", FRAME)
    np.testing.assert_allclose([two.coef, two.se], [np.multiply(logistic.coef, [-1, 1]), logistic.se], rtol=1e-6)


@pytest.mark.parametrize("link", list(R["links"]))
def test_separation_is_named(link):
    with pytest.raises(galton.SeparationError, match=r"g = top \(3 rows, y never 1 or 2 or 3\)"):
        ordinal(data=pd.concat([FRAME, FRAME[Y == 3][:3].assign(g="top")]), link=link)
    # Here no row is predicted perfectly, and only the later thresholds run away with the slope.
    stepped = {"y": [1, 2, 1, 2, 2, 3, 3, 2], "z": [0, 0, 0, 0, 1, 1, 1, 1], "x": [1, 2, 3, 1, 2, 3, 1, 2]}
    with pytest.raises(galton.SeparationError, match=r"Terms responsible: z\."):
        ordinal("y ~ z + x", stepped, link=link)


def test_a_split_at_one_threshold_alone_is_not_separation():
    found = ordinal("y ~ x", {"y": [1, 2, 1, 2, 3, 4, 3, 4], "x": [1, 2, 3, 4, 5, 6, 7, 8]})
    assert 0 < found.coef["x"] < 5 and np.isfinite(found.se).all()


def test_the_higher_of_two_cauchit_peaks_is_found():
    rows = {
        "y": [1, 1, 6, 5, 2, 5, 7, 7, 7, 7, 7, 5, 5, 7, 6],
        "x": [2.12, -1.02, 0.91, 0.6, -5.62, 0.06, -1.17, 1.3, -0.21, -1.41, -5.23, 0.04, 2.58, -0.22, 0.79],
        "z": [105, 97, 121, 19, 21, 18, 185, 44, 1, 77, 11, 48, 3, 238, 226],
        "g": list("abcccaaaaacabcb"),
        "w": [3, 2, 1, 2, 2, 3, 1, 3, 1, 1, 2, 2, 2, 1, 2],
        "o": [0.2, -0.03, 0.73, -0.21, 0.5, 1.12, 0.2, 2.48, 0.06, -0.66, -0.2, 0.55, 0.29, -1.05, -2.11],
    }
    found = ordinal("y ~ x + z + g + offset(o)", rows, link="cauchit", weights="w")
    assert found.loglik == pytest.approx(-36.02, abs=0.05)  # as clm has it; the other is at -38.4


def test_a_ridge_leaves_the_thresholds_free():
    found = ordinal(alpha=0.05, l1_ratio=0, standardize=False, penalty_factor={"g": 0})
    best = optimize.minimize(lambda b: 0.025 * b[3] ** 2 - log_likelihoods(b).mean(), [-1, 0, 1, 0, 0, 0], tol=1e-9)
    np.testing.assert_allclose(found.coef, best.x, atol=1e-5)
    path = galton.path("y ~ x + g", FRAME, family="ordinal", alphas=[10.0])
    assert path.table()["2|3"][0] == pytest.approx(special.logit(np.mean(Y < 2)))


@pytest.mark.parametrize("rare", [False, True])
def test_a_sample_steers_a_large_fit_to_the_same_answer(rare, monkeypatch):
    random = np.random.default_rng(3)
    X = random.normal(size=(16_000, 2))
    y = np.digitize(X @ [1, -1] + random.logistic(size=len(X)), [-1, 0, 1])
    if rare:  # the sample lacks this class
        y[1] = 4
    steered = galton.fit_arrays(X, y, family="ordinal")
    monkeypatch.setattr(plan, "sample_parts", lambda *_: 0)
    plain = galton.fit_arrays(X, y, family="ordinal")
    np.testing.assert_allclose([steered.coef, steered.se], [plain.coef, plain.se], atol=1e-6)
    assert (len(steered.trace) < len(plain.trace)) != rare


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        (lambda: ordinal("y ~ 0 + g"), "thresholds are its intercepts"),
        (lambda: ordinal(link="log"), "logit, probit, cloglog or cauchit"),
        (lambda: ordinal(weights="I(y != 2)"), "y is 2 only in rows of weight zero"),
        (lambda: ordinal("y ~ x", {"y": range(300), "x": range(300)}), "300 different values"),
        (lambda: ordinal().influence(), "one for each threshold"),
        (lambda: ordinal("y ~ 1").proportional_odds(), "no slopes"),
        (lambda: ordinal(alpha=0.1).proportional_odds(), "penalised"),
        (lambda: galton.fit("y ~ x", FRAME).proportional_odds(), "an ordinal model"),
    ],
)
def test_what_makes_no_sense_is_refused(call, reason):
    with pytest.raises(galton.GaltonError, match=reason):
        call()


def test_tables_put_each_estimate_in_its_row(fit):
    rows = {line.split()[0]: line.split()[1:] for line in fit.publish(digits=4).splitlines() if line.strip()}
    for row, name in (("x", "x"), ("b", "g[T.b]"), ("1|2", "1|2"), ("3|4", "3|4")):
        assert float(rows[row][0]) == pytest.approx(fit.coef[name], rel=1e-3)
    assert "1|2" not in fit.publish(crude=True)


def test_the_stacked_plot_shows_the_predictions(fit):
    bars = fit.plot("probabilities", terms="g").axes[0].patches
    want = fit.predict({"x": [np.quantile(X[:, 0], 0.5, method="lower")] * 3, "g": list("abc")})
    np.testing.assert_allclose([bar.get_height() for bar in bars], want.T.ravel())


def test_the_command_line_and_the_report(fit, tmp_path, capsys):
    FRAME.to_csv(file := tmp_path / "rows.csv", index=False)
    flags = ["--family", "ordinal", "--proportional-odds", "--json", "--report", str(tmp_path / "page.html")]
    assert not main(["fit", str(file), "y ~ x + g", *flags])
    printed = json.loads(capsys.readouterr().out)["proportional_odds"]
    assert printed[0]["statistic"] == pytest.approx(fit.proportional_odds()["statistic"][0])
    assert "one slope suits every threshold" in (page := (tmp_path / "page.html").read_text(encoding="utf-8"))
    assert "Not shown" not in page


def test_the_advice_on_order_can_be_pasted_and_the_response_keeps_its_name():
    data = {"How was it?": ["bad", "fair", "good"] * 4, "x": [1, 2, 3, 2, 3, 1, 3, 1, 2, 1, 2, 4]}
    with pytest.raises(galton.DataError, match="In what order") as asked:
        galton.fit("C(`How was it?`) ~ x", data, family="ordinal")
    advised = str(asked.value).split("lowest first, in ")[1].split(", or make")[0]
    fit = galton.fit(f"{advised} ~ x", data, family="ordinal")
    assert fit.classes == ("bad", "fair", "good") and "P(How was it? ≤ class)" in fit.summary()
