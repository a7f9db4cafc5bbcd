"""Values as strict JSON, and back with their types checked."""

from __future__ import annotations

import json
import math
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}
_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "str": (str,), "Level": (str, bool, int, float)}
_TYPES["int | float"] = _TYPES["float"]  # which stays as it is


def to_plain(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are written as {"float": "NaN"} and so on."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else to_plain(value.tolist())
    if isinstance(value, dict):
        return {key: to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else to_plain(item) for item in value]
    return {"float": json.dumps(value)} if isinstance(value, float) and not math.isfinite(value) else value


def typed(kind: str, data: Any) -> Any:
    """`kind` is written as an annotation is: "float", "tuple[str, ...]", "int | None"."""
    if kind.endswith(" | None"):
        return None if data is None else typed(kind.removesuffix(" | None"), data)
    if kind.startswith("tuple[") and isinstance(data, list):
        element = kind.removeprefix("tuple[").removesuffix(", ...]")
        return tuple(typed(element, item) for item in data)
    value = _NOT_FINITE[data["float"]] if isinstance(data, dict) else data
    if type(value) not in _TYPES.get(kind, ()) or (type(value) is int and abs(value) >= 2**1000):
        raise TypeError(f"{str(data)[:40]} is not of type {kind}")
    if kind.startswith("int") and abs(value) >= 2**62:
        raise ValueError("a count is too large")
    return float(value) if kind == "float" else value


def numbers(data: Any) -> np.ndarray:
    plain = isinstance(data, list) and set(map(type, data)) <= {float}
    return np.array(data if plain else typed("tuple[float, ...]", data), float)


def record(kind: type[T], data: dict[str, Any]) -> T:
    """A dataclass of plain fields. One with a default may be absent, as it is from a file that predates it."""
    annotations = {field.name: str(field.type) for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: typed(annotations[name], item) for name, item in data.items()})
