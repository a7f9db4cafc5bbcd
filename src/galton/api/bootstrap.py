"""A fit's bootstrap, as users hold it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from galton.inference.tails import require_level
from galton.present.captions import notes_of
from galton.present.entries import outcomes_of
from galton.present.frames import Table
from galton.results import analyses, effects
from galton.results.bootstrap import Replicates, percentiles
from galton.results.figures import Columns, Figures


class Bootstrap:
    """Refits on resamples. Its tables are the fit's own, with errors, p-values and percentile limits from those."""

    def __init__(self, replicates: Replicates) -> None:
        self._replicates, self._model = replicates, replicates.trained.model
        self.n_replicates: int = len(replicates.fits)
        self.failures: dict[str, int] = replicates.failures  # how many, for each reason
        how = f"Percentile intervals, from {self.n_replicates:,} resamples of the {replicates.unit}."
        self._notes = [how, *replicates.remarks, *self._model.footnotes]

    def __repr__(self) -> str:
        return f"Bootstrap\n\n{self.table()}"

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @property
    def coef(self) -> Table:
        """A row for each replicate; NaN where it failed, or doesn't determine a coefficient."""
        return Table(dict(zip(self._model.names, self._replicates.coef.T, strict=True)))

    def table(self, exponentiate: bool = False, level: float = 0.95) -> Table:
        """The coefficients, as in `Fit.table`."""
        require_level(level)
        figures = analyses.coefficients(self._model, exponentiate)
        estimates, pinned = np.asarray(self._model.estimates), np.array(self._model.testing.pinned, int)
        return self._table(percentiles(figures, estimates, self._replicates.coef, level, pinned), level)

    def means(self, *arguments: Any, level: float = 0.95, **options: Any) -> Table:
        """Takes the arguments of `Fit.means`."""
        return self._estimated(effects.means, arguments, options, level)

    def contrasts(self, *arguments: Any, level: float = 0.95, **options: Any) -> Table:
        """Takes the arguments of `Fit.contrasts`. All pairs are adjusted by Holm's method."""
        if options.get("against") == "all" and options.get("adjust") is None:
            options["adjust"] = "holm"
        return self._estimated(effects.contrasts, arguments, options, level)

    def margins(self, level: float = 0.95, **options: Any) -> Table:
        """Takes the arguments of `Fit.margins`."""
        return self._estimated(effects.margins, (), options, level)

    def test(self, hypothesis: str | Sequence[str], exponentiate: bool = False, level: float = 0.95) -> Table:
        """As `Fit.test`, of one equation."""
        return self._estimated(analyses.expression, (hypothesis, exponentiate), {}, level)

    def _estimated(self, plan: Callable[..., Figures], arguments: tuple, options: dict, level: float) -> Table:
        return self._table(self._replicates.table(lambda trained: plan(trained, *arguments, **options), level), level)

    def _table(self, columns: Columns, level: float) -> Table:
        floor = f"No p-value from that many can be below {2 / (self.n_replicates + 1):.2g}."
        notes = [*notes_of(columns), self._notes[0], *[floor] * ("p_value" in columns), *self._notes[1:]]
        return Table(columns).described(
            notes=notes, level=level, outcomes=outcomes_of(self._model), about=self._model.provenance
        )
