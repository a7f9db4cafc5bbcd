"""Which lines of a file are left out as summaries, and which need the user's word."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

import numpy as np

from galton.errors import DataError
from galton.tables.options import Notes, flag
from galton.tables.summaries.evidence import MOST_RARITY
from galton.tables.summaries.search import FOOT_ROWS, GIANT, MEANS, PARTIAL_MEAN, SURE, Finding, find_summaries
from galton.tables.summaries.sketch import STRAY_WORD, TELLING_WORD, TOTAL, Sketch

_TOTAL_LABEL = re.compile(rf"({TOTAL})\s*([:：]|\(.*\)|（.*）)?", re.IGNORECASE)
_SAMPLE = 200
_LIKELY_ANYWHERE = 15  # bits. Fewer count only at an end of the table


@dataclass(frozen=True)
class Judge:
    name: str  # of the file
    choice: str | None  # the user's: "drop" settles the doubtful rows
    notes: Notes

    def summary_rows(self, table: Sketch) -> list[int]:
        sure, doubtful = _judged(table)
        if doubtful and self.choice != "drop":
            row = min(doubtful)
            [label] = table.labels([row])
            named = f" ({label[:40]!r})" * bool(label)
            raise DataError(
                f"Line {table.lines[row]} of {self.name}{named} may be a summary row rather than data: "
                f"it {doubtful[row]}. Pass {flag('summary_rows', 'drop')} to leave out such rows, "
                f"or {flag('summary_rows', 'keep')} to use every row."
            )
        if rows := sorted({*sure, *doubtful}):
            labels = [repr(label[:30]) for label in dict.fromkeys(table.labels(rows[:4])) if label]
            lines = ", ".join(str(table.lines[row]) for row in rows[:4]) + ", ..." * (len(rows) > 4)
            counted = f"{len(rows):,} summary rows, at lines" if len(rows) > 1 else "a summary row, at line"
            place = f"{lines} of {self.name}" + f": {', '.join(labels)}" * bool(labels)
            self.notes.add(f"Left out {counted} {place} (to change: summary_rows=, --summary-rows).")
        return rows


def _judged(table: Sketch) -> tuple[set[int], dict[int, str]]:
    """The summary rows, and those in doubt with the reason."""
    values, marks = table.values, table.marks
    sure: set[int] = set()
    doubtful: dict[int, str] = {}
    foot, has_mean = -1, False
    for finding in find_summaries(values, marks):
        if (weight := _weight(table, finding)) is None:
            continue
        if weight == "sure" or (weight == "likely" and sure):
            sure |= finding.statistics.keys()
        else:
            doubtful |= {row: f"has the {name} of other rows" for row, name in finding.statistics.items()}
        if finding.is_below and max(finding.statistics) > foot:
            foot, has_mean = max(finding.statistics), not MEANS.isdisjoint(finding.statistics.values())
    if sure:
        doubtful |= dict.fromkeys(_namesakes(table, sure), "is labelled as the summary rows are, but doesn't add up")
    doubtful = dict.fromkeys(_named_giants(table, sure), "is labelled as a total, and dwarfs the other rows") | doubtful
    if (named := named_total(table)) is not None and named not in sure:
        if named in doubtful or not _looks_like_data(table, named):
            sure.add(named)
            doubtful.pop(named, None)
        else:
            doubtful[named] = "is labelled as a total, but doesn't add up"
        foot = max(foot, named)
    if foot >= max(len(values) - FOOT_ROWS, (len(values) - 1) // 2):
        below = [row for row in range(foot + 1, len(values)) if row not in sure]
        if all(marks[row] or np.isnan(values[row]).all() for row in below):
            sure.update(below)  # notes, and statistics of other kinds
        elif has_mean:
            doubtful |= dict.fromkeys(below, "stands below a row of means")
    elif prose := _prose(table):
        doubtful |= dict.fromkeys(prose, "has only a few words, as the lines below it have")
    return sure, doubtful


def _prose(table: Sketch) -> list[int]:
    """Several last rows with no number and few cells, of which one would be refused as a number."""
    last = np.isnan(table.values[: -FOOT_ROWS - 1 : -1]).all(axis=1)
    rows = list(range(len(table.values) - int(last.argmin()), len(table.values)))
    if len(rows) < 2 or table.marks[rows].max() < STRAY_WORD:
        return []
    return rows * all(2 * sum(map(bool, cells)) <= len(cells) for cells in table.cells_at(table.lines[rows].tolist()))


def _weight(table: Sketch, finding: Finding) -> Literal["sure", "likely", "doubtful"] | None:
    """None for data: a design's centre point holds some beside its means, as does a record whose gaps were filled."""
    rows, names = finding.statistics, set(finding.statistics.values())
    row = next((row for row, name in rows.items() if name in MEANS), min(rows))
    if finding.bits < _LIKELY_ANYWHERE and 0 < min(rows) <= max(rows) < len(table.lines) - 1:
        return None
    is_ordinary = _is_like_others(table, row)
    if 3 * len(rows) > 2 * len(table.lines):
        return None if is_ordinary else "doubtful"
    if is_ordinary and names <= {*MEANS, "median"}:
        is_labelled = any(table.labels([row])) and (len(rows) == 1 or finding.bits < SURE)
        return None if is_labelled or PARTIAL_MEAN in names else "doubtful"
    if is_ordinary and table.values.shape[1] == 1:
        return "doubtful"  # one column of numbers, and nothing else, is too little to lose rows by
    return "sure" if finding.bits >= SURE else "likely"


