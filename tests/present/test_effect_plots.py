"""Forest, interaction, ratio and effect plots."""

import numpy as np
import pytest

import galton

N = 400
random = np.random.default_rng(0)
x = random.normal(size=N)
DATA = {
    "x": x,
    "z": random.normal(size=N),
    "treated": random.integers(0, 2, N),
    "dose": random.choice(["0-39", "40-79", "120+"], N),
    "sex": random.choice(["f", "m"], N),
    "site": random.integers(0, 35, N),
    "y": x**2 + random.normal(size=N),
    "sick": x**2 + random.logistic(size=N) > 1,
}


def names(labels):
    return [label.get_text().strip() for label in labels]


def test_the_default_picture_leaves_out_dummies_unless_they_are_named():
    fit = galton.fit("y ~ treated + dose + C(site) + ns(x, 3)", DATA)
    [axes] = fit.plot(labels={"dose": "Dose", "dose[120+]": "Most"}).axes
    assert names(axes.get_yticklabels()) == ["treated", "Dose", "0-39", "40-79", "Most"]
    assert "Also adjusted for site, ns(x, 3)." in " ".join(axes.texts[-1].get_text().split())
    assert len(fit.plot(terms="site").axes[0].get_yticklabels()) == 36


def test_a_forest_is_of_ratios_where_there_are_any():
    fit = galton.fit("sick ~ x + z", DATA)
    for figure in (fit.plot("forest"), fit.plot(exponentiate=True)):
        assert figure.axes[0].lines[0].get_xdata() == pytest.approx(np.exp(fit.coef)[1:])


def test_an_interaction_plot_draws_the_cells_means():
    [axes] = galton.fit("y ~ sex * dose", DATA).plot().axes
    doses = ["0-39", "40-79", "120+"]
    assert names(axes.get_xticklabels()) == doses
    for sex, line in zip(names(axes.get_legend().get_texts()), axes.lines, strict=True):
        cells = [DATA["y"][(DATA["sex"] == sex) & (DATA["dose"] == dose)].mean() for dose in doses]
        assert line.get_ydata() == pytest.approx(cells)


def test_an_interaction_of_numbers_is_drawn_at_chosen_values():
    fit = galton.fit("y ~ x * z + sex", DATA)
    [axes] = fit.plot("interaction", at={"z": [1, -1], "sex": "m"}).axes
    for z, line in zip(names(axes.get_legend().get_texts()), axes.lines, strict=True):
        rows = {"x": line.get_xdata(), "z": [float(z)] * 25, "sex": ["m"] * 25}
        assert line.get_ydata() == pytest.approx(fit.predict(rows))


def test_a_ratio_against_a_reference_value():
    fit = galton.fit("sick ~ x + I(x^2) + z + dose", DATA, cov="HC1")
    [axes] = fit.plot("ratio", reference=0.5).axes
    grid, ratio = axes.lines[0].get_xydata().T
    change, own = np.c_[grid - 0.5, grid**2 - 0.25], slice(1, 3)
    log_ratio, se = change @ fit.coef[own], np.sqrt(np.vecdot(change @ fit.vcov()[own, own], change))
    assert ratio == pytest.approx(np.exp(log_ratio)) and axes.get_yscale() == "log"
    band = np.exp([log_ratio - 1.959964 * se, log_ratio + 1.959964 * se])
    assert np.unique(axes.collections[0].get_paths()[0].vertices[:, 1]) == pytest.approx(np.unique(band))


def test_effects_share_an_axis_and_no_legend_covers_data():
    figure = galton.fit("y ~ poly(x, 2) * sex + treated + z", DATA).plot("effects")
    assert len({axes.get_ylim() for axes in figure.axes}) == 1
    [points] = figure.axes[2].lines
    assert points.get_xdata().tolist() == [0, 1] and points.get_linestyle() == "None"
    figure.draw_without_rendering()
    legend = figure.axes[0].get_legend().get_window_extent()
    assert not any(legend.overlaps(axes.get_window_extent()) for axes in figure.axes)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("effects", {"exponentiate": True}, "no use for exponentiate"),
        ("roc", {"level": 0.9}, "no use for level"),
        (None, {"reference": 1}, "no use for reference"),
        ("ratio", {"reference": 1}, "Name one column"),
        ("ratio", {"terms": "x", "reference": 99}, "reference must be a value of x"),
        ("interaction", {}, "no interaction"),
        ("interaction", {"terms": "x"}, "two columns"),
    ],
)
def test_no_option_is_ignored(kind, options, message):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("sick ~ x + z", DATA).plot(kind, **options)
