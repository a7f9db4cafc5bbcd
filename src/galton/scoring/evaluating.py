"""Score a model on data that holds the response."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from galton.data.libsvm import is_libsvm, libsvm_rows
from galton.errors import DataError, OptionError, note
from galton.inference.experience import Along, Contest, Lorenz, Ordering, Pile, Totals
from galton.inference.scores import Errors, Hits, Ranking, mean_auc
from galton.inference.tails import critical_value, require_level
from galton.linalg.block import Block
from galton.model.model import Model
from galton.model.prediction import Gaps, require_threshold, require_unseen, with_clamp
from galton.model.ranges import Clamp
from galton.present.plots.findings import Findings
from galton.present.text import counted
from galton.scoring.breakdown import BANDS, Seen, break_down, require_bands
from galton.scoring.questions import Questions
from galton.scoring.rows import array_rows, encoded_rows, open_with_response, table_rows
from galton.scoring.scored import Scored, has_independent_rows
from galton.scoring.scores import Scores
from galton.sources.source import Source, add

LIFT_BANDS = 10


def evaluate(
    model: Model,
    data: Any,
    y: Any = None,
    *,
    by: Any = None,
    bands: int | None = None,
    against: Any = None,
    weights: Any = None,
    offset: Any = None,
    threshold: float = 0.5,
    unseen: str = "error",
    clamp: Clamp = False,
    level: float = 0.95,
    **reading: Any,
) -> Scores:
    require_threshold(model, threshold)
    require_unseen(unseen)
    require_level(level)
    model = with_clamp(model, clamp)
    if bands is not None:
        require_bands(bands)
        if by is None and against is None:
            raise OptionError("bands is for by or against. Add one of them.")
    if y is None and is_libsvm(data):
        data, y = libsvm_rows(model, data)
    if y is not None:
        arrays = {"X": data, "y": y, "weights": weights, "offset": offset}
        return score(model, *array_rows(model, arrays, by, against, unseen, reading), bands, threshold, level)
    if offset is not None or not isinstance(weights, str | None) or isinstance(data, np.ndarray):
        raise OptionError("With arrays, give the response too: evaluate(X, y). A table holds it as a column.")
    memory = reading.pop("memory", None)
    table, roles = open_with_response(model, data, reading)
    with table.notes.explaining():
        questions = Questions.parse(model, table.names, by, against, unseen)
        scores = score(model, *table_rows(model, table, roles, weights, questions, memory), bands, threshold, level)
    for guess in table.notes:
        note(guess)
    return scores


def evaluate_blocks(model: Model, blocks: Source[Block]) -> Scores:
    """On rows that are already encoded, such as the training rows."""
    return score(model, encoded_rows(model, blocks), Questions())


def score(
    model: Model,
    source: Source[Scored],
    questions: Questions,
    bands: int | None = None,
    threshold: float = 0.5,
    level: float = 0.95,
    crossed: bool = True,
) -> Scores:
    n_read, gaps, sums = source.reduce(lambda rows: _tally(rows, threshold), _merge)
    gaps.report()
    if sums is None:
        raise DataError(f"There is nothing to score: of {counted(n_read, 'row')}, none is complete and has a weight.")
    fit, totals, piles, seen, rival = sums
    findings, values = Findings(model, level), {"n_obs": fit.n_rows, "n_dropped": n_read - fit.n_rows} | fit.scores()
    if isinstance(fit, Hits):
        findings.ranked = fit.rankings()
        values |= _of_classes(model, fit, findings.ranked, level)
    else:
        findings.by_rate, findings.outcomes = (pile.whole() for pile in piles)
    values |= _overall(model, Totals(*totals.T), level) | _ranks(findings)
    if rival is not None:
        findings.contest = _contest(findings, str(questions.rival_name), rival, bands or LIFT_BANDS)
        ordering = findings.contest.ordering
        values["gini_against"] = ordering.gini(bool(findings.ranked)) if ordering else math.nan
    if not seen:
        return Scores(values, findings)
    axes = [own.axis(name, bands or BANDS) for name, own in zip(questions.names, seen, strict=True)]
    found = break_down(source, axes, crossed)
    findings.one_way = found.one_way
    return Scores(values, findings, found)


def _tally(rows: Scored, threshold: float) -> tuple[int, Gaps, Any]:
    if not len(rows):
        return rows.n_read, rows.gaps, None
    given, totals = (rows.model.family, rows.y, rows.eta, rows.weights), rows.totals
    fit: Hits | Errors
    if rows.model.response.classes:
        fit, piles = Hits.of(*given, threshold), tuple[Pile, ...]()
    else:
        fit, piles = Errors.of(*given), (Pile.of(rows.rate, *totals[0]), Pile.of(rows.y / rows.span, *totals[0][:2]))
    seen = tuple(Seen.of(column, rows.exposure) for column in rows.by)
    overall = np.array([[part.sum() for part in own] for own in totals])
    return rows.n_read, rows.gaps, (replace(fit, n_rows=rows.n_obs), overall, piles, seen, _rival_sums(rows))


def _merge(left: tuple[int, Gaps, Any], right: tuple[int, Gaps, Any]) -> tuple[int, Gaps, Any]:
    """A block may have no rows to score."""
    return *add(left[:2], right[:2]), add(left[2], right[2]) if left[2] and right[2] else left[2] or right[2]


def _rival_sums(rows: Scored) -> tuple[int, Pile, Pile, Pile] | None:
    """The rows that can't be compared; and the others along the ratio, the rival's rate and the outcome."""
    if rows.rival is None:
        return None
    both = np.isfinite(rows.rival) & (rows.rival > 0) & (rows.mean > 0)
    exposure, actual, expected, rival = (part[both] for part in (*rows.totals[0][:3], rows.rival))
    return (
        len(rows) - int(both.sum()),
        Pile.of(expected / rival, exposure, actual, expected, rival),
        Pile.of(rival / exposure, exposure, actual),
        Pile.of(actual / exposure, exposure, actual),
    )


def _contest(findings: Findings, name: str, sums: tuple[int, Pile, Pile, Pile], n_bands: int) -> Contest:
    n_left_out, by_ratio, by_rate, outcomes = sums[0], *(pile.whole() for pile in sums[1:])
    if not len(by_ratio.low):
        raise DataError(f"No row has a prediction above zero from both the model and {name}, so they have no ratio.")
    if n_left_out:
        note(f"The comparison with {name} leaves out {counted(n_left_out, 'row')} where one has no value above zero.")
    if findings.ranked:
        exposure, events = outcomes.sums.sum(axis=1)
        outcomes = Along.of(np.array([0.0, 1.0]), np.array([exposure - events, events]), np.array([0.0, events]))
    ordering = Ordering(Lorenz.of(*by_rate.tied()), Lorenz.of(*outcomes.sums))
    return Contest(name, by_ratio.in_groups(n_bands), ordering if findings.ordering else None)


def _overall(model: Model, totals: Totals, level: float) -> dict[str, Any]:
    figures = Findings(model, level).figures(totals)
    names = {"lower": "ratio_lower", "upper": "ratio_upper"}
    found = {names.get(name, name): values if len(values) > 1 else float(values[0]) for name, values in figures.items()}
    return found | {"exposure": float(totals.exposure[0])}


def _ranks(findings: Findings) -> dict[str, float]:
    if findings.model.family.per_class:
        return {}
    if (ordering := findings.ordering) is None:
        return dict.fromkeys(("gini", "gini_normalized", "ks"), math.nan)
    ks = findings.ranked[0].ks if findings.ranked else ordering.curve.widest_gap
    return {"gini": ordering.gini(bool(findings.ranked)), "gini_normalized": ordering.normalized_gini, "ks": ks}


def _of_classes(model: Model, hits: Hits, ranked: list[Ranking], level: float) -> dict[str, Any]:
    confusion = hits.confusion
    if np.allclose(confusion, confusion.round(), rtol=1e-12, atol=0) and confusion.max() < 2**53:
        confusion = confusion.round().astype(int)
    limits = _auc_limits(model, ranked[0], level) if len(ranked) == 1 else {}
    return {"auc": mean_auc(ranked)} | limits | {"confusion": confusion, "classes": model.response.classes}


def _auc_limits(model: Model, ranking: Ranking, level: float) -> dict[str, float]:
    counts = np.append(ranking.events, ranking.others)
    counted_rows = has_independent_rows(model) and np.allclose(counts, counts.round(), 1e-9, 1e-9)
    margin = critical_value(level) * ranking.auc_se if counted_rows else np.nan
    lower, upper = np.clip([ranking.auc - margin, ranking.auc + margin], 0, 1).tolist()
    return {"auc_lower": lower, "auc_upper": upper}
