"""A survey's design and its linearised covariance, as R's survey package gives it for sampling with replacement."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton.devices import looked_up
from galton.errors import DataError
from galton.formula.levels import Levels
from galton.inference.sandwich import Meat, Robust, cluster_sums, outer_scores, row_scores, sandwich, summed
from galton.linalg.block import Block
from galton.linalg.curvature import Curvature
from galton.solvers.estimate import Estimate
from galton.tables.columns import Labels, Level


@dataclass(eq=False)
class Sampled:
    """What some rows show of the design. Rows that the fit can't use were sampled too, so they count here."""

    rows: Counter[Level]  # by stratum
    units: set[tuple[Level, Level]]  # stratum and cluster
    weight: float

    @staticmethod
    def of(weights: np.ndarray, groupings: Sequence[Labels], stratified: bool) -> Sampled:
        """`groupings` are the clusters, if there are any, and then the strata."""
        strata = groupings[-1] if stratified else Labels(np.zeros(len(weights), np.int8, like=weights), ("",))
        clusters = groupings[0] if len(groupings) > stratified else None
        known = np.isfinite(weights) & ~strata.missing & (clusters is None or ~clusters.missing)
        codes, units = strata.codes[known].astype(np.int64), set()
        if clusters is not None:
            keys = np.unique((codes << 32) | clusters.codes[known]).tolist()
            units = {(strata.levels[key >> 32], clusters.levels[key & 0xFFFFFFFF]) for key in keys}
        rows = Counter({strata.levels[code]: size for code, size in enumerate(np.bincount(codes).tolist()) if size})
        return Sampled(rows, units, float(weights[known].sum()))

    def __iadd__(self, other: Sampled) -> Sampled:
        self.rows.update(other.rows)
        self.units |= other.units
        self.weight += other.weight
        return self

    def design(self, strata: Levels | None) -> SurveyDesign:
        counts = Counter(stratum for stratum, _ in self.units) or self.rows
        sizes = np.zeros(len(strata) if strata else 1)
        for stratum, count in counts.items():
            if (code := strata.code(stratum) if strata else 0) >= 0:
                sizes[code] += count
        return SurveyDesign(bool(self.units), strata, sizes, self.weight / max(self.rows.total(), 1) or 1.0)


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """A block's keys are its cluster, if `clustered`, and then its stratum, if there are `strata`."""

    clustered: bool  # otherwise each row is a sampling unit
    strata: Levels | None
    sizes: np.ndarray  # the units sampled in each stratum
    mean_weight: float  # which the weights are divided by, so that deviances are on the sample's scale

    def strata_of(self, block: Block) -> np.ndarray:
        if self.strata is None or block.clusters is None:
            return np.zeros(len(block), np.int64, like=block.y)
        return block.clusters[:, -1].astype(np.int64)

    def units_of(self, block: Block) -> np.ndarray:
        """Clusters are nested in strata, so one label may name a cluster in each."""
        assert block.clusters is not None
        return (self.strata_of(block) << 32) | block.clusters[:, 0]

    def inflation(self, strata: np.ndarray) -> np.ndarray:
        return (sizes := looked_up(self.sizes, strata)) / (sizes - 1)


def design_based(estimate: Estimate, design: SurveyDesign) -> Robust:
    """Its counts are the sampling units and the strata that hold a row of the fit."""
    if design.clustered:
        keys, sums = cluster_sums(estimate, design.units_of)
        strata, places = np.unique(keys >> 32, return_inverse=True)
        n_units, totals = len(keys), summed(places, len(strata), np.ones(len(keys)), sums)
        _refuse_lonely(design, strata)
        meat = Meat(None, ((sums, design.inflation(keys >> 32)),))
    else:
        n_units, (strata, totals) = estimate.likelihood.totals.n_rows, cluster_sums(estimate, design.strata_of)
        _refuse_lonely(design, strata)
        meat = Meat(estimate.likelihood.blocks.reduce(partial(_outer_scores, estimate, design)))
    centred = replace(meat, groups=(*meat.groups, (totals, -1 / (design.sizes[strata] - 1))))  # within each stratum
    return replace(sandwich(estimate, centred, rank=n_units), counts=(n_units, len(strata)))


def _outer_scores(estimate: Estimate, design: SurveyDesign, block: Block) -> Curvature:
    inflation = design.inflation(design.strata_of(block))
    return outer_scores(estimate, block, row_scores(estimate, block) * np.sqrt(inflation)[:, None])


def _refuse_lonely(design: SurveyDesign, strata: np.ndarray) -> None:
    if not len(lonely := strata[design.sizes[strata] < 2]):
        return
    if design.strata is None:
        raise DataError("A survey's standard errors need at least two sampling units, but there is only one cluster.")
    others = f" (as have {len(lonely) - 1:,} more)" if len(lonely) > 1 else ""
    raise DataError(
        f"The stratum {design.strata.values[lonely[0]]!r} has only one sampling unit{others}, so its variance is "
        "unknown. Merge it with a similar stratum. To study a part of the sample, give all the rows, and subset=."
    )
