"""The highest peak of a likelihood for counts and their zeros. There may be several, and the best may be at infinity.

Few rows are climbed from many starts. On many rows a sample is, and its best peaks are then climbed on all of them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.families.binomial import Binomial
from galton.families.family import Derivatives, Family, Information
from galton.families.links import LOG, LOGIT
from galton.families.poisson import Poisson
from galton.linalg.rank import soundly_factorised
from galton.linalg.rows import Pair
from galton.objectives.joint import Joint
from galton.objectives.kernel import Kernel
from galton.objectives.likelihood import Likelihood
from galton.objectives.objective import Point, Summed
from galton.solvers.ascent import Ascent, Reach, ascend, exact_reach, whitening
from galton.solvers.conditioning import conditioned
from galton.solvers.estimate import Estimate
from galton.solvers.newton import newton
from galton.solvers.start import null_intercepts

SAME_PEAK = 0.1  # in the predictors' own units
LIMIT = np.array([np.inf])
TIE = 1e-7  # in the log-likelihood, for rows of weight one


@dataclass(frozen=True, eq=False)
class Summit:
    """Where a climb ended."""

    ascent: Ascent
    family: Family  # with the ancillary values there
    height: float  # the log-likelihood, but for a constant

    def estimate(self, likelihood: Likelihood) -> Estimate:
        """Away from a peak it has not converged, though its loss is that of the limit."""
        ascent, width, ancillary = self.ascent, likelihood.width, self.family.ancillary
        coef, loss = ascent.point.coef[:width], ascent.point.loss
        if ancillary:
            likelihood = likelihood.with_family(ancillary)
            loss = likelihood.at(coef).loss
        factor = ascent.point.factorised() if ascent.is_peak else None
        trace = [(value - ascent.point.loss + loss, point[:width]) for value, point in ascent.trace]
        remarks = ancillary.remarks if ancillary else ()
        return Estimate(likelihood, coef, max(loss, 0.0), factor, trace, factor is not None, remarks)


def highest(likelihood: Likelihood, free: bool = True) -> tuple[Estimate, np.ndarray]:
    """With the directions, if any, along which it runs to infinity. Ancillary values are held unless `free`."""
    sample = likelihood.sample
    if sample is None or not soundly_factorised(sample.blocks.reduce(lambda block: block.design.gram(block.weights))):
        likelihood = conditioned(likelihood)
    summits, beyond = _Search(likelihood, free and likelihood.family.ancillary is not None).summits()
    if not summits or not summits[0].ascent.settled:
        raise ConvergenceError(
            f"The {likelihood.family.label} model did not converge. Rescale extreme values, or use fewer terms."
        )
    estimate = summits[0].estimate(likelihood)
    if beyond > 0.005 * likelihood.totals.weight / likelihood.totals.n_obs:
        estimate.remarks += (
            f"This is the highest peak. The log-likelihood is {beyond:.2g} higher in a degenerate limit, where "
            "infinite coefficients single out a few zeros: a sign that the rows say little about the zero part.",
        )
    return estimate, summits[0].ascent.flat


@dataclass(frozen=True, eq=False)
class _Search:
    likelihood: Likelihood
    joint: bool  # whether the ancillary value is estimated too
    sampled: bool = False  # whether these rows are a sample, which only guides

    def summits(self) -> tuple[list[Summit], float]:
        """The best first, and how much higher a degenerate limit is. Of a sample, all that chance could make the best.

        As in any mixture, a search can often find a limit that fits a few rows perfectly. One counts against the
        peaks only if the usual start leads there.
        """
        sample, totals = self.likelihood.sample, self.likelihood.totals
        guesses = [] if sample is None else replace(self, likelihood=sample, sampled=True).summits()[0]
        share, unit = sample.totals.weight / totals.weight if sample else 1.0, totals.weight / totals.n_rows
        found = [summit for guess in guesses[:3] if (summit := self._steered(guess, share))]
        margin, limits = self.sampled * unit * math.sqrt(totals.n_rows), list[Summit]()
        if not (found and guesses[0].ascent.is_peak):
            for at, start in enumerate(self._starts()):
                if summit := self._climbed(start, found, margin, self._near_limit):
                    (found if summit.ascent.is_peak or not at else limits).append(summit)
        if not (found := [summit for summit in found if summit.ascent.settled] or limits):
            return [], 0.0
        found.sort(key=lambda summit: -summit.height - TIE * unit * summit.ascent.is_peak)
        best = found[0].height
        return [each for each in found if each.height >= best - margin], max([0, *(s.height - best for s in limits)])

    def _objective(self, start: np.ndarray) -> Likelihood | Joint:
        """Without a value of its own, a start of a joint search is at the family's limit."""
        likelihood, ancillary = self.likelihood, self.likelihood.family.ancillary
        if not self.joint or ancillary is None:
            return likelihood
        values = start[likelihood.width :]
        return Joint(likelihood, ancillary.with_values(values)) if len(values) else self._at_limit

    @cached_property
    def _at_limit(self) -> Likelihood:
        ancillary = self.likelihood.family.ancillary
        assert ancillary is not None
        return self.likelihood if ancillary.at_limit else self.likelihood.with_family(ancillary.with_values(LIMIT))

    def _summit(self, objective: Likelihood | Joint, ascent: Ascent) -> Summit:
        point = ascent.point
        if isinstance(objective, Joint):
            return Summit(ascent, objective.ancillary.with_values(point.coef[-1:]), -point.loss)
        return Summit(ascent, objective.family, objective.loglik(point.loss) if self.joint else -point.loss)

    def _steered(self, guess: Summit, share: float) -> Summit | None:
        """From a sample's peak, by its curvature."""
        point = guess.ascent.point
        if not (guess.ascent.is_peak and (factor := point.factorised())):
            return None
        objective, start, likelihood = self._objective(point.coef), point.coef, self.likelihood
        first = likelihood.first_point(start) if objective is likelihood else start
        result = newton(objective, first, objective.units, None, 30, lambda gradient: factor.solve(gradient) * share)
        if not (result.converged and result.factor):
            return None
        point = replace(result.point, coef=result.coef, loss=result.loss)
        summit = self._summit(objective, Ascent(point, np.empty((len(start), 0)), True, result.trace))
        return self._off_limit(summit) if self.joint and len(start) == likelihood.width else summit

    def _climbed(self, start: np.ndarray, known: list[Summit], margin: float, most: float) -> Summit | None:
        """None if it leads to a peak that is known, or can't come within `margin` of the best.

        An ancillary value that passes `most` is taken to its limit.
        """
        objective, width, given_up = self._objective(start), self.likelihood.width, False
        peaks = [summit.ascent.point.coef for summit in known if summit.ascent.is_peak]
        units, best = objective.units, max((summit.height for summit in known), default=-np.inf)
        constant = objective.loglik(0.0) if self.joint and not isinstance(objective, Joint) else 0.0

        def enough(point: Point, gain: float) -> bool:
            nonlocal given_up
            near = any(len(peak) == len(start) and units.size(point.coef - peak) < SAME_PEAK for peak in peaks)
            given_up = near or constant - point.loss + 100 * gain < best - margin
            return given_up or bool((point.coef[width:] > most).any())

        if self._root is None:
            return None
        ascent = ascend(objective, start, units, self._root[: len(start), : len(start)], enough, self._reach)
        if given_up or not ascent.point.is_valid:
            return None
        if (ascent.point.coef[width:] > most).any():
            summit = self._climbed(ascent.point.coef[:width], known, margin, most)
            return summit and self._off_limit(summit)
        return self._summit(objective, ascent)

    @cached_property
    def _near_limit(self) -> float:
        """A log(theta) that adds under a thousandth to the variance."""
        return min(7 + math.log1p(self.likelihood.typical.mean), 19.0)

    def _off_limit(self, summit: Summit) -> Summit:
        """A peak at the limit stays, unless the likelihood rises away from there."""
        coef = summit.ascent.point.coef
        probe = np.append(coef, self._near_limit + 3)
        if not (summit.ascent.is_peak and self._objective(probe).at(probe).gradient[-1] > 0):
            return summit
        other = self._climbed(np.append(coef, self._near_limit - 2), [], 0.0, np.inf)
        return other if other and other.ascent.is_peak and other.height > summit.height else summit

    @property
    def _reach(self) -> Reach | None:
        return None if self.sampled else partial(exact_reach, self.likelihood)

    @cached_property
    def _root(self) -> np.ndarray | None:
        return whitening(self.likelihood)

    def _starts(self) -> Iterator[np.ndarray]:
        n_starts = 0 if self._root is None else plan.n_starts(self.likelihood.totals.n_rows, self.likelihood.width)
        for at, start in enumerate(islice(self._coefficients(), n_starts)):
            for value in ([0.0], [3.0])[: 1 if at else 2] if self.joint else ([],):
                yield np.append(start, value)

    def _coefficients(self) -> Iterator[np.ndarray]:
        """First pscl's, where each part is fitted alone. Then few excess zeros; many; some at each end of a column."""
        likelihood, width, weight = self.likelihood, self.likelihood.width, self.likelihood.totals.weight
        feeds = likelihood.basis.working_layout.feeds
        assert self._root is not None and feeds is not None
        root, zero = self._root[:width, :width], feeds[:, 1]
        sums = likelihood.blocks.reduce(lambda block: block.design.transposed_times(block.weighted(block.y * 0 + 1)))
        level = root @ (sums @ root)  # raises both predictors by 1, as nearly as the columns can

        def apart(start: np.ndarray, with_zeros: bool) -> np.ndarray:
            objective, units = Summed(likelihood.blocks, Kernel(_Apart(with_zeros))), likelihood.units
            # Where the usual start decides anything it is climbed to its top, since the way depends on rounding.
            enough = 0.0 if with_zeros and not (self.sampled or likelihood.family.convex) else 1e-3 * weight
            return ascend(objective, start, units, root, lambda _, gain: gain < enough).point.coef

        yield (first := apart(level * ~zero * null_intercepts(likelihood), with_zeros=True))
        if likelihood.family.convex:  # but for theta
            return
        counts = first * ~zero
        yield counts - 2 * level * zero
        yield apart(first, with_zeros=False)
        slopes = (root * math.sqrt(weight))[:, zero & (np.abs(sums @ root) < 0.99 * math.sqrt(weight))].T
        ends = [counts - 5 * level * zero + 3 * sign * slope for slope in slopes[:20] for sign in (1, -1)]
        yield from sorted(ends, key=lambda coef: likelihood.at(coef).loss)


@dataclass(frozen=True)
class _Apart:
    """A Poisson regression, beside a logistic one of being zero."""

    with_zeros: bool  # else they all but count for nothing in the first

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        share = 1.0 if self.with_zeros else (y > 0) + 1e-3
        counts = [share * part for part in Poisson("poisson", LOG).derivatives(y, eta[:, 0], "observed")]
        zeros = Binomial("binomial", LOGIT).derivatives((y == 0) * 1.0, eta[:, 1], information)
        return counts[0] + zeros[0], np.array([counts[1], zeros[1]]).T, Pair(counts[2], None, zeros[2])
