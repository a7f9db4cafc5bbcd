"""Choosing a GPU, with a stand-in for CuPy that has two. Its arrays are those of array-api-strict."""

import sys
from types import SimpleNamespace

import array_api_strict
import numpy as np
import pytest

import galton
from galton.devices.device import Device, named_device

X = np.random.default_rng(0).normal(size=(40, 3))


@pytest.fixture
def cupy(monkeypatch):
    current, used = [0], set()

    class Gpu:
        def __init__(self, number=None):
            self.id = current[-1] if number is None else number

        def __enter__(self):
            current.append(self.id)

        def __exit__(self, *_):
            current.pop()

    def making(function):
        return lambda *arguments, device, **options: used.add(current[-1]) or function(*arguments, **options)

    makers = {name: making(getattr(array_api_strict, name)) for name in ("asarray", "full", "zeros", "arange")}
    xp = type(sys)("array_api_compat.cupy")
    vars(xp).update({name: getattr(array_api_strict, name) for name in array_api_strict.__all__} | makers)
    cuda = SimpleNamespace(Device=Gpu, runtime=SimpleNamespace(getDeviceCount=lambda: 2))
    module = SimpleNamespace(__name__="cupy", cuda=cuda, xp=xp, current=current, used=used)
    for name, stand_in in (("cupy", module), ("array_api_compat.cupy", xp), ("torch", None)):
        monkeypatch.setitem(sys.modules, name, stand_in)
    monkeypatch.setattr(Device, "fetch", lambda _, array: np.from_dlpack(array))
    monkeypatch.setattr(Device, "__eq__", lambda one, other: one.number == other.number)
    return module


@pytest.mark.parametrize(("fitter", "options"), [(galton.fit_arrays, {}), (galton.path_arrays, {"n_alphas": 2})])
def test_cupy_works_on_the_gpu_that_is_named(cupy, fitter, options):
    found = fitter(X[:, 1:], X[:, 0], device="cuda:1", **options)
    np.testing.assert_allclose(found.coef, fitter(X[:, 1:], X[:, 0], **options).coef, atol=1e-10)
    assert (cupy.used, cupy.current) == ({1}, [0])


def test_a_gpu_beyond_the_last_is_refused(cupy):
    with pytest.raises(galton.OptionError, match="CuPy finds only 2 and PyTorch is not installed"):
        named_device("cuda:2")


@pytest.mark.parametrize("kind", [ImportError, RuntimeError])
def test_a_library_that_cannot_run_the_gpu_gives_way_and_says_why(cupy, kind):
    def fail(*_, **__):
        raise kind("libcublas.so.12: cannot open shared object file\nand so on")

    cupy.xp.asarray = fail
    with pytest.raises(galton.OptionError, match=r"CuPy fails \(libcublas.so.12: [a-z ]+\) and PyTorch is not"):
        named_device("cuda")
