"""Each test runs on every device at hand. array-api-strict's needs no GPU, and forbids conversion to NumPy."""

from dataclasses import dataclass, field
from importlib import import_module

import numpy as np
import pytest

from galton.devices import moving
from galton.devices.device import Device


@dataclass
class Rig:
    device: Device
    fetched: list = field(default_factory=list)  # the shape of each array that galton brought to the host

    def put(self, values):
        return self.device.send(values) if isinstance(values, np.ndarray) else values

    def get(self, array):
        assert Device.of(array) == self.device
        return FETCH(self.device, array)


FETCH = Device.fetch


def _device(name):
    module = pytest.importorskip(name.partition("-")[0])
    if name == "array_api_strict":
        return Device(module, module.Device("device1"))
    if name == "torch-cpu":
        return Device.of(module.zeros(1))
    if not module.cuda.is_available():
        pytest.skip("needs a GPU")
    return Device.of(module.zeros(1) if name == "cupy" else module.zeros(1, device="cuda"))


@pytest.fixture(params=["array_api_strict", "torch-cpu", "torch-cuda", "cupy"])
def rig(request, monkeypatch):
    rig = Rig(_device(request.param))
    monkeypatch.setattr(moving, "HOST_MEMORY", ())  # so that PyTorch on the CPU takes a device's route
    monkeypatch.setattr(
        Device, "fetch", lambda device, array: rig.fetched.append(tuple(array.shape)) or FETCH(device, array)
    )
    for module in ("galton.devices.device", "galton.data.devices"):
        monkeypatch.setattr(import_module(module), "named_device", lambda name: rig.device)
    return rig
