"""Given the constraints that bind, a fit is that of the model with those levels pooled and that slope as an offset."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import galton

HELD = {"monotone": {"g": "increasing"}, "bounds": {"z": (0, 0.1)}}


@pytest.mark.parametrize(
    ("family", "more", "options"),
    [
        ("gaussian", "", {"weights": "w"}),
        ("gaussian", "", {"cov": "HC1"}),
        ("poisson", "", {"cluster": "site", "cov": "CR2"}),
        ("poisson", "", {"survey_weights": "w", "cluster": "site"}),
        ("negative_binomial", "", {}),
        ("ordinal", "", {}),
        ("beta", "", {}),
        ("tweedie", "", {"power": "estimate"}),
        ("gaussian", "+ (1 | site)", {"reml": False}),
        ("poisson", "+ (1 | site)", {"quadrature": 1}),
    ],
)
def test_it_is_the_pooled_model(rows, family, more, options):
    fit = galton.fit(f"{family} ~ z + C(g) {more}", rows, family=family, **HELD, **options)
    pooled = galton.fit(f"{family} ~ C(pooled) {more}", rows, family=family, offset="z / 10", **options)
    table, columns = fit.table(), ["estimate", "se", "lower", "upper"]
    pinned = table.filter(pl.col("p_value").fill_nan(None).is_null())
    assert pinned.select("term", "estimate").rows() == [("z", 0.1), ("C(g)[T.1]", 0.0)]
    assert fit.coef["C(g)[T.2]"] == fit.coef["C(g)[T.3]"]
    kept = table.filter(~pl.col("term").is_in(["z", "C(g)[T.1]", "C(g)[T.2]"]))
    np.testing.assert_allclose(kept.select(columns), pooled.table().select(columns), rtol=1e-5, atol=1e-6)
    np.testing.assert_allclose([fit.aic, fit.df_resid], [pooled.aic, pooled.df_resid], rtol=1e-9)


@pytest.fixture(scope="module")
def fit(rows):
    return galton.fit("gaussian ~ z + C(g)", rows, **HELD)


def test_the_summary_tables_and_saved_model_say_what_binds(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    summary = " ".join(str(galton.load(tmp_path / "model.json").summary()).split())
    assert "Binding: g[0] = g[1], g[2] = g[3], z = 0.1." in summary
    assert "z (pinned)" in summary
    assert "F test" not in summary
    assert "Binding" in str(fit.publish())


def test_what_follows_the_fit_honours_the_constraints_or_refuses(fit, rows):
    draws = fit.bootstrap(20).coef
    assert draws["z"].max() == 0.1
    assert (draws["C(g)[T.3]"] >= draws["C(g)[T.2]"]).all()
    with pytest.warns(galton.GaltonNote, match="No standard error"):
        assert np.isnan(fit.contrasts("g", against="all")["p_value"].to_numpy()).sum() == 2
    assert "z (pinned in Crude" in str(fit.publish(crude=True))
    for call in (lambda: fit.conf_int(method="profile"), lambda: fit.anova(galton.fit("gaussian ~ z", rows))):
        with pytest.raises(galton.DataError, match="under monotone or bounds"):
            call()
    chosen = galton.stepwise("gaussian ~ z + x", rows, monotone={"z": "decreasing"})
    assert list(chosen.coef.keys()) == ["Intercept", "x"]
    groups = galton.fit_by("gaussian ~ z", rows, by="g", bounds={"z": (None, 0.1)}).table()
    assert groups.filter(term="z")["estimate"].max() == 0.1


@pytest.mark.parametrize(
    ("term", "name"),
    [
        ("band", "band"),
        ("C(band, ref='40-79')", "band"),
        ("C(word, levels=c('nil', 'low', 'fair', 'high', 'top'), ref='top')", "word"),
        ("ordered", "ordered"),
        ("0 + C(g)", "g"),
        ("cut(g, 5)", "g"),
        ("merge(band, c('<20', '20-39'))", "band"),
    ],
)
def test_the_order_of_levels_is_their_own(fit, rows, term, name):
    order = ["nil", "low", "fair", "high", "top"]
    data = pd.DataFrame(rows | {"ordered": pd.Categorical(rows["word"], order, ordered=True)})
    other = galton.fit(f"gaussian ~ z + {term}", data, monotone={name: "increasing"}, bounds=HELD["bounds"])
    np.testing.assert_allclose(other.predict(data), fit.predict(data), atol=1e-10)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("x", {"monotone": {"xx": "increasing"}}, "Did you mean x"),
        ("x", {"monotone": {"x": "up"}}, "increasing, decreasing"),
        ("x", {"monotone": ["x"]}, "a dict"),
        ("x * z", {"monotone": {"x": "increasing"}}, "through x:z"),
        ("x + log(x + 1)", {"monotone": {"x": "increasing"}}, "in one term"),
        ("sin(x)", {"monotone": {"x": "increasing"}}, "doesn't simply rise"),
        ("word", {"monotone": {"word": "increasing"}}, "needs an order"),
        ("lump(word, keep=3)", {"monotone": {"word": "increasing"}}, "needs an order"),
        ("x", {"bounds": {"x": (1, 0)}}, "in order"),
        ("x", {"bounds": {"x": 0}}, "low, high"),
        ("x", {"bounds": {"z": (0, 1)}}, "not a coefficient"),
        ("x", {"bounds": {"x": (1, 2)}, "monotone": {"x": "decreasing"}}, "contradict each other: x decreasing, 1 ≤ x"),
        ("C(g)", {"bounds": {"C(g)[T.3]": (None, -1)}, "monotone": {"g": "increasing"}}, "contradict"),
        ("x + I(2 * x)", {"bounds": {"x": (0, 1)}}, "combination of"),
        ("x | site", {"bounds": {"x": (0, 1)}}, "absorbed"),
        ("x", {"bounds": {"x": (0, 1)}, "firth": True}, "take no firth"),
        ("x", {"bounds": {"x": (0, 1)}, "family": "multinomial"}, "one linear predictor"),
    ],
)
def test_refusals(rows, formula, options, message):
    with pytest.raises(galton.GaltonError, match=message):
        galton.fit(f"ordinal ~ {formula}", rows, **{"family": "poisson"} | options)


def test_the_command_line_streams_the_same_fit(fit, rows, cli, tmp_path):
    pl.DataFrame(rows).write_csv(file := tmp_path / "rows.csv")
    flags = "--monotone", "g=increasing", "--bounds", "z=,0.1", "--memory", "1MB", "--save", tmp_path / "model.json"
    assert cli("fit", file, "gaussian ~ z + C(g)", *flags).status == 0
    np.testing.assert_allclose(galton.load(tmp_path / "model.json").coef, fit.coef, atol=1e-11)
