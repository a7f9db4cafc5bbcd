"""Tables for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from galton.errors import OptionError
from galton.inference.tails import require_level
from galton.present.formats import Sheet
from galton.present.publication import Column, Style, estimates_sheet, ratio_name
from galton.results.analyses import limits
from galton.results.result import Result


def sheet(
    fits: Sequence[Result],
    exponentiate: bool = False,
    level: float = 0.95,
    method: str = "wald",
    names: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 3,
    p_values: bool | None = None,
) -> Sheet:
    """The table's content, as rows of strings."""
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
        Column(str(name), fit.model, *limits(fit, level, method), fit.model.p_value)
        for name, fit in zip(names, fits, strict=True)
    ]
    printed = {name: str(text) for name, text in (labels or {}).items()}
    tested = len(fits) == 1 if p_values is None else bool(p_values)
    return estimates_sheet(columns, Style(bool(exponentiate), level, method, digits, tested, printed))
