"""What goes in a fit's report. A part that doesn't apply is left out; one that would be slow says how to get it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from galton.errors import GaltonError, OptionError
from galton.inference.tails import require_level
from galton.options import unknown_option
from galton.present.entries import Wording, outcomes_of
from galton.present.frames import Table
from galton.present.plots.composing import WITH_LEVELS, compose, panels_of
from galton.present.publication import Column, Style, estimates_sheet, ratio_name
from galton.present.rating.tariff import TariffFrame
from galton.present.report import Section, coefficient_sheet, page_html
from galton.present.results import results_sheet, row_cells, verdict_sheet
from galton.present.sheet import Row, Sheet
from galton.present.summary import Summary, limit_headings, summarise
from galton.present.text import justified, number
from galton.reports.gallery import MOST_EFFECTS, Gallery
from galton.reports.pictures import plot
from galton.results import analyses, effects
from galton.results.anova.terms import default_test, term_tests
from galton.results.checks.checklist import check
from galton.results.figures import delta_method
from galton.results.groups import variances
from galton.results.measuring import with_ranges
from galton.results.proportional_odds import proportional_odds
from galton.results.rating.tables import tariff
from galton.results.result import Result
from galton.scoring.scores import LABELS, TITLE, amount
from galton.tables import write_whole

PANEL, OVERVIEW = (4.6, 3.4), (4.9, 3.8)
MOST_TABLE_ROWS, MOST_TERMS = 200, 60
MOST_WORK = 3e10  # in multiplications, for any one table or plot
MOST_SCORED_ROWS = 5_000_000  # an exact AUC holds every prediction


def write_report(
    result: Result,
    path: str | os.PathLike[str],
    profile: bool = False,
    level: float = 0.95,
    labels: Mapping[Any, Any] | None = None,
    **unknown: Any,
) -> None:
    for name in unknown:
        raise unknown_option(name, ["profile", "level", "labels"])
    if not isinstance(path, str | os.PathLike):
        raise OptionError(f"report() takes the name of the page to write, such as 'report.html'; got {path!r}.")
    require_level(level)
    wording = Wording(labels, outcomes_of(result.model), result.model.provenance)
    limits = analyses.limits(result, level, "profile") if profile else None
    gallery = Gallery(result, level, wording=wording, limits=limits)
    summary = summarise(result.model, full=len(result.model.coef) <= MOST_TABLE_ROWS, level=level)
    if gallery.result.rows:
        with result.trained("A report").unchanged():  # changed data is an error, and no reason to leave parts out
            pass
    else:
        summary.notes.append("This model was saved without its rows, so it has no diagnostics or scores here.")
    lorenz = _prices(gallery) and gallery.scores.findings.ordering
    picture, *_ = _figures(gallery, "lorenz" if lorenz else gallery.natural, OVERVIEW)
    page = page_html(summary, picture, list(_sections(gallery, summary)), version("galton"))
    with write_whole(path) as stream:
        stream.write(page.encode())
    wording.remark_on_unused()


def _sections(gallery: Gallery, summary: Summary) -> Iterator[Section]:
    parts: dict[str, Callable[[Gallery], Section | None]] = {}
    if _prices(gallery):
        parts |= {TITLE: _experience, "Rating table": _rating}
    parts |= {"Coefficients": partial(_coefficients, summary=summary), "Ratios": _ratios}
    parts |= {"Smooths": _smooths, "Groups": _groups}
    if gallery.result.rows:
        parts["Checks"] = _checks
        parts |= {"Tests by term": _term_tests, "Proportional odds": _proportional_odds}
        if gallery.model.family.has_mean:
            parts |= {"Marginal effects": _margins, "Partial effects": _effects, "Scores": _scores}
        parts |= {"Diagnostics": _diagnostics, "Convergence": _convergence}
    for title, part in (parts | {"Cross-validation": _cross_validation, "Variance inflation": _inflation}).items():
        try:
            section = part(gallery)
        except GaltonError as error:
            section = Section(title, f"Not shown. {error}")
        if section:
            yield section


def _figures(gallery: Gallery, kind: str, size: tuple[float, float] = PANEL) -> list[Figure]:
    """A figure for each panel, so that the page can lay them out to suit its width."""
    if kind == "coefficients":
        width, height = gallery.forest.size
        size = width - 1, max(height, 0.55 * width)
    return [compose([panel], size) for panel in gallery.panels(kind)]


def _sheet(gallery: Gallery, columns: analyses.Columns, headings: Mapping[str, str]) -> Sheet:
    n_rows = len(columns["term"])
    shown = (
        {name: np.asarray(columns[name][at]).item() for name in headings} for at in range(min(n_rows, MOST_TABLE_ROWS))
    )
    rows = [Row([cells[name] for name in headings]) for cells in (row_cells(row, {"term"}) for row in shown)]
    notes = [f"The first {len(rows)} of {n_rows:,} rows."] * (len(rows) < n_rows)
    return _labelled(gallery, Sheet(list(headings.values()), rows, notes=notes + gallery.model.footnotes))


def _labelled(gallery: Gallery, sheet: Sheet) -> Sheet:
    """With the user's labels, if there are any, for the terms that lead its rows."""
    if not gallery.wording.has_labels:
        return sheet
    rows = [row._replace(cells=[gallery.wording.cell("term", row.cells[0]), *row.cells[1:]]) for row in sheet.rows]
    return replace(sheet, rows=rows)


