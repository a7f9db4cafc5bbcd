"""galton.fit_by"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.api.fit import Fit, Path
from galton.fitting.by_group import Grouped, GroupEstimates, fit_groups
from galton.formula.syntax import label
from galton.options import Options
from galton.present.captions import LOG_ERRORS
from galton.present.entries import Wording, outcomes_of
from galton.reports import by_group
from galton.results.by_group import Keys, group_table, predict_by_group

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from galton.present.frames import Table


def fit_by(formula: str | None, data: object, by: str | Sequence[str], **options: Any) -> GroupFits:
    """One fit for each value of the `by` columns, as `fit` would give with that group for its `subset`.

    The options are those of `fit`. A group that can't be fitted is listed in `failures`, and stops nothing.
    """
    with np.errstate(all="ignore"):
        return GroupFits(fit_groups(Grouped.read(formula, data, by, Options.parse(options))))


class GroupFits(Mapping[Any, Fit]):
    """From each group's key, which is a tuple if there are several `by` columns, to its `Fit`."""

    def __init__(self, found: GroupEstimates) -> None:
        self._found, self._fits = found, dict[int, Fit]()
        self.by: list[str] = list(map(label, found.grouped.by))
        self.failures: dict[Any, str] = {self._key(group): reason for group, reason in found.failures.items()}

    @cached_property
    def notes(self) -> list[str]:
        """What was fitted, and what to be careful of in comparing the groups."""
        return by_group.notes(self._found)

    def _key(self, group: int) -> Any:
        key = self._found.grouped.groups.keys[group]
        return key if len(key) > 1 else key[0]

    @cached_property
    def _keys(self) -> Keys:
        return Keys(self._found.grouped.groups.keys)

    def __getitem__(self, key: Any) -> Fit:
        group = self._keys.find(key if isinstance(key, tuple) else (key,))
        if group is None:
            raise KeyError(f"There is no group {key!r}. The keys are such as {next(iter(self))!r}.")
        if group in self._found.failures:
            raise KeyError(f"The group {key!r} could not be fitted. {self._found.failures[group]}")
        if group not in self._fits:
            trained = self._found.refitted(group)
            self._fits[group] = Fit(trained.model, trained)
        return self._fits[group]

    def __iter__(self) -> Iterator[Any]:
        return map(self._key, self._found.fitted)

    def __len__(self) -> int:
        return len(self._found.fitted)

    def __repr__(self) -> str:
        return str(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The `by` columns, then as `Fit.table`. Groups come in the order of their keys."""
        import polars as pl

        from galton.present.frames import Table

        owners, places, names, numbers = group_table(self._found, exponentiate, level)
        columns = {"term": pl.Series(names, dtype=pl.String).gather(places), **numbers}
        values = zip(*self._found.grouped.groups.keys, strict=True)
        keys = {
            f"by:{name}" if name in columns else name: pl.Series(column, strict=False).gather(owners)
            for name, column in zip(self.by, values, strict=True)
        }
        notes = [LOG_ERRORS] * bool(exponentiate) + self.notes + by_group.reasons(self._found)
        title, outcomes = by_group.title(self._found, exponentiate), outcomes_of(self._found.example)
        return Table(keys | columns).described(title, notes, level, outcomes, self._found.grouped.loaded.provenance)

    def predict(self, data: Any, scale: str = "response", unseen: str = "error", **reading: Any) -> np.ndarray:
        """Each row by its own group's model, as `Fit.predict`. NaN for a group that could not be fitted."""
        return predict_by_group(self._found, self._keys, data, scale, unseen, reading)

    def plot(
        self,
        terms: str | Sequence[str] | None = None,
        exponentiate: bool = False,
        level: float = 0.95,
        path: Path | None = None,
        labels: Mapping[str, Any] | None = None,
    ) -> Figure:
        """A forest plot of the groups for each coefficient of `terms`; by default the first four slopes."""
        from galton.present.plots.composing import saved

        with np.errstate(all="ignore"):
            wording = Wording(labels, outcomes_of(self._found.example), self._found.grouped.loaded.provenance)
            return saved(by_group.forest_of_groups(self._found, terms, exponentiate, level, wording), path)
