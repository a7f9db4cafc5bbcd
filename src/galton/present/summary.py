"""The summary: first as plain content, which the terminal, notebooks and the report share, then as text."""

from __future__ import annotations

import math
import shlex
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from galton.formula.encoding import Encoding
from galton.formula.syntax import Call
from galton.inference.tails import joint_test
from galton.model.model import Model
from galton.present.entries import smooth_columns
from galton.present.formats.rendering import text_lines
from galton.present.sheet import Row, Sheet
from galton.present.text import counted, justified, listed, number, p_value, printable

MOST_ROWS = 60


@dataclass(frozen=True)
class Summary:
    title: str
    formula: str
    facts: list[tuple[str, str]]  # what was fitted, and how
    header: list[str]
    rows: list[list[str]]
    figures: list[tuple[str, str]]  # how well it fits
    notes: list[str]

    def __str__(self) -> str:
        lines = [*_wrapped(f"{self.title}: {self.formula}", "  "), "", *_labelled(self.facts), ""]
        lines += [*text_lines(Sheet(self.header, list(map(Row, self.rows)))), "", *_labelled(self.figures)]
        if self.notes:
            lines += ["", *(line for note in self.notes for line in _wrapped(f"Note: {note}", "  "))]
        return "\n".join(lines)


def _wrapped(text: str, indent: str) -> list[str]:
    if len(text := printable(text)) <= 100:
        return [text.rstrip()]
    return textwrap.wrap(text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _labelled(pairs: list[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in pairs) + 2
    return [line for name, text in pairs for line in _wrapped(name.ljust(width) + text, " " * width)]


def summarise(model: Model, full: bool = False, reading_notes: bool = True, level: float = 0.95) -> Summary:
    """Unless `full`, a long table shows the start of each large term, and says what it leaves out."""
    header, rows, hidden = _coefficients(model, full, level)
    notes = [*(model.provenance.reading_notes if reading_notes else ()), *model.provenance.notes]
    notes = [note for note in (*notes, model.provenance.selection) if note and note not in model.provenance.cautions]
    if aliased := [model.predictors.names[alias.column] for alias in model.aliases]:
        why = "constant, empty, or to within rounding a combination of other columns"
        if not model.family.has_mean:
            why = "constant within every set, or a combination of other columns there, so the sets leave no estimate"
        if model.absorbs:
            why = "to within rounding, a combination of the absorbed effects and other columns"
        notes.append(f"Dropped as aliased ({why}): {listed(aliased, 12)}.")
        notes += filter(None, [model.carrying_remark])
    if hidden:
        notes.append(
            f"{counted(hidden, 'coefficient')} not shown. See them all with summary(full=True), table() or --full."
        )
    extras = ["smooths"] * bool(model.curves) + ["random effects"] * model.is_mixed
    title = model.family.title + f" with {' and '.join(extras)}" * bool(extras)
    return Summary(title, formula_text(model), _facts(model), header, rows, _figures(model), notes)


def formula_text(model: Model) -> str:
    predictors = model.predictors
    if isinstance(predictors, Encoding) and len(predictors.terms) <= 16:
        return str(predictors.formula)
    terms = list(predictors.spans)
    shown = terms if len(terms) <= 16 else [*terms[:8], f"… ({len(terms) - 9:,} more)", terms[-1]]
    strata = predictors.formula.strata if isinstance(predictors, Encoding) else ()
    parts = [
        *["0"] * (not model.has_constant and not strata),
        *shown,
        *[str(Call("strata", strata))] * bool(strata),
    ]
    return f"{model.response.name} ~ {' + '.join(parts) or '1'}{predictors.encoding.formula.groupings_text}"


def _facts(model: Model) -> list[tuple[str, str]]:
    family, about, statistics, response = model.family, model.provenance, model.statistics, model.response
    inferred = f", inferred from {response.name}" if about.family_inferred else ""
    facts = [("Family", f"{family.label} with {family.link.name} link{inferred}")]
    if family.n_thresholds:
        facts.append(("Classes", " < ".join(map(str, response.classes))))
        facts.append(("Model", f"{family.link.name} P({response.name} ≤ class) = threshold − the terms' sum"))
    elif family.per_class:
        against = f"; the reference is {response.classes[0]}" if family.n_predictors < len(response.classes) else ""
        facts.append(("Classes", listed(list(map(str, response.classes))) + against))
    elif response.counted:
        facts.append(("Event", f"a success, the first count in {response.name}"))
    elif response.event_guessed:
        other, event = response.classes
        doubt = "Neither label is plainly the event, so this is only the later one. To reverse every effect, pass"
        advice = f"{doubt} event={other!r} (--event {shlex.quote(str(other))})."
        facts[:0] = [("Event", f"{response.name} = {event} (against {other})"), ("CHECK THIS", advice)]
    elif response.classes:
        facts.append(("Event", f"{response.name} = {response.classes[1]} (against {response.classes[0]})"))
    source = f"{about.data}{'' if about.has_header else ' (no header)'}, " if about.data else ""
    dropped = f"; {counted(statistics.n_dropped, 'incomplete row')} dropped" if statistics.n_dropped else ""
    copies = f" standing for {statistics.n_obs:,}" if statistics.n_obs != statistics.n_rows else ""
    facts.append(("Data", f"{source}{counted(statistics.n_rows, 'row')}{copies}{dropped}"))
    if model.absorbs:
        facts.append(
            ("Absorbed", "; ".join(f"{each.name} ({counted(each.n_fitted, 'level')})" for each in model.groups))
        )
    if about.subset:
        facts.append(("Subset", model.subset_label))
    if model.weights:
        facts.append(("Weights", "; ".join(map(str, model.weights))))
    facts.append(("Method", about.method + ("" if statistics.converged else "; not converged")))
    if about.constraints:
        facts.append(("Constraints", f"{about.constraints}. {about.binding}"))
    if about.cov != "classical":
        facts.append(("Std. errors", about.cov_details if model.covariance else f"none: {about.cov_details}"))
    return facts + [("CHECK THIS", caution) for caution in about.cautions]


def _shown(model: Model, full: bool) -> np.ndarray:
    shown = ~smooth_columns(model)
    if full or shown.sum() <= MOST_ROWS:
        return shown
    runs = shown.reshape(model.family.n_predictors, -1)
    for span in model.spans.values():
        if len(span) > 10:
            runs[:, span.start + 5 : span.stop] = False
    if model.provenance.alpha:
        shown &= model.coef != 0
    return shown & (np.cumsum(shown) <= 2 * MOST_ROWS)


def _coefficients(model: Model, full: bool, level: float) -> tuple[list[str], list[list[str]], int]:
    header, tested, own_df = ["", "estimate"], model.covariance is not None, model.testing.own_df
    if tested:
        test = ["z" if model.test_df == math.inf else "t", *["df"] * bool(own_df), "p"]
        header += ["std. error", *test, *limit_headings(level).values()]
    limits = model.wald_limits(level) if tested else (model.se, model.se)
    values = np.array([model.estimates, model.se, *limits, model.statistic, model.p_value]).T

    def cells(at: int) -> list[str]:
        *figures, statistic, tail = values[at].tolist()
        estimate, se, lower, upper = justified(*figures)
        df = [se and number(own_df[at], 3)] if own_df else []
        return [estimate or "aliased", *[se, _statistic(statistic), *df, p_value(tail), lower, upper] * tested]

    shown, rows, following = np.flatnonzero(_shown(model, full)).tolist(), [], 0
    plain = ~smooth_columns(model)
    for at in [*shown, len(model.coef)]:
        if (skipped := plain[following:at].sum()) and not model.provenance.alpha:
            rows.append([f"  … {skipped:,} more", *[""] * (len(header) - 1)])
        if at < len(model.coef):
            rows.append([model.names[at] + carrying(model, at), *cells(at)])
        following = at + 1
    return header, rows + _curves(model, header), int(plain.sum()) - len(shown)


def limit_headings(level: float) -> dict[str, str]:
    return {end: f"{100 * level:g}% {end}" for end in ("lower", "upper")}


def _curves(model: Model, header: list[str]) -> list[list[str]]:
    """Under headings of their own, in the coefficients' columns."""
    if not model.curves:
        return []
    headings = ["Smooths", "edf", "test df", "χ²" if model.test_df == math.inf else "F", "p"]
    rows = [
        [each.name, f"{each.edf:.2f}", _statistic(each.test_df), _statistic(each.statistic), p_value(each.p_value)]
        for each in model.curves
    ]
    return [[*row, *[""] * len(header)][: len(header)] for row in ([], headings, *rows)]


def carrying(model: Model, at: int | None, where: str = "") -> str:
    """What follows the name of a coefficient that is not identified, or is pinned."""
    if at in model.testing.pinned:
        return f" (pinned{where})"
    return f" (carries {model.carried[at]}{where})" if model.aliases and at in model.carried else ""


def _statistic(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1e6 else number(value, 3)


def _figures(model: Model) -> list[tuple[str, str]]:
    statistics, family = model.statistics, model.family
    on_df = f" on {round(statistics.df_resid, 1):,} degrees of freedom" * (model.provenance.cov != "survey")
    if model.is_mixed:
        figures = [*_spreads(model), ("Residual SD", number(math.sqrt(statistics.dispersion)) * family.normal)]
        figures += [("Dispersion", number(statistics.dispersion) * (not family.fixed_dispersion and not family.normal))]
        figures += [(name.capitalize(), _setting(model, name)) for name in family.settings if family.ancillary]
    elif model.is_least_squares:
        figures = [("Residual SD", _when(math.sqrt(statistics.dispersion), "{}" + on_df)), ("R²", _r_squared(model))]
        figures += [
            ("Within R²", "" if math.isnan(model.within_r_squared) else f"{model.within_r_squared:.4f}"),
            ("F test", _f_test(model)),
            ("Deviance", f"{number(statistics.deviance, 6)} (the residual sum of squares)"),
        ]
    else:
        figures = [
            ("Deviance", number(statistics.deviance, 6) + on_df),
            ("Null deviance", number(statistics.null_deviance, 6)),
            ("R²", _when(model.r_squared, "{} (share of deviance explained)", 4)),
            ("Dispersion", "" if family.fixed_dispersion else number(statistics.dispersion)),
            *((name.capitalize(), _setting(model, name)) for name in family.settings if family.ancillary),
        ]
    criteria = f"{number(model.aic, 6)} (BIC {number(model.bic, 6)}; log-likelihood {number(statistics.loglik, 6)})"
    criteria += "; given the groups' effects" * bool(model.curves and model.groups)
    figures.append(("AIC", criteria if math.isfinite(statistics.loglik) else ""))
    return [(name, text) for name, text in figures if text]


def _spreads(model: Model) -> Iterator[tuple[str, str]]:
    for each, share in zip(model.groups, model.intraclass_correlations, strict=True):
        assert each.spread is not None
        names = each.groups.names
        parts = [f"SD of {name} {number(sd)}" for name, sd in zip(names, each.spread.sds.tolist(), strict=True)]
        for first, second, value in each.correlations:
            parts.append(f"correlation {f'of {first} and {second} ' * (len(names) > 2)}{value:.3f}")
        parts += [f"intraclass correlation {share:.3f}"] * math.isfinite(share)
        yield each.name[:30], f"{counted(len(each.groups), 'group')}; {', '.join(parts)}"


def _setting(model: Model, name: str) -> str:
    return number(model.family.settings[name]) + _when(model.settings_se.get(name, math.nan), " (std. error {})")


def _when(value: float, template: str, digits: int = 5) -> str:
    return "" if math.isnan(value) else template.format(number(value, digits))


def _r_squared(model: Model) -> str:
    statistics, intercept = model.statistics, model.has_constant
    if math.isnan(model.r_squared) or statistics.df_resid <= 0 or model.provenance.alpha:
        return _when(model.r_squared, "{}", 4)
    adjusted = 1 - (1 - model.r_squared) * (statistics.n_obs - intercept) / (statistics.n_obs - statistics.rank)
    uncentred = "" if intercept else "; uncentred, as there is no intercept"
    return f"{model.r_squared:.4f} (adjusted {adjusted:.4f}{uncentred})"


def _f_test(model: Model) -> str:
    statistics = model.statistics
    df = len(model.coef) - len(model.aliases) if model.absorbs else statistics.rank - model.predictors.intercept
    follows_f = model.provenance.cov == "classical" and not model.curves and not model.provenance.constraints
    if not (follows_f and df > 0 and statistics.dispersion > 0 and model.test_df):
        return ""
    gain = max((statistics.within_deviance if model.absorbs else statistics.null_deviance) - statistics.deviance, 0.0)
    statistic, tail = joint_test(gain / statistics.dispersion, df, statistics.df_resid)
    shown = f"p = {p_value(tail)}".replace("= <", "< ")
    return (
        f"{number(statistic)} on {df:,} and {statistics.df_resid:,} degrees of freedom, {shown}"
        + " (within)" * model.absorbs
    )