def _pass_cost(gallery: Gallery) -> float:
    """Of one pass that forms the curvature."""
    return gallery.model.statistics.n_rows * (len(gallery.model.coef) + 20.0) ** 2


def _too_slow(title: str, call: str) -> Section:
    return Section(title, f"Left out, as this model is large. Call {call} for them.")


def _has_tests(gallery: Gallery) -> bool:
    return gallery.model.covariance is not None and bool(gallery.model.predictors.spans)


def _prices(gallery: Gallery) -> bool:
    """Whether it is a model of rates or costs, with its rows at hand."""
    model = gallery.model
    exposed = gallery.model.predictors.encoding.formula.offsets or any(own.kind == "prior" for own in model.weights)
    return bool(gallery.result.rows and model.family.gives_rates and (exposed or "power" in model.family.settings))


def _experience(gallery: Gallery) -> Section:
    scores = gallery.evaluated(gallery.factors[:MOST_EFFECTS]) if gallery.factors else gallery.scores
    facts = [(name.capitalize(), amount(scores[name])) for name in ("exposure", "actual", "expected")]
    ranks = {"ratio": "Actual / expected", "gini": "Gini", "gini_normalized": "Normalised Gini", "ks": "KS"}
    facts += [(title, f"{scores[name]:.3f}") for name, title in ranks.items() if not np.isnan(scores[name])]
    kinds = ["one_way"] * bool(gallery.factors) + ["calibration"]
    panels = [panel for kind in kinds for panel in panels_of(scores.findings, kind, gallery.wording)]
    lead = "On the training rows, which flatter a model. For new rows and other columns, use evaluate."
    if len(gallery.factors) > MOST_EFFECTS:
        lead += f" These are the first {MOST_EFFECTS} of {len(gallery.factors):,} columns."
    return Section(TITLE, lead, figures=[compose([panel], WITH_LEVELS) for panel in panels], facts=facts)


def _rating(gallery: Gallery) -> Section | None:
    model, rows = gallery.model, gallery.result.rows
    if model.family.n_submodels:
        return None
    if len(model.coef) + sum(len(each.effects) for each in model.groups) > 5 * MOST_TABLE_ROWS:
        return _too_slow("Rating table", "rating_table()")
    table = tariff(with_ranges(model, rows), rows, None, None, None, None, None, gallery.level, {})
    assert isinstance(table, TariffFrame)
    sheet = table.whole_sheet()
    cut = [f"The first {MOST_TABLE_ROWS} of {len(table):,} rows; rating_table() has all."] * (
        len(table) > MOST_TABLE_ROWS
    )
    rule, *notes = sheet.notes
    return Section(
        "Rating table", rule, [replace(sheet, title="", rows=sheet.rows[:MOST_TABLE_ROWS], notes=cut + notes)]
    )


