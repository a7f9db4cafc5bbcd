import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import galton
from galton.devices import adopted, on_host
from galton.devices.functions import sums_by

POSITIVE, REAL = np.geomspace(1e-8, 1e9, 300), np.linspace(-37, 9, 461)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (special.gammaln, POSITIVE),
        (special.digamma, POSITIVE),
        (lambda x: special.zeta(2, x), POSITIVE),
        (lambda x: special.betaln(0.7, x), POSITIVE[POSITIVE < 100]),
        (special.log_ndtr, np.append(REAL, [-1e5, -np.inf, np.inf])),
    ],
)
def test_special_functions_are_scipys(rig, function, x):
    assert_allclose(on_host(function(adopted(rig.put(x)))), function(x), rtol=1e-12, atol=2e-13)


def test_far_tails_keep_their_digits(rig):
    assert_allclose(on_host(special.ndtr(adopted(rig.put(REAL)))), special.ndtr(REAL), rtol=1e-12)
    exact = -np.log(POSITIVE) - np.log1p(POSITIVE)  # B(2, x) = 1 / (x (x + 1))
    assert_allclose(on_host(special.betaln(2.0, adopted(rig.put(POSITIVE)))), exact, rtol=1e-13, atol=1e-13)


@pytest.mark.parametrize("n_bins", [5, 90])
def test_sums_by_bin(rig, n_bins):
    random = np.random.default_rng(0)
    places, rows = random.integers(0, n_bins - 1, 200), random.normal(size=(200, 2))
    expected = np.column_stack([np.bincount(places, column, n_bins) for column in rows.T])
    assert_allclose(sums_by(adopted(rig.put(places)), n_bins, adopted(rig.put(rows))), expected, atol=1e-13)


def test_rows_never_become_numpys_by_accident(rig):
    rows = adopted(rig.put(REAL))
    for copy in (np.asarray, list, np.sort, np.median, lambda x: x.tolist(), lambda x: x.tobytes(), REAL.__iadd__):
        with pytest.raises(galton.DataError, match="needs the rows on the host"):
            copy(rows)
    assert not rig.fetched


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_arrays_in_the_hosts_memory_can_do_everything(library):
    xp, random = pytest.importorskip(library), np.random.default_rng(0)
    X, y = random.normal(size=(50, 2)), random.normal(size=50)
    given = xp.asarray(X, requires_grad=True) if library == "torch" else xp.asarray(X)
    fit, expected = galton.fit_arrays(given, xp.asarray(y)), galton.fit_arrays(X, y)
    assert_allclose(fit.influence()["leverage"], expected.influence()["leverage"])
    predicted = fit.predict(given)
    assert type(predicted) is type(given)
    assert_allclose(np.asarray(predicted), expected.predict(X))


def test_a_device_that_is_not_there_is_named(monkeypatch):
    for library in ("cupy", "torch"):
        monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(galton.OptionError, match="CuPy is not installed and PyTorch is not installed"):
        galton.fit("y ~ x", "a file that is never opened.csv", device="cuda:1")
    with pytest.raises(galton.OptionError, match='device must be "cpu", "cuda"'):
        galton.fit_arrays(np.eye(3), np.ones(3), device="tpu")


def test_a_fit_on_the_host_loads_nothing_for_devices():
    code = (
        "import sys, galton; galton.fit_arrays([1., 2, 3], [2., 1, 5]).predict([1.]);"
        "print([name for name in sys.modules if name.startswith(('array_api', 'galton.devices.', 'torch', 'cupy'))])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
