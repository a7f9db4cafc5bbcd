"""The rules that decide how a column is read. docs/files.md gives them in words."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal

from galton.errors import DataError
from galton.tables.cells import dates, numerals
from galton.tables.cells.cells import EXACT, MISSING_TEXT
from galton.tables.cells.tally import ANSWERS, MOST_VALUES, Tally
from galton.tables.columns import Kind
from galton.tables.options import Notes, ReadOptions, flag

_WITH_UNIT = re.compile(r"[-+<>~]?\d[\d.,]* ?(?P<unit>[^\d\s.,+-]\D{0,11}(?:(?<=m)[23])?)")
_TWO_LETTERS = re.compile(r"[A-Z]{2}")


class UnclearText(DataError):
    """A column that a fit refuses, but that can still be shown as text."""

    def __init__(self, column: str, finding: str, advice: str) -> None:
        super().__init__(column, finding, advice)
        self.column, self.finding, self.advice = column, finding, advice

    @property
    def message(self) -> str:
        return f"{self.finding}. {self.advice}"


class UnclearMarker(UnclearText):
    """The doubt is whether a cell is missing."""


@dataclass(frozen=True)
class Reading:
    """How every piece of one column is converted."""

    into: Literal["numbers", "dates", "times", "booleans", "number labels", "text"]
    kind: Kind = "float"
    date_order: str | None = None
    first_year: int = dates.FIRST_YEAR
    unsigned: str = ""  # a number with no percent sign, beside which one that has it is in doubt
    all_percent: bool = False
    unpointed: str = ""  # a whole number, beside which the point in 4.245 is in doubt
    spellings: dict[str, str] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()  # among the text of a file


def term(name: str) -> str:
    return name if name.isidentifier() else f"`{name}`"


@dataclass(frozen=True)
class Rules:
    found: Tally
    options: ReadOptions
    notes: Notes

    def reading(self) -> Reading:
        found = self.found
        if found.role == "text":
            return Reading("text", missing=self._missing_text())
        if found.role == "label":
            return Reading("number labels") if self._numbers_can_be_labels() else self._text()
        if "date" in found.kinds and len(found.kinds) > 1:
            raise DataError(
                f"{found.name} holds dates in one part of the data and numbers in another. Give it one type."
            )
        figures = [word for word in found.words if word[:1] in "0123456789-+<>~" or word[-1:].isdigit()]
        if found.role == "auto" and found.counts["word"] and not (figures or found.values):
            return self._text()
        months = dates.months_among(figures)
        if found.role == "date" or self._mostly("date") or self._most_words(months):
            return self._declared(found.values or months) or self._dates(months)
        if self._mostly("number") or not (self._n_rows or (found.markers and self._is_declared)):
            return self._codes() or self._numbers()
        clocks = dates.clocks_among(figures)
        if self._most_words(clocks) and (self._all_words(clocks) or self._varied(clocks)):
            return self._declared(clocks) or self._times(clocks)
        if found.role == "number":
            truths = found.counts["word"] == self._n_rows and {"true", "false"} & set(map(str.casefold, found.words))
            return Reading("booleans", "boolean") if truths else self._numbers()
        self._refuse_units(figures)
        return self._text()

    @property
    def _n_rows(self) -> int:
        return sum(self.found.counts[sense] for sense in ("number", "date", "word"))

    @property
    def _n_words(self) -> int:
        return len(self.found.words) - len(self.found.markers)

    @property
    def _is_declared(self) -> bool:
        """Text in a frame, where the formula doesn't ask for anything else."""
        found = self.found
        return found.role == "auto" and not (found.loose or found.has_numbers or EXACT in found.shapes)

    def _mostly(self, sense: Literal["number", "date"]) -> bool:
        """In most rows, or in many values beside a few words, which are then markers."""
        counts = self.found.counts
        beside_markers = len(self.found.values) > max(2 * self._n_words, 4)
        return 2 * counts[sense] > (counts["number"] + counts["date"] if beside_markers else self._n_rows)

    def _most_words(self, some: list[str]) -> bool:
        return 2 * len(some) > self._n_words + len(self.found.values)

    def _all_words(self, some: list[str]) -> bool:
        return len(some) == self._n_words + len(self.found.values)

    def _varied(self, distinct: list[str] | set[str]) -> bool:
        """As measurements are, and levels seldom."""
        return len(distinct) > max(min(self._n_rows / 2, numerals.MANY_LEVELS), 2)

    def _seldom_repeated(self, distinct: list[str] | set[str]) -> bool:
        return len(distinct) > max(min(self._n_rows / 2, MOST_VALUES - 1), 10)

    def _declared(self, distinct: list[str] | set[str]) -> Reading | None:
        """Dates or times that a frame holds as text."""
        if not self._is_declared:
            return None
        if self._seldom_repeated(distinct):
            raise self._levels_or_numbers(f"is text, but looks like dates or times, such as {min(distinct)!r}")
        return self._text()

    def _codes(self) -> Reading | None:
        """Numbers that are levels, since a frame holds them as text or a file gives them leading zeros."""
        found = self.found
        padded = [shape for shape in found.shapes if numerals.is_padded([shape])]
        if found.role != "auto" or not found.counts["number"]:
            return None
        if not self._is_declared and (not padded or numerals.are_quantities({*found.values, *found.shapes.values()})):
            return None
        example = found.shapes[padded[0]] if padded else min(found.values)
        if not all(map(str.isdigit, found.shapes.values())):
            measured = self._varied(found.values)
        elif padded:
            measured = min(map(len, found.shapes.values())) < min(map(len, padded)) and self._varied(found.values)
        else:
            measured = self._varied(found.values) if found.words else self._seldom_repeated(found.values)
        cause = "is text" if self._is_declared else "has leading zeros"
        if measured and (not padded or len(found.values) > 10):
            stray = f" (beside {min(found.words)!r})" if found.words else ""
            raise self._levels_or_numbers(f"{cause}, but looks like measurements, such as {example!r}{stray}")
        if not self._is_declared or len(found.values) > numerals.MANY_LEVELS:
            self.notes.add(
                f"Column {found.name!r} {cause}, as in {example!r}, so it is a factor "
                f"(for numbers: as.numeric({term(found.name)}))."
            )
        return self._text()

    def _levels_or_numbers(self, finding: str) -> UnclearText:
        name = self.found.name
        advice = f"Write as.numeric({term(name)}) for its values, or C({term(name)}) for a factor."
        return UnclearText(name, f"Column {name!r} {finding}", advice)

    def _refuse_units(self, figures: list[str]) -> None:
        units = {word: match["unit"].casefold() for word in figures if (match := _WITH_UNIT.fullmatch(word))}
        counts = Counter(units.values())
        usual = {
            unit for unit, _ in counts.most_common(2) if len(unit) > 1 or len(counts) < 3
        }  # 41B, 41C, 51D are codes
        measures = [word for word, unit in units.items() if unit in usual]
        if (
            self._most_words([*measures, *self.found.values])
            and measures
            and self._varied([*measures, *self.found.values])
        ):
            name = self.found.name
            raise UnclearText(
                name,
                f"Column {name!r} looks like measurements with a unit, such as {min(measures)!r}",
                f"Remove the unit from its cells, or write C({term(name)}) for a factor.",
            )

    def _numbers(self) -> Reading:
        found, percent = self.found, self.options.percent
        examples = [cell for cell in found.shapes.values() if not numerals.is_zero(cell)]
        unsigned = [cell for cell in examples if "%" not in cell]
        unpointed = [cell for cell in examples if "." not in cell and any(map(str.isdigit, cell))]
        settled = self.options.decimal or numerals.settles_point(found.shapes) or self._points_are_imputed(unpointed)
        return Reading(
            "numbers",
            next(iter(found.kinds)) if len(found.kinds) == 1 else "float",
            unsigned="" if percent else min(unsigned, default=""),
            all_percent=percent == "all" and any("%" in shape for shape in found.shapes),
            unpointed="" if settled else max(unpointed, key=len, default=""),
        )

    def _points_are_imputed(self, unpointed: list[str]) -> bool:
        """A mean such as 10.251 among small whole numbers. Thousands would come with hundreds."""
        small = all(sum(map(str.isdigit, cell)) < 3 for cell in unpointed)
        return small and 20 * sum("." in cell for cell in self.found.values) < min(self._n_rows, MOST_VALUES)

    def _numbers_can_be_labels(self) -> bool:
        """If no two spellings would merge, but for 6 and 6.0 among whole numbers."""
        found = self.found
        if not 0 < found.counts["number"] == self._n_rows or (found.counts["dash"] and not self.options.dash):
            return False
        if numerals.is_padded(found.shapes):
            return False
        if not any("." in shape or "," in shape for shape in found.shapes):
            return True
        if all(cell.removesuffix(".0").removeprefix("-").isdigit() for cell in found.values):
            return True
        return len({re.sub(r"[.,]0*$|(?<=[.,])(\d*?)0+$", r"\1", cell) for cell in found.values}) == len(found.values)

    def _times(self, clocks: list[str]) -> Reading:
        name, example = self.found.name, min(clocks)
        if self.found.role == "auto" and not dates.are_times(clocks):
            if self._varied(clocks) and len(clocks) > 10:
                raise self._levels_or_numbers(f"has cells such as {example!r}, which may be hours and minutes, or not")
            return self._text()
        self.notes.add(f"Read {name!r} as hours and minutes, as in {example!r}, and counted it in days.")
        return Reading("times")

    def _dates(self, months: list[str]) -> Reading:
        found = self.found
        if months and found.role == "auto":
            self.notes.add(
                f"Read months such as {min(months)!r} as their first days (for a factor: C({term(found.name)}))."
            )
        years = found.short_years | {int(month[-2:]) for month in months if not re.search(r"\d{4}", month)}
        return Reading("dates", "date", self._date_order(), self._first_year(years) if years else dates.FIRST_YEAR)

    def _date_order(self) -> str | None:
        found, name = self.found, self.found.name
        if self.options.date_order or not found.open_dates:
            return self.options.date_order
        day_first, month_first = found.date_orders["dmy"], found.date_orders["mdy"]
        if not (day_first or month_first):
            day_first, month_first = (dates.is_monthly(found.values, order) for order in ("dmy", "mdy"))
        if day_first == month_first:
            raise DataError(
                f"Column {name!r} has dates such as {min(found.open_dates)!r}, and doesn't settle whether the day or "
                f"the month comes first. Pass {flag('date_order', 'dmy')} or {flag('date_order', 'mdy')}."
            )
        first = "day" if day_first > month_first else "month"
        self.notes.add(f"Read the dates in {name!r} with the {first} first (to change: date_order=, --date-order).")
        return "dmy" if first == "day" else "mdy"

    def _first_year(self, years: set[int]) -> int:
        name = self.found.name
        if self.options.first_year:
            return self.options.first_year
        first = self.options.learnt.first_years.get(name) or dates.first_year_of(years)
        if first is None:
            raise UnclearText(
                name,
                f"Column {name!r} has two-digit years, from {min(years):02} to {max(years):02}, "
                "and doesn't settle where the century turns",
                "Give the earliest year that they may mean, such as first_year=1925 (--first-year 1925).",
            )
        full = [dates.full_year(year, first) for year in years]
        self.notes.add(
            f"Read the two-digit years in {name!r} as {min(full)} to {max(full)} "
            "(to change: first_year=, --first-year)."
        )
        return first

    def _missing_text(self) -> frozenset[str]:
        if self.options.missing and "" in self.options.markers(self.found.name):
            return frozenset()
        known = self.options.learnt.levels.get(self.found.name)
        return MISSING_TEXT - known if known else MISSING_TEXT

    def _text(self) -> Reading:
        found, name = self.found, self.found.name
        missing = self._missing_text() & found.markers if found.loose else frozenset()
        words = [word for word in found.words if word not in missing]
        is_new = name not in self.options.learnt.levels
        if "NA" in missing and is_new and words and not found.values and all(map(_TWO_LETTERS.fullmatch, words)):
            raise UnclearMarker(
                name,
                f"Column {name!r} has 'NA' among codes such as {min(words)!r}, so it may be a code too",
                """Pass missing="" (--missing '') to keep it as a level, or missing="NA" (--missing NA).""",
            )
        if unusual := missing - {"NA"}:
            self.notes.add(f"""Took {min(unusual)!r} in {name!r} as missing (to keep it: missing="", --missing '').""")
        if found.role == "label":
            return Reading("text", missing=missing)
        if found.loose and (dotted := [w for w in words if w.endswith((".", "。")) and w[:-1] in found.words]):
            raise UnclearText(
                name,
                f"Column {name!r} has both {dotted[0]!r} and {dotted[0][:-1]!r} as levels",
                f"Correct one of them, or write C({term(name)}) to keep them apart.",
            )
        return Reading("text", spellings=self._spellings(words), missing=missing)

    def _spellings(self, words: list[str]) -> dict[str, str]:
        """Yes, YES and yes as their commonest spelling. Other levels may differ by case on purpose."""
        if len(set(map(str.casefold, words))) == len(words):
            return {}
        groups, name = defaultdict(list), self.found.name
        for word in sorted(words, key=lambda word: (-self.found.words[word], word)):
            groups[word.casefold()].append(word)
        if clashes := [group for key, group in groups.items() if len(group) > 1 and key not in ANSWERS]:
            shown = "; ".join(" and ".join(map(repr, group)) for group in clashes[:3])
            raise UnclearText(
                name,
                f"Column {name!r} has levels that differ only by case ({shown})",
                f"Write lower({term(name)}) to merge them, or C({term(name)}) to keep them apart.",
            )
        return {word: group[0] for group in groups.values() for word in group}
