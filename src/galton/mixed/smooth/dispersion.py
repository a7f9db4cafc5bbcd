"""The dispersion that REML gives for a penalised deviance, so that the search needn't vary it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.polynomial import Chebyshev

from galton.errors import DataError
from galton.families.family import Family
from galton.mixed.response import Conditional
from galton.objectives.likelihood import Likelihood

DEGREE = 11  # on a unit of the log dispersion, where the likelihood's constant is then exact to rounding


@dataclass(frozen=True, eq=False)
class Dispersion:
    likelihood: Likelihood
    n_free: int
    pieces: dict[tuple[float, ...], tuple[Chebyshev, ...]] = field(default_factory=dict)

    @property
    def df(self) -> float:
        return math.inf if self.likelihood.family.fixed_dispersion else self.likelihood.totals.n_obs - self.n_free

    @cached_property
    def _has_own_density(self) -> bool:
        """Otherwise the normal's stands in, which is Nelder and Pregibon's extended quasi-likelihood."""
        try:
            self.likelihood.family.log_density_at_mean(np.ones(1), np.ones(1))
        except DataError:
            return False
        return not self.likelihood.family.normal

    def profiled(self, misfit: float, family: Family) -> tuple[float, float]:
        """The dispersion, and the part of the restricted loss that depends on it or on half the penalised deviance."""
        if self.df == math.inf:
            return 1.0, misfit
        if not 0 < misfit < math.inf:
            return math.nan, math.nan
        log = math.log(2 * misfit / self.df)
        if not self._has_own_density:
            return math.exp(log), self.df / 2 * (1 + log)
        for _ in range(50):
            scaled, (constant, slope, bend) = misfit * math.exp(-log), self._constant(log, family)
            step = (scaled + slope + self.n_free / 2) / max(scaled - bend, scaled / 10)
            if abs(step) < 1e-9:
                return math.exp(log + step), scaled - constant - self.n_free / 2 * log
            log += min(max(step, -1.0), 1.0)
        return math.nan, math.nan

    def _constant(self, log: float, family: Family) -> list[float]:
        """With two derivatives."""
        source, cell = self.likelihood.source, round(log)
        if (key := (cell, *family.settings.values())) not in self.pieces:

            def at(logs: np.ndarray) -> np.ndarray:
                responses = [Conditional(family, math.exp(each)) for each in logs]
                return source.reduce(lambda block: np.array([each.constant(block) for each in responses]))

            series = Chebyshev.interpolate(at, DEGREE, [cell - 0.5, cell + 0.5])
            self.pieces[key] = series, series.deriv(), series.deriv(2)
        return [float(series(log)) for series in self.pieces[key]]
