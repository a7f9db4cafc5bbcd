"""Panels into figures, by the names that users give them."""

import os
from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from galton.errors import DataError, OptionError
from galton.present.entries import Wording
from galton.present.plots import experience, ranking
from galton.present.plots.findings import Findings
from galton.present.plots.marks import Panel
from galton.present.style import new_figure, save_figure, styled

Path = str | os.PathLike[str]
Size = tuple[float, float]

RANKING = {"roc": ranking.roc, "calibration": ranking.calibration, "lift": ranking.lift}
BANDED = {"calibration": experience.calibration, "lift": experience.lift}
EXPERIENCE = ("one_way", "lorenz", "double_lift")
MOST_PANELS = 60
WITH_LEVELS = (5.4, 4.2)  # a panel that leaves room for their names
SPELLINGS = {
    "oneway": "one_way",
    "doublelift": "double_lift",
    "coef": "coefficients",
    "spline": "ratio",
    "interactions": "interaction",
    "partial": "effects",
    "partialeffects": "effects",
    "scalelocation": "scale",
}


def plot_findings(
    found: Findings, kind: str | None, path: Path | None, size: Size | None = None, labels: Any = None
) -> Figure:
    require_size(size)
    asked = ["one_way"] * bool(found.one_way) + ["double_lift"] * bool(found.contest)
    asked += ["lorenz"] * bool(found.contest and found.ordering)
    usual = asked or ["roc"] * bool(found.ranked) + ["calibration"]
    kinds, wording = usual if kind is None else [kind_named(kind, (*RANKING, *EXPERIENCE))], Wording(labels)
    panels = [panel for name in kinds for panel in panels_of(found, name, wording)]
    figure = compose(panels, size or (WITH_LEVELS if len(panels) > 1 and asked else None))
    wording.remark_on_unused()
    return saved(figure, path)


def require_size(size: Any) -> None:
    if size is not None and not (
        np.shape(size) == (2,) and all(isinstance(x, Real) and 1 <= float(x) <= 50 for x in size)
    ):
        raise OptionError(f"size is a panel's width and height in inches, such as (6, 4); got {size!r}.")


def compose(panels: Sequence[Panel], size: Size | None = None) -> Figure:
    with styled():
        figure, cells = new_figure(len(panels), 2 if len(panels) in (2, 4) else 3, size)
        for panel, axes in zip(panels, cells, strict=True):
            panel(axes)
    return figure


def saved(figure: Figure, path: Path | None) -> Figure:
    if path is not None:
        save_figure(figure, path)
    return figure


def kind_named(given: str | None, known: Sequence[str]) -> str:
    plain = "".join(filter(str.isalnum, str(given or "fit").lower()))
    if (kind := SPELLINGS.get(plain, plain)) not in known:
        advice = " To save one, give path=." if "." in str(given) else ""
        raise OptionError(f"There is no plot {given!r}. The plots are {', '.join(known)}.{advice}")
    return kind


def panels_of(found: Findings, kind: str, wording: Wording) -> list[Panel]:
    if kind == "one_way":
        if not found.one_way:
            raise DataError('The one-way plot needs columns: evaluate(data, by="region"), or --by region.')
        cells = [(own, outcome) for own in found.one_way for outcome in range(len(own.totals))]
        if len(cells) > MOST_PANELS:
            raise DataError(f"That would be {len(cells)} one-way charts, and {MOST_PANELS} is the most. Name fewer.")
        return [partial(experience.one_way, found, wording, *cell) for cell in cells]
    if kind in EXPERIENCE:
        return [partial(experience.lorenz if kind == "lorenz" else experience.double_lift, found, wording)]
    if found.ranked:
        return [partial(RANKING[kind], found.model, found.ranked)]
    if kind not in BANDED:
        raise DataError(f"The {kind} plot is for binomial and multinomial models, not a {found.model.family.name} one.")
    return [partial(BANDED[kind], found)]
