"""What a fit's weights mean. The estimates are the same for every kind; the errors and the figures are not."""

from __future__ import annotations

from dataclasses import dataclass

MEANINGS = {
    "prior": "prior weights: a row of twice the weight has half the variance",
    "trials": "numbers of trials",
    "sampling": "sampling weights, since fractions can't be numbers of trials",
    "frequency": "frequency weights: each row stands for that many",
    "survey": "survey weights",
    "sets": "numbers of matched sets",
}


@dataclass(frozen=True)
class Weights:
    kind: str  # a key of MEANINGS
    name: str  # the column or expression

    def __post_init__(self) -> None:
        if self.kind not in MEANINGS:
            raise ValueError(f"{self.kind!r} is not a kind of weight")

    @property
    def has_likelihood(self) -> bool:
        """Weights that undo a sample's selection say nothing of how much the rows know."""
        return self.kind not in ("sampling", "survey")

    def __str__(self) -> str:
        return f"{self.name}, as {MEANINGS[self.kind]}"


def remarks_on(weights: tuple[Weights, ...]) -> list[str]:
    """For the foot of a table."""
    return [f"Weighted by {each}." for each in weights]
