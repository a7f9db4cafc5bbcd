"""A fit under `monotone` or `bounds`, and what the constraints that bind do to its errors."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from galton.data.training import Training
from galton.errors import ConvergenceError, DataError, SeparationError
from galton.fitting.assembly import assemble
from galton.fitting.constraints import described, region_of
from galton.fitting.separation import explain
from galton.fitting.trained import Trained
from galton.inference.blind_spots import BlindSpots
from galton.inference.sandwich import bread, negligible
from galton.linalg.covariance import Covariance
from galton.linalg.restricted import Restricted
from galton.model.model import Model
from galton.objectives.region import Region
from galton.options import Options
from galton.present.text import listed
from galton.solvers.ancillary import maximise_fully
from galton.solvers.constrained import Unsettled, maximise_within, restricted, scales_of, without_terms
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Separated

GIVEN = (
    "The fit's standard errors and degrees of freedom take these as given, and leave out the doubt over which would "
    "bind in another sample. A pinned coefficient has no test."
)


@dataclass(frozen=True, eq=False)
class Constrained(Trained):
    def classical_covariance(self, purpose: str) -> Covariance:
        """Of the design, whatever binds."""
        return unrestricted(self.estimate)


def unrestricted(estimate: Estimate) -> Covariance:
    factor = estimate.information
    return estimate.covariance(bread(replace(estimate, information=getattr(factor, "whole", factor))))


def train_constrained(training: Training, options: Options) -> Constrained:
    estimate = estimate_within(training, region := region_of(training, options))
    likelihood = estimate.likelihood
    method = "least squares" if likelihood.family.least_squares else "maximum likelihood"
    model = assemble(training, estimate, options, method, rank=likelihood.width - estimate.n_binding)
    return Constrained(with_constraints(model, estimate, region), training, estimate, options=options)


def estimate_within(training: Training, region: Region) -> Estimate:
    """From the fit without constraints, which is the answer if it meets them."""
    likelihood, separated = training.likelihood, None
    try:
        free = maximise_fully(likelihood)
    except (Separated, ConvergenceError) as error:
        free, separated = None, error if isinstance(error, Separated) else None
    start = free or without_terms(likelihood)
    require_identified(start, region, training)
    scales = scales_of(likelihood, start.loss, likelihood.magnitudes[region.columns])
    if free and region.holds(free.coef[region.columns]):
        return restricted(free, region, scales) if free.information else free
    try:
        try:
            estimate = maximise_within(start, region, scales)
        except Unsettled:  # the nearest point of the region may lie outside the link's domain
            if free is None:
                raise
            estimate = maximise_within(without_terms(free.likelihood), region, scales)
        estimate = restricted(estimate, region, scales)
        if separated is None or _is_determined(estimate):
            return estimate
    except Unsettled:
        if separated is None:
            raise
    raise SeparationError(
        explain(training, separated).cause,
        "The constraints don't stop all of that. Bound those coefficients too, merge levels, or add a penalty (alpha).",
    ) from None


def _is_determined(estimate: Estimate) -> bool:
    """Where separation goes on, steps end only when the rows' pull is lost in rounding."""
    units = estimate.objective.units
    return bool((bread(estimate).variances() * units.reach**2).max() * units.information < 1e11 * units.n_rows)


def require_identified(estimate: Estimate, region: Region, training: Training) -> None:
    for alias in estimate.likelihood.basis.aliases:
        if len(tangled := np.intersect1d(alias.columns[np.abs(alias.weights) > 1e-12], region.columns)):
            names = training.predictors.names
            others = listed([names[at] for at in alias.columns if at != tangled[-1]])
            why = f"a combination of {others}" if others else "zero in every row that counts"
            raise DataError(f"{names[tangled[-1]]} is {why}, so no constraint on it has a meaning. Leave one out.")


def with_constraints(model: Model, estimate: Estimate, region: Region) -> Model:
    binding = f"Binding: {listed(estimate.binding, 20)}." if estimate.binding else "No constraint binds."
    if isinstance(estimate.information, Restricted):
        whole = unrestricted(estimate)
        own = estimate.covariance(bread(estimate)).variances()
        pinned = tuple(np.flatnonzero((own <= 1e-16 * whole.variances()) & ~model.aliased).tolist())
        testing = replace(model.testing, pinned=pinned, untestable=tuple(sorted({*pinned, *model.testing.untestable})))
        model = replace(model, testing=testing)
        if model.covariance is not None:
            blind = model.blind_spots or BlindSpots(whole, None, 1e-5 * negligible(estimate))
            model, binding = replace(model, blind_spots=replace(blind, classical=whole)), f"{binding} {GIVEN}"
    return replace(model, provenance=replace(model.provenance, constraints=described(region), binding=binding))
