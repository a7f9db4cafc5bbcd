"""Tables for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import signature
from typing import Any

import numpy as np

from galton.api.fit import Fit
from galton.api.options import unknown_option
from galton.errors import OptionError
from galton.inference.tails import require_level
from galton.present.formats import Sheet, renderer
from galton.present.publication import Column, Style, estimates_sheet, ratio_name


def publish(fit: Fit, format: str = "text", **options: Any) -> str:
    return side_by_side(fit, format=format, **options)


def side_by_side(*fits: Fit | Sequence[Fit] | Mapping[str, Fit], format: str = "text", **options: Any) -> str:
    """Models in columns, with their reference levels, as "text", "markdown", "html" or "latex".

    Give fits, a list of them, or a dict from names to fits. The options are:

    - `exponentiate`: odds or rate ratios in place of coefficients
    - `level` and `method`, "wald" or "profile": the intervals
    - `names`: a heading for each model; `labels`: a dict from variables to the names to print
    - `digits`: significant digits (3); `p_values`: by default for one model, and not for several
    """
    render, known = renderer(format), list(signature(sheet).parameters)[1:]
    for name in options.keys() - known:
        raise unknown_option(name, ["format", *known])
    given: Any = fits[0] if len(fits) == 1 and isinstance(fits[0], list | tuple | Mapping) else fits
    if isinstance(given, Mapping):
        given, options = given.values(), {"names": list(given)} | options
    return render(sheet(list(given), **options))


def sheet(
    fits: Sequence[Fit],
    exponentiate: bool = False,
    level: float = 0.95,
    method: str = "wald",
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    p_values: bool | None = None,
) -> Sheet:
    """The table's content, as rows of strings."""
    if not fits or not all(isinstance(fit, Fit) for fit in fits):
        raise OptionError("side_by_side() takes fits, then options by name: side_by_side(a, b, format='latex').")
    names = [f"({count + 1})" for count in range(len(fits))] if names is None else names
    if isinstance(names, str) or len(names) != len(fits):
        raise OptionError(f"names must be a list with one name for each model; there are {len(fits)}.")
    if not isinstance(digits, int) or not 1 <= digits <= 17:
        raise OptionError(f"digits must be a whole number from 1 to 17; got {digits!r}.")
    if not isinstance(labels, Mapping | None):
        raise OptionError("labels must be a dict, such as {'bmi': 'Body mass index'}.")
    require_level(level)
    for fit in fits if exponentiate else ():
        ratio_name(fit.model)  # refuse before any profile is computed
    columns = [
        Column(str(name), fit.model, *_limits(fit, level, method), fit.model.p_value)
        for name, fit in zip(names, fits, strict=True)
    ]
    printed = {name: str(text) for name, text in (labels or {}).items()}
    tested = len(fits) == 1 if p_values is None else bool(p_values)
    return estimates_sheet(columns, Style(bool(exponentiate), level, method, digits, tested, printed))


def _limits(fit: Fit, level: float, method: str) -> tuple[np.ndarray, np.ndarray]:
    if method == "wald":
        return fit.model.wald_limits(level)  # NaN for a fit without standard errors, which still has estimates
    limits = fit.conf_int(level, method)
    return limits["lower"].to_numpy(), limits["upper"].to_numpy()