def _coefficients(gallery: Gallery, summary: Summary) -> Section:
    model, sheet, about = gallery.model, coefficient_sheet(summary), gallery.model.provenance
    if model.covariance is None:
        return Section(
            "Coefficients", f"There are no standard errors: {about.cov_details}.", [_labelled(gallery, sheet)]
        )
    if gallery.limits:
        figures = dict(zip(model.names, np.transpose([model.se, *gallery.limits]), strict=True))
        limits = (figures.get(row.cells[0], [np.nan] * 3) for row in sheet.rows)
        rows = [row.cells[:-2] + justified(np.nan, *own)[2:] for row, own in zip(sheet.rows, limits, strict=True)]
        sheet = replace(sheet, rows=list(map(Row, rows)))
    scale = "" if model.family.link.name == "identity" else f"On the {model.family.link.name} scale. "
    kind = "profile-likelihood" if gallery.limits else "Wald"
    lead = f"{scale}Standard errors are {about.cov_details}, with {kind} intervals."
    return Section("Coefficients", lead, [_labelled(gallery, sheet)])


def _ratios(gallery: Gallery) -> Section | None:
    model = gallery.model
    if not model.family.ratio_name or len(model.coef) > MOST_TABLE_ROWS:
        return None
    plain = model.spans.keys() - {curve.term for curve in model.curves}
    if not plain or model.family.n_predictors == len(model.response.classes):
        return None
    column = Column("", model, *(gallery.limits or model.wald_limits(gallery.level)), model.p_value)
    style = Style(True, gallery.level, "profile" if gallery.limits else "wald", wording=gallery.wording)
    sheet = estimates_sheet([column], style)
    title = ratio_name(model)
    lead = "For one unit more, or for a level against its reference. A ratio of 1 is no effect."
    return Section("Ratios of means" if title == "Ratio of means" else f"{title}s", lead, [sheet])


def _smooths(gallery: Gallery) -> Section | None:
    lead = "Each smooth's share of the linear predictor. An edf of 1 is a straight line."
    return Section("Smooths", lead, figures=_figures(gallery, "smooths")) if gallery.model.curves else None


def _groups(gallery: Gallery) -> Section | None:
    if not (model := gallery.model).groups:
        return None
    tables = [results_sheet("", Table(variances(model, gallery.level)), [])] if model.is_mixed else []
    return Section(
        "Groups",
        "How the groups differ, on the scale of the linear predictor.",
        tables,
        _figures(gallery, "caterpillar"),
    )


def _term_tests(gallery: Gallery) -> Section | None:
    if not _has_tests(gallery):
        return None
    model, n_terms = gallery.model, len(gallery.model.predictors.spans)
    if n_terms > MOST_TERMS or n_terms * _pass_cost(gallery) > MOST_WORK:
        return _too_slow("Tests by term", "anova()")
    test = "Wald" if default_test(model) == "wald" else "F" if model.is_least_squares else "likelihood-ratio"
    statistic = "χ²" if test == "likelihood-ratio" or model.test_df == np.inf else "F"
    sheet = _sheet(
        gallery,
        {
            key: column[: None if model.curves else n_terms]
            for key, column in term_tests(gallery.result.trained("A report"), None).items()
        },
        {"term": "", "df": "df", "statistic": statistic, "p_value": "p"},
    )
    return Section("Tests by term", f"Type II {test} tests: each term, given all that don't contain it.", [sheet])


def _proportional_odds(gallery: Gallery) -> Section | None:
    model, title = gallery.model, "Proportional odds"
    if model.family.n_thresholds < 2 or model.curves or not _has_tests(gallery):
        return None
    if len(model.spans) > MOST_TERMS or model.family.n_thresholds * _pass_cost(gallery) > MOST_WORK:
        return _too_slow(title, "proportional_odds()")
    headings = {"term": "", "df": "df", "statistic": "χ²" if model.test_df == np.inf else "F", "p_value": "p"}
    sheet = _sheet(gallery, proportional_odds(gallery.result.trained("A report")), headings)
    return Section(title, "Score tests that one slope suits every threshold. A small p says that it doesn't.", [sheet])


