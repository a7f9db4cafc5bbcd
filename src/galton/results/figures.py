"""Figures that are smooth functions of the coefficients, and their errors by the delta method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.errors import note
from galton.fitting.trained import Trained, is_robust
from galton.inference.mean_function import MeanFunction
from galton.inference.multiplicity import adjusted
from galton.inference.populations import Pairs, random_keys
from galton.inference.tails import critical_value, require_level, two_sided
from galton.present.captions import LOG_ERRORS, Captioned, Note
from galton.present.text import listed
from galton.tables import Level

Columns = dict[str, Sequence | np.ndarray]
Labels = list[tuple[str, list[Level]]]
ALIASED = "it depends on an aliased column or an empty cell"


@dataclass(frozen=True, eq=False)
class Figures:
    """What to estimate. Tests and limits are made on the scale of `compute`, and `shown` on the users'."""

    noun: str
    labels: Labels
    compute: Callable[[MeanFunction, Pairs], np.ndarray]  # figures x (the value, then its gradient)
    why_not: str = ALIASED
    shown: Callable[[np.ndarray], np.ndarray] = np.asarray
    slope: Callable[[np.ndarray], np.ndarray] = np.ones_like  # of `shown`, if the standard error follows it
    heading: str = "estimate"
    tested: bool = True
    adjust: str = "none"
    pairs: Sequence[tuple[int, int]] = ()  # the levels compared, in each run of figures that is adjusted together
    known: np.ndarray | None = None  # the result of `compute` on the fit itself, if planning found it
    reads_rows: bool = True
    notes: Sequence[Note] = ()

    @property
    def count(self) -> int:
        return len(self.labels[0][1]) if self.labels else 1

    def at_fit(self, trained: Trained) -> tuple[np.ndarray, np.ndarray]:
        """Values, NaN where they are not estimable, and gradients. Call it while the rows are unchanged."""
        model = trained.model
        found = self.compute(model.mean_function, trained.training.pairs) if self.known is None else self.known
        values, gradients = found[:, 0], found[:, 1:]
        estimable = np.isfinite(found).all(axis=1) & (gradients.any(axis=1) | (self.heading != "effect"))
        if estimable.any():
            estimable &= trained.determined(found, self.compute)
        if not estimable.all():
            note(f"No {self.noun} for {self.named(~estimable)}: {self.why_not}.")
        return np.where(estimable, values, np.nan), gradients

    def pinned(self, trained: Trained, values: np.ndarray) -> np.ndarray:
        """Those that owe their all to pinned coefficients, so that a test of them would only repeat the bound."""
        model = trained.model
        if not model.coef[held := list(model.testing.pinned)].any():
            return np.zeros(len(values), bool)
        coef = model.coef.copy()
        coef[held] = 0
        without = self.compute(replace(model, coef=coef).mean_function, trained.training.pairs)[:, 0]
        return np.abs(without) <= 1e-9 * np.abs(values)

    def named(self, marks: np.ndarray) -> str:
        def words(name: str, value: Level) -> str:
            lead = "" if name in ("term", "level", "hypothesis") else "against " if name == "against" else f"{name}="
            return f"{lead}{value}"

        rows = np.flatnonzero(marks).tolist()
        return listed(
            [" ".join(words(name, values[row]) for name, values in self.labels) or "the rows" for row in rows]
        )

    def table(self, values: np.ndarray, se: np.ndarray, tests: Columns, limits: np.ndarray) -> Columns:
        with np.errstate(all="ignore"):
            lower, upper = np.sort(self.shown(limits), axis=0)
            numbers = {self.heading: self.shown(values), "se": se, **(tests if self.tested else {})}
        numbers |= {"lower": lower, "upper": upper}
        if self.adjust != "none":
            numbers["adjust"] = [self.adjust] * len(values)
        columns: Columns = {}
        for name, labels in self.labels:
            columns[f"by:{name}" if name in numbers or name in columns else name] = of_one_type(labels)
        logged = self.shown is np.exp and self.slope is np.ones_like
        return Captioned(columns | numbers, [*self.notes, *[LOG_ERRORS] * logged])


def of_one_type(levels: Sequence[Level | None]) -> Sequence:
    kinds = {type(level) for level in levels if level is not None}
    convert = float if kinds == {int, float} else str
    return levels if len(kinds) < 2 else [level if level is None else convert(level) for level in levels]


def delta_method(trained: Trained, plan: Callable[[Trained], Figures], level: float) -> Columns:
    require_level(level)
    model = trained.model
    with trained.unchanged(columns=True):
        values, gradients = (figures := plan(trained)).at_fit(trained)
        known = ~np.isnan(values)
        se, dfs = np.full(len(values), np.nan), np.full(len(values), model.test_df, float)
        if model.covariance is not None:
            errors: Callable[..., np.ndarray] = trained.figure_errors
            if random_keys(model.predictors.encoding, [name for name, _ in figures.labels]):
                from galton.fitting.mixed.errors import RandomErrors

                errors = partial(RandomErrors.of(trained).of_figures, trained.training.pairs)
            variances, dfs[known] = errors(gradients[known], lambda *at: figures.compute(*at)[known])
            se[known] = np.sqrt(variances)
            noun, pinned = figures.noun.split()[-1], figures.pinned(trained, values) & figures.tested
            if pinned.any():
                se[pinned] = np.nan
                note(f"No standard error for the {noun} of {figures.named(pinned)}: a constraint decides it.")
            if is_robust(model) and (lost := known & ~pinned & np.isnan(se)).any():
                why = "the covariance doesn't determine one"
                why += ", as where it rests on absorbed effects that lie within clusters" * model.absorbs
                note(f"No standard error for the {noun} of {figures.named(lost)}: {why}.")
        statistic = values / se
        tails, critical = _tests(figures, statistic, dfs if (dfs != model.test_df).any() else model.test_df, level)
        limits = values + critical * se * np.array([[-1.0], [1.0]])
        se = se * np.abs(figures.slope(values))
    return figures.table(values, se, {"statistic": statistic, "p_value": tails}, limits)


def _tests(figures: Figures, statistic: np.ndarray, df: float | np.ndarray, level: float) -> tuple[np.ndarray, ...]:
    tails, critical = two_sided(statistic, df), critical_value(level, df)
    if figures.adjust != "none":
        dfs, critical = np.full(len(tails), df), np.full(len(tails), critical)
        for run in np.arange(len(tails)).reshape(-1, len(figures.pairs)):
            if (tested := ~np.isnan(tails[run])).any():
                rows, n_levels = run[tested], len(np.unique(np.array(figures.pairs)[tested]))
                tails[rows], critical[rows] = adjusted(figures.adjust, statistic[rows], dfs[rows], level, n_levels)
    return tails, critical
