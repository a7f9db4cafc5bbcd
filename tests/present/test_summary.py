import numpy as np
import pytest
from rich.cells import cell_len

import galton


def test_it_says_what_was_inferred_and_dropped(tmp_path):
    rows = [f"{x}\t{2 * x}\t{x * 7 % 5}\t{int(x % 3 == 0)}" for x in range(20)]
    (tmp_path / "points.txt").write_text("\n".join([*rows, "3\t6\tNA\t1"]))
    text = " ".join(galton.fit(None, tmp_path / "points.txt").summary().split())
    for part in (
        "binomial with logit link, inferred from y",
        "y = 1 (against 0)",
        "points.txt (no header), 20 rows; 1 incomplete row dropped",
        "missing values in x3 (1)",
        "x2 aliased",
    ):
        assert part in text


def test_least_squares_figures_match_r(examples):
    """summary(lm(height ~ father + mother + sex))"""
    text = " ".join(galton.fit("height ~ father + mother + sex", examples / "heights.csv").summary().split())
    for part in (
        "father 0.393 0.029 13.70",
        "2.1647 on 930",
        "0.6354 (adjusted 0.6342)",
        "540.26 on 3 and 930",
    ):
        assert part in text


def test_chinese_names_line_up_and_control_characters_stay_text():
    random = np.random.default_rng(0)
    data = {"y": random.random(30), "收入": random.random(30), "地区": ["东", "西北", "\x1b[31m红\n"] * 10}
    text = galton.fit("y ~ 收入 + C(地区)", data).summary()
    table = text.split("\n\n")[2].splitlines()
    assert len(table) == 6
    assert len(set(map(cell_len, table))) == 1
    assert "\x1b" not in text


@pytest.mark.parametrize("formula", ["y ~ x0 + C(g) + x1", "y ~ . - g"])
def test_five_hundred_coefficients_stay_readable(formula):
    random = np.random.default_rng(1)
    data = {f"x{at}": random.random(1000) for at in range(500)} | {"g": np.arange(1000) // 2, "y": random.random(1000)}
    fit = galton.fit(formula, data)
    lines = fit.summary().splitlines()
    assert len(lines) < 150
    assert max(map(len, lines)) <= 100
    assert "not shown" in fit.summary()
    assert all(name in fit.summary(full=True) for name in list(fit.coef)[::50])
