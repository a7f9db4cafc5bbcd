"""The gradient solvers as users choose them."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from galton.errors import OptionError

SCHEDULES = ("decay", "constant", "textbook")
TEXTBOOK_STEP = 4.0


@dataclass(frozen=True)
class GradientDescent:
    """Batch gradient descent on the deviance, which is ascent on the log-likelihood.

    With a `step`, each epoch is the textbook's `w += step * X'(y - mean)` on the raw columns. Without one, columns are
    scaled and steps are chosen. Without `epochs` it runs until it converges or stops improving. Every coefficient
    begins at `start`.
    """

    step: float | None = None
    epochs: int | None = None
    start: float = 0.0

    def __post_init__(self) -> None:
        if self.step is not None and not (isinstance(self.step, Real) and 0 < self.step < math.inf):
            raise OptionError(f"step must be a number above zero; got {self.step!r}.")
        if self.epochs is not None and not (isinstance(self.epochs, Integral) and self.epochs >= 1):
            raise OptionError(f"epochs must be a whole number, 1 or more; got {self.epochs!r}.")
        if not (isinstance(self.start, Real) and math.isfinite(self.start)):
            raise OptionError(f"start must be a number, such as 0 or 1; got {self.start!r}.")

    @property
    def fixed_step(self) -> float | None:
        return self.step

    def describe(self, epochs: int) -> str:
        return f"batch gradient descent ({self._settings(epochs)})"

    def _settings(self, epochs: int) -> str:
        step = "automatic steps" if self.fixed_step is None else f"step {self.fixed_step:g}"
        return f"{step}, {epochs:,} epoch{'s' * (epochs != 1)}"


@dataclass(frozen=True)
class SGD(GradientDescent):
    """Stochastic gradient descent: the same update a row at a time, visiting each row once an epoch.

    For row i of an epoch of n rows, the `schedule` makes the step `step` ("constant"), `step / (1 + epoch + i) +
    0.0001` with a step of 4 unless given ("textbook"), or `step / (1 + epoch + i / n)` ("decay"). Without a `step`,
    columns are scaled and each update is corrected by the epoch's mean gradient, so that it can converge.
    """

    schedule: str = "decay"
    shuffle: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.schedule not in SCHEDULES:
            raise OptionError(f"schedule must be one of {', '.join(SCHEDULES)}; got {self.schedule!r}.")
        if not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise OptionError(f"seed must be a whole number, 0 or more; got {self.seed!r}.")

    @property
    def fixed_step(self) -> float | None:
        return TEXTBOOK_STEP if self.step is None and self.schedule == "textbook" else self.step

    def describe(self, epochs: int) -> str:
        return f"stochastic gradient descent ({self.schedule} schedule, {self._settings(epochs)})"
