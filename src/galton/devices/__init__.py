"""Rows that lie on a GPU, or on any other device of an Array API library.

They are wrapped as `DeviceArray`s, which answer NumPy's calls where they lie, so families and solvers are written once.
Code that makes a new array of rows says where, with NumPy's `like=`. A fit on the host loads only this module.
"""

from typing import Any

import numpy as np

from galton.errors import DataError


class OnDevice(np.lib.mixins.NDArrayOperatorsMixin):
    """What a `DeviceArray` is known by."""

    __slots__ = ("device", "native")
    device: Any
    native: Any  # the library's own array

    def refusal(self) -> DataError:
        return DataError(
            f"This needs the rows on the host, and they are on {self.device}, from where galton never copies them. "
            'Fit on NumPy arrays, with device="cuda" to solve on the GPU all the same.'
        )


ARRAYS: Any = (np.ndarray, OnDevice)


def on_host(values: Any) -> Any:
    """The one way in which more than a single number leaves a device. It is for sums over rows."""
    return values.device.fetch(values.native) if isinstance(values, OnDevice) else values


def looked_up(table: np.ndarray, places: Any) -> Any:
    """`table[places]`, wherever the places are."""
    return np.asarray(table, like=places).take(places)


def is_foreign(values: Any) -> bool:
    """Whether it is the array of another library than NumPy."""
    return (
        not isinstance(values, np.ndarray) and hasattr(type(values), "__dlpack__") and hasattr(type(values), "device")
    )


def adopted(values: Any) -> Any:
    """Another library's array as a `DeviceArray`, or as NumPy's if it is in the host's memory. Nothing is copied."""
    if type(values) is np.ndarray or not is_foreign(values):
        return values
    from galton.devices.moving import adopt

    return adopt(values)


def as_given(values: Any, given: Any = None) -> Any:
    """A result as an array of the user's own library, on the device of what was given."""
    if type(values) is not np.ndarray and isinstance(values, OnDevice):
        return values.native
    if type(given) is np.ndarray or not is_foreign(given) or values.dtype.kind not in "biuf":
        return values
    from galton.devices.device import Device

    return Device.of(given).send(values)
