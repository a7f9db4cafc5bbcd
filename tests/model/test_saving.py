"""Saved models: the same bits back, no training rows, and only galton's own errors from a damaged file."""

import copy
import hashlib
import json
import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import galton
from galton import DataError, GaltonError
from galton.model.saved import file as saving

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")

STORED = Path(__file__).parent / "version-1.json"
CUBE = galton.Link("cube root", np.cbrt, lambda eta: eta**3, lambda eta: 3 * eta**2)


def table(n):
    rng = np.random.default_rng(0)
    x = rng.uniform(1, 9, n)
    return {
        "x": x,
        "twice": 2 * x,
        "z": rng.normal(size=n),
        "年份": rng.integers(1990, 2020, n),
        "a": rng.choice(['p"', "q\n", "北"], n),
        "g": rng.integers(0, 12, n),
        "many": np.arange(n) % 1100,
        "flag": rng.random(n) < 0.5,
        "day": np.datetime64("2024-01-01") + rng.integers(0, 300, n),
        "k": rng.negative_binomial(3, 0.4, n),
        "b": rng.choice(["no", "yes"], n),
        "y": rng.gamma(5, size=n),
    }


DATA = table(200)


def assert_same_after_saving(fit, data, path, link=None, **options):
    fit.save(path)
    json.loads(path.read_bytes(), parse_constant=pytest.fail)
    loaded = galton.load(path, link)
    assert_array_equal(loaded.predict(data, **options), fit.predict(data, **options))
    assert loaded.summary(full=True) == fit.summary(full=True)
    assert_array_equal(np.asarray(loaded.coef), np.asarray(fit.coef))
    assert_array_equal(np.asarray(loaded.se), np.asarray(fit.se))
    if fit.model.covariance is not None:
        assert_array_equal(*(model.predict_interval(data, **options).to_numpy() for model in (loaded, fit)))
    assert repr(loaded.classes) == repr(fit.classes)
    loaded.save(again := path.with_name("again.json"))
    assert again.read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a * ns(x, 4) + bs(z, 5) + scale(day) + cut(年份, c(-Inf, 2000, Inf)) + flag", {}),
        ("y ~ x + twice + poly(年份, 6, raw=TRUE) + C(flag)", {}),
        ("y ~ 0 + C(g, ref=3) + lower(a):z", {"weights": "x", "cov": "HC3"}),
        ("y ~ x + z", {"cluster": ["g", "a"]}),
        ("y ~ x", {"cov": "none"}),
        ("y ~ poly(x, 3)", {"family": "gamma", "link": CUBE}),
        ("k ~ a + offset(log(x))", {"family": "negative_binomial"}),
        ("k ~ z", {"family": "tweedie", "power": 1.3}),
        ("k ~ z", {"family": "quasipoisson", "link": "sqrt"}),
        ("b ~ x * a", {"link": "probit", "event": "no"}),
        ("flag ~ x", {"firth": True}),
        ("cbind(k, g + 1) ~ z", {}),
        ("a ~ x + twice + C(g)", {}),
        ("a ~ x + z", {"alpha": 0.01}),
        ("y ~ x + z + a", {"alpha": 0.05}),
    ],
)
def test_formula_models(tmp_path, formula, options):
    fit = galton.fit(formula, DATA, **options)
    assert_same_after_saving(fit, DATA, tmp_path / "model.json", CUBE)


@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_array_models(tmp_path, form):
    X = form(np.column_stack([DATA["x"], DATA["twice"], DATA["flag"]]))
    fit = galton.fit_arrays(X, DATA["k"], family="poisson", offset=DATA["z"] / 9)
    assert_same_after_saving(fit, X, tmp_path / "model.json", offset=DATA["z"])


def test_a_factor_of_over_a_thousand_levels(tmp_path):
    data = table(3300)
    assert_same_after_saving(galton.fit("y ~ C(many) + x + a + a:z", data), data, tmp_path / "model.json")
    assert (tmp_path / "model.json").stat().st_size < 400_000


@pytest.mark.parametrize("formula", ["y ~ x + a", "a ~ x"])
def test_a_very_large_model_keeps_its_standard_errors_and_refuses_intervals(tmp_path, monkeypatch, formula):
    monkeypatch.setattr(saving, "MAX_COVARIANCE_CELLS", 10)
    fit = galton.fit(formula, DATA)
    fit.save(tmp_path / "model.json")
    loaded = galton.load(tmp_path / "model.json")
    assert dict(loaded.se) == dict(fit.se)
    with pytest.raises(DataError, match="keeps only the standard errors"):
        loaded.predict_interval(DATA)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cluster": "many"}])
def test_the_file_is_small_and_holds_no_rows(tmp_path, options):
    data = table(3300)
    galton.fit("y ~ x + z + a", data, **options).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text(encoding="utf-8")
    assert len(text) < 3000
    within = [*np.sort(data["x"])[1:-1].tolist(), *np.sort(data["z"])[1:-1].tolist()]  # it keeps their ranges
    assert not any(repr(value)[:12] in text for value in (*within, *data["y"].tolist()))


