"""What a formula means, what is refused, and that nothing but galton's own errors ever comes out."""

import pickle
import random
import tracemalloc
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import galton
from galton import DataError, FormulaError, GaltonError
from galton.formula.building import build_formula
from galton.formula.parser import MAX_LENGTH, MAX_NESTING, parse_expression
from galton.formula.transforms import LEARNERS

rng = np.random.default_rng(0)
DATA = {
    "x": rng.uniform(1, 9, 30),
    "z": np.r_[np.nan, rng.normal(size=29)],
    "a": ["p", "q", "r"] * 10,
    "g": [4, 6] * 15,
    "flag": rng.random(30) < 0.5,
    "y": rng.normal(size=30),
}
WIDE = ["y", *(f"v{index}" for index in range(60_000))]


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("y ~ .", "y ~ x + z + a + g + flag"),
        ("log(x) ~ . - flag - y", "log(x) ~ z + a + g"),
        ("y ~ . + offset(log(x)) - g", "y ~ z + a + flag + offset(log(x))"),
        ("y ~ +offset(x) + (z + offset(g))", "y ~ z + offset(x) + offset(g)"),
        ("y ~ z - (a - offset(x))", "y ~ z + offset(x)"),
        ("y ~ (. - z - a - g)^2", "y ~ x + flag + x:flag"),
        ("Y ~ X + `A`", "y ~ x + a"),
        ("y ～ x ＋ C（g）", "y ~ x + C(g)"),
        ("y ~ x:a + a:x + I(x^2) + I(x**2)", "y ~ I(x ** 2) + x:a"),
        ("y ~\n  x +\n  z + 0", "y ~ 0 + x + z"),
    ],
)
def test_meaning(text, meaning):
    assert str(build_formula(text, list(DATA))) == meaning


def test_a_column_comes_before_the_constant_pi():
    assert str(build_formula("y ~ I(2 * pi)", ["y", "PI"])) == "y ~ I(2 * PI)"


def test_lists_are_flat_and_columns_compare_with_labels():
    fit = galton.fit("y ~ cut(x, c(0, seq(3, 9, 3))) + I(C(g) == g * flag)", DATA)
    assert fit.model.names[1:3] == ["cut(x, c(0, seq(3, 9, 3)))[T.(3,6]]", "cut(x, c(0, seq(3, 9, 3)))[T.(6,9]]"]
    assert_allclose(fit.coef, galton.fit("y ~ cut(x, c(0, 3, 6, 9)) + flag", DATA).coef)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x + z", "response ~ predictors"),
        ("y ~ x +", "found the end"),
        ("y ~ x z", "backticks"),
        ("y ~ father's", "never closed"),
        ("y ~ C(a, Treatment('q'))", "ref='a'"),
        ("y ~ flg", "Did you mean flag"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ x / 2", "inside I"),
        ("y ~ x * (1 | a)", "can only be added"),
        ("y ~ y + x", "is the response"),
        ("y ~ lg(x)", "Did you mean log"),
        ("y ~ x:offset(z)", "can only be added"),
        ("y ~ x - offset(z)", "can only be added"),
        ("y ~ I(offset(z))", "can only be added"),
        ("y ~ poly(x, z)", "must be a constant"),
        ("y ~ ns(x, df=2, df=3)", "twice"),
        ("y ~ ns(x, degree=2)", "takes a column, then df"),
        ("y ~ round(x, g)", "arguments"),
        ("y ~ sqrt(x, z)", "arguments"),
        ("y ~ C(a, ref=g)", "quote it"),
        ("y ~ I(1 < x < 3)", "don't chain"),
        ("y ~ __import__('os').system(x)", "Expected"),
        ("y ~ eval(x)", "doesn't run Python"),
    ],
)
def test_mistakes_in_the_formula(text, message):
    with pytest.raises(FormulaError, match=message):
        galton.fit(text, DATA)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ log(z)", r"log\(z\) is not a finite number in row \d+, where z is -"),
        ("y ~ log(a)", "not a number"),
        ("y ~ poly(g, 2)", "only 2 distinct values"),
        ("y ~ C(a, ref='P')", "'P' is not a level"),
        ("y ~ C(a, levels=c('p', 'q'))", "doesn't list the level 'r'"),
        ("y ~ ns(x, knots=20)", "between the boundary knots"),
        ("y ~ scale(0 * x)", "doesn't vary"),
    ],
)
def test_formulas_that_the_data_does_not_allow(text, message):
    with pytest.raises(DataError, match=message):
        galton.fit(text, DATA)


def test_a_column_named_like_a_term():
    fit = galton.fit("y ~ a:x + `a:x`", {**DATA, "a:x": DATA["z"]})
    with pytest.raises(DataError, match="both be called 'a:x'"):
        fit.anova()


