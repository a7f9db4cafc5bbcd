"""What every solver returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from galton import plan
from galton.linalg.covariance import Covariance
from galton.linalg.curvature import Factorisation
from galton.linalg.restricted import Restricted
from galton.objectives.joint import Joint
from galton.objectives.likelihood import Likelihood

Trace = list[tuple[float, np.ndarray]]  # the loss and parameters, at the start and after each step or epoch


def traced(loss: float, coef: np.ndarray) -> tuple[float, np.ndarray]:
    return loss, coef if plan.traces_coefficients(len(coef)) else np.empty(0)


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
    binding: tuple[str, ...] = ()  # the constraints that do, in words
    prior: np.ndarray | None = None  # the variance of smooths' penalties' pull on each of `parameters`

    @property
    def n_binding(self) -> int:
        """The degrees of freedom that they give back."""
        return self.information.n_held if isinstance(self.information, Restricted) else 0

    @property
    def unrestricted(self) -> Estimate:
        """With the information of every direction."""
        return replace(self, information=self.information.whole) if isinstance(self.information, Restricted) else self

    @property
    def coef(self) -> np.ndarray:
        return self.likelihood.basis.to_original(self.working) if self.refined is None else self.refined

    @property
    def fits_exactly(self) -> bool:
        return not self.loss > 1e-24 * self.likelihood.typical.information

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

    def reported(self, parameters: np.ndarray) -> np.ndarray:
        """The model's coefficients, or the rows of a matrix."""
        coef, values = np.split(parameters, [len(self.working)])
        return self.likelihood.family.reported(self.likelihood.basis.to_original(coef), values)

    def pulled_back(self, combinations: np.ndarray) -> np.ndarray:
        """Rows of combinations of the model's coefficients, as combinations of `parameters`."""
        own, values = self.likelihood.family.unreported(combinations)
        pulled = np.hstack([self.likelihood.basis.pull_back(own.T).T, values])
        return np.pad(pulled, ((0, 0), (0, len(self.parameters) - pulled.shape[1])))

    def covariance(self, working: Covariance) -> Covariance:
        """Of the model's coefficients, from that of `parameters`."""
        if not self.is_joint:
            return self.likelihood.basis.covariance(working)
        own = self.likelihood.basis.covariance(working.leading(len(self.working)))
        return replace(own, root=self.reported(working.root))
