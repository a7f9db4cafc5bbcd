"""What goes in a table for a paper: estimates grouped by term, with reference levels, for one model or several."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from galton.errors import OptionError
from galton.model.groups import GroupEffects
from galton.model.model import Model
from galton.model.smooths import Curve
from galton.present.captions import LOG_ERRORS, covariance_notes
from galton.present.entries import Entry, Wording, entries, interaction_remark
from galton.present.sheet import Row, Sheet
from galton.present.summary import carrying
from galton.present.text import counted, interval_texts, listed, number, paper_p_value

STARS = (0.05, 0.01, 0.001)


@dataclass(frozen=True, eq=False)
class Column:
    """One model, with its limits on the scale of the coefficients."""

    name: str
    model: Model
    lower: np.ndarray
    upper: np.ndarray
    p_values: np.ndarray
    kept: Sequence[Entry] | None = None  # the entries to show, if not all

    @cached_property
    def has_limits(self) -> bool:
        return not (np.isnan(self.lower).all() and np.isnan(self.upper).all())

    @cached_property
    def numbers(self) -> list[list[float]]:
        """Each coefficient, its limits and its p-value."""
        return np.column_stack([self.model.coef, self.lower, self.upper, self.p_values]).tolist()

    @cached_property
    def shown(self) -> Sequence[Entry]:
        return entries(self.model) if self.kept is None else self.kept


@dataclass(frozen=True)
class Style:
    exponentiate: bool
    level: float
    method: str
    digits: int = 3
    p_values: bool = True
    wording: Wording = field(default_factory=Wording)
    se: bool = False
    stars: bool = False


@dataclass(frozen=True)
class Counts:
    """Of cases, rows and the like, for the entries that have them."""

    headings: list[str]
    cells: Mapping[frozenset, list[str]]  # by `Entry.cell`
    notes: list[str]


def ratio_name(model: Model) -> str:
    """What exp(coefficient) is."""
    link, name = model.family.link, model.family.ratio_name
    if name is None:
        raise OptionError(
            f"With the {link.name} link, exp(coefficient) is not a ratio. That needs logit, log or cloglog."
        )
    is_risk = link.name == "log" and model.response.zero_one and not model.predictors.encoding.formula.offsets
    return "Risk ratio" if is_risk else name


def estimates_sheet(
    columns: Sequence[Column], style: Style, crude: Sequence[Column] = (), counts: Counts | None = None
) -> Sheet:
    """One model has its intervals in a column of their own; several have them in brackets.

    The `crude` models, one for each variable, share a column.
    """
    measures = [ratio_name(column.model) if style.exponentiate else "Estimate" for column in columns]
    groups = [*filter(None, [crude]), *([column] for column in columns)]
    alone, header, starts = len(groups) == 1, ["", *(counts.headings if counts else ())], []
    for first, *_ in groups:
        starts.append(len(header))
        header += _headings(first, measures[0], style, alone, len(columns) == 1)
    body, rows = _lay_out(columns, style.wording, len(header))
    for (_, cell), row in rows.items() if counts else ():
        cells = counts.cells.get(cell, [])  # type: ignore[union-attr]
        row.cells[1 : 1 + len(cells)] = cells
    for group, start in zip(groups, starts, strict=True):
        for column, entry in ((own, entry) for own in group for entry in own.shown):
            if found := rows.get((entry.outcome, entry.cell)):
                cells = _cells(column, entry.at, style, alone)
                found.cells[start : start + len(cells)] = cells
                found.cells[0] += carrying(column.model, entry.at, "" if alone else f" in {column.name}")
    figures: dict[str, Row] = {}
    kinds = [{each.name: "Random" if each.spread else "Yes" for each in column.model.groups} for column in columns]
    for model, name in ((own.model, each.name) for own in columns if own.model.absorbs for each in own.model.groups):
        row = figures.setdefault(f"|{name}", _blank(f"{style.wording.column(model, name)} effects", 0, len(header)))
        for own, start in zip(kinds, starts[bool(crude) :], strict=True):
            row.cells[start] = own.get(name, "No")
    for column, start in zip(columns, starts[bool(crude) :], strict=True):
        for name, text in _figures(column.model, style.wording).items():
            figures.setdefault(name, _blank(style.wording.find(name) or name, 0, len(header))).cells[start] = text
    notes = _notes(columns, measures, style)
    if crude:
        beside = "with only the groups' effects" if columns[0].model.groups else "alone"
        notes.append(f"A crude estimate is that of the variable {beside}, on the same rows.")
    header = [style.wording.find(heading) or heading for heading in header]
    shown = [row for row in figures.values() if any(row.cells[1:])]
    return Sheet(header, body, shown, notes + (counts.notes if counts else []) + _key(style))


def _headings(column: Column, measure: str, style: Style, alone: bool, one_fit: bool) -> list[str]:
    tested, interval = column.model.covariance is not None, f"{100 * style.level:g}% CI"
    if alone:
        headings = [measure, *["Std. error"] * (style.se and tested), *[interval] * column.has_limits]
    else:
        bracket = " (std. error)" if style.se and tested else f" ({interval})" * column.has_limits
        headings = [column.name + f" {measure.lower()}{bracket}" * one_fit]
    return headings + ["p"] * (style.p_values and tested)


def _blank(first: str, depth: int, width: int) -> Row:
    return Row([first, *[""] * (width - 1)], depth)


def _lay_out(columns: Sequence[Column], wording: Wording, width: int) -> tuple[list[Row], dict[tuple, Row]]:
    """Empty rows with their names, and the row for each outcome and cell."""
    outcomes: dict[str, dict[frozenset, list[Row]]] = {}
    rows: dict[tuple, Row] = {}
    orders: dict[frozenset, list[str]] = {}  # so that a:b and b:a name their levels alike
    for model, entry in ((column.model, entry) for column in columns for entry in column.shown):
        if (key := (entry.outcome, entry.cell)) in rows:
            continue
        if len(entry.parts) > 1:
            order = orders.setdefault(entry.term, [part.name for part in entry.parts])
            entry = entry._replace(parts=tuple(sorted(entry.parts, key=lambda part: order.index(part.name))))
        depth = int(bool(entry.outcome))
        terms = outcomes.setdefault(entry.outcome, {})
        if (own := terms.get(entry.term)) is None:
            own = terms[entry.term] = [_blank(wording.term(model, entry), depth, width)]
        if entry.has_levels:
            own.append(_blank(wording.levels(model, entry), depth + 1, width))
        rows[key] = own[-1]
    body = []
    for outcome, terms in outcomes.items():
        body += [_blank(wording.find(outcome) or outcome, 0, width)] * bool(outcome)
        body += [row for own in terms.values() for row in own]
    return body, rows


def _cells(column: Column, at: int | None, style: Style, alone: bool) -> list[str]:
    model = column.model
    has_se = style.se and model.covariance is not None
    if at is None:
        neutral = "1" if style.exponentiate else "0"
        return [neutral, *[""] * has_se, "reference"] if alone and column.has_limits else [f"{neutral} (reference)"]
    if model.aliased[at]:
        return ["aliased"]
    *values, tail = column.numbers[at]
    if style.exponentiate:
        values = [math.inf if value > 709 else math.exp(value) for value in values]
    estimate, interval = interval_texts(values, style.digits, style.exponentiate)
    estimate += "*" * sum(tail < bound for bound in STARS) if style.stars else ""
    se = number(model.se[at], style.digits) if has_se else ""
    if alone:
        cells = [estimate, *[se] * has_se, *[interval] * column.has_limits]
    else:
        cells = [estimate + (f" ({bracket})" if (bracket := se if has_se else interval) else "")]
    return cells + [paper_p_value(tail)] * (style.p_values and model.covariance is not None)


def _figures(model: Model, wording: Wording) -> dict[str, str]:
    return {
        "Observations": f"{model.statistics.n_obs:,}",
        **{_curve_name(model, curve, wording): _curve_figures(curve) for curve in model.curves},
        **{
            name: text for each in model.groups for name, text in _group_figures(each, wording.column(model, each.name))
        },
        "Residual SD": number(math.sqrt(model.statistics.dispersion), 3)
        if model.is_mixed and model.family.normal
        else "",
        "R²": f"{model.r_squared:.3f}" if model.is_least_squares and math.isfinite(model.r_squared) else "",
        "Within R²": f"{model.within_r_squared:.3f}" if math.isfinite(model.within_r_squared) else "",
        "AIC" + " (REML)" * model.statistics.restricted: f"{model.aic:,.1f}" if math.isfinite(model.aic) else "",
    }


def _curve_name(model: Model, curve: Curve, wording: Wording) -> str:
    """s(bmi) reads as s(Body mass index), unless the whole term has a label."""
    plain = re.fullmatch(r"s\(`?([^`,]+)`?\)", curve.name)
    words = plain and wording.column(model, plain[1])
    return wording.find(curve.name) or (f"s({words})" if words else curve.name)


def _curve_figures(curve: Curve) -> str:
    tail = f", p = {paper_p_value(curve.p_value)}".replace("= <", "< ") if math.isfinite(curve.p_value) else ""
    return f"edf {curve.edf:.1f}{tail}"


def _group_figures(fitted: GroupEffects, grouping: str) -> Iterator[tuple[str, str]]:
    yield f"Groups: {grouping}", f"{fitted.n_fitted:,}"
    for name, sd in zip(fitted.groups.names, fitted.spread.sds.tolist(), strict=True) if fitted.spread else ():
        yield f"SD of {name} by {grouping}", number(sd, 3)
    for first, second, value in fitted.correlations:
        yield f"Correlation of {first} and {second} by {grouping}", f"{value:.2f}"


def _key(style: Style) -> list[str]:
    stars = "; ".join(f"{'*' * count} p < {bound}" for count, bound in enumerate(STARS, 1)) + "."
    return [LOG_ERRORS] * (style.se and style.exponentiate) + [stars] * style.stars


def _notes(columns: Sequence[Column], measures: Sequence[str], style: Style) -> list[str]:
    """What holds for every model is said once."""
    remarks = [_remarks(*pair, style, len(columns) == 1) for pair in zip(columns, measures, strict=True)]
    shared = [remark for remark in remarks[0] if all(remark in own for own in remarks)]
    rest = ([remark for remark in own if remark not in shared] for own in remarks)
    return shared + [f"For {column.name}: {' '.join(own)}" for column, own in zip(columns, rest, strict=True) if own]


def _remarks(column: Column, measure: str, style: Style, alone: bool) -> list[str]:
    model, about = column.model, column.model.provenance
    plural = "Ratios of means" if measure == "Ratio of means" else f"{measure}s"
    kind = "profile-likelihood" if style.method == "profile" else "Wald"
    remarks = [f"{plural} for {style.wording.response(model)}."]
    if model.family.n_thresholds:
        order = (style.wording.cell(model.response.name, str(each)) for each in model.response.classes)
        remarks.append(f"Above {style.exponentiate:d} means a later class among {listed(list(order))}.")
    if column.kept is not None and sum(entry.at is not None for entry in column.kept) < len(model.coef):
        shown, variables = {entry.term for entry in column.kept}, model.predictors.encoding.shapes
        hidden = {own.term: own for own in entries(model) if own.term not in shown and own.parts[0].node in variables}
        names = [style.wording.term(model, entry) for entry in hidden.values()]
        remarks += [f"Also adjusted for {listed(names, 20)}."] * bool(names)
    remarks += filter(None, [interaction_remark(model, column.shown)])
    if style.se and not alone and model.covariance is not None:
        remarks.append("Standard errors are in brackets.")
    elif column.has_limits:
        remarks.append(f"Intervals are {100 * style.level:g}% {kind} intervals.")
    if style.method == "profile" and style.p_values and model.covariance is not None:
        remarks.append("P-values are Wald's.")
    remarks += model.footnotes
    left_out = {"incomplete": model.statistics.n_dropped, "perfectly predicted": model.statistics.n_separated}
    remarks += [f"{counted(count, f'{why} row')} left out." for why, count in left_out.items() if count]
    remarks += covariance_notes(model)
    if about.firth or about.alpha or not model.statistics.converged:
        remarks.append(f"Fitted by {about.method}{'' if model.statistics.converged else '; not converged'}.")
    return remarks
