"""Users' arrays, made ready for passes where they lie; and NumPy's, sent to a device."""

from contextlib import suppress
from typing import Any

import numpy as np
from array_api_compat import is_writeable_array

from galton.devices import functions, special  # noqa: F401  these answer NumPy's calls
from galton.devices.array import DeviceArray
from galton.devices.device import Device
from galton.errors import DataError

HOST_MEMORY = (1, 3)  # DLPack's numbers for plain and for pinned memory


def adopt(array: Any) -> Any:
    if "sparse" in str(getattr(array, "layout", "")):
        raise DataError("A sparse tensor can't be used. Give a dense one, or a SciPy sparse matrix.")
    array = array.detach() if hasattr(array, "detach") else array  # no gradients are traced through a fit
    if (view := host_view(array)) is not None:
        return view
    (device := Device.of(array)).require_usable()
    if not is_writeable_array(device.xp.zeros(1, device=device.place)):
        raise DataError(f"Arrays on {device} can't be written to. Hand them to CuPy or PyTorch, with from_dlpack.")
    return DeviceArray(array, device)


def host_view(array: Any) -> np.ndarray | None:
    """If it lies in the host's own memory, where NumPy is quickest and nothing need be refused."""
    with suppress(TypeError, ValueError, RuntimeError, BufferError):
        if array.__dlpack_device__()[0] in HOST_MEMORY:
            return np.asarray(array.float() if str(array.dtype) == "torch.bfloat16" else array)  # which NumPy lacks
    return None


def sent(values: np.ndarray, device: Device) -> Any:
    return DeviceArray(device.send(values), device)
