"""Dates as people write them, to days since 1970, and times to days."""

from __future__ import annotations

import re
from datetime import date
from itertools import pairwise

FIRST_YEAR = 1930  # that two digits may mean, in Excel
_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_TIME = (
    r"(?:(?:T|:|,? +|(?<=日))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_PATTERNS = [
    day + _TIME
    for day in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?年 ?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号]?",
        r"(?P<first>\d\d?)([-/.])(?P<next>\d\d?)\2(?P<year>\d{4})",
        r"(?=\d\d?/|\d\d\.\d\d\.)(?P<first>\d\d?)([/.])(?P<next>\d\d?)\2(?P<year>\d\d)",
        rf"(?P<day>\d\d?)[-/ ]?{_MONTH}\.?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH}\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]
_MONTH_PATTERNS = [
    r"(?P<year>\d{4})(?:[-/](?=\d\d)|m| ?年 ?)(?P<month>\d\d?) ?月?",
    r"(?P<month>\d\d?)/(?P<year>\d{4})",
    rf"{_MONTH}\.?[- ]?(?P<year>\d{{4}}|(?<=-)\d\d)",
    rf"(?P<year>\d{{4}})[- ]{_MONTH}",
]
_CLOCK = re.compile(
    r"(?:(?P<days>\d+) days?,? )?"
    r"(?P<hour>\d+):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?",
    re.IGNORECASE | re.ASCII,
)


def date_pattern(shape: str) -> re.Pattern[str] | None:
    """The pattern that all cells of this shape match, if they look like dates."""
    return _first_match(_PATTERNS, shape)


def month_pattern(shape: str) -> re.Pattern[str] | None:
    """Its shape doesn't make 2019-03 a month: 2019-20 is a season, and 2019-37 a week."""
    return _first_match(_MONTH_PATTERNS, shape)


def _first_match(patterns: list[str], shape: str) -> re.Pattern[str] | None:
    """Compiling them would slow every start, so that waits for a cell with the two digits of a year, and more."""
    if not re.search(r"\d\d", shape) or re.fullmatch(r"[-+]?\d*[.,]?\d*", shape):
        return None
    compiled = (re.compile(pattern, re.IGNORECASE | re.ASCII) for pattern in patterns)
    return next((pattern for pattern in compiled if pattern.fullmatch(shape)), None)


def months_among(words: list[str]) -> list[str]:
    found = {word: days(pattern, word, None) for word in words if (pattern := month_pattern(word))}
    months = [word for word, day in found.items() if day is not None and abs(day) < 1e5]  # from 1696 to 2243
    seasons = all(word[:4].isdigit() and word[5:] == f"{(int(word[:4]) + 1) % 100:02}" for word in months)
    return [] if seasons else months


def clocks_among(words: list[str]) -> list[str]:
    return list(filter(_CLOCK.fullmatch, words))


def are_times(clocks: list[str]) -> bool:
    """Without seconds, 70:30 may be a ratio or minutes, and 1:10, 1:20 and 1:40 are dilutions."""
    found = list(filter(None, map(_CLOCK.fullmatch, clocks)))
    hours = {match["hour"] for match in found}
    return any(match["second"] or match["half"] for match in found) or (hours != {"1"} and max(map(int, hours)) <= 24)


def time_in_days(cell: str) -> float | None:
    match = _CLOCK.fullmatch(cell)
    return (86400 * int(match["days"] or 0) + _seconds(match)) / 86400 if match else None


def short_years(pattern: re.Pattern[str], cells: list[str]) -> set[int]:
    """The two-digit years in cells of one shape."""
    match = pattern.fullmatch(cells[0])
    assert match
    place = slice(*match.span("year"))
    return {int(cell[place]) for cell in cells} if len(match["year"]) == 2 else set()


def first_year_of(years: set[int]) -> int | None:
    """A start for the hundred years that keeps these two-digit years in one run. None if several would do."""
    ordered = sorted(full_year(year, FIRST_YEAR) for year in years)
    gaps = {later: later - earlier for earlier, later in pairwise([ordered[-1] - 100, *ordered])}
    starts = [year for year, gap in gaps.items() if 2 * gap > max(gaps.values())]
    if ordered[0] in starts and gaps[ordered[0]] > 1:
        return FIRST_YEAR
    if len(starts) > 1:
        return None
    middle = starts[0] + (100 - gaps[starts[0]]) // 2  # Excel's rule still places the run as a whole
    return starts[0] + full_year(middle % 100, FIRST_YEAR) - middle


def full_year(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


def has_open_order(pattern: re.Pattern[str]) -> bool:
    return "first" in pattern.groupindex


def order_of(pattern: re.Pattern[str], cell: str) -> str | None:
    """The one order of day and month in which a cell such as 31/01/2024 makes sense, if only one does."""
    match = pattern.fullmatch(cell)
    assert match
    first_is_day, next_is_day = int(match["first"]) > 12, int(match["next"]) > 12
    return None if first_is_day == next_is_day else "dmy" if first_is_day else "mdy"


def is_monthly(cells: set[str], order: str) -> bool:
    """Whether, in this order, the dates are the first of every month or quarter, over several years."""
    found = [re.split(r"\D", cell)[:3] for cell in cells]
    day, month = (0, 1) if order == "dmy" else (1, 0)
    if len({parts[-1] for parts in found}) < 2 or any(p[day].lstrip("0") != "1" for p in found):
        return False
    return {parts[month].lstrip("0") for parts in found} in (set(map(str, range(1, 13))), {"1", "4", "7", "10"})


def days(pattern: re.Pattern[str], cell: str, order: str | None, first_year: int = FIRST_YEAR) -> float | None:
    """None for a day or a time that doesn't exist."""
    match = pattern.fullmatch(cell)
    assert match
    if has_open_order(pattern):
        day, month = match.group("next", "first") if order == "mdy" else match.group("first", "next")
    else:
        day, month = match.groupdict().get("day", "1"), match["month"]
    year = full_year(int(match["year"]), first_year) if len(match["year"]) == 2 else int(match["year"])
    try:
        whole = date(year, _MONTHS.get(month.lower()) or int(month), int(day)).toordinal() - _EPOCH
        if not match.groupdict().get("hour"):
            return whole
        if int(match["hour"]) > 24 or int(match["minute"]) > 59 or float(match["second"] or 0) >= 61:
            return None
        return (whole * 86400 + _seconds(match)) / 86400
    except ValueError:
        return None


def _seconds(match: re.Match[str]) -> float:
    """Since midnight, in UTC where a zone is given."""
    hour, minute, second = int(match["hour"]), int(match["minute"]), float(match["second"] or 0)
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    if match.groupdict().get("zone"):
        hour -= int(match["zone"])
        minute -= int(match["zone"][0] + (match["zone_minute"] or "0"))
    return 3600 * hour + 60 * minute + second
