"""The bootstrap: refit on resamples, and take any figure's spread and percentiles over them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral

import numpy as np

from galton import plan
from galton.data.training import checked
from galton.errors import ConvergenceError, DataError, GaltonError, OptionError, SeparationError, note
from galton.fitting.dispatch import estimated
from galton.fitting.trained import Trained, require_optimum
from galton.inference.multiplicity import holm
from galton.inference.resampling import Resampler, reweighted
from galton.inference.tails import require_level
from galton.linalg.basis import Basis
from galton.linalg.blas import single_threaded_blas
from galton.linalg.block import Block
from galton.linalg.threads import reduce_on_threads
from galton.model.model import Model
from galton.results.figures import Columns, Figures
from galton.solvers.exact import maximise
from galton.solvers.replicates import Replicator
from galton.sources.source import Source

MOST_REPLICATES = 1_000_000
MOST_LOST = 0.1  # the replicates that fail are the extreme ones, so the rest would give too narrow an interval
FEW_CLUSTERS = 30
REASONS = {
    SeparationError: "some outcomes were predicted perfectly (see firth and separation)",
    ConvergenceError: "the fit did not converge",
    GaltonError: "the resample lacked a class of the response, or its zeros",
}


@dataclass(frozen=True, eq=False)
class Replicates:
    trained: Trained
    resampler: Resampler
    unit: str  # what was drawn
    fits: list[Model | np.ndarray | str]  # coefficients alone where nothing else differs; or why there is no fit

    @staticmethod
    def of(trained: Trained, count: int, seed: int) -> Replicates:
        model, training = trained.model, trained.training
        for name, value, least in (("replicates", count, 2), ("seed", seed, 0)):
            if not isinstance(value, Integral) or isinstance(value, bool) or value < least:
                raise OptionError(f"{name} must be a whole number, {least} or more; got {value!r}.")
        if count > MOST_REPLICATES:
            raise OptionError(f"replicates can be at most {MOST_REPLICATES:,}; got {count:,}.")
        require_optimum(model, "The bootstrap")
        if model.groups:
            raise DataError("The bootstrap doesn't refit absorbed or random effects. Use the fit's own intervals.")
        ways = int(training.survey.clustered) if training.survey else len(training.cluster_names)
        if ways > 1:
            raise DataError("The bootstrap draws one kind of cluster, and this fit has two. Fit with the coarser one.")
        with trained.unchanged() as estimate:
            resampler = Resampler.of(estimate, bool(ways), training.survey, int(seed))
            fits = _Refits(trained, resampler).all(int(count))
        unit = (
            f"clusters of {training.cluster_names[0]}" if ways else "rows" if model.family.has_mean else "matched sets"
        )
        replicates = Replicates(trained, resampler, unit + " within strata" * (len(resampler.strata) > 1), fits)
        for remark in replicates.remarks:
            note(remark)
        return replicates

    @cached_property
    def failures(self) -> dict[str, int]:
        return dict(Counter(fit for fit in self.fits if isinstance(fit, str)))

    @property
    def remarks(self) -> list[str]:
        remarks = [f"{count:,} of {len(self.fits):,} replicates failed: {why}." for why, count in self.failures.items()]
        if self.unit.startswith("clusters") and not self.trained.training.survey:
            few = f'With {self.resampler.n_units} clusters, bootstrap intervals are too narrow. Prefer cov="CR2".'
            remarks += [few] * (self.resampler.n_units < FEW_CLUSTERS)
        return remarks

    def _models(self) -> Iterator[tuple[int, Model]]:
        for at, fit in enumerate(self.fits):
            if not isinstance(fit, str):
                yield at, fit if isinstance(fit, Model) else replace(self.trained.model, coef=fit)

    @cached_property
    def coef(self) -> np.ndarray:
        """Replicates x coefficients."""
        values = np.full((len(self.fits), len(self.trained.model.coef)), np.nan)
        own = self.trained.model.aliased
        for at, model in self._models():
            values[at] = np.where(own, np.nan, model.coef)
            if len(model.aliases) > len(self.trained.model.aliases):
                values[at, _moved(model, self.trained.model)] = np.nan
        return values

    def _values(self, figures: Figures) -> np.ndarray:
        resampler, values = self.resampler, np.full((len(self.fits), figures.count), np.nan)
        pairs = self.trained.training.pairs
        located = pairs.map(lambda pair: (*pair, resampler.units_of(pair[1])))
        redrawn = figures.reads_rows and not self.trained.training.matching  # whose rows are no population's
        located = located.cache() if redrawn else located
        for at, model in self._models():
            if redrawn:
                pairs = located.map(partial(_drawn_pair, resampler.multipliers(at)))
            found = figures.compute(model.mean_function, pairs)
            values[at] = np.where(np.isfinite(found[:, 0]) & model.determined(found[:, 1:]), found[:, 0], np.nan)
        return values

    def table(self, plan: Callable[[Trained], Figures], level: float) -> Columns:
        require_level(level)
        with self.trained.unchanged():
            figures = plan(self.trained)
        with self.trained.unchanged(columns=figures.reads_rows):
            estimates = figures.at_fit(self.trained)[0]
            if figures.adjust == "tukey":
                raise OptionError('Tukey\'s method rests on normal errors. With the bootstrap, use adjust="holm".')
            pinned = figures.pinned(self.trained, estimates)
            if self.trained.model.testing.pinned:  # a bound of zero, or levels that were pooled
                pinned |= np.abs(estimates) <= 1e-12 * np.abs(self.trained.model.coef).max()
            return percentiles(figures, estimates, self._values(figures), level, pinned)


def _moved(replicate: Model, model: Model) -> np.ndarray:
    """The coefficients that a resample's own aliases leave undetermined."""
    known, marks = {alias.column for alias in model.aliases}, np.zeros(replicate.mean_function.width, bool)
    for alias in replicate.aliases:
        marks[alias.columns] |= alias.column not in known
    moved = replicate.mean_function.in_each_run(marks[None] * 1.0).any(axis=0)
    return np.append(np.flatnonzero(moved), np.arange(model.family.n_thresholds * marks[0]))


