"""What a model keeps of each fitted curve or surface."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    """A smooth, or its part for one level of its `by`."""

    term: str
    level: str | None
    edf: float
    most_edf: int  # without a penalty
    test_df: float
    statistic: float  # chi-squared, or F where the dispersion is estimated
    p_value: float
    smoothness: tuple[float, ...]  # the multiplier of each penalty, against the deviance; infinite for a line

    @property
    def name(self) -> str:
        return self.term if self.level is None else f"{self.term}[{self.level}]"