def _margins(gallery: Gallery) -> Section | None:
    model = gallery.model
    terms = model.predictors.encoding.terms if gallery.n_columns <= MOST_TERMS else ()
    if not _has_tests(gallery) or (
        model.is_least_squares and all(term.name in model.predictors.encoding.inputs for term in terms)
    ):
        return None  # they would repeat the coefficients
    if len(model.coef) > MOST_TABLE_ROWS or _pass_cost(gallery) > MOST_WORK:
        return _too_slow("Marginal effects", "margins()")
    headings = {"term": "", "effect": "effect", "se": "std. error", "p_value": "p"}
    sheet = _sheet(
        gallery,
        delta_method(gallery.result.trained("A report"), effects.margins, gallery.level),
        headings | limit_headings(gallery.level),
    )
    mean = "probability" if model.response.classes else f"mean of {model.response.name}"
    lead = f"The change in the {mean} for one unit more, or against the reference level, averaged over the rows."
    return Section("Marginal effects", lead, [sheet])


def _effects(gallery: Gallery) -> Section | None:
    if not 1 < gallery.n_columns <= 10 * MOST_TERMS or len(predictors := gallery.sample.predictors) < 2:
        return None
    lead = "The fitted mean along one column, with the others at their median or commonest level."
    if len(predictors) > MOST_EFFECTS:
        lead += f" These are the first {MOST_EFFECTS} of {len(predictors):,} columns."
    kind = "probabilities" if gallery.model.family.n_thresholds else "effects"
    return Section("Partial effects", lead, figures=_figures(gallery, kind))


def _scores(gallery: Gallery) -> Section | None:
    model, classes = gallery.model, gallery.model.response.classes
    figures = [figure for kind in ("roc", "calibration", "lift") * bool(classes) for figure in _figures(gallery, kind)]
    lead = "On the training rows, which flatter a model. For new rows, use evaluate."
    if classes and model.statistics.n_obs * model.family.n_predictors > MOST_SCORED_ROWS:
        return Section("Scores", lead, figures=figures)
    scores = gallery.scores
    facts = [
        (title, number(scores[name], 4)) for name, title in LABELS.items() if name in scores and name != "deviance"
    ]
    sheets = []
    if classes:
        facts += [
            (title, number(scores[name], 3)) for name, title in (("gini", "Gini"), ("ks", "KS")) if name in scores
        ]
        rows = [
            Row([f"actually {name}", *map(amount, row)]) for name, row in zip(classes, scores.confusion, strict=True)
        ]
        sheets.append(Sheet(["", *(f"predicted {name}" for name in classes)], rows))
    return Section("Scores", lead, sheets, figures, [fact for fact in facts if fact[1]])


def _checks(gallery: Gallery) -> Section | None:
    if gallery.model.provenance.alpha or not gallery.model.statistics.converged:
        return None
    if 20 * _pass_cost(gallery) > MOST_WORK:
        return _too_slow("Checks", "check()")
    lead = "A check reports a problem only if the departure is both beyond chance and large enough to matter."
    return Section("Checks", lead, [verdict_sheet(check(gallery.result.trained("A report")))])


def _diagnostics(gallery: Gallery) -> Section | None:
    if gallery.model.covariance is not None and _pass_cost(gallery) > MOST_WORK:
        return _too_slow("Diagnostics", 'plot("diagnostics")')
    lead = "A number beside a point is its row in the data, counting from 1." * (not gallery.model.family.per_class)
    return Section("Diagnostics", lead, figures=_figures(gallery, "diagnostics"))


def _convergence(gallery: Gallery) -> Section | None:
    if not gallery.model.provenance.descended:
        return None
    return Section("Convergence", figures=_figures(gallery, "trace"))


def _cross_validation(gallery: Gallery) -> Section | None:
    if gallery.result.path is None:
        return None
    return Section(
        "Choosing the penalty", figures=[plot(gallery.result, kind, size=OVERVIEW) for kind in ("cv", "path")]
    )


def _inflation(gallery: Gallery) -> Section | None:
    model = gallery.model
    if model.covariance is None or model.family.predictor_names(model.response.classes) or model.family.n_submodels:
        return None
    if len(model.predictors.spans) < 2 or len(model.coef) > MOST_TABLE_ROWS:
        return None
    sheet = _sheet(
        gallery,
        analyses.inflation(model, gallery.result.rows),
        {"term": "", "df": "df", "vif": "VIF", "adjusted": "adjusted"},
    )
    lead = (
        "How far correlation with other terms inflates a term's variance. The adjusted figure, VIF to the power "
        "1 / (2 df), is the factor by which its intervals widen."
    )
    return Section("Variance inflation", lead, [sheet])
