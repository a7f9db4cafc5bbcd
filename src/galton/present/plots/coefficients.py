"""A model's coefficients as a forest plot, and which of them are worth a row."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from galton.errors import DataError
from galton.formula.encoding import Encoding
from galton.model.model import Model
from galton.present.entries import Entry, Wording, entries, interaction_remark, kept
from galton.present.plots.forest import Forest, Line
from galton.present.publication import ratio_name
from galton.present.summary import carrying
from galton.present.text import listed

CROWDED, MOST_MARKS, MOST_NAMED = 20, 30, 150
MOST_OF_A_TERM = 8  # a factor with more, such as the site or the year, is seldom what is under study


def forest(
    model: Model,
    limits: tuple[np.ndarray, np.ndarray],
    level: float,
    ratios: bool,
    wording: Wording,
    terms: str | Sequence[str] | None = None,
) -> Forest:
    measure = ratio_name(model) if ratios else "Coefficient"
    if terms is None:
        columns, omission = shown_columns(model, wording)
        shown = entries(model, columns.tolist())
    else:
        shown, omission = _named(model, terms)
    if not shown and model.curves:
        raise DataError('The model has only smooths, whose coefficients mean nothing. Try the "effects" plot.')
    values = np.array([model.estimates, *limits]).T
    with np.errstate(over="ignore"):
        values = np.exp(values) if ratios else values
    lines = _lines(model, shown, values, wording)
    title = f"{'Ratios' if ratios else 'Coefficients'} for {wording.response(model)}"
    remark = "No standard errors. " * (model.covariance is None) + omission
    remark = f"{remark.strip()} {interaction_remark(model, shown)}".strip()
    return Forest(lines, measure, title, remark, ratios, level)


def _lines(model: Model, shown: Sequence[Entry], values: np.ndarray, wording: Wording) -> list[Line]:
    lines, last = [], None
    for entry in shown:
        depth = int(bool(entry.outcome))
        if entry.outcome and (last is None or entry.outcome != last.outcome):
            lines.append(Line(entry.outcome))
        name = wording.term(model, entry)
        if entry.has_levels:
            lines += [Line(name, depth=depth)] * (not last or (last.outcome, last.term) != (entry.outcome, entry.term))
            name, depth = wording.levels(model, entry), depth + 1
        if entry.at is None or model.aliased[entry.at]:
            lines.append(Line(name, None, depth, entry.at is None, "aliased"))
        else:
            lines.append(Line(name + carrying(model, entry.at), tuple(values[entry.at]), depth))
        last = entry
    return lines


def shown_columns(model: Model, wording: Wording | None = None) -> tuple[np.ndarray, str]:
    """The design's columns to draw, in their own order, and what to say of the rest."""
    predictors, remark, wording = model.predictors, "", wording or Wording()
    wanted = np.ones(len(predictors.names), bool)
    wanted[: predictors.intercept and len(wanted) > 1] = False
    if isinstance(predictors, Encoding):
        most = MOST_OF_A_TERM if len(wanted) > CROWDED else CROWDED
        minor = [term for term in predictors.terms if term.width > most or term.n_products > 1]
        minor *= len(minor) < sum(bool(term.variables) for term in predictors.terms) or bool(model.curves)
        for term in (*minor, *(term for term in predictors.terms if not term.variables and wanted.sum() > 1)):
            wanted[predictors.spans[term.name]] = False
        remark = f"Also adjusted for {listed([wording.cell('term', term.name) for term in minor], 3)}. " * bool(minor)
    columns, omission = _strongest(model, np.flatnonzero(wanted), MOST_MARKS)
    return columns, remark + omission


def _named(model: Model, terms: str | Sequence[str]) -> tuple[list[Entry], str]:
    [named] = kept([entries(model)], terms, "terms")
    columns = {
        max(entry.at - model.family.lead, 0) % len(model.predictors.names) for entry in named if entry.at is not None
    }
    strongest, omission = _strongest(model, np.array(sorted(columns), int), MOST_NAMED)
    chosen = set(entries(model, strongest.tolist()))
    return [entry for entry in named if entry in chosen], omission


def _strongest(model: Model, columns: np.ndarray, most: int) -> tuple[np.ndarray, str]:
    n_runs = model.family.n_predictors
    if len(columns) <= (most := max(most // n_runs, 6)):
        return columns, ""
    strength = np.abs(model.coef if model.covariance is None else np.nan_to_num(model.statistic, nan=0.0))
    strength = strength[model.family.lead :].reshape(n_runs, -1).max(axis=0)[columns]
    if model.provenance.alpha and 0 < np.count_nonzero(strength) <= most:
        return columns[strength > 0], f"The other {np.count_nonzero(strength == 0):,} are zero."
    chosen = "largest" if model.covariance is None else "with the smallest p"
    return np.sort(columns[np.argsort(-strength, kind="stable")[:most]]), f"Of {len(columns):,}, the {most} {chosen}."
