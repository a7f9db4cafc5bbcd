"""Predict from a model: read new data as the model knows its columns, and say where no value is determined."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Protocol, runtime_checkable

import numpy as np

from galton.errors import DataError, OptionError, note
from galton.families.links import INVERSE, LOGIT, PROBABILITY_LINKS
from galton.formula.encoding import Encoding, InputKind, count
from galton.formula.names import Spellings
from galton.formula.parser import shortened
from galton.formula.syntax import Name, column_names
from galton.inference.mean_function import Predictions
from galton.inference.tails import critical_value
from galton.linalg.basis import breaks_alias
from galton.linalg.design import Design
from galton.model.base_levels import n_at_base
from galton.model.groups import MOST_DRIFT, GroupEffects, drift, n_in_new_groups, n_without_effects, with_effects
from galton.model.model import Model
from galton.model.ranges import Clamp, Strays
from galton.model.remembering import as_learnt
from galton.model.shares import Shares
from galton.tables import Chunk, NoHeader, Numbers, ReadOptions, Role, Table, open_table

ROLES: dict[InputKind, Role] = {
    "number": "number",
    "boolean": "number",
    "date": "date",
    "text": "text",
    "label": "label",
}

PIECE_CELLS = 4_000_000  # a wide model predicts few rows at a time

Outcome = Callable[[Design, np.ndarray], np.ndarray]  # from complete rows and their linear predictor


@runtime_checkable
class ByGroup(Protocol):
    """An outcome that must first be shown the rows' groups."""

    def within(self, groups: Sequence[GroupEffects], chunk: Chunk, kept: np.ndarray | None) -> Outcome: ...


@dataclass(slots=True)
class Gaps:
    """Counts of rows that call for a note."""

    unseen: int = 0
    at_base: int = 0
    undetermined: int = 0
    new_groups: int = 0
    outside_bins: int = 0
    outside_range: int = 0
    no_limits: int = 0
    not_finite: bool = False  # some linear predictor, which the caller should look into
    strays: Strays = field(default_factory=Strays)

    def __iadd__(self, other: Gaps) -> Gaps:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        return self

    def report(self) -> None:
        undetermined = (
            "an empty cell, a level that was left out, levels that no rows connect, or values that break an alias"
        )
        for n_rows, message in (
            (self.unseen, "NaN for holding a level that the model never saw"),
            (self.at_base, "the base level in place of one that the model never saw"),
            (self.undetermined, f"NaN because the training data never determined the value ({undetermined})"),
            (self.new_groups, "random effects of zero for a group that the model never saw"),
            (self.outside_bins, "NaN for lying outside the breaks of cut()"),
            (self.outside_range, "a mean outside the family's range, which the link allows beyond the training data"),
            (self.no_limits, "NaN limits, as the robust variance is zero by construction, or much of it is"),
        ):
            if n_rows:
                note(f"{n_rows:,} {'row' if n_rows == 1 else 'rows'} got {message}.")
        if self.strays:
            note(str(self.strays))


def open_for(
    model: Model, data: object, reading: ReadOptions, extra: dict[str, Role] | None = None
) -> tuple[Table, dict[str, Role]]:
    """The table under the model's names for its columns, and the roles to read it with."""
    encoding = model.predictors.encoding
    roles = (extra or {}) | {name: ROLES[kind] for name, kind in model.inputs.items()}
    trained = model.provenance.columns or (*encoding.inputs, "y")
    predictors = tuple(name for name in trained if Name(name) != encoding.formula.response)
    table = open_table(data, as_learnt(model, reading), roles if model.provenance.has_header else predictors)
    if not table.has_header:
        names = next((names for names in (trained, predictors) if len(names) == len(table.names)), None)
        if names is None:
            raise DataError(
                f"{table.name or 'The data'} has no header and {len(table.names)} columns, but the model was "
                f"trained on {len(predictors)} besides its response. Without a header, columns are matched by position."
            )
        table = table.renamed(names)
        matched = f"Found no header, so the columns are matched by position with {shortened(', '.join(names))}."
        table.notes[:] = [matched if isinstance(guess, NoHeader) else guess for guess in table.notes]
    with table.notes.explaining():
        return _with_columns(table, encoding, roles), roles


def _with_columns(table: Table, encoding: Encoding, roles: dict[str, Role]) -> Table:
    present, renames = set(table.names), {}
    absent = [name for name in roles if name not in present]
    spellings = Spellings(present.difference(roles) if absent else ())
    for name in absent:
        if len(matches := spellings[name]) != 1 or matches[0] in renames:
            in_offset = any(name in column_names(offset) for offset in encoding.formula.offsets)
            raise DataError(
                f"{table.name or 'The data'} has no column {name!r}, which the model needs"
                f"{' for its offset' * in_offset}. It has {', '.join(map(repr, table.names[:12]))}."
            )
        renames[matches[0]] = name
    return table.renamed(renames.get(name, name) for name in table.names) if renames else table


