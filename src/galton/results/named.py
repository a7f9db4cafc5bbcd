"""Numbers that can be looked up by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from galton.errors import UnknownName
from galton.formula.syntax import compact
from galton.model.model import Model
from galton.present.text import aligned


class ByName(Mapping[str, float]):
    """One number for each coefficient: `x["age"]`, `x[1]`, `dict(x)` and `np.asarray(x)` all work."""

    def __init__(self, model: Model, values: np.ndarray) -> None:
        self._model, self._values = model, values

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._model.names)}

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return np.array(self._values[key])[()]
        if key not in self._places:
            spellings = {compact(name): name for name in self._places}
            if compact(key) not in spellings:
                close = get_close_matches(key, list(self._places)[:5000], 3)
                raise UnknownName(
                    f"There is no coefficient {key!r}." + (f" Close to it: {', '.join(close)}." if close else "")
                )
            key = spellings[compact(key)]
        return float(self._values[self._places[key]])

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._model.names)

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype)

    def __repr__(self) -> str:
        rows = [[name, f"{value:.8g}"] for name, value in zip(self._model.names[:100], self._values, strict=False)]
        return "\n".join(aligned(rows, rule=False) + [f"… {len(self) - 100:,} more"] * (len(self) > 100))