def test_identifiers_are_refused_only_when_swept_in():
    data = {"name": [f"n{min(row, 26)}" for row in range(30)], "x": DATA["x"], "y": DATA["y"]}
    for text in ("y ~ .", "y ~ .^2", None):
        with pytest.raises(DataError, match="name has 27 different values in 30 rows"):
            galton.fit(text, data)
    assert galton.fit("y ~ . - name", data).model.names == ["Intercept", "x"]
    assert len(galton.fit("y ~ . + name", data).coef) == 28


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("v1 + " * (MAX_LENGTH // 5) + "v1", "longer than"),
        ("'\\" * 200_000, "never closed"),
        ("(" * 5000 + "v1" + ")" * 5000, "nested"),
        ("log(" * (MAX_NESTING + 1) + "v1" + ")" * (MAX_NESTING + 1), "nested"),
        ("I(" + "-" * 5000 + "v1)", "nested"),
        ("I(" + "v1^" * 5000 + "2)", "nested"),
        ("I" + "(" * 40 + "v1" + " %% 2 * 2 + 1 < 3 & 1 | 1)" * 40, "nested"),
        (".", "too many terms"),
        ("*".join(WIDE[1:40]), "too many terms"),
        (f"({'+'.join(WIDE[1:400])})^999999999", "too many terms"),
        ("/".join(WIDE[1:3000]), "too many terms"),
    ],
    ids=lambda value: value[:12],
)
def test_limits_on_the_formula(right, message):
    with pytest.raises(FormulaError, match=message):
        build_formula(f"y ~ {right}", WIDE if right == "." else WIDE[:3000])


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("C(x):C(2 * x):C(3 * x):C(4 * x):C(5 * x)", "5,000,000 coefficients"),
        ("bs(x, 50):bs(z, 50):bs(2 * x, 50)", "10,000 columns"),
        (" + ".join(f"poly(x + {shift}, 30, raw=TRUE)" for shift in range(400)), "10,000 columns"),
        (f"C(x):C(2 * x):C(3 * x):C(4 * x):I({'x + ' * 400}x)", "names"),
    ],
    ids=lambda value: value[:12],
)
def test_limits_on_coefficients_come_before_the_memory_is_spent(right, message):
    tracemalloc.start()
    try:
        with pytest.raises(FormulaError, match=message):
            galton.fit(f"y ~ {right}", DATA)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_the_limit_on_bins():
    with pytest.raises(FormulaError, match="100,000 bins"):
        galton.fit("y ~ " + " + ".join(f"cut(x + {shift}, 9999)" for shift in range(1000)), DATA)


def test_large_formulas_below_the_limits(tmp_path):
    assert len(build_formula("y ~ " + "+".join(WIDE[1:10_001]).upper(), WIDE[:10_001]).terms) == 10_000
    assert len(build_formula("y ~ .^2", WIDE[:201]).terms) == 200 * 201 // 2
    deepest = "I(" + "-" * (MAX_NESTING - 2) + "abs(x))", "I(" + "x^" * (MAX_NESTING - 2) + "0.5)"
    for term in (deepest[0], deepest[1].replace("x", "(1)", 47), f"I({'x + ' * 3000}x)"):
        fit = galton.fit(f"y ~ {term}", DATA)
        fit.save(tmp_path / "model.json")
        for copy in (galton.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
            assert np.array_equal(copy.predict(DATA), fit.predict(DATA))


ATOMS = ["x", "x", "z", "a", "g", "flag", "0", "1", "2", "3", "0.5", "1e308", "Inf", "TRUE", "'p'", "c()", "c(2, 5)"]
OPERATORS = ["+", "+", "-", "*", "/", ":", "^", "%%", "%/%", "%in%", "==", "!=", "<", "&", "|"]
FUNCTIONS = [*LEARNERS, "I", "C", "log", "exp", "round", "power", "pmin", "ifelse", "lower", "offset", "cbind", "seq"]
KEYWORDS = ["ref", "levels", "df", "knots", "degree", "raw", "labels", "right", "intercept", "Boundary.knots", "center"]
JUNK = [*"()[]`'\"~.,=!\\{}@;\0\ud800٣", "__class__", "lambda: ", "exec("]


def random_expression(draw, depth):
    kind = draw.random()
    if depth == 0 or kind < 0.2:
        return draw.choice(ATOMS[:6] if draw.random() < 0.7 else ATOMS)
    first = random_expression(draw, depth - 1)
    if kind < 0.25:
        return draw.choice("-!+") + first
    if kind < 0.5:
        return f"({first} {draw.choice(OPERATORS)} {random_expression(draw, depth - 1)})"
    more = [draw.choice(ATOMS) for _ in range(draw.choice([0, 0, 1, 1, 2]))]
    more += [f"{draw.choice(KEYWORDS)}={draw.choice(ATOMS[6:])}"] * (draw.random() < 0.15)
    return f"{draw.choice(FUNCTIONS)}({', '.join([first, *more])})"


def fuzz(seed, count, folder):
    """Returns how many formulas were fitted."""
    draw, fitted = random.Random(seed), 0
    for _ in range(count):
        text = f"{'y' if draw.random() < 0.8 else random_expression(draw, 2)} ~ {random_expression(draw, 3)}"
        if draw.random() < 0.15:
            at = draw.randrange(len(text))
            text = text[:at] + draw.choice(JUNK) + text[at + draw.randrange(2) :]
        try:
            fit = galton.fit(text, DATA)
            predicted = fit.predict(DATA, unseen="nan")
        except GaltonError:
            continue
        except Exception as error:
            raise AssertionError(text) from error
        fitted += 1
        fit.save(folder / "model.json")
        assert np.array_equal(galton.load(folder / "model.json").predict(DATA, unseen="nan"), predicted, equal_nan=True)
    return fitted


def test_random_formulas_fit_or_raise_galtons_own_errors(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", galton.GaltonNote)
        assert fuzz(0, 1200, tmp_path) > 150


def test_printed_expressions_parse_back_to_the_same_tree():
    draw = random.Random(1)
    for _ in range(500):
        tree = parse_expression(random_expression(draw, 4))
        assert repr(parse_expression(str(tree))) == repr(tree)


@pytest.mark.parametrize("call", ["open({!r}, 'w')", "np.save({!r}, x)", "x.tofile({!r})", "exec(\"open({!r}, 'w')\")"])
def test_a_formula_runs_no_code(tmp_path, call):
    with pytest.raises(FormulaError):
        galton.fit(f"y ~ I(x + {call.format(str(tmp_path / 'made'))})", DATA)
    assert not list(tmp_path.iterdir())
