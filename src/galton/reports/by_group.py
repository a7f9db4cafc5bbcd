"""Fits by group, as text and as a forest plot."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from galton.errors import OptionError
from galton.fitting.by_group import GroupEstimates
from galton.formula.syntax import compact, label
from galton.model.weights import remarks_on
from galton.present.entries import Wording
from galton.present.publication import ratio_name
from galton.present.summary import formula_text
from galton.present.text import counted, listed
from galton.results.by_group import group_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_GROUPS, MOST_PANELS, MOST_REASONS = 60, 4, 10


def by_label(found: GroupEstimates) -> str:
    return ", ".join(map(label, found.grouped.by))


def title(found: GroupEstimates, ratios: bool) -> str:
    model = found.example
    return f"{model.family.title}: {formula_text(model)}, by {by_label(found)}" + (
        f" ({ratio_name(model).lower()}s)" if ratios else ""
    )


def notes(found: GroupEstimates) -> list[str]:
    """What holds for all the groups."""
    model, about = found.example, found.grouped.loaded.provenance
    event = (
        "" if model.event is None or model.response.counted else f"; the event is {model.response.name} = {model.event}"
    )
    doubt = " (a guess: set it with event=)" * model.response.event_guessed
    fitted = f"{counted(len(found.fitted), 'group')} fitted, as {model.family.label} with {model.family.link.name} link"
    n_used = int(found.n_obs.sum()) + sum(each.statistics.n_obs for each in found.alone.values())
    kind = {"survey": "design-based", "cluster": "clustered"}.get(model.provenance.cov, model.provenance.cov)
    errors = f"Standard errors are {kind}." * (kind not in ("classical", "none"))
    subset = f"Subset: {about.subset}." * bool(about.subset)
    said = [f"{fitted}{event}{doubt}.", f"They use {n_used:,} rows.", errors, *remarks_on(model.weights), subset]
    return [*filter(None, said), *found.remarks, *about.notes, *about.reading_notes]


def reasons(found: GroupEstimates) -> list[str]:
    failures = list(found.failures.items())
    lines = [
        f"Not fitted, {by_label(found)} = {found.grouped.name(at)}: {why.splitlines()[0]}"
        for at, why in failures[:MOST_REASONS]
    ]
    more = f"{len(failures) - MOST_REASONS:,} more were not fitted: see failures or --json."
    return lines + [more] * (len(failures) > MOST_REASONS)


def forest_of_groups(
    found: GroupEstimates, terms: str | Sequence[str] | None, exponentiate: bool, level: float, wording: Wording
) -> Figure:
    """A panel for each coefficient. Of very many groups it draws an even spread, from the least estimate up."""
    from galton.present.plots.forest import Forest, Line
    from galton.present.style import new_figure, styled

    grouped, model = found.grouped, found.example
    owners, places, names, numbers = group_table(found, exponentiate, level)
    values = np.column_stack([numbers[key] for key in ("estimate", "lower", "upper")])
    chosen, forests, columns = _chosen(found, terms), list[Forest](), list(map(label, grouped.by))

    def group_name(at: int) -> str:
        return ", ".join(map(wording.cell, columns, map(str, grouped.groups.keys[at])))

    for name in chosen[: None if terms else MOST_PANELS]:
        rows = places == names.index(name)
        known = dict(zip(owners[rows].tolist(), map(tuple, values[rows].tolist()), strict=True))
        known = {group: triple for group, triple in known.items() if not np.isnan(triple[0])}
        shown, remark = list(range(len(grouped.groups.keys))), " ".join(found.remarks)
        if len(shown) > MOST_GROUPS:
            ranked = sorted(known, key=known.__getitem__)
            shown = [
                ranked[at] for at in np.linspace(0, len(ranked) - 1, min(len(ranked), MOST_GROUPS // 2), dtype=int)
            ]
            remark += f" {len(shown)} of {len(grouped.groups.keys):,} groups, evenly spread by their estimate."
        if not terms and len(chosen) > MOST_PANELS and not forests:
            remark += f" The first {MOST_PANELS} of {len(chosen):,} coefficients."
        lines = [
            Line(group_name(at), known.get(at), remark="not fitted" if at in found.failures else "not estimable")
            for at in shown
        ]
        measure = ratio_name(model) if exponentiate else "Coefficient"
        heading = f"{wording.cell('term', name)}, by {', '.join(wording.cell('term', own) for own in columns)}"
        forests.append(Forest(lines, measure, heading, remark.strip(), exponentiate, level))
    wording.remark_on_unused()
    with styled():
        figure, cells = new_figure(len(forests), 2, tuple(np.max([forest.size for forest in forests], axis=0)))
        for forest, axes in zip(forests, cells, strict=True):
            forest(axes)
    return figure


def _chosen(found: GroupEstimates, terms: str | Sequence[str] | None) -> list[str]:
    """`terms` names coefficients or whole terms."""
    model = found.example
    names, width = model.names, len(model.names) // model.family.n_predictors
    known = {
        compact(term): [name for run in range(0, len(names), width) for name in names[run:][span.start : span.stop]]
        for term, span in model.spans.items()
    }
    if not terms:
        return [name for own in known.values() for name in own if not name.endswith(":Intercept")] or names
    known |= {compact(name): [name] for name in names}
    wanted = [terms] if isinstance(terms, str) else list(terms)
    if unknown := [term for term in wanted if compact(str(term)) not in known]:
        raise OptionError(f"terms names the model's terms or coefficients ({listed(names)}); got {unknown[0]!r}.")
    return list(dict.fromkeys(name for term in wanted for name in known[compact(term)]))
