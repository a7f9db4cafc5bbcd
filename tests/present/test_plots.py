import pickle
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from scipy import sparse
from sklearn import metrics

import galton
from galton.present import style
from galton.present.plots import ranking, residuals, sample
from galton.reports.gallery import Gallery

N = 300
random = np.random.default_rng(0)
x, z, w = random.normal(size=N), random.normal(size=N), random.uniform(0.5, 2, N)
DATA = {
    "x": x,
    "z": z,
    "w": w,
    "one": np.ones(N),
    "group": random.choice(["a", "b", "c"], N),
    "y": x + z + random.normal(size=N),
    "count": random.negative_binomial(2, 2 / (2 + w * np.exp(x / 2))),
    "sick": x - z + random.logistic(size=N) > 0,
    "kind": np.array(["bus", "car", "rail"])[(np.c_[0 * x, x, z] + random.gumbel(size=(N, 3))).argmax(1)],
}


def first_line(figure, panel=0):
    return figure.axes[panel].lines[0].get_xydata().T


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("y ~ x", "curve"),
        ("y ~ poly(x, 2)", "curve"),
        ("y ~ one + x", "curve"),
        ("y ~ 0 + one + x", "curve"),
        ("y ~ group", "curve"),
        ("sick ~ x + group", "curve"),
        ("sick ~ one + x + z", "boundary"),
        ("kind ~ x * z", "boundary"),
        ("y ~ x + z", "coefficients"),
        ("sick ~ x + z + w", "coefficients"),
        ("y ~ 1", "coefficients"),
    ],
)
def test_the_natural_picture(formula, kind):
    fit = galton.fit(formula, DATA)
    assert Gallery(fit._result).natural == kind
    fit.plot()


def test_the_curve_and_its_band_are_the_models():
    fit = galton.fit("count ~ ns(x, 3) + offset(log(w))", DATA, family="negative_binomial")
    figure = fit.plot(level=0.9)
    grid, mean = first_line(figure)
    expected = fit.predict_interval({"x": grid, "w": np.ones(len(grid))}, level=0.9)
    dots, band = figure.axes[0].collections
    assert mean == pytest.approx(expected["prediction"].to_numpy())
    assert np.unique(band.get_paths()[0].vertices[:, 1]) == pytest.approx(np.unique(expected[:, 1:].to_numpy()))
    assert np.asarray(dots.get_offsets()) == pytest.approx(np.c_[x, DATA["count"] / w][x.argsort()])


def test_the_boundary_is_where_the_probability_is_a_half():
    fit = galton.fit("sick ~ x + z", DATA, link="cloglog")
    [line] = [drawn for drawn in fit.plot().axes[0].collections if getattr(drawn, "filled", True) is False]
    at = line.get_paths()[0].vertices
    assert fit.predict({"x": at[:, 0], "z": at[:, 1]}) == pytest.approx(0.5, abs=1e-3)


