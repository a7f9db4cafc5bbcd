"""Tables for a paper."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from galton.errors import OptionError
from galton.inference.tails import require_level
from galton.model.model import Model
from galton.present.entries import Entry, Wording, entries, kept
from galton.present.publication import Column, Style, estimates_sheet, ratio_name
from galton.present.sheet import Sheet
from galton.reports.crude import counts_by_level, crude_fits
from galton.results.analyses import limits
from galton.results.result import Result


def sheet(
    fits: Sequence[Result],
    exponentiate: bool = False,
    level: float = 0.95,
    method: str = "wald",
    names: Sequence[str] | None = None,
    labels: Mapping[str, Any] | None = None,
    digits: int = 3,
    p_values: bool | None = None,
    crude: bool = False,
    counts: bool = False,
    keep: str | Sequence[str] | None = None,
    se: bool = False,
    stars: bool = False,
    title: str = "",
) -> Sheet:
    """The table's content, as rows of strings. Of several fits, the last gives the crude estimates and counts."""
    if names is None:
        names = ["Adjusted"] if len(fits) == 1 else [f"({count + 1})" for count in range(len(fits))]
    if isinstance(names, str) or len(names) != len(fits):
        raise OptionError(f"names must be a list with one name for each model; there are {len(fits)}.")
    if not isinstance(digits, int) or not 1 <= digits <= 17:
        raise OptionError(f"digits must be a whole number from 1 to 17; got {digits!r}.")
    for name, value in (("crude", crude), ("counts", counts), ("se", se), ("stars", stars)):
        if value not in (True, False):
            raise OptionError(f"{name} must be True or False; got {value!r}.")
    require_level(level)
    for fit in fits if exponentiate else ():
        ratio_name(fit.model)  # refuse before any profile is computed
    if (se or stars) and all(fit.model.covariance is None for fit in fits):
        fits[0].model.require_covariance("se=True" if se else "stars=True")
    wording, shown = Wording(labels), [entries(fit.model) for fit in fits]
    if keep is not None:
        shown = kept(shown, keep, "keep")
    elif crude:
        shown = [_slopes(fit.model, own) for fit, own in zip(fits, shown, strict=True)]

    def column(name: str, fit: Result, own: Any = None) -> Column:
        return Column(name, fit.model, *limits(fit, level, method), fit.model.p_value, own)

    columns = [column(str(name), fit, own) for name, fit, own in zip(names, fits, shown, strict=True)]
    alone = []
    for each in crude_fits(fits[-1].trained("crude=True"), {entry.term for entry in shown[-1]}) if crude else ():
        alone.append(column("Crude", Result(each.model, each), _slopes(each.model, entries(each.model))))
    tallies = counts_by_level(fits[-1].trained("counts=True"), wording) if counts else None
    tested = len(fits) == 1 and not stars if p_values is None else bool(p_values)
    style = Style(bool(exponentiate), level, method, digits, tested, wording, bool(se), bool(stars))
    table = estimates_sheet(columns, style, alone, tallies)
    if len(fits) > 1 and (crude or counts):
        table.notes.append(f"The rows behind {'crude estimates' if crude else 'counts'} are those of {names[-1]}.")
    wording.remark_on_unused()
    return replace(table, title=str(title))


def _slopes(model: Model, shown: list[Entry]) -> list[Entry]:
    """Without intercepts and thresholds, which differ in each crude fit."""
    variables = model.predictors.encoding.shapes
    return [entry for entry in shown if entry.parts[0].node in variables]
