"""What every solver returns."""

from dataclasses import dataclass, field

import numpy as np

from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Factorisation
from galton.objectives.joint import Joint
from galton.objectives.likelihood import Likelihood

Trace = list[tuple[float, np.ndarray]]  # the loss and working coefficients, at the start and after each step or epoch
MAX_TRACED_WIDTH = 2_000


def traced(loss: float, coef: np.ndarray) -> tuple[float, np.ndarray]:
    return loss, coef if len(coef) <= MAX_TRACED_WIDTH else np.empty(0)


@dataclass(eq=False)
class Estimate:
    likelihood: Likelihood  # with the basis, rows and ancillary values that the solver settled on
    working: np.ndarray
    loss: float  # half the deviance, without any penalty
    information: Factorisation | None = None  # expected, of `parameters`; None where not asked for, or not valid
    trace: Trace = field(default_factory=list)
    converged: bool = True
    remarks: tuple[str, ...] = ()
    null_deviance: float | None = None  # if the solver came by it
    refined: np.ndarray | None = None  # the design's own coefficients, to more digits than `working` can give

    @property
    def coef(self) -> np.ndarray:
        return self.likelihood.basis.to_original(self.working) if self.refined is None else self.refined

    @property
    def is_joint(self) -> bool:
        return isinstance(self.objective, Joint)

    @property
    def objective(self) -> Likelihood | Joint:
        """What inference varies: the coefficients, and any ancillary values that their errors must allow for."""
        ancillary = self.likelihood.family.ancillary
        if ancillary is None or ancillary.at_limit or (ancillary.orthogonal and len(self.working)):
            return self.likelihood
        return Joint(self.likelihood, ancillary)

    @property
    def parameters(self) -> np.ndarray:
        objective = self.objective
        return np.append(self.working, objective.ancillary.values) if isinstance(objective, Joint) else self.working

    def pulled_back(self, combinations: np.ndarray) -> np.ndarray:
        """Rows of combinations of the design's coefficients, as combinations of `parameters`."""
        working = self.likelihood.basis.pull_back(combinations.T).T
        return np.pad(working, ((0, 0), (0, len(self.parameters) - len(self.working))))

    def covariance(self, working: Covariance) -> Covariance:
        """Of the design's coefficients, from that of `parameters`."""
        return self.likelihood.basis.covariance(working.leading(len(self.working)) if self.is_joint else working)
