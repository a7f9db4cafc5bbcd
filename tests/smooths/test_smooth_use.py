"""What a fit with smooths offers, and what it refuses."""

import json
import re
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pytest

import galton

R = json.loads(Path(__file__).with_name("mgcv.json").read_text())
DATA, NEW = (pl.DataFrame(R[name], strict=False) for name in ("data", "new"))
pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")


@pytest.fixture(scope="module")
def fit():
    return galton.fit("y ~ g + s(x, by=g, period=1, k=6) + te(z, u, k=4)", DATA)


def test_the_summary_shows_curves_in_place_of_their_coefficients(fit):
    assert fit.smooths()["level"].to_list() == [None, "a", "b"]
    assert re.search(rf"te\(z, u, k=4\) +{fit.smooths()['edf'][0]:.2f}", str(fit))
    assert "[1]" not in str(fit) + fit.publish()
    assert f"edf {fit.smooths()['edf'][0]:.1f}" in fit.publish()


def test_it_saves_and_exports(fit, tmp_path):
    fit.save(tmp_path / "model.json")
    loaded = galton.load(tmp_path / "model.json")
    assert str(loaded) == str(fit)
    assert loaded.predict_interval(NEW).equals(fit.predict_interval(NEW))
    [found] = duckdb.sql(f"SELECT {loaded.to_sql()} FROM NEW").fetchnumpy().values()
    np.testing.assert_allclose(found, fit.predict(NEW), rtol=1e-10)
    assert [axes.get_xlabel() for axes in loaded.plot().axes] == ["z", "x"]


def test_margins_are_slopes_of_predictions(fit):
    effects = dict(fit.margins().select("term", "effect").rows())
    for name in "xzu":
        above, below = (fit.predict(DATA.with_columns(pl.col(name) + step)) for step in (1e-5, -1e-5))
        assert effects[name] == pytest.approx((above - below).mean() / 2e-5, rel=1e-5)


def test_anova_tests_terms_and_curves(fit):
    assert fit.anova()["p_value"].to_list() == pytest.approx([fit.p_value["g[T.b]"], *fit.smooths()["p_value"]])
    curve, line = galton.fit("y ~ s(x)", DATA), galton.fit("y ~ x", DATA)
    df = curve.smooths()["test_df"][0] - 1
    assert curve.anova(line)["statistic"][1] == pytest.approx((line.deviance - curve.deviance) / df / curve.dispersion)
    with pytest.raises(galton.DataError, match="not nested"):
        curve.anova(galton.fit("y ~ z", DATA))


@pytest.mark.parametrize(("k", "verdict"), [(3, "problem"), (10, "ok")])
def test_the_check_finds_too_few_knots(k, verdict):
    checks = galton.fit(f"y ~ s(x, k={k})", DATA).check()
    assert checks.select("check", "verdict").row(-1) == (f"knots of s(x, k={k})", verdict)


def test_the_check_allows_for_clusters():
    once, copied = (
        galton.fit("y ~ s(x, k=8)", rows, cluster="id").check()["p_value"][-1]
        for rows in (DATA.with_row_index("id"), pl.concat([DATA.with_row_index("id")] * 8))
    )
    assert copied == pytest.approx(once, abs=0.1)
    assert copied > 0.05


def test_a_curve_with_more_freedom_than_the_clusters_has_no_test():
    fit = galton.fit("y ~ s(x)", DATA, cluster="w")
    assert np.isnan(fit.model.curves[0].p_value)
    assert "CR2" not in str(fit)


def test_a_tensor_is_drawn_as_a_surface():
    [axes] = galton.fit("y ~ te(x, z, k=4)", DATA).plot().axes
    assert (axes.get_xlabel(), axes.get_ylabel(), bool(axes.collections)) == ("x", "z", True)


def test_the_command_line(cli, tmp_path):
    DATA.write_csv(tmp_path / "data.csv")
    outcome = cli("fit", str(tmp_path / "data.csv"), "y ~ s(x)", "--smooths", "--json")
    assert json.loads(outcome.out)["smooths"][0]["edf"] == pytest.approx(
        galton.fit("y ~ s(x)", DATA).smooths()["edf"][0]
    )


def test_it_remarks_on_what_is_easily_missed():
    assert "same point of its cycle" in str(galton.fit("y ~ s(x, bs='cc')", DATA))
    assert "is centred" in str(galton.fit("y ~ s(x, by=g, k=4)", DATA))


@pytest.mark.parametrize(
    ("formula", "options", "cause"),
    [
        ("y ~ s(x, bs='tp')", {}, "bs is 'cr'"),
        ("y ~ s(h, bs='re')", {}, r"\(1 \| group\)"),
        ("y ~ s(x, bs='mpi')", {}, "use monotone"),
        ("y ~ s(x, z)", {}, r"te\(x, z\)"),
        ("y ~ s(x) * g", {}, "by=g"),
        ("y ~ log(s(x))", {}, "term of its own"),
        ("y ~ (s(x) | h)", {}, "term of its own"),
        ("y ~ s(x) | h", {}, "absorbed"),
        ("y ~ s(w, k=5)", {}, "Use k=3"),
        ("y ~ s(x, k=1e6)", {}, "whole number"),
        ("y ~ s(x, sp=1)", {}, "no setting sp"),
        ("y ~ s(x, period=c(1, 0))", {}, "two ends"),
        ("h ~ s(x)", {}, "multinomial"),
        ("yes ~ s(x) + strata(h)", {}, "strata"),
        ("count ~ s(x)", {"family": "poisson", "zero": "~ 1"}, "zero part"),
        ("y ~ s(x)", {"alpha": 0.1}, "alpha"),
        ("y ~ s(x)", {"cluster": "h", "cov": "CR2"}, "CR2"),
        ("y ~ s(x) + (1 | g)", {"cluster": "h"}, "random effects"),
        ("yes ~ s(x)", {"weights": "z + 0.1"}, "survey_weights"),
        ("y ~ s(x)", {"reml": False}, "REML"),
        ("I(2 * x) ~ s(x)", {}, "exactly"),
        ("I(x > 0.5) ~ s(x) + z", {}, r"perfectly in 240 rows by s\(x\)"),
    ],
)
def test_refusals(formula, options, cause):
    with pytest.raises(galton.GaltonError, match=cause):
        galton.fit(formula, DATA, **options)


def test_what_would_ignore_the_penalty_is_refused():
    fit = galton.fit("yes ~ s(x)", DATA)
    for call in (fit.bootstrap, lambda: fit.conf_int(method="profile"), lambda: galton.path("y ~ s(x)", DATA)):
        with pytest.raises(galton.GaltonError, match="smooths"):
            call()