def test_an_effect_holds_other_columns_at_typical_values_and_splits_by_its_partner():
    fit = galton.fit("y ~ x * group + z", DATA)
    lines = fit.plot("effects", terms="x").axes[0].lines
    for level, line in zip("abc", lines, strict=True):
        held = {"x": line.get_xdata(), "group": [level] * 200, "z": [np.sort(z)[(N - 1) // 2]] * 200}
        assert line.get_ydata() == pytest.approx(fit.predict(held))


def test_coefficients_are_drawn_with_their_limits():
    fit = galton.fit("sick ~ x + z + group", DATA, cov="HC3")
    figure, table = fit.plot("coefficients", exponentiate=True), fit.table(exponentiate=True)[1:]
    [axes] = figure.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["x", "z", "group", "   a", "   b", "   c"]
    assert [text.get_text() for text in axes.texts[:5:4]] == ["Odds ratio (95% CI)", "1 (reference)"]
    assert first_line(figure)[0] == pytest.approx(table["estimate"].to_numpy())
    assert np.array(axes.collections[0].get_segments())[:, :, 0] == pytest.approx(table["lower", "upper"].to_numpy())


def test_residuals_are_the_fits_and_keep_their_input_rows():
    fit = galton.fit("count ~ x", DATA | {"x": np.r_[np.nan, x[1:]]}, family="quasipoisson", weights="w")
    drawn = Gallery(fit._result).residuals
    assert drawn.row.tolist() == list(range(2, N + 1))
    assert drawn.standard_deviance == pytest.approx(fit.residuals("standardized")[1:])
    assert drawn.pearson == pytest.approx(fit.residuals("pearson")[1:])
    assert np.c_[drawn.leverage, drawn.cook] == pytest.approx(fit.influence().to_numpy()[1:])


@pytest.mark.parametrize("copies", [1, 200])
def test_calibration_and_lift_of_a_rate(copies):
    data = {name: np.tile(DATA[name], copies) for name in ("x", "count")} | {"years": np.full(N * copies, 0.5)}
    data["x"] = data["x"] + 1e-7 * np.arange(N * copies) / copies
    fit = galton.fit("count ~ x", data, family="poisson", offset="log(years)")
    mean, y = fit.predict(data), data["count"]
    deciles = np.c_[mean, y][mean.argsort()].reshape(10, -1, 2).mean(axis=1).T / 0.5
    for owner in (fit, fit.evaluate(data)):
        assert first_line(owner.plot("calibration")) == pytest.approx(deciles, rel=0.01)
        assert np.interp(0.1, *first_line(owner.plot("lift"))) == pytest.approx(deciles[1, -1] / 2 / y.mean(), rel=0.01)


def test_rows_of_one_rate_have_no_lift_however_they_are_sorted():
    fit = galton.fit("count ~ 1", DATA | {"count": np.sort(DATA["count"])}, family="poisson", offset="log(w)")
    assert first_line(fit.plot("lift"))[1] == pytest.approx(1)
    with pytest.raises(galton.DataError, match="not below zero"):
        galton.fit("y ~ x", DATA).plot("lift")


def test_roc_calibration_and_lift():
    fit = galton.fit("sick ~ x + z", DATA)
    p, y = fit.predict(DATA), DATA["sick"]
    assert first_line(fit.plot("roc")) == pytest.approx(np.array(metrics.roc_curve(y, p, drop_intermediate=False)[:2]))
    deciles = np.c_[p, y][p.argsort()].reshape(10, -1, 2).mean(axis=1).T
    assert first_line(fit.plot("calibration")) == pytest.approx(deciles)
    assert np.interp(0.1, *first_line(fit.plot("lift"))) == pytest.approx(deciles[1, -1] / y.mean())


def test_the_trace_is_the_fits():
    fit = galton.fit("sick ~ x", DATA, solver=galton.GradientDescent(0.001, 20))
    figure = fit.plot("trace")
    assert first_line(figure)[1] == pytest.approx(fit.trace["loss"].to_numpy())
    assert first_line(figure, 1)[1, -1] == pytest.approx(fit.coef["Intercept"])


@pytest.mark.parametrize(
    ("fit", "kinds"),
    [
        (lambda: galton.fit("kind ~ x + group", DATA), "fit effects diagnostics lift"),
        (lambda: galton.fit("kind ~ x", DATA, alpha=0.01), "fit coefficients"),
        (lambda: galton.fit("sick ~ x + z", DATA, alpha="cv", folds=3), "fit diagnostics cv path"),
        (lambda: galton.fit("sick ~ x", DATA, solver=galton.GradientDescent(0.001, 3)), "fit diagnostics"),
        (lambda: galton.fit("y ~ x", DATA, cov="none"), "fit leverage"),
        (lambda: galton.fit("y ~ cut(x, 3) + C(count) + sick", DATA), "effects"),
        (lambda: galton.fit_arrays(np.c_[x, z], DATA["sick"], offset=w), "fit effects"),
        (lambda: galton.fit_arrays(sparse.csr_array(np.c_[x]), DATA["y"]), "fit qq"),
        (lambda: pickle.loads(pickle.dumps(galton.fit("y ~ x", DATA))), "fit"),
    ],
)
def test_every_sort_of_fit_draws(fit, kinds):
    fit = fit()
    for kind in kinds.split():
        axes = fit.plot(kind).axes[0]
        drawn = [line.get_xydata() for line in axes.lines] or [axes.collections[1].get_paths()[0].vertices]
        assert any(len(points) and np.isfinite(points).all() for points in drawn)


def test_a_large_table_is_sampled_without_losing_its_outlier(monkeypatch, tmp_path):
    for module in (sample, residuals, ranking):
        monkeypatch.setattr(module, "MOST_ROWS", 5_000)
    many = np.sort(np.random.default_rng(1).normal(size=60_000))
    y = many + np.random.default_rng(2).normal(size=len(many))
    y[43_210] = 30
    fit = galton.fit("y ~ x", {"x": many, "y": y})
    gallery = Gallery(fit._result)
    assert 4_500 < len(gallery.sample.y) < 5_500
    assert gallery.sample.y.mean() == pytest.approx(0, abs=0.1)
    assert "43211" in [text.get_text() for text in fit.plot("residuals", path=tmp_path / "a.svg").axes[0].texts]
    assert (tmp_path / "a.svg").stat().st_size < 500_000
    [ranked] = Gallery(galton.fit("y ~ x", {"x": many, "y": y > 0})._result).ranked
    assert ranked.auc == pytest.approx(metrics.roc_auc_score(y > 0, many), abs=1e-5)


def test_changed_data_is_refused():
    X = np.random.default_rng(0).normal(size=(60_000, 2))
    fit = galton.fit_arrays(X, X[:, 0] + X[::-1, 1] > 0)
    X[:, 0] *= 2
    for kind in ("fit", "roc", "residuals"):
        with pytest.raises(galton.DataError, match="changed"):
            fit.plot(kind)


@pytest.mark.parametrize("name", ["<b>x</b>", "a $_$ b", "收入", "_x"])
def test_names_stay_text(name, tmp_path):
    data = {name: x, "level": np.where(z > 0, name, "other"), "y": DATA["y"]}
    fit, before = galton.fit("y ~ .", data), dict(matplotlib.rcParams)
    for kind, times in (("curve", 2), ("coefficients", 1)):
        fit.plot(kind).savefig(tmp_path / "plot.svg")
        assert list(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext()).count(name) == times
    assert dict(matplotlib.rcParams) == before


def test_chinese_labels_get_a_font_or_one_note(monkeypatch, tmp_path):
    fit = galton.fit("身高 ~ 收入", {"收入": x, "身高": z})
    if font := style.cjk_font():
        with warnings.catch_warnings(action="error"):
            assert font in fit.plot(path=tmp_path / "a.png").axes[0].xaxis.label.get_fontfamily()
    monkeypatch.setattr(style, "cjk_font", lambda: None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit.plot(path=tmp_path / "b.png")
        fit.plot(path=tmp_path / "b.svg")
    assert ["Noto Sans CJK" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("pie", {}, "The plots are"),
        ("fit.png", {}, "give path="),
        ("roc", {}, "binomial and multinomial"),
        ("boundary", {}, "two numeric columns"),
        ("cv", {}, 'alpha="cv"'),
        ("effects", {"terms": ["q"]}, "x, z"),
        (None, {"path": "plot.jpeg"}, ".png, .svg or .pdf"),
        (None, {"path": "no/such/folder.png"}, "Can't write"),
        (None, {"level": 95}, "level"),
        (None, {"size": 3}, "size"),
        (None, {"exponentiate": True}, "not a ratio"),
        (None, {"levle": 0.9}, "Did you mean level"),
    ],
)
def test_mistakes_are_named(kind, options, message):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("y ~ x + z", DATA).plot(kind, **options)


def test_rare_counts_are_drawn_as_pooled_rates():
    claims = np.random.default_rng(1).poisson(0.2 * w)
    fit = galton.fit("claims ~ group", DATA | {"claims": claims}, family="poisson", offset="log(w)")
    rates = [claims[rows].sum() / w[rows].sum() for rows in (DATA["group"] == level for level in "abc")]
    figure = fit.plot()
    assert first_line(figure)[1] == pytest.approx(rates)
    assert figure.axes[0].get_ylim()[1] < 1


def test_a_chosen_reference_comes_first_and_leaves_room_for_the_levels():
    fit = galton.fit("y ~ C(group, ref='c') * x", DATA)
    rows = [label.get_text() for label in fit.plot("coefficients").axes[0].get_yticklabels()]
    assert rows == ["group", "   c", "   a", "   b", "x", "group × x", "   a", "   b"]
    figure = fit.plot("effects", terms="group")
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["c", "a", "b"]
    typical = [np.sort(x)[(N - 1) // 2]] * 3
    assert first_line(figure)[1] == pytest.approx(fit.predict({"group": ["c", "a", "b"], "x": typical}))


@pytest.mark.parametrize(
    ("formula", "family", "titles"),
    [
        ("count ~ x", "gaussian", ["Normal Q-Q", "Scale against fitted"]),
        ("count ~ x", "poisson", ["Binned residuals", "Quantile residuals"]),
        ("sick ~ x", "binomial", ["Binned residuals", "Quantile residuals"]),
        ("count ~ x", "tweedie", ["Binned residuals", "Scale against fitted"]),
    ],
)
def test_counts_and_classes_get_no_normal_q_q_plot(formula, family, titles):
    _, *middle, _ = galton.fit(formula, DATA, family=family).plot("diagnostics").axes
    assert [axes.get_title("left") for axes in middle] == titles


def test_binned_and_quantile_residuals_count_each_copy_of_a_row():
    table = {"x": [0, 0, 1, 1, 2, 2], "y": [0, 1] * 3, "n": [90, 10, 30, 70, 40, 60]}
    fit = galton.fit("y ~ x", table, frequency="n")
    risk = fit.predict({"x": [0, 1, 2]})
    expected = np.c_[risk, ([0.1, 0.7, 0.6] - risk) / np.sqrt(risk * (1 - risk))]
    assert np.array(fit.plot("binned").axes[0].collections[-1].get_offsets()) == pytest.approx(expected)
    assert len(fit.plot("qq").axes[0].collections[0].get_offsets()) == 300
