"""A model with absorbed effects: which rows inform it, its estimate within the effects, and its degrees of freedom."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from galton.absorbed.dummies import Dummies, WithinEstimate
from galton.absorbed.newton import Climb, Escapes
from galton.absorbed.projection import Projection
from galton.absorbed.pruning import informative, one_way
from galton.absorbed.within import Within, independent
from galton.data.grouped import with_given
from galton.data.subsetting import input_rows
from galton.data.training import Training
from galton.errors import DataError, OptionError, Remedy, SeparationError
from galton.fitting.absorbed.rows import Rows, gathered
from galton.fitting.absorbed.trained import Absorbed
from galton.fitting.assembly import assemble
from galton.fitting.separation import WHY
from galton.fitting.small_groups import bias_remarks
from galton.inference import absorbed  # noqa: F401 (it gives HC2, HC3 and CR2 the dummies)
from galton.linalg.basis import Basis
from galton.linalg.block import Block
from galton.linalg.curvature import Factorisation
from galton.linalg.design import Design
from galton.model.groups import GroupEffects
from galton.options import Options
from galton.present.text import counted, listed
from galton.solvers.null_model import null_deviance
from galton.tables import Chunk


def train_absorbed(training: Training, options: Options) -> Absorbed:
    _require_suitable(training, options)
    rows, family, left_out = gathered(training, options), training.likelihood.family, np.zeros(3, int)
    while True:
        ends = [rows.block.y == end for end, _ in family.escapes]
        keep, n_alone = informative(rows.as_coded, rows.block.frequency, ends)
        if not keep.any():
            raise DataError(
                "The absorbed effects fit every row perfectly: each is alone in one of its groups, or in a group "
                f"where {training.response.name} never varies. Absorb fewer factors, or coarser ones."
            )
        rows, left_out = rows.keep(keep), np.add(left_out, (n_alone, int(np.count_nonzero(~keep)) - n_alone, 0))
        if ends and rows.codes[1:] and (parted := one_way(rows.levels, [end[keep] for end in ends])).any():
            rows, left_out[2] = rows.keep(~parted), left_out[2] + parted.sum()
            continue
        likelihood = replace(training.likelihood, source=rows.in_runs(rows.block.__getitem__))
        likelihood = likelihood.over(likelihood.source) if left_out.any() else likelihood
        plain = Projection(rows.levels, rows.block.weights)
        basis, within, response = independent(likelihood, rows.block, plain)
        try:
            information = (climb := Climb(likelihood, rows.block, within, family)).run(response)
            break
        except Escapes as escape:
            terms = _moved_terms(training, np.abs(basis.to_original(escape.direction)) * rows.block.design.magnitudes())
            if (terms and options.separation != "drop") or escape.rows.all():
                raise _explained(training, terms, escape.rows) from None
            rows, left_out[2] = rows.keep(~escape.rows), left_out[2] + escape.rows.sum()
    n_separated = training.likelihood.totals.n_obs - likelihood.totals.n_obs
    freedom, fitted = _fitted(training, rows, basis, plain, climb.point.effects)
    bare = training.pairs.map(partial(_kept, np.asarray(rows.block.kept))) if n_separated else training.pairs
    estimate = _estimate(climb, information, basis, rows, plain.rank, _nested_rank(training, rows, plain))
    likelihood = estimate.likelihood
    training = replace(
        training, likelihood=likelihood, pairs=bare.map(partial(with_given, fitted)), n_separated=n_separated
    )
    estimate.remarks += tuple(_remarks(training, rows, left_out, plain))
    method = "least squares" if family.least_squares else "maximum likelihood"
    model = assemble(training, estimate, options, method, likelihood.width + plain.rank)
    statistics = replace(model.statistics, within_deviance=climb.squares_within)
    model = replace(model, statistics=statistics, groups=fitted, freedom=freedom)
    return Absorbed(model, training, estimate, None, options, bare=bare, places=rows.places)


def _estimate(
    climb: Climb, information: Factorisation, basis: Basis, rows: Rows, n_effects: int, n_nested: int
) -> WithinEstimate:
    """The effects join the offset, and the working columns are those within them, which a sandwich needs."""
    point, family, block, columns = climb.point, climb.family, climb.block, climb.within.columns
    likelihood = climb.likelihood.with_family(family)
    loss, null = max(climb.loss - likelihood.totals.saturated, 0.0), null_deviance(replace(likelihood, intercept=True))

    def given(run: slice) -> Block:
        own = block[run]
        return replace(own, offset=point.eta[run] - basis.working(own.design).times(point.coef), kept=rows.kept(run))

    def within(run: slice) -> Block:
        design = Design.of(columns[:, run].T)
        offset = point.eta[run] - design.times(point.coef)
        return replace(block[run], design=design, offset=offset, kept=rows.kept(run))

    likelihood = replace(likelihood, source=rows.in_runs(given), basis=basis, n_effects=n_effects, n_nested=n_nested)
    vars(likelihood)["blocks"] = rows.in_runs(within)
    dummies = Dummies(block, climb.within, information, np.vstack([climb.within.effects, *climb.shifts]))
    found = point.coef, loss, information, climb.trace, True, family.remarks, null
    return WithinEstimate(likelihood, *found, dummies=dummies)


def _fitted(
    training: Training, rows: Rows, basis: Basis, projection: Projection, effects: np.ndarray
) -> tuple[np.ndarray | None, tuple[GroupEffects, ...]]:
    """The model's freedom and groups. The formula's first factor takes the constant, as it would with dummies."""
    spans = dict(zip(rows.places, rows.levels.spans, strict=True))
    coef, free = _freedom(rows.block, basis, projection)
    for at in range(1, len(spans)):
        effects[spans[0]] += (constant := effects[spans[at].start])
        effects[spans[at]] -= constant

    def laid_out(at: int, values: np.ndarray, fill: float) -> np.ndarray:
        whole = np.full(len(training.groups[at]), fill)
        whole[rows.places[at]] = values[spans[at]]
        return whole

    return coef, tuple(
        GroupEffects(
            groups, laid_out(at, effects, np.nan)[:, None], freedom=None if free is None else laid_out(at, free, 0.0)
        )
        for at, groups in enumerate(training.groups)
    )


def _require_suitable(training: Training, options: Options) -> None:
    family = training.likelihood.family
    if family.n_submodels or family.per_class:
        raise OptionError(f"A {family.label} model takes no absorbed effects. Write them as C(group).")
    is_robust = options.cov not in (None, "classical") or not all(each.has_likelihood for each in training.weights)
    if family.ancillary and not family.ancillary.orthogonal and is_robust and options.cov != "none":
        raise OptionError(f"A {family.label} model with absorbed effects has only classical errors. Write C(group).")


def _kept(kept: np.ndarray, pair: tuple[Chunk, Block]) -> tuple[Chunk, Block]:
    (chunk, block), marks = pair, kept[input_rows(pair[0])[0]]
    return chunk, block.keep(marks if block.kept is None else marks[block.kept])


def _nested_rank(training: Training, rows: Rows, projection: Projection) -> int:
    """The effects that clustered errors aren't charged for, since each lies within a cluster. One constant stays."""

    def is_nested(at: int, clusters: np.ndarray) -> bool:
        codes, one = rows.codes[at], np.empty(rows.sizes[at], clusters.dtype)
        if np.array_equal(codes[:100], clusters[:100]) and np.array_equal(codes, clusters):
            return True
        for some in (slice(5_000), slice(None)):
            one[codes[some]] = clusters[some]
            if not np.array_equal(one[codes[some]], clusters[some]):
                return False
        return True

    ways = training.cluster_ways(rows.block)
    nested = [at for at in range(len(rows.codes)) if any(is_nested(at, way) for way in ways)]
    if len(nested) < 2:
        return len(rows.places[nested[0]]) - 1 if nested else 0
    if len(nested) < len(rows.codes):
        some = replace(rows, codes=[rows.codes[at] for at in nested], sizes=[rows.sizes[at] for at in nested])
        projection = Projection(some.levels, None)
    return projection.rank - 1


