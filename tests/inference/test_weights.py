"""Each kind of weight, and clustered tests: against R's answers (weights.R), and against the rows repeated."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import galton

FILE = Path(__file__).with_name("weights.csv")
ANSWERS = json.loads(FILE.with_suffix(".json").read_text())
DATA = pl.read_csv(FILE, null_values="NA")
COUNTED = DATA.with_columns(
    n=pl.Series(np.random.default_rng(0).integers(0, 4, len(DATA))), trials=pl.col("count") + 3, cost=pl.col("y").exp()
).with_columns(
    g=pl.when(pl.col("n") == 0).then(pl.lit("absent")).otherwise("g"), share=pl.col("count") / pl.col("trials")
)
REPEATED = COUNTED[np.repeat(np.arange(len(DATA)), COUNTED["n"])]


def reloaded(fit, folder):
    fit.save(folder / "model.json")
    return galton.load(folder / "model.json")


@pytest.mark.parametrize("case", ANSWERS["survey"], ids=lambda case: " ".join(case["options"].values()))
def test_a_survey_equals_svyglm(case, tmp_path):
    fit = galton.fit(case["formula"], FILE, **case["options"])
    for name in ("coef", "se", "p_value", "df_resid", "deviance"):
        assert_allclose(getattr(reloaded(fit, tmp_path), name), case[name], rtol=2e-5, err_msg=name)
    assert fit.anova()["p_value"][-1] == pytest.approx(case["p_of_g"], rel=2e-5)
    assert np.isnan([fit.aic, fit.bic, fit.loglik]).all()
    assert "survey weights" in str(fit) and "survey weights" in fit.publish()


@pytest.mark.parametrize("case", [ANSWERS["survey"][at] for at in (1, 4)])
def test_a_survey_from_arrays_and_in_many_pieces(case, tmp_path):
    names = [name for name in ("x", "z") if name in case["formula"]]
    X = np.column_stack([DATA.select(names), DATA["g"] == "b", DATA["g"] == "c"])
    options = {name: value if name == "family" else DATA[value].to_numpy() for name, value in case["options"].items()}
    assert_allclose(galton.fit_arrays(X, DATA[case["formula"].split()[0]], **options).se, case["se"], rtol=1e-5)
    for at, piece in enumerate(DATA.iter_slices(130)):
        piece.write_csv(tmp_path / f"{at}.csv")
    streamed = galton.fit(case["formula"], str(tmp_path / "*.csv"), memory=1, **case["options"])
    assert_allclose(streamed.p_value, case["p_value"], rtol=2e-5)


def test_a_lonely_sampling_unit_is_refused_but_one_left_by_a_domain_is_not():
    data = DATA.with_columns(stratum=pl.when(pl.col("site") == 5).then(pl.lit("own")).otherwise("stratum"))
    design = {"survey_weights": "w", "survey_strata": "stratum", "cluster": "site"}
    with pytest.raises(galton.DataError, match="'own' has only one sampling unit"):
        galton.fit("y ~ x", data, **design)
    domain = DATA.with_columns(w=pl.col("w") * ((pl.col("stratum") != "n") | (pl.col("site") == 9)))
    assert galton.fit("y ~ x", domain, **design).df_resid == 11 - 3 - 1


@pytest.mark.parametrize("case", ANSWERS["reduced"], ids=lambda case: case["formula"])
def test_cr2_equals_clubsandwich(case, tmp_path):
    fit = galton.fit(case["formula"], FILE, **case["options"])
    loaded = reloaded(fit, tmp_path)
    first = int("factor(site)" in case["formula"])  # that intercept is the first cluster's own
    for name, found in (("se", loaded.se), ("df", loaded.model.coefficient_df), ("p_value", loaded.p_value)):
        assert_allclose(np.asarray(found)[first:4], case[name][first:], rtol=2e-5)
    assert loaded.test("x")["p_value"][0] == pytest.approx(case["p_value"][1], rel=1e-4)
    columns = ["statistic", "p_value", "df_resid"]
    assert_allclose(fit.test("g[T.b], g[T.c]").select(columns).row(0), case["joint"], rtol=1e-4)
    assert fit.test("g[T.b] = g[T.c]")["p_value"][0] == pytest.approx(case["contrast"], rel=1e-4)
    if "site" not in case["formula"]:
        assert_allclose(fit.anova().select(columns).row(1), case["joint"], rtol=1e-4)
    if case["formula"] == "y ~ x + g":
        assert_allclose(fit.margins().select("p_value", "lower"), fit.table().select("p_value", "lower")[1:])
    with pytest.raises(galton.DataError, match="training rows"):
        loaded.test("g[T.b] = g[T.c]")


def test_clusters_are_judged_by_t_and_few_point_to_cr2():
    fit, expected = galton.fit("event ~ x + g", DATA, cluster="site"), ANSWERS["clustered"]
    assert_allclose(fit.p_value, expected["p_value"], rtol=1e-5)
    assert_allclose(fit.conf_int()["lower"], expected["lower"], rtol=1e-5)
    assert_allclose([fit.test("x")["p_value"][0], fit.anova()["p_value"][0]], expected["p_value"][1], rtol=1e-5)
    assert 'cov="CR2"' in str(fit)
    assert "CR2" not in str(galton.fit("event ~ x", DATA, cluster="w"))


@pytest.mark.parametrize("options", [{"cluster": "site"}, {"cluster": "site", "cov": "CR2"}])
@pytest.mark.parametrize("formula", ["y ~ C(site) * g", "event ~ C(site) * g"])
def test_a_variance_that_is_zero_by_construction_is_nan(formula, options):
    fit = galton.fit(formula, DATA.filter(pl.col("site").is_in([1, 7])), **options)
    assert np.isnan(fit.se).all() and fit.margins()["se"].is_nan().all()
    assert "zero by construction" in str(fit)


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
def test_only_the_coefficients_without_a_variance_lose_it():
    rng = np.random.default_rng(0)
    data = {"state": np.repeat(list("abc"), 20), "after": np.tile([0, 1], 30), "y": rng.normal(size=60)}
    fit = galton.fit("y ~ state + after", data, cluster="state")
    assert np.isnan(fit.p_value).tolist() == [True, True, True, False]
    assert fit.anova()["p_value"].is_nan().to_list() == [True, False]
    assert fit.margins()["se"].is_nan().to_list() == [True, True, False]
    assert np.isnan(fit.test("Intercept + 0.5 * after = 0")["p_value"][0])


@pytest.mark.filterwarnings("ignore::galton.GaltonNote")
@pytest.mark.parametrize("options", [{}, {"cov": "CR2"}, {"survey_weights": "w"}, {"family": "poisson"}])
def test_a_covariate_lends_no_variance_to_a_term_for_one_cluster(options):
    fit = galton.fit("count ~ x + I((site == 7) * (g == 'b'))", DATA, cluster="site", **options)
    assert np.isnan(fit.se).tolist() == [False, False, True]
    assert "terms for single clusters" in " ".join(str(fit).split())
    fit = galton.fit("count ~ x + C(site)", DATA.filter(pl.col("site").is_in([1, 7, 10])), cluster="site", **options)
    assert fit.margins()["se"].is_nan().to_list() == [False, True, True]


def test_robust_errors_of_a_level_with_one_row_and_of_a_perfect_fit_are_nan():
    fit = galton.fit("y ~ x + C(site)", DATA, cov="HC1")
    assert [name for name, se in fit.se.items() if np.isnan(se)] == ["C(site)[T.3]"]
    assert "occurs only once" in " ".join(str(fit).split())
    for cov in ("HC0", "classical"):
        exact = galton.fit("I(0.1 + 0.3 * x) ~ x + g", DATA, cov=cov)
        assert np.isnan(exact.p_value).all() and "fits every row exactly" in str(exact)


def test_fractional_weights_on_classes_get_a_sandwich_whatever_their_scale():
    for weights in ("w", "w / 1e4"):
        fit = galton.fit("event ~ x + g", DATA, weights=weights)
        assert_allclose(fit.se, ANSWERS["fractional"], rtol=1e-5)
        assert "sampling weights" in str(fit) and np.isnan(fit.aic)
    assert galton.fit("g ~ x", DATA, weights="w").model.provenance.cov == "HC0"
    for options in ({"weights": "round(w)"}, {"weights": "w", "cov": "classical"}):
        fit = galton.fit("event ~ x + g", DATA, **options)
        assert "numbers of trials" in fit.publish("html") and fit.se["x"] < ANSWERS["fractional"][1] / 10


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ ns(x, 4) + poly(z, 2) + g", {}),
        ("y ~ scale(x) + z", {"weights": "w"}),
        ("y ~ x + g", {"weights": "w", "cov": "HC3"}),
        ("y ~ x + g", {"cluster": ["site", "z"]}),
        ("y ~ x + g", {"cluster": "site", "cov": "CR2"}),
        ("event ~ x + g", {"cluster": "site", "cov": "CR2"}),
        ("event ~ x + cut(z, 3)", {"cov": "HC2"}),
        ("event ~ x", {"weights": "w"}),
        ("event ~ x + g", {"firth": True}),
        ("cbind(count, 3) ~ x + g", {}),
        ("share ~ x", {"family": "binomial", "weights": "trials"}),
        ("count ~ x + g", {"family": "negative_binomial"}),
        ("cost ~ x + g", {"family": "gamma", "link": "log"}),
        ("g ~ x", {"cov": "HC1"}),
        ("y ~ x + z + g", {"alpha": 0.05}),
    ],
)
def test_a_frequency_is_the_rows_repeated(formula, options):
    fit, long = galton.fit(formula, COUNTED, frequency="n", **options), galton.fit(formula, REPEATED, **options)
    figures = "coef se p_value n_obs n_dropped df_resid deviance null_deviance dispersion loglik aic bic"
    for name in [*figures.split(), *["theta"] * bool(long.theta)]:
        assert_allclose(getattr(fit, name), getattr(long, name), rtol=1e-5, atol=1e-10, err_msg=name)
    assert fit.model.provenance.notes == long.model.provenance.notes
    assert fit.evaluate(COUNTED).deviance == pytest.approx(long.evaluate(REPEATED).deviance)
    assert fit.evaluate(COUNTED).n_obs == long.evaluate(REPEATED).n_obs
    assert_allclose(fit.margins().drop("term"), long.margins().drop("term"), rtol=1e-4, atol=1e-10)
    assert_allclose(np.repeat(fit.residuals(), COUNTED["n"], axis=0), long.residuals(), atol=1e-5)
    if "alpha" not in options:
        assert_allclose(fit.anova().drop("term"), long.anova().drop("term"), rtol=1e-4)
    if "alpha" not in options and fit.family != "multinomial":
        assert_allclose(np.repeat(fit.influence().to_numpy(), COUNTED["n"], axis=0), long.influence(), rtol=1e-4)


def test_a_frequency_from_arrays_and_in_the_billions():
    X, y = COUNTED.select("x", "z").to_numpy(), COUNTED["y"].to_numpy()
    fit, long = galton.fit_arrays(X, y, frequency=COUNTED["n"], cov="HC3"), galton.fit("y ~ x + z", REPEATED, cov="HC3")
    assert_allclose([*fit.se.values(), fit.n_dropped, fit.bic], [*long.se.values(), long.n_dropped, long.bic])
    assert galton.fit("y ~ bs(x, 5)", COUNTED, frequency="n * 1e9").n_obs == len(REPEATED) * 10**9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"frequency": "w"}, "whole number of rows"),
        ({"frequency": "-site"}, "whole number of rows"),
        ({"frequency": "0 * site"}, "frequency of zero"),
        ({"frequency": "site", "alpha": "cv"}, "takes no frequency"),
        ({"survey_weights": "w", "weights": "w"}, "survey_weights alone"),
        ({"survey_weights": "w", "cov": "HC3"}, "from its design"),
        ({"survey_weights": "w", "alpha": 1}, "Design-based"),
        ({"survey_weights": "w", "cluster": ["site", "g"]}, "one column of clusters"),
        ({"cov": "CR2", "cluster": ["site", "g"]}, "one column of clusters"),
        ({"cov": "CR2"}, "go together"),
        ({"weights": "w", "firth": True}, "sandwich"),
        ({"offset": "log(w)"}, "state the family"),
    ],
)
def test_what_cannot_be_done_is_refused(options, cause):
    with pytest.raises(galton.GaltonError, match=cause):
        galton.fit("event ~ x", DATA, **options)


def test_the_command_line_names_the_weights_under_every_table(cli):
    flags = ["--survey-weights", "w", "--survey-strata", "stratum", "--anova", "--margins", "--format", "markdown"]
    assert cli("fit", FILE, "event ~ x + g", *flags).out.count("as survey weights") == 3
    assert "frequency weights" in str(
        cli("fit", FILE, "y ~ x", "--frequency", "site", "--cluster", "g", "--cov", "cr2")
    )


def test_overdispersion_is_remarked_on_with_its_remedy():
    data = DATA.with_columns(wild=pl.col("count") * 4)
    assert "negative_binomial" in str(galton.fit("wild ~ x", data, family="poisson"))
    assert "quasibinomial" in str(galton.fit("cbind(wild, 12) ~ x", data))
    for formula, options in [("count ~ x + g", {}), ("wild ~ x", {"cov": "HC1"})]:
        assert "overdispersed" not in str(galton.fit(formula, data, family="poisson", **options))


def test_tables_name_their_ratios_and_the_rows_left_out():
    risks = galton.fit("event ~ z", DATA, family="poisson", cov="HC0").publish(exponentiate=True)
    assert "Risk ratio" in risks and f"{DATA['z'].null_count()} incomplete rows left out" in risks
    assert "Rate ratio" in galton.fit("event ~ x", DATA, family="poisson", offset="log(w)").publish(exponentiate=True)
    data = {"g": list("aaaabbbbccc"), "y": [1, 0, 0, 1, 0, 1, 0, 0, 1, 1, 1]}
    assert "3 perfectly predicted rows left out" in galton.fit("y ~ g", data, separation="drop").publish()