def predict_chunk(model: Model, outcome: Outcome, unseen: str, chunk: Chunk) -> tuple[np.ndarray, Gaps]:
    """Call this under np.errstate."""
    encoding = model.predictors.encoding
    _check_dates(encoding, chunk)
    n_rows = max(PIECE_CELLS // max(sum(term.n_products for term in encoding.terms), 1), 256)
    if chunk.n_rows <= n_rows:
        return _predict_rows(model, outcome, unseen, chunk)
    pieces, gaps = [], Gaps()
    for piece in chunk.split(n_rows):
        values, more = _predict_rows(model, outcome, unseen, piece)
        pieces.append(values)
        gaps += more
    return np.concatenate(pieces), gaps


def _check_dates(encoding: Encoding, chunk: Chunk) -> None:
    for name, kind in encoding.inputs.items():
        if kind != "date" and isinstance(column := chunk.columns[name], Numbers) and column.kind == "date":
            raise DataError(f"{name} holds dates here, but the model knows it as a plain number.")


def _predict_rows(model: Model, outcome: Outcome, unseen: str, chunk: Chunk) -> tuple[np.ndarray, Gaps]:
    chunk, strays = model.ranges.screen(chunk) if model.ranges else (chunk, Strays())
    n_based = n_at_base(model.predictors.encoding, model.groups, chunk) if unseen == "base" else 0
    model = model.or_base if n_based else model
    encoding = model.predictors.encoding
    rows = encoding.rows(with_effects(model.groups, chunk, refuse_unseen=unseen == "error"))
    n_unseen = count(rows.exclude_unseen(refuse=unseen == "error"))
    design = rows.design(expand=chunk.n_rows * encoding.layout.n_stored < 20_000)
    if isinstance(outcome, ByGroup):
        outcome = outcome.within(model.groups, chunk, rows.complete)
    values, gaps = predict_design(model, outcome, design, rows.offset, drift(model.groups, chunk, rows.complete))
    if model.absorbs:
        n_new, n_left_out = n_without_effects(model.groups, rows.chunk)
        n_unseen, gaps.undetermined = n_unseen + n_new, gaps.undetermined + n_left_out
    whole = values
    if len(values) < chunk.n_rows:
        whole = np.full((chunk.n_rows, *values.shape[1:]), np.nan)
        whole[rows.complete] = values
    gaps.unseen, gaps.at_base, gaps.outside_bins, gaps.strays = n_unseen, n_based, rows.n_outside_bins, strays
    gaps.new_groups = n_in_new_groups(model.groups, chunk)
    return whole, gaps


def predict_design(
    model: Model, outcome: Outcome, design: Design, offset: np.ndarray | None, drifts: np.ndarray | float | None = None
) -> tuple[np.ndarray, Gaps]:
    """`drifts` are for new rows, which absorbed effects may leave undetermined."""
    eta, gaps, family = design.predictor(model.shaped_coef, offset), Gaps(), model.family
    gaps.not_finite = not np.isfinite(eta.sum())
    if model.binding_aliases:
        undetermined = breaks_alias(design, model.aliases)
        eta[undetermined], gaps.undetermined = np.nan, count(undetermined)
    if model.freedom is not None and drifts is not None:
        undetermined = np.abs(design.times(model.freedom) + drifts) > MOST_DRIFT
        eta[undetermined], gaps.undetermined = np.nan, count(undetermined)
    if eta.ndim == 1 and family.link not in PROBABILITY_LINKS and family.mean_range[0] > -np.inf:
        mean, (low, high) = family.mean(eta), family.mean_range
        gaps.outside_range = count((mean < low) | (mean > high + 1e-9) | (np.isnan(mean) & ~np.isnan(eta)))
    values = outcome(design, eta)
    if (model.blind_spots or model.absorbs) and values.ndim > 1:
        lost = np.isnan(values[..., -1]) & ~np.isnan(values[..., 0])
        gaps.no_limits = count(np.asarray(lost.any(axis=tuple(range(1, lost.ndim)))))
    return values, gaps


def with_groups(model: Model, groups: bool, interval: str | None = None) -> Model:
    """The model to predict from: as it is, or for a typical group, whose random effects are zero."""
    if not groups and not model.is_mixed:
        raise OptionError("groups=False (--no-groups) leaves out random effects, and this model has none.")
    if interval and model.groups and (groups or interval != "confidence"):
        remedy = " A confidence interval for a typical group takes groups=False (--no-groups)." * model.is_mixed
        remedy += " A saved model doesn't keep it: use predict_interval() on the fit itself." * groups
        remedy += " For a row in a new group, name a group that the fit never saw." * (not groups)
        raise DataError(f"These limits would leave out the uncertainty of the groups' effects.{remedy}")
    return model if groups else replace(model, groups=())


def with_clamp(model: Model, clamp: Clamp) -> Model:
    """The model that holds its numbers, or the ones named, within their training range."""
    if clamp is False or clamp is None:
        return model
    if model.ranges is None:
        raise DataError(
            "clamp needs the training ranges, which this model lacks: an earlier galton saved it, or its data was "
            "changed after the fit. Fit it again."
        )
    return replace(model, ranges=model.ranges.clamping(clamp, model.predictors.encoding.formula.offsets))


def require_scale(model: Model, scale: str) -> None:
    if scale not in (scales := [*model.family.scales, "terms"]):
        choices = " or ".join(f'"{name}"' for name in scales)
        raise OptionError(f"scale must be {choices}; got {scale!r}.")


def require_threshold(model: Model, threshold: float) -> None:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise OptionError(f"threshold must lie between 0 and 1; got {threshold!r}.")
    if threshold != 0.5 and (model.family.per_class or not model.response.classes):
        raise OptionError(f"threshold is for the event of a binomial model, not for a {model.family.label} one.")


def require_unseen(unseen: str) -> None:
    if unseen not in ("error", "nan", "base"):
        raise OptionError(f'unseen must be "error", "nan" or "base"; got {unseen!r}.')


def means(model: Model, scale: str) -> Outcome:
    require_scale(model, scale)
    if scale == "terms":
        if model.centres is None:
            note("This model doesn't know its average training row, so each term's share is measured from zero.")
        return Shares(model)
    if scale == "link" and model.aliases and not model.binding_aliases and not model.absorbs:
        names = shortened(", ".join(model.predictors.names[alias.column] for alias in model.aliases))
        note(f"These log odds leave out what has no estimate, so compare only rows that agree in {names}.")
    return lambda _, eta: model.family.scales[scale](eta)


def intervals(model: Model, level: float, kind: str) -> Callable[..., np.ndarray]:
    """Rows x (prediction, lower, upper). Confidence limits are made on the link scale, from any given variance."""
    if kind not in ("confidence", "prediction"):
        raise OptionError(f'kind must be "confidence" or "prediction"; got {kind!r}.')
    if kind == "prediction" and not model.family.normal:
        raise DataError(
            f"Prediction intervals are for the gaussian family, not {model.family.name}. Use kind='confidence'."
        )
    covariance, family = model.require_covariance("An interval"), model.family
    critical = critical_value(level, model.test_df)
    covariance.of_rows(Design.of(np.empty((0, len(model.coef)))))  # refuses if only the variances were kept
    if kind == "prediction" and any(weights.kind == "prior" for weights in model.weights):
        note("The fit has weights, so these prediction limits are for a new row of weight 1.")

    def limits(
        design: Design, eta: np.ndarray, variance: np.ndarray | None = None, df: np.ndarray | None = None
    ) -> np.ndarray:
        if family.per_class or family.n_predictors > 1 or family.n_submodels:
            step = max(PIECE_CELLS // (max(len(model.response.classes), 2) * len(model.coef)), 1)
            pieces = (slice(at, at + step) for at in range(0, max(len(eta), 1), step))
            return np.concatenate([_delta_limits(model, design[rows], eta[rows], critical) for rows in pieces])
        mean = family.mean(eta)
        variance = model.variances(lambda each: each.of_rows(design)) if variance is None else variance
        reach = critical if df is None else critical_value(level, df)
        if kind == "prediction":
            margin = reach * np.sqrt(variance * np.square(family.link.derivative(eta)) + model.statistics.dispersion)
            return np.column_stack([mean, mean - margin, mean + margin])
        ends = eta[:, None] + (reach * np.sqrt(variance))[:, None] * [-1.0, 1.0]
        if family.link.positive or family.link is INVERSE:  # a limit may not cross the link's pole or fold
            ends = np.where(ends * eta[:, None] < 0, np.copysign(0.0, eta)[:, None], ends)
        return np.column_stack([mean, np.sort(family.mean(ends).clip(*family.mean_range), axis=1)])

    return limits


def _delta_limits(model: Model, design: Design, eta: np.ndarray, critical: float) -> np.ndarray:
    """By the delta method on the link of the mean; for classes, on each one's log odds against all the rest."""
    family, link = model.family, LOGIT if model.family.per_class else model.family.link
    at = Predictions(model.mean_function, design, eta if eta.ndim > 1 else eta[:, None])
    centre = link.link(at.mean)
    spread = critical * np.sqrt(model.variances(at.variances)) / np.maximum(np.abs(link.derivative(centre)), 1e-300)
    ends = link.inverse(centre[:, :, None] + spread[:, :, None] * [-1.0, 1.0])
    limits = np.concatenate([at.mean[:, :, None], ends], axis=2)
    return limits if family.per_class else limits[:, 0]


def class_codes(model: Model, probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Indices into the response's classes; -1 where there is no prediction."""
    if not model.response.classes:
        raise DataError(f"classify is for a response of classes, not a {model.family.name} one. Use predict.")
    require_threshold(model, threshold)
    if probabilities.ndim == 2:
        return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))
    return np.where(np.isnan(probabilities), -1, probabilities > threshold)
