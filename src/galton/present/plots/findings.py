"""What an evaluation found, as its plots and tables need it. It holds sums, and no rows."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from galton.inference.experience import Along, Breakdown, Contest, Lorenz, Ordering, Totals
from galton.inference.scores import Ranking
from galton.model.model import Model


@dataclass(eq=False)
class Findings:
    model: Model
    level: float = 0.95
    ranked: list[Ranking] = field(default_factory=list)  # a classifier's
    by_rate: Along | None = None  # a regression's `Totals`
    outcomes: Along | None = None  # its exposure and response, by the observed rate
    one_way: list[Breakdown] = field(default_factory=list)
    contest: Contest | None = None

    @property
    def ordering(self) -> Ordering | None:
        """None unless the response is an event, or an amount that is never negative and not always zero."""
        if len(self.ranked) == 1 and (events := self.ranked[0].events).any():
            others = self.ranked[0].others
            perfect = Lorenz.of(np.array([others.sum(), events.sum()]), np.array([0.0, 1.0]))
            return Ordering(Lorenz.of(events + others, events), perfect)
        if self.by_rate is None or self.outcomes is None or self.outcomes.low[0] < 0 or not self.outcomes.sums[1].any():
            return None
        return Ordering(Lorenz.of(*self.by_rate.tied()[:2]), Lorenz.of(*self.outcomes.sums))

    @property
    def has_offset(self) -> bool:
        """One that is exposure."""
        model = self.model
        rates = model.family.link.name == "log" and not model.response.classes
        return rates and bool(model.predictors.encoding.formula.offsets)

    @property
    def exposure_name(self) -> str:
        return "exposure" if self.has_offset or self.model.weights else "rows"

    def limits(self, totals: Totals) -> np.ndarray:
        return totals.limits(self.level, (0.0, 1.0) if self.model.response.classes else self.model.family.mean_range)

    def figures(self, totals: Totals) -> dict[str, np.ndarray]:
        lower, upper = self.limits(totals) / np.where(totals.expected > 0, totals.expected, np.nan)
        figures = dict(zip(("exposure", "actual", "expected"), totals, strict=False))
        return figures | {"ratio": totals.ratio, "lower": lower, "upper": upper}
