"""A path of penalties, as users hold it."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.formula.encoding import Predictors
from galton.present.notebook import Text
from galton.present.text import aligned, counted, listed, number, printable
from galton.tables import Level

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

SHOWN_ROWS = 20


@dataclass(frozen=True, eq=False)
class Grid:
    """The strengths to try: those given, or so many from the largest that matters down to a share of it."""

    alphas: Any = None
    n_alphas: int = 100
    alpha_min_ratio: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.n_alphas, Integral) or self.n_alphas < 1:
            raise OptionError(f"n_alphas must be a whole number, 1 or more; got {self.n_alphas!r}.")
        ratio = self.alpha_min_ratio
        if ratio is not None and not (isinstance(ratio, Real) and 0 < ratio < 1):
            raise OptionError(f"alpha_min_ratio must lie between 0 and 1; got {ratio!r}.")
        if self.alphas is not None:
            if ratio is not None or self.n_alphas != Grid.n_alphas:
                raise OptionError("Give a list of alphas, or n_alphas and alpha_min_ratio to make one, not both.")
            values = np.atleast_1d(self.alphas)
            sound = values.ndim == 1 and len(values) and values.dtype.kind in "iuf"
            if not sound or not ((values >= 0) & (values < 1e300)).all():
                raise OptionError(f"alphas must be a list of numbers, 0 or more; got {self.alphas!r:.80}.")


@dataclass(frozen=True, eq=False, repr=False)
class PenaltyPath:
    """The optimum at each of `alphas`. It holds no training rows."""

    predictors: Predictors
    classes: tuple[Level, ...]  # of a multinomial
    family: str
    l1_ratio: float
    alphas: np.ndarray
    coef: np.ndarray  # alphas x coefficients, on the columns' own scale
    deviance: np.ndarray
    deviations: np.ndarray  # of each coefficient's column
    ancillary: dict[str, np.ndarray]  # such as theta
    folds: int
    cv_deviance: np.ndarray | None  # the mean over held-out rows; with ancillary values, of -2 log-likelihood
    cv_se: np.ndarray | None
    notes: tuple[str, ...]
    thresholds: tuple[str, ...] = ()  # their names, in the intercept's place
    misfit: str = "deviance"  # what `deviance` holds

    @property
    def theta(self) -> np.ndarray | None:
        return self.ancillary.get("theta")

    @cached_property
    def names(self) -> list[str]:
        names = [*self.thresholds, *self.predictors.names[bool(self.thresholds) :]]
        return [f"{label}:{name}" for label in self.classes for name in names] or names

    @cached_property
    def _slopes(self) -> np.ndarray:
        marks = np.ones((max(len(self.classes), 1), self.coef.shape[1] // max(len(self.classes), 1)), bool)
        marks[:, : len(self.thresholds) or self.predictors.intercept] = False
        return marks.ravel()

    @cached_property
    def n_nonzero(self) -> np.ndarray:
        """Not counting intercepts."""
        return np.count_nonzero((self.coef != 0) & self._slopes, axis=1)

    def _scores(self) -> tuple[np.ndarray, np.ndarray]:
        if self.cv_deviance is None or self.cv_se is None:
            raise DataError('This path was not cross-validated. Ask for that with alpha="cv" (--alpha cv).')
        return self.cv_deviance, self.cv_se

    @property
    def alpha_min(self) -> float:
        """The alpha with the lowest cross-validated deviance."""
        mean, _ = self._scores()
        return float(self.alphas[mean == mean.min()].max())

    @property
    def alpha_1se(self) -> float:
        """The largest alpha within one standard error of that. One split has no such error, and gives `alpha_min`."""
        mean, se = self._scores()
        return float(self.alphas[mean <= mean.min() + np.nan_to_num(se[mean.argmin()])].max())

    def figures(self) -> dict[str, np.ndarray]:
        """Each has a value for every alpha."""
        figures = {"alpha": self.alphas, "n_nonzero": self.n_nonzero, self.misfit: self.deviance, **self.ancillary}
        return figures | (dict(zip(("cv_deviance", "cv_se"), self._scores(), strict=True)) if self.folds else {})

    def table(self, coefficients: bool = True) -> pl.DataFrame:
        """A row for each alpha: its figures, then its coefficients."""
        from galton.present.frames import Table

        columns = self.figures()
        if coefficients:
            names = [f"coef:{name}" if name in columns else name for name in self.names]
            columns |= zip(names, self.coef.T, strict=True)
        return Table(columns)

    def plot(self, kind: str | None = None, path: str | os.PathLike[str] | None = None) -> Figure:
        """The coefficients ("path") or the cross-validated deviance ("cv"); by default, all that there is."""
        from galton.present.plots.path import Curves, Scores, path_figure
        from galton.present.style import save_figure

        if kind not in (None, "path", "cv"):
            raise OptionError(f'A path has the plots "path" and "cv"; got {kind!r}.')
        names = [name for name, slope in zip(self.names, self._slopes, strict=True) if slope]
        curves = Curves(names, (self.coef * self.deviations)[:, self._slopes]) if kind != "cv" else None
        scored = kind == "cv" or self.cv_deviance is not None
        marks = {"best": self.alpha_min, "one standard error": self.alpha_1se} if scored else {}
        measure = "−2 log-likelihood" if self.ancillary else "deviance"
        scores = Scores(*self._scores(), measure) if scored and kind != "path" else None
        figure = path_figure(self.alphas, self.n_nonzero, curves, scores, marks)
        if path is not None:
            save_figure(figure, path)
        return figure

    def summary(self, full: bool = False) -> str:
        """A long path is thinned unless `full`."""
        figures, count = self.figures(), len(self.alphas)
        marks = {self.alpha_1se: "cv-1se", self.alpha_min: "cv"} if self.folds else {}
        step = 1 if full else -(-count // SHOWN_ROWS)
        rows, seen = [["", *figures]], ~self._slopes
        entered = ["new terms"]
        for at in (at for at in range(count) if at % step == 0 or at == count - 1 or self.alphas[at] in marks):
            cells = (
                f"{values[at]:,}" if values.dtype.kind == "i" else number(values[at]) for values in figures.values()
            )
            rows.append([marks.get(self.alphas[at], ""), *cells])
            new, seen = np.flatnonzero((self.coef[at] != 0) & ~seen), seen | (self.coef[at] != 0)
            entered.append(listed([self.names[place] for place in new], 3))
        header, rule, *lines = aligned(rows)
        lines = [f"{line}  {printable(text)}".rstrip() for line, text in zip([header, *lines], entered, strict=True)]
        title = f"Path of {counted(count, 'alpha')}: {self.family} family, l1_ratio {self.l1_ratio:g}"
        title += f", {self.folds} folds" * bool(self.folds)
        return Text("\n".join([title, "", lines[0], rule + "-" * 11, *lines[1:]]))

    def __repr__(self) -> str:
        return self.summary()
