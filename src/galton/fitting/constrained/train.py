"""A fit under `monotone` or `bounds`, and what the constraints that bind do to its errors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from galton.data.training import Training
from galton.errors import ConvergenceError, DataError, SeparationError
from galton.fitting.assembly import assemble
from galton.fitting.constrained.regions import described, region_of
from galton.fitting.separation import explain
from galton.fitting.trained import Trained
from galton.inference.blind_spots import BlindSpots
from galton.inference.sandwich import bread
from galton.linalg.basis import Basis
from galton.linalg.covariance import Covariance
from galton.mixed.constrained import ConstrainedProblem
from galton.mixed.problem import Problem
from galton.model.model import Model
from galton.model.smooths import Curve
from galton.objectives.region import Region
from galton.options import Options
from galton.present.text import listed
from galton.solvers.ancillary import maximise_fully
from galton.solvers.constrained.newton import (
    Unsettled,
    from_sample,
    maximise_within,
    restricted,
    scales_of,
    viewed,
    without_terms,
)
from galton.solvers.constrained.programme import Programme
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Separated

if TYPE_CHECKING:
    from galton.mixed.smooth.smoothness import Smoothness

GIVEN = (
    "The fit's standard errors and degrees of freedom take these as given, and leave out the doubt over which would "
    "bind in another sample. A pinned coefficient has no test."
)


@dataclass(frozen=True, eq=False)
class Unconstrained:
    """The steps at which a fit gives way to its constraints."""

    training: Training

    def estimate(self) -> Estimate:
        try:
            return maximise_fully(self.training.likelihood)
        except Separated as separated:
            raise explain(self.training, separated) from None

    def imposed(self, problem: Problem, pilot: Estimate) -> Problem:
        return problem

    def smoothed(self, solution: Smoothness, pilot: Estimate) -> Smoothness:
        return solution

    def restricted(self, estimate: Estimate) -> Estimate:
        return estimate

    def noted(self, model: Model, estimate: Estimate) -> Model:
        return model


@dataclass(frozen=True, eq=False)
class Constraints(Unconstrained):
    region: Region

    def scales(self, loss: float) -> np.ndarray:
        likelihood = self.training.likelihood
        return scales_of(likelihood, loss, likelihood.magnitudes[self.region.columns])

    def estimate(self) -> Estimate:
        """On few rows, from the fit without constraints, which is the answer if it meets them."""
        if rough := from_sample(self.training.likelihood, self.region):
            with suppress(Unsettled):
                return self._from(rough)
        try:
            free = maximise_fully(self.training.likelihood)
        except Separated as separated:
            return self._despite(separated)
        except ConvergenceError:
            return self._from(without_terms(self.training.likelihood))
        if self.region.holds(free.coef[self.region.columns]):
            self.require_identified(free.likelihood.basis)
            return self.restricted(free) if free.information else free
        try:
            return self._from(free)
        except Unsettled:  # the way into the region may leave the link's domain
            return self._from(without_terms(free.likelihood))

    def _from(self, start: Estimate) -> Estimate:
        self.require_identified(start.likelihood.basis)
        likelihood = self.training.likelihood
        rough = scales_of(likelihood, start.loss, likelihood.rough_magnitudes[self.region.columns])
        return self.restricted(maximise_within(start, self.region, rough))

    def _despite(self, separated: Separated) -> Estimate:
        """Where separation goes on, steps end only when the rows' pull is lost in rounding."""
        with suppress(Unsettled):
            estimate = self._from(without_terms(self.training.likelihood))
            units = estimate.objective.units
            if (bread(estimate).variances() * units.reach**2).max() * units.information < 1e11 * units.n_rows:
                return estimate
        raise SeparationError(
            explain(self.training, separated).cause,
            "The constraints don't stop all of that. Bound those coefficients too, merge levels, or add a penalty.",
        ) from None

    def require_identified(self, basis: Basis) -> None:
        for alias in basis.aliases:
            if len(tangled := np.intersect1d(alias.columns[np.abs(alias.weights) > 1e-12], self.region.columns)):
                names = self.training.predictors.names
                others = listed([names[at] for at in alias.columns if at != tangled[-1]])
                why = f"a combination of {others}" if others else "zero in every row that counts"
                raise DataError(f"{names[tangled[-1]]} is {why}, so no constraint on it has a meaning. Leave one out.")

    def imposed(self, problem: Problem, pilot: Estimate) -> ConstrainedProblem:
        self.require_identified(problem.likelihood.basis)
        own, view = (getattr(problem, field.name) for field in fields(problem)), viewed(problem.likelihood, self.region)
        return ConstrainedProblem(*own, programme=Programme(self.region, self.scales(pilot.loss)), view=view)

    def smoothed(self, solution: Smoothness, pilot: Estimate) -> Smoothness:
        from galton.mixed.smooth.constrained import ConstrainedSmoothness

        smoothing = solution.marginal.smoothing
        problem = self.imposed(replace(smoothing.problem, likelihood=smoothing.passes.likelihood), pilot)
        return ConstrainedSmoothness.of(solution, problem)

    def restricted(self, estimate: Estimate) -> Estimate:
        return restricted(estimate, self.region, self.scales(estimate.loss))

    def noted(self, model: Model, estimate: Estimate) -> Model:
        binding = f"Binding: {listed(estimate.binding, 20)}." if estimate.binding else "No constraint binds."
        if estimate.n_binding:
            held, whole = pinned(estimate), _unrestricted(estimate)
            untestable = tuple(sorted({*held, *model.testing.untestable}))
            testing = replace(model.testing, pinned=tuple(held), untestable=untestable)
            model = replace(model, testing=testing, curves=tuple(self._curves(model, estimate)))
            if model.covariance is not None:
                blind = model.blind_spots or BlindSpots(
                    whole, None, 1e-16 * (1 if model.is_mixed else model.statistics.dispersion)
                )
                model, binding = replace(model, blind_spots=replace(blind, classical=whole)), f"{binding} {GIVEN}"
        return replace(model, provenance=replace(model.provenance, constraints=described(self.region), binding=binding))

    def _curves(self, model: Model, estimate: Estimate) -> Iterator[Curve]:
        """A smooth's test takes it to be free."""
        if model.curves:
            from galton.mixed.smooth.parts import parts_of

            rows = self.region.binding(estimate.coef[self.region.columns], self.scales(estimate.loss))[0]
            for curve, part in zip(model.curves, parts_of(model.predictors.encoding), strict=True):
                bound = rows[:, np.isin(self.region.columns, part.columns)].any()
                untested = replace(curve, test_df=np.nan, statistic=np.nan, p_value=np.nan)
                yield replace(untested, edf=max(round(curve.edf, 12), 0.0) + 0.0) if bound else curve


def constraints_of(training: Training, options: Options) -> Unconstrained:
    return Constraints(training, region_of(training, options)) if options.constrained else Unconstrained(training)


def train_constrained(training: Training, options: Options) -> Trained:
    estimate = (constraints := constraints_of(training, options)).estimate()
    method = "least squares" if estimate.likelihood.family.least_squares else "maximum likelihood"
    model = assemble(training, estimate, options, method, rank=estimate.likelihood.width - estimate.n_binding)
    return Trained(constraints.noted(model, estimate), training, estimate, options=options)


def _unrestricted(estimate: Estimate) -> Covariance:
    return estimate.covariance(bread(estimate.unrestricted))


def pinned(estimate: Estimate) -> list[int]:
    """The coefficients that the binding constraints leave no freedom."""
    if not estimate.n_binding:
        return []
    own = estimate.covariance(bread(estimate)).variances()
    return np.flatnonzero(own < 1e-16 * _unrestricted(estimate).variances()).tolist()
