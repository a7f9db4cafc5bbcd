"""An evaluation, as users hold it."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.errors import OptionError
from galton.inference.experience import Totals
from galton.present.entries import Wording
from galton.present.plots.findings import Findings
from galton.present.text import aligned, number, printable
from galton.results.figures import of_one_type
from galton.scoring.breakdown import Breakdowns
from galton.scoring.scored import has_independent_rows
from galton.tables import Level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from galton.present.frames import Table

LABELS = {
    "deviance": "Deviance", "rmse": "RMSE", "mae": "MAE", "r_squared": "R²",
    "log_loss": "Log loss", "accuracy": "Accuracy", "auc": "AUC",
}  # fmt: skip
TITLE = "Actual against expected"


class Scores(Mapping[str, Any]):
    """`scores["rmse"]` and `scores.rmse` are the same. `confusion` has a row for each actual class."""

    def __init__(self, values: dict[str, Any], findings: Findings, breakdowns: Breakdowns | None = None) -> None:
        self._values, self.findings, self._breakdowns = values, findings, breakdowns

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._values:
            raise AttributeError(f"There is no score {name!r} for this model.")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    @property
    def by(self) -> Table | None:
        """For each level of `by`, or each combination: `exposure`, `actual`, `expected`, `ratio` and its limits."""
        return self._table(found.levels, found.totals) if (found := self._breakdowns) else None

    @property
    def one_way(self) -> Table | None:
        """The same for each column of `by` alone, one after another, as `variable` and `level`."""
        if not (found := self.findings.one_way):
            return None
        names: list[Level | None] = [own.name for own in found for _ in own.levels]
        levels: list[Level | None] = [level if level is None else str(level) for own in found for level in own.levels]
        totals = [Totals(*np.hstack(parts)) for parts in zip(*(own.totals for own in found), strict=True)]
        return self._table({"variable": names, "level": levels}, totals)

    @property
    def double_lift(self) -> Table | None:
        """Bands by the ratio of the model's prediction to that of `against`, from the lowest up."""
        from galton.present.frames import Table

        if (contest := self.findings.contest) is None:
            return None
        columns = dict(zip(("exposure", "actual", "expected", "against"), contest.bands, strict=True))
        table = Table({"band": np.arange(1, contest.bands.shape[1] + 1)} | columns)
        return table.described(
            f"Double lift against {contest.name}", ["Band 1 is where the model is relatively lowest."]
        )

    def _table(self, levels: Mapping[str, Sequence[Level | None]], totals: Sequence[Totals]) -> Table:
        from galton.present.frames import Table

        found, model = [self.findings.figures(own) for own in totals], self.findings.model
        figures: dict[str, Any] = {name: np.column_stack([own[name] for own in found]).ravel() for name in found[0]}
        if model.family.per_class:
            figures = {"outcome": list(model.response.classes) * len(totals[0].actual)} | figures
        named = {
            f"by:{name}" if name in figures else name: of_one_type([level for level in own for _ in totals])
            for name, own in levels.items()
        }
        notes = ["There are no limits, since the rows are clustered or surveyed."] * (not has_independent_rows(model))
        return Table(named | figures).described(TITLE, notes, self.findings.level)

    def __repr__(self) -> str:
        return "\n\n".join(
            [self.summary(), *(str(table) for table in (self.by, self.double_lift) if table is not None)]
        )

    def summary(self) -> str:
        """The scores as text, without the tables."""
        left_out = f" ({self.n_dropped:,} more left out)" if self.n_dropped else ""
        facts = [("Rows", f"{self.n_obs:,}{left_out}")]
        facts += [(title, number(self[name], 6) or "undefined") for name, title in LABELS.items() if name in self]
        if "auc_lower" in self and not np.isnan(self.auc):
            why = " (no interval: that needs independent rows, whole weights and two rows of each class)"
            facts[-1] = "AUC", facts[-1][1] + (self._interval("auc") or why)
        lines = [f"{title:10}{text}" for title, text in facts + self._experience()]
        return "\n".join([*lines, *self._confusion()])

    def _interval(self, name: str, decimals: int = 0) -> str:
        limits = [self[f"{name}_{end}"] for end in ("lower", "upper")]
        ends = [f"{end:.{decimals}f}" if decimals and math.isfinite(end) else number(end, 3) for end in limits]
        return f" ({100 * self.findings.level:g}% interval {ends[0]} to {ends[1]})" if all(ends) else ""

    def _experience(self) -> list[tuple[str, str]]:
        if "gini" not in self:
            return []
        facts = []
        if not math.isnan(self.gini):
            others = [f"normalised {self.gini_normalized:.4f}"] * (
                not (self.findings.ranked or math.isnan(self.gini_normalized))
            )
            if contest := self.findings.contest:
                others.append(f"{contest.name} {self.gini_against:.4f}")
            facts += [("Gini", f"{self.gini:.4f}" + f" ({'; '.join(others)})" * bool(others)), ("KS", f"{self.ks:.4f}")]
        facts += [("Exposure", amount(self.exposure))] * (self.exposure != self.n_obs)
        event = "" if (model := self.findings.model).event is None else printable(f" ({Wording().response(model)})")
        facts += [("Actual", amount(self.actual) + event), ("Expected", amount(self.expected))]
        return facts + [("A/E", f"{self.ratio:.3f}" + self._interval("ratio", 3))] * (not math.isnan(self.gini))

    def _confusion(self) -> list[str]:
        if "confusion" not in self:
            return []
        confusion, classes = self.confusion, list(map(str, self.classes))
        wrong = f"Wrong     {amount(confusion.sum() - confusion.trace())} of {amount(confusion.sum())}"
        rows = [[name, *map(amount, row)] for name, row in zip(classes, confusion, strict=True)]
        return [wrong, "", *aligned([["actual \\ predicted", *classes], *rows])]

    def plot(self, kind: str | None = None, path: str | os.PathLike[str] | None = None, **options: Any) -> Figure:
        """The "one_way", "lorenz", "double_lift", "calibration", "lift" or "roc". Options are `size` and `labels`.

        By default, what `by` and `against` asked for; without them calibration, with a classifier's ROC.
        """
        from galton.present.plots.composing import plot_findings

        for name in options.keys() - {"size", "labels"}:
            raise OptionError(
                f"An evaluation's plots take size and labels, not {name}. Give by and against to evaluate."
            )
        return plot_findings(self.findings, kind, path, **options)


def amount(value: float) -> str:
    return f"{value:,.0f}" if float(value).is_integer() or 1e3 <= abs(value) < 1e15 else number(value)
