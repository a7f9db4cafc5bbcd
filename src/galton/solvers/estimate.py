"""What every solver returns."""

from dataclasses import dataclass, field

import numpy as np

from galton.linalg.gram import Cholesky
from galton.objectives.likelihood import Likelihood

Trace = list[tuple[float, np.ndarray]]  # the loss and working coefficients, at the start and after each step or epoch
MAX_TRACED_WIDTH = 2_000


def traced(loss: float, coef: np.ndarray) -> tuple[float, np.ndarray]:
    return loss, coef if len(coef) <= MAX_TRACED_WIDTH else np.empty(0)


@dataclass(eq=False)
class Estimate:
    likelihood: Likelihood  # with the basis, rows and theta that the solver settled on
    working: np.ndarray
    loss: float  # half the deviance, without any penalty
    information: Cholesky | None = None  # expected; None where Wald errors weren't asked for, or don't hold
    trace: Trace = field(default_factory=list)
    converged: bool = True
    remarks: tuple[str, ...] = ()
    null_deviance: float | None = None  # if the solver came by it
    refined: np.ndarray | None = None  # the design's own coefficients, to more digits than `working` can give

    @property
    def coef(self) -> np.ndarray:
        return self.likelihood.basis.to_original(self.working) if self.refined is None else self.refined
