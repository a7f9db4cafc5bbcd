"""Newton in the coefficients and the ancillary values at once, for a family in which they are not orthogonal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError, GaltonError
from galton.families.family import Ancillary, Family
from galton.objectives.joint import Joint
from galton.objectives.likelihood import Likelihood
from galton.solvers.conditioning import conditioned, require_room
from galton.solvers.estimate import Estimate
from galton.solvers.exact import FIRST_STEPS, expected_information, maximise, proves_maximum
from galton.solvers.far_rows import without_far_rows
from galton.solvers.newton import Result, newton
from galton.solvers.separation import Separated, find_separation
from galton.solvers.start import SAMPLE_TOLERANCE, valid_start

STRETCHES = (1.0, 3.0, 10.0)  # of the pilot's fit. Heavy tails give a higher peak where a few rows are given up


@dataclass(frozen=True, eq=False)
class _Peak:
    joint: Joint
    result: Result


def maximise_jointly(likelihood: Likelihood, family: Ancillary, information: bool) -> Estimate:
    require_room(likelihood)
    peak = _peak(likelihood, family, None)
    for near in without_far_rows(likelihood):
        with suppress(GaltonError):
            peak = _higher_from(_peak(near, family, None), peak)
    joint, result = peak.joint, peak.result
    coef, values = np.split(result.coef, [joint.likelihood.width])
    likelihood = joint.likelihood.with_family(family := family.with_values(values))
    excess = likelihood.totals.saturated - likelihood.source.reduce(family.likelihood_constant)
    trace = [(loss - excess, point) for loss, point in result.trace]
    estimate = Estimate(likelihood, coef, max(result.loss - excess, 0.0), None, trace)
    if information:
        factor = result.point.factorised() if family.observed_errors or joint.scoring else None
        estimate.information = factor or expected_information(estimate.objective, estimate.parameters, family)
    return estimate


def _peak(likelihood: Likelihood, family: Ancillary, tolerance: float | None) -> _Peak:
    if family.convex and (peak := _steered(likelihood, family, tolerance)):
        return peak
    peaks = [_climb(joint, start, tolerance) for joint, start in _starts(likelihood, family)]
    if not (peaks := [peak for peak in peaks if peak.result.converged]):
        raise unsettled(family)
    best = min(peaks, key=lambda peak: peak.result.loss)
    return best if family.convex else min([best, *_neighbours(best)], key=lambda peak: peak.result.loss)


def _higher_from(other: _Peak, peak: _Peak) -> _Peak:
    """`other` is of other rows, and may be in another basis."""
    coef, values = np.split(other.result.coef, [other.joint.likelihood.width])
    coef = peak.joint.likelihood.basis.to_working(other.joint.likelihood.basis.to_original(coef))
    result = newton(peak.joint, np.append(coef, values), peak.joint.units)
    return _Peak(peak.joint, result) if result.converged and result.loss < peak.result.loss - 1e-8 else peak


def _neighbours(peak: _Peak) -> Iterator[_Peak]:
    """Climb again from a few standard errors to each side, along each coefficient's ridge."""
    joint, result, width = peak.joint, peak.result, peak.joint.likelihood.width
    assert result.factor is not None
    for column in range(width if plan.searches_around_peak(joint.units.n_rows, width) else 0):
        ridge = result.factor.solve(np.eye(1, len(result.coef), column)[0])
        ridge[width:] = 0.0  # which keeps thresholds in order
        for distance in (-3, 3):
            start = result.coef + distance * ridge / np.sqrt(ridge[column])
            if (other := newton(joint, start, joint.units)).converged and other.loss < result.loss - 1e-8:
                yield _Peak(joint, other)


def _steered(likelihood: Likelihood, family: Ancillary, tolerance: float | None) -> _Peak | None:
    """From the fit of a sample. If that has a maximum and a sound design, so do all the rows."""
    if (sample := likelihood.sample) is None:
        return None
    try:
        rough = _peak(sample, family, SAMPLE_TOLERANCE)
    except GaltonError:
        return None
    if not (rough.joint.likelihood.basis.is_plain and rough.result.factor):
        return None
    family = rough.joint.ancillary
    joint = Joint(likelihood.with_family(family, same_totals=True), family, scoring=True)
    result = newton(joint, rough.result.coef, joint.units, tolerance, 12)
    return _Peak(joint, result) if result.converged else None


def _starts(likelihood: Likelihood, family: Ancillary) -> Iterator[tuple[Joint, np.ndarray]]:
    """The null model, and the pilot's fit. A few rows far out in the predictors can make more than one peak."""
    fit = None
    if (pilot := family.pilot) is not None:
        simpler = likelihood.with_family(pilot)
        with suppress(ConvergenceError):
            fit = maximise_jointly(simpler, pilot.ancillary, False) if pilot.ancillary else maximise(simpler, False)
    likelihood = fit.likelihood if fit else conditioned(likelihood)
    matchable = [] if fit is None or fit.is_joint else [fit.working]
    for coef in (*matchable, valid_start(likelihood)):
        family = matched(family, likelihood, coef)
        joint = Joint(likelihood.with_family(family, same_totals=True), family)
        yield joint, _widened(joint, np.append(coef, family.values))
    if fit and fit.is_joint:
        yield from ((joint, stretch * fit.parameters) for stretch in STRETCHES)


def _widened(joint: Joint, start: np.ndarray) -> np.ndarray:
    """An offset spreads the rows out, and thresholds must spread with it or leave them far out in the tails."""
    if not (joint.ancillary.n_thresholds and joint.likelihood.totals.has_offset):
        return start
    widening = np.zeros(len(start))
    widening[joint.likelihood.width :] = joint.ancillary.values
    widening[0] = 1.0 + widening[-1] * bool(joint.ancillary.lead)  # upwards, since cloglog's lower tail is its long one
    starts = start + np.outer(2.0 ** np.arange(12) - 1, widening)
    return starts[np.nan_to_num([joint.at(each).loss for each in starts], nan=np.inf).argmin()]


def _climb(joint: Joint, start: np.ndarray, tolerance: float | None) -> _Peak:
    result, units = newton(joint, start, joint.units, tolerance, FIRST_STEPS), joint.units
    in_doubt = joint.ancillary.pilot is None and not proves_maximum(result, units)
    separation = find_separation(joint.likelihood, result.step) if in_doubt else None
    if not result.converged and (separation is None or separation.doubtful):
        earlier, result = result.trace[:-1], newton(joint, result.coef, units, tolerance, 200)
        result = replace(result, trace=earlier + result.trace)
    if separation is not None and not proves_maximum(result, units):
        raise Separated(joint.likelihood, separation)
    return _Peak(joint, result)


def matched(family: Ancillary, likelihood: Likelihood, coef: np.ndarray) -> Ancillary:
    sums = likelihood.blocks.reduce(lambda block: family.moments(block, family.mean(block.predictor(coef))))
    return family.matching(*sums)


def unsettled(family: Family) -> ConvergenceError:
    return ConvergenceError(
        f"The {family.name} family's {' and '.join(family.settings) or 'thresholds'} did not settle, as when the model "
        "fits every row exactly or very nearly, or the link doesn't suit. Try fewer terms, or a quasi family."
    )