def _drawn_pair(multipliers: np.ndarray, located: tuple) -> tuple:
    chunk, block, units = located
    return chunk, reweighted(block, multipliers[units])


def _drawn(multipliers: np.ndarray, located: tuple[Block, np.ndarray]) -> Block:
    own = multipliers[located[1]]
    return reweighted(located[0], own).keep(own > 0)


def percentiles(
    figures: Figures, estimates: np.ndarray, values: np.ndarray, level: float, pinned: np.ndarray
) -> Columns:
    """A p-value is the least level at which the interval leaves out zero. What a constraint has `pinned` gets none."""
    counts = np.where(np.isnan(estimates), 0, np.count_nonzero(~np.isnan(values), axis=0))
    sound = counts >= max((1 - MOST_LOST) * len(values), 2)
    if (lost := ~sound & ~np.isnan(estimates)).any():
        note(f"No interval for {figures.named(lost)}: over {MOST_LOST:.0%} of the replicates have no estimate of it.")
    se, tails, limits = *np.full((2, len(estimates)), np.nan), np.full((2, len(estimates)), np.nan)
    for run in np.arange(len(estimates)).reshape(-1, len(figures.pairs) or max(len(estimates), 1)):
        if not len(run := run[sound[run]]):
            continue
        own, together = values[:, run], figures.adjust == "holm"
        beyond = np.minimum((own <= 0).sum(axis=0), (own >= 0).sum(axis=0))
        single, alpha = np.minimum(2 * (beyond + 1) / (counts[run] + 1), 1), (1 - level) / (len(run) if together else 1)
        tails[run], se[run] = holm(single) if together else single, np.nanstd(own, axis=0, ddof=1)
        limits[:, run] = np.nanquantile(own, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
        if (counts[run].min() + 1) * alpha / 2 < 1 - 1e-9:
            raise OptionError(
                f"These intervals need at least {math.ceil(2 / alpha - 1 - 1e-9):,} replicates that can be fitted."
            )
    tails[pinned] = np.nan
    table = figures.table(estimates, se * np.abs(figures.slope(estimates)), {"p_value": tails}, limits)
    table["replicates"] = counts
    return table


@dataclass(frozen=True, eq=False)
class _Refits:
    trained: Trained
    resampler: Resampler

    def all(self, count: int) -> list[Model | np.ndarray | str]:
        """In batches where that is possible. Whichever replicates a batch leaves unsettled get the full solver."""
        estimate, draw = self.trained.estimate, self.resampler.multipliers
        likelihood = estimate.likelihood
        about = self.trained.model.provenance
        if about.firth or about.constraints or not (replicator := Replicator.of(estimate)):
            return list(map(self._alone, range(count)))
        units, size = (
            np.concatenate(likelihood.source.gather(self.resampler.units_of)),
            plan.batch_of(len(replicator.eta)),
        )

        @np.errstate(all="ignore")
        def batch(first: int) -> list[np.ndarray]:
            drawn = np.array([draw(at).take(units) for at in range(first, min(first + size, count))])
            return list(replicator.solve(drawn))

        with single_threaded_blas():
            solved = reduce_on_threads(batch, list.__iadd__, range(0, count, size), likelihood.source.threads)
        coefs = likelihood.basis.to_original(np.array(solved).T).T
        return [self._alone(at) if np.isnan(coef).any() else coef for at, coef in enumerate(coefs)]

    @cached_property
    def _located(self) -> Source[tuple[Block, np.ndarray]]:
        units_of = self.resampler.units_of
        return self.trained.estimate.likelihood.source.map(lambda block: (block, units_of(block))).cache()

    def _alone(self, replicate: int) -> Model | str:
        model, training, whole = self.trained.model, self.trained.training, self.trained.estimate.likelihood
        source = self._located.map(partial(_drawn, self.resampler.multipliers(replicate)))
        unfitted = replace(whole, family=training.likelihood.family, basis=Basis.plain(whole.basis.layout))
        family, options = whole.family, self.trained.options
        warm = family.convex and not (
            family.ancillary or family.n_submodels or options.firth or model.provenance.constraints
        )
        warm = warm and options.separation == "error"
        try:
            likelihood = checked(unfitted.over(source.cache() if source.in_memory else source), model.response)
            if warm:
                estimate = maximise(likelihood, False, self.trained.estimate.coef)
            else:
                estimate = estimated(replace(training, likelihood=likelihood), options)[1]
            found = estimate.likelihood
            coef = found.family.reported(estimate.coef)
            return replace(model, coef=coef, family=found.family.holding(coef), aliases=found.basis.aliases)
        except GaltonError as error:
            return next(why for kind, why in REASONS.items() if isinstance(error, kind))
