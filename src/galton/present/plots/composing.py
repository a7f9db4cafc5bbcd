"""Panels into figures, by the names that users give them."""

import os
from collections.abc import Sequence
from functools import partial

from matplotlib.figure import Figure

from galton.errors import DataError, OptionError
from galton.inference.bands import Bands
from galton.inference.scores import Ranking
from galton.model.model import Model
from galton.present.plots import bands, ranking
from galton.present.plots.marks import Panel
from galton.present.style import new_figure, save_figure, styled

Path = str | os.PathLike[str]
Size = tuple[float, float]

RANKING = {"roc": ranking.roc, "calibration": ranking.calibration, "lift": ranking.lift}
BANDED = {"calibration": bands.calibration, "lift": bands.lift}
SPELLINGS = {
    "coef": "coefficients",
    "spline": "ratio",
    "interactions": "interaction",
    "partial": "effects",
    "partialeffects": "effects",
    "scalelocation": "scale",
}


def plot_rankings(model: Model, ranked: list[Ranking] | Bands, kind: str | None, path: Path | None) -> Figure:
    usual = ["calibration"] if isinstance(ranked, Bands) else ["roc", "calibration"]
    kinds = usual if kind is None else [kind_named(kind, tuple(RANKING))]
    return saved(compose([ranking_panel(model, ranked, name) for name in kinds]), path)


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


def ranking_panel(model: Model, ranked: list[Ranking] | Bands, kind: str) -> Panel:
    if not isinstance(ranked, Bands):
        return partial(RANKING[kind], model, ranked)
    if kind not in BANDED:
        raise DataError(f"The {kind} plot is for binomial and multinomial models, not a {model.family.name} one.")
    return partial(BANDED[kind], model, ranked)
