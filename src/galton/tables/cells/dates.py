"""Dates as people write them, to days since 1970."""

from __future__ import annotations

import re
from datetime import date

_EPOCH = date(1970, 1, 1).toordinal()
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for size in (3, 4, 9)}
_MONTH = f"(?P<month>{'|'.join(_MONTHS)})"
_TIME = (
    r"(?:(?:T|,? +|(?<=日))(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
    r" ?(?:Z|UTC|(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?"
)
_PATTERNS = [
    re.compile(day + _TIME, re.IGNORECASE | re.ASCII)
    for day in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        r"(?P<year>\d{4}) ?年 ?(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号]?",
        r"(?P<first>\d\d?)([-/.])(?P<next>\d\d?)\2(?P<year>\d{4})",
        r"(?=\d\d?/|\d\d\.\d\d\.)(?P<first>\d\d?)([/.])(?P<next>\d\d?)\2(?P<year>\d\d)",
        rf"(?P<day>\d\d?)[-/ ]?{_MONTH}\.?[-/ ]?(?P<year>\d{{4}}|\d\d)",
        rf"{_MONTH}\.? (?P<day>\d\d?),? (?P<year>\d{{4}})",
    )
]


def date_pattern(shape: str) -> re.Pattern[str] | None:
    """The pattern that all cells of this shape match, if they look like dates."""
    return next((pattern for pattern in _PATTERNS if pattern.fullmatch(shape)), None)


def has_open_order(pattern: re.Pattern[str]) -> bool:
    return "first" in pattern.groupindex


def order_of(pattern: re.Pattern[str], cell: str) -> str | None:
    """The one order of day and month in which a cell such as 31/01/2024 makes sense, if only one does."""
    match = pattern.fullmatch(cell)
    assert match
    first_is_day, next_is_day = int(match["first"]) > 12, int(match["next"]) > 12
    return None if first_is_day == next_is_day else "dmy" if first_is_day else "mdy"


def days(pattern: re.Pattern[str], cell: str, order: str | None) -> float | None:
    """None for a day or a time that doesn't exist."""
    match = pattern.fullmatch(cell)
    assert match
    if has_open_order(pattern):
        day, month = match.group("next", "first") if order == "mdy" else match.group("first", "next")
    else:
        day, month = match.group("day", "month")
    year = int(match["year"])
    if len(match["year"]) == 2:
        year += 2000 if year < 30 else 1900  # Excel's rule
    try:
        whole = date(year, _MONTHS.get(month.lower()) or int(month), int(day)).toordinal() - _EPOCH
        return (whole * 86400 + _seconds(match)) / 86400 if match["hour"] else whole
    except ValueError:
        return None


def _seconds(match: re.Match[str]) -> float:
    """Since midnight, in UTC where a zone is given."""
    hour, minute, second = int(match["hour"]), int(match["minute"]), float(match["second"] or 0)
    if hour > 24 or minute > 59 or second >= 61:
        raise ValueError(match[0])
    if match["half"]:
        hour = hour % 12 + 12 * (match["half"].lower() == "pm")
    if match["zone"]:
        hour -= int(match["zone"])
        minute -= int(match["zone"][0] + (match["zone_minute"] or "0"))
    return 3600 * hour + 60 * minute + second
