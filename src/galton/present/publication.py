"""What goes in a table for a paper: estimates grouped by term, with reference levels, for one model or several."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.errors import OptionError
from galton.model.model import Model
from galton.present.entries import entries
from galton.present.formats import Row, Sheet
from galton.present.text import counted, interval_texts


@dataclass(frozen=True, eq=False)
class Column:
    """One model, with its limits on the scale of the coefficients."""

    name: str
    model: Model
    lower: np.ndarray
    upper: np.ndarray
    p_values: np.ndarray

    @cached_property
    def has_limits(self) -> bool:
        return not (np.isnan(self.lower).all() and np.isnan(self.upper).all())


@dataclass(frozen=True)
class Style:
    exponentiate: bool
    level: float
    method: str
    digits: int
    p_values: bool
    labels: Mapping[str, str]


def ratio_name(model: Model) -> str:
    """What exp(coefficient) is."""
    link, name = model.family.link, model.family.ratio_name
    if name is None:
        raise OptionError(
            f"With the {link.name} link, exp(coefficient) is not a ratio. That needs logit, log or cloglog."
        )
    is_risk = link.name == "log" and model.response.zero_one and not model.predictors.encoding.formula.offsets
    return "Risk ratio" if is_risk else name


def estimates_sheet(columns: Sequence[Column], style: Style) -> Sheet:
    """One model has its intervals in a column of their own; several have them in brackets."""
    measures = [ratio_name(column.model) if style.exponentiate else "Estimate" for column in columns]
    alone = len(columns) == 1
    header, starts = [""], []
    for column, measure in zip(columns, measures, strict=True):
        tested = column.model.covariance is not None
        starts.append(len(header))
        header += [measure, *[f"{100 * style.level:g}% CI"] * column.has_limits] if alone else [column.name]
        header += ["p"] * (style.p_values and tested)

    def blank(first: str, depth: int = 0) -> Row:
        return Row([first, *[""] * (len(header) - 1)], depth)

    # Keys are sets, so that a:b in one model shares its rows with b:a in another.
    outcomes: dict[str, dict[frozenset, dict[frozenset, Row]]] = {}
    order: dict[str, int] = {}
    for column, start in zip(columns, starts, strict=True):
        for entry in entries(column.model):
            outcome, cell, at = entry.outcome, tuple((part.name, part.level) for part in entry.parts), entry.at
            term = frozenset(name for name, _ in cell)
            rows = outcomes.setdefault(outcome, {}).setdefault(term, {})
            cell = tuple(sorted(cell, key=lambda part: order.setdefault(part[0], len(order))))
            heading = " × ".join(style.labels.get(name) or column.model.provenance.label(name) for name, _ in cell)
            levels = [level for _, level in cell if level is not None]
            row = rows.setdefault(term, blank(heading, bool(outcome)))
            if levels:
                row = rows.setdefault(frozenset(cell), blank(" × ".join(levels), bool(outcome) + 1))
            cells = _cells(column, at, style, alone)
            row.cells[start : start + len(cells)] = cells
    body = []
    for outcome, terms in outcomes.items():
        body += [blank(outcome)] * bool(outcome) + [row for rows in terms.values() for row in rows.values()]
    figures: dict[str, Row] = {}
    for column, start in zip(columns, starts, strict=True):
        for name, text in _figures(column.model).items():
            figures.setdefault(name, blank(name)).cells[start] = text
    shown = [row for row in figures.values() if any(row.cells[1:])]
    return Sheet(header, body, shown, _notes(columns, measures, style))


def _cells(column: Column, at: int | None, style: Style, alone: bool) -> list[str]:
    model = column.model
    if at is None:
        neutral = "1" if style.exponentiate else "0"
        return [neutral, "reference"] if alone and column.has_limits else [f"{neutral} (reference)"]
    if model.aliased[at]:
        return ["aliased"]
    values = np.array([model.coef[at], column.lower[at], column.upper[at]])
    with np.errstate(over="ignore"):
        estimate, interval = interval_texts(
            np.exp(values) if style.exponentiate else values, style.digits, style.exponentiate
        )
    cells = [estimate, *[interval] * column.has_limits] if alone else [estimate + (interval and f" ({interval})")]
    if style.p_values and model.covariance is not None:
        tail = column.p_values[at]
        cells.append("" if math.isnan(tail) else "<0.001" if tail < 0.001 else f"{tail:.3f}")
    return cells


def _figures(model: Model) -> dict[str, str]:
    return {
        "Observations": f"{model.statistics.n_obs:,}",
        "R²": f"{model.r_squared:.3f}" if model.is_least_squares and math.isfinite(model.r_squared) else "",
        "AIC": f"{model.aic:,.1f}" if math.isfinite(model.aic) else "",
    }


def _notes(columns: Sequence[Column], measures: Sequence[str], style: Style) -> list[str]:
    """What holds for every model is said once."""
    remarks = [_remarks(column, measure, style) for column, measure in zip(columns, measures, strict=True)]
    shared = [remark for remark in remarks[0] if all(remark in own for own in remarks)]
    rest = ([remark for remark in own if remark not in shared] for own in remarks)
    return shared + [f"For {column.name}: {' '.join(own)}" for column, own in zip(columns, rest, strict=True) if own]


def _remarks(column: Column, measure: str, style: Style) -> list[str]:
    model, about, response = column.model, column.model.provenance, column.model.response
    event = "" if model.event is None or response.counted else f" = {model.event}"
    plural = "Ratios of means" if measure == "Ratio of means" else f"{measure}s"
    kind = "profile-likelihood" if style.method == "profile" else "Wald"
    remarks = [f"{plural} for {style.labels.get(response.name, model.response_label)}{event}."]
    if column.has_limits:
        remarks.append(f"Intervals are {100 * style.level:g}% {kind} intervals.")
    if style.method == "profile" and style.p_values and model.covariance is not None:
        remarks.append("P-values are Wald's.")
    remarks += model.footnotes
    left_out = {"incomplete": model.statistics.n_dropped, "perfectly predicted": model.statistics.n_separated}
    remarks += [f"{counted(count, f'{why} row')} left out." for why, count in left_out.items() if count]
    if about.cov != "classical":
        remarks.append(f"Standard errors{' are' if model.covariance else ' are left out:'} {about.cov_details}.")
    if about.firth or about.alpha or not model.statistics.converged:
        remarks.append(f"Fitted by {about.method}{'' if model.statistics.converged else '; not converged'}.")
    return remarks