def _is_connected(projection: Projection) -> bool:
    return projection.width - projection.rank < len(projection.levels.sizes)


def _freedom(block: Block, basis: Basis, projection: Projection) -> tuple[np.ndarray | None, np.ndarray | None]:
    """Coefficients and effects that change no fitted value, and are otherwise arbitrary."""
    if not basis.aliases and _is_connected(projection):
        return None, None
    coef, effects, random = np.zeros(basis.layout.width), projection.null_vector(), np.random.default_rng(0)
    sizes = np.sqrt(block.design.squares(None) / len(block))
    for alias in basis.aliases:
        coef[alias.columns] += (
            alias.weights * random.uniform(1, 2) / (np.abs(alias.weights) @ sizes[alias.columns] or 1.0)
        )
    if basis.aliases:
        effects = effects - Within.of(projection, block.design.times(coef)[None]).effects[0]
    return coef, effects


def _remarks(training: Training, rows: Rows, left_out: np.ndarray, projection: Projection) -> Iterator[str]:
    reasons = (
        "alone in a group",
        f"in groups where {training.response.name} never varies",
        "that the model separates from the rest",
    )
    if parts := [f"{counted(int(count), 'row')} {why}" for count, why in zip(left_out, reasons, strict=True) if count]:
        yield f"Left out, as perfectly predicted: {'; '.join(parts)}. The fit predicts NaN for such rows."
    if not _is_connected(projection):
        n_more = projection.width - projection.rank - len(projection.levels.sizes) + 1
        yield (
            f"The absorbed factors are nested, or fall into disconnected sets, so {counted(n_more, 'more effect')} "
            "can't be told from the rest. The degrees of freedom allow for that. Compare effects only within a set."
        )
    if training.likelihood.width:
        largest = training.groups[next(iter(rows.places))].grouping
        yield from bias_remarks(training, largest.name, rows.levels.sizes[0], ", ".join(map(str, largest.by)))


def _moved_terms(training: Training, moves: np.ndarray) -> list[str]:
    return [name for name, span in training.predictors.spans.items() if (moves[span.start : span.stop] > 1e-4).any()]


def _explained(training: Training, terms: list[str], separated: np.ndarray) -> SeparationError:
    effects = f"the effects of {listed([groups.grouping.name for groups in training.groups])}"
    n_rows, n_separated = len(separated), int(separated.sum())
    remedies = [Remedy("  - Leaving out a term or a factor that gives the answer away removes the cause.")]
    if n_separated < n_rows:
        text = '  - separation="drop"{flags} leaves those rows out, and fits the rest exactly.'
        remedies.append(Remedy(text, ("separation",), "--separation drop"))
    cause = f"{listed(terms)}, with {effects}" if terms else effects
    return SeparationError(
        f"The model perfectly predicts {training.response.name} in at least {n_separated:,} of {n_rows:,} rows "
        f"(separation).\nResponsible: {cause}.\n{WHY}\nWays forward:",
        *remedies,
    )