def _is_like_others(table: Sketch, row: int) -> bool:
    """Whether the row has only words that ordinary rows have, or else no words and no gaps."""
    nearby = range(max(row - _SAMPLE, 0), min(row + FOOT_ROWS, len(table.lines)))
    usual_mark = np.median(table.marks[nearby])
    others = [other for other in nearby if table.marks[other] <= usual_mark and other != row]
    if own := _words(table.labels([row])[0]):
        return own <= _words(" ".join(table.labels(others)))
    filled = [sum(map(bool, cells)) for cells in table.cells_at(table.lines[[row, *others]].tolist())]
    return filled[0] >= max(filled)


def _looks_like_data(table: Sketch, row: int) -> bool:
    values = table.values
    above, own = (sum(map(bool, cells)) for cells in table.cells_at(table.lines[row - 1 : row + 1].tolist()))
    return own >= above and bool((values[row] <= np.fmax.reduce(values[:row], axis=0)).all())


def _namesakes(table: Sketch, found: set[int]) -> list[int]:
    """Rows with numbers that are set apart, and have a word that is typical of the summary rows and not of data."""
    marks, has_numbers = table.marks, ~np.isnan(table.values).all(axis=1)
    is_left = ~np.isin(np.arange(len(marks)), list(found))
    least = max(np.median(marks[list(found)]) - MOST_RARITY, 1e-3)  # like labels give like marks, but for their rarity
    apart = np.flatnonzero(is_left & (marks >= least) & has_numbers)[: 50 * _SAMPLE].tolist()
    if not apart:
        return []
    sample = sorted(found)[:_SAMPLE]
    spread = np.linspace(0, len(marks) - 1, _SAMPLE).astype(int)
    nearby = np.append(np.clip(np.add.outer(sample, [-2, -1, 1, 2]), 0, len(marks) - 1), spread)
    data = np.unique(nearby[is_left[nearby] & (marks[nearby] == 0)]).tolist()
    counts = Counter(word for label in table.labels(sample) for word in _words(label))
    typical = {word for word, count in counts.items() if 2 * count > len(sample)} - _words(" ".join(table.labels(data)))
    return [row for row, label in zip(apart, table.labels(apart), strict=True) if data and typical & _words(label)]


def _named_giants(table: Sketch, found: set[int]) -> list[int]:
    """Rows that are called totals, and are too large to be anything else, whichever rows they sum up."""
    sizes, is_named = np.abs(table.values), table.marks >= TELLING_WORD
    is_named[list(found)] = False
    if not is_named.any() or not (others := np.delete(sizes, [*found, *np.flatnonzero(is_named)], axis=0)).size:
        return []
    rows = np.flatnonzero(is_named)
    rows = rows[(sizes[rows] > GIANT * np.fmax.reduce(others, axis=0)).any(axis=1)].tolist()
    cells = table.cells_at(table.lines[rows].tolist())
    return [row for row, own in zip(rows, cells, strict=True) if any(_TOTAL_LABEL.fullmatch(c.strip()) for c in own)]


def _words(label: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", label.casefold()))


def named_total(table: Sketch) -> int | None:
    """A last row that is called the total, as no row above it is. Only notes may follow it."""
    values = table.values
    rows = range(max(len(values) - FOOT_ROWS, 1), len(values))
    last = next((row for row in reversed(rows) if not np.isnan(values[row]).all()), rows.start)
    for row in range(last, len(values)):
        if table.marks[row] and _TOTAL_LABEL.fullmatch(label := table.labels([row])[0]):
            alike = np.flatnonzero(table.marks[:row])[-_SAMPLE:].tolist()
            return None if label in table.labels(alike) else row
    return None