def test_a_link_of_ones_own_must_be_given_again(tmp_path):
    galton.fit("y ~ x", DATA, link=CUBE).save(tmp_path / "model.json")
    with pytest.raises(DataError, match="link of its own, 'cube root'"):
        galton.load(tmp_path / "model.json")


def test_a_version_1_file_keeps_opening():
    """The expected values are R's, for the same formula with family = poisson on `train` in formula/answers.json."""
    fit = galton.load(STORED)
    new = {"x": [4.1, 14], "z": [0.5, 4], "year": [2000, 2030], "tied": [4, 9], "a": ["p", "r"], "g": [4, 6], "m": 2}
    assert_allclose(fit.predict(new), [1.488761605, 2.642267395], rtol=1e-7)
    assert_allclose(fit.se["a[T.q]"], 0.31753496, rtol=1e-6)
    assert "poisson" in fit.summary().lower()


def resealed(document):
    """With its checksum made anew, as docs/saved-models.md describes it."""
    body = {key: value for key, value in document.items() if key not in ("format", "version", "sha256")}
    digest = hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    return json.dumps({**document, "sha256": digest}).encode()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:500], "isn't complete JSON"),
        (lambda text: b"", "isn't complete JSON"),
        (lambda text: b"[" * 100_000, "isn't complete JSON"),
        (lambda text: b"\x80\x04cos\nsystem\n.", "isn't complete JSON"),
        (lambda text: b'{"coef": [1]}', "not a galton model"),
        (lambda text: text.replace(b'"version": 1', b'"version": 99'), "newer galton"),
        (lambda text: text.replace(b'"coef": [', b'"coef": [1'), "damaged"),
        (lambda text: resealed(json.loads(text.replace(b"log(m)", b"exec(m)"))), "no function exec"),
    ],
)
def test_damaged_files(tmp_path, change, message):
    (tmp_path / "model.json").write_bytes(change(STORED.read_bytes()))
    with pytest.raises(DataError, match=message):
        galton.load(tmp_path / "model.json")


def test_paths_that_hold_no_model(tmp_path, monkeypatch):
    for path, message in ((tmp_path / "absent.json", "Can't read"), (tmp_path, "Can't read"), (3, "give its path")):
        with pytest.raises(DataError, match=message):
            galton.load(path)
    fit = galton.load(STORED)
    monkeypatch.setattr(saving, "MAX_BYTES", 1000)
    with pytest.raises(DataError, match="larger than"):
        galton.load(STORED)
    with pytest.raises(DataError, match="limit"):
        fit.save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


ODD = [
    None, True, 0, -1, 1, 2, 10**9, 10**400, 0.0, -2.5, 1e308, "", "x", "text", "date", "matrix", "multinomial",
    "__import__('os')", "ns(x, 3)", "1", [], [[]], [0], ["x"], [1.5, 1.5], {}, {"float": "NaN"}, {"float": "Infinity"},
]  # fmt: skip


def mutate(draw, document):
    holder, key = document, draw.choice([*list(document)[3:], *["predictors"] * 5])
    while isinstance(inner := holder[key], dict | list) and inner and draw.random() < 0.9:
        holder, key = inner, draw.choice(list(inner) if isinstance(inner, dict) else range(len(inner)))
    if (kind := draw.random()) < 0.15:
        del holder[key]
    elif kind < 0.3 and isinstance(holder, list):
        holder.append(holder[key])
    else:
        holder[key] = copy.deepcopy(draw.choice(ODD))


def fuzz(seed, count, path):
    """Returns how many files opened."""
    galton.fit("a ~ x + twice + ns(z, 2) + cut(x, 2)", DATA).save(path)
    originals, draw, opened = [STORED.read_bytes(), path.read_bytes()], random.Random(seed), 0
    new = {"x": [4.1], "twice": 8.2, "z": 1, "year": 2000, "tied": 4, "a": "p", "g": 4, "m": 2}
    for _ in range(count):
        text = bytearray(draw.choice(originals))
        if draw.random() < 0.1:
            text[draw.randrange(len(text))] = draw.randrange(256)
        else:
            mutate(draw, document := json.loads(text))
            text = resealed(document)
        path.write_bytes(text)
        try:
            fit = galton.load(path)
            opened += 1
            fit.summary(), fit.predict(new), fit.to_sql(), fit.predict_interval(new)
        except GaltonError:
            pass
    return opened


def test_intervals_when_every_class_has_coefficients(tmp_path):
    """Zeros for the reference class change nothing."""
    fit = galton.fit("a ~ x", DATA)
    fit.save(path := tmp_path / "model.json")
    document = json.loads(path.read_bytes())
    document["names"][:0] = [f"{fit.classes[0]}:{name}" for name in ("Intercept", "x")]
    document["coef"][:0], document["covariance"]["root"][:0], document["covariance"]["size"][0] = [0, 0], [[], []], 6
    path.write_bytes(resealed(document))
    assert_allclose(galton.load(path).predict_interval(DATA).to_numpy(), fit.predict_interval(DATA).to_numpy())


def test_random_damage_raises_only_galtons_own_errors(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        assert fuzz(0, 400, tmp_path / "model.json") > 30
