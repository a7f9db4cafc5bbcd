"""A device, with the library that runs it."""

from __future__ import annotations

import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

import array_api_compat
import numpy as np

from galton.errors import DataError, OptionError

KINDS = {"bool": "b", "signed integer": "i", "unsigned integer": "u", "real floating": "f", "complex floating": "c"}


@dataclass(frozen=True)
class Device:
    xp: Any  # an Array API namespace
    place: Any

    @staticmethod
    def of(array: Any) -> Device:
        return Device(array_api_compat.array_namespace(array), array_api_compat.device(array))

    def __str__(self) -> str:
        return f"{self.place} ({self.library})"

    @property
    def library(self) -> str:
        return str(self.xp.__name__.rpartition(".")[2])

    @property
    def number(self) -> int | None:
        """Of a GPU, as CuPy and PyTorch both count them."""
        return getattr(self.place, "id" if self.library == "cupy" else "index", None)

    def dtype(self, dtype: Any) -> Any:
        return getattr(self.xp, np.dtype(dtype).name)

    def send(self, values: np.ndarray) -> Any:
        """PyTorch takes neither negative strides nor memory that is read-only."""
        return self.xp.asarray(np.require(values, requirements=["C", "W"]), device=self.place)

    def fetch(self, array: Any) -> np.ndarray:
        if self.library in ("cupy", "torch"):
            return np.array(array.get() if self.library == "cupy" else array.cpu().numpy())
        return np.array(np.from_dlpack(array, device="cpu"))

    def made_current(self) -> AbstractContextManager[Any]:
        """CuPy makes arrays on its current GPU, whichever is asked for."""
        return import_module("cupy").cuda.Device(self.number) if self.library == "cupy" else nullcontext()

    def require_usable(self) -> None:
        if self.library == "cupy" and self.number != _current_gpu(import_module("cupy")):
            raise DataError(
                f"CuPy works on its current GPU. Call galton within `with cupy.cuda.Device({self.number})`."
            )
        try:
            usable = self.xp.zeros(1, dtype=self.xp.float64, device=self.place).dtype == self.xp.float64
        except (TypeError, ValueError, RuntimeError) as error:
            if "float64" not in str(error):  # a driver that is too old, say
                raise DataError(f"{self} can't be used: {_gist(error)}") from error
            usable = False
        if not usable:
            raise DataError(f"galton works in float64, which {self} doesn't offer. Move the arrays to the CPU.")


@cache
def numpy_dtype(xp: Any, dtype: Any) -> np.dtype:
    kind = next(code for name, code in KINDS.items() if xp.isdtype(dtype, name))
    if kind in "bc":
        return np.dtype(bool if kind == "b" else complex)
    return np.dtype(f"{kind}{max((xp.finfo if kind == 'f' else xp.iinfo)(dtype).bits // 8, 1 + (kind == 'f'))}")


def named_device(name: str) -> Device:
    """CuPy's if it can run the GPU, and otherwise PyTorch's."""
    if not (match := re.fullmatch(r"cuda(?::(\d+))?", name)):
        raise OptionError(f'device must be "cpu", "cuda", or one of several GPUs, such as "cuda:1"; got {name!r}.')
    seen = []
    for library, title in (("cupy", "CuPy"), ("torch", "PyTorch")):
        try:
            module = import_module(library)
            if int(match[1] or 0) < (count := _count_gpus(module)):
                return _tried_gpu(module, int(match[1] or _current_gpu(module)))
            seen.append(f"{title} finds {f'only {count}' if count else 'none'}")
        except (ImportError, OSError, RuntimeError) as error:
            missing = isinstance(error, ModuleNotFoundError) and error.name == library
            seen.append(f"{title} is not installed" if missing else f"{title} fails ({_gist(error)})")
    raise OptionError(
        f'device="{name}" needs that GPU, and CuPy or PyTorch to run it, but {" and ".join(seen)}. '
        "Leave device out to fit on the CPU."
    )


def _tried_gpu(module: Any, number: int) -> Device:
    """CuPy loads CUDA's compiler and its BLAS only when it needs them, so it may see a GPU that it can't run."""
    place = module.cuda.Device(number) if module.__name__ == "cupy" else module.device("cuda", number)
    device = Device(import_module(f"array_api_compat.{module.__name__}"), place)
    with device.made_current():
        square = device.send(np.eye(2))
        device.fetch(square @ square + square)
    return device


def _gist(error: BaseException) -> str:
    return str(error.__cause__ or error).strip().partition("\n")[0]


def _current_gpu(module: Any) -> int:
    return int(module.cuda.Device().id if module.__name__ == "cupy" else module.cuda.current_device())


def _count_gpus(module: Any) -> int:
    try:
        return int(module.cuda.runtime.getDeviceCount() if module.__name__ == "cupy" else module.cuda.device_count())
    except RuntimeError:  # there is no driver
        return 0
