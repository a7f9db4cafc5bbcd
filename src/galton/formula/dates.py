"""Dates that are written in a formula, as in day >= '2022-03-01'."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from galton.errors import FormulaError
from galton.formula.syntax import Call, Chain, Constant, Node, children, column_names, walk

_YEAR_FIRST = re.compile(r"(\d{4})[-/](\d\d?)[-/](\d\d?)([ T]\d\d:.*)?", re.ASCII)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
HOW = "Write a date with the year first, as in '2022-03-01' or '2022-03-01 14:30'."


def days(text: object) -> float | None:
    """Since 1970, in UTC where a zone is given. None if the text is no date."""
    if not isinstance(text, str) or not (match := _YEAR_FIRST.fullmatch(text)):
        return None
    year, month, day, time = match.groups("")
    try:
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}{time}")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(days=1)


def spelled(day: float) -> str:
    return (_EPOCH + timedelta(day)).date().isoformat()


def require_dated_columns(node: Node, kinds: Mapping[str, str]) -> None:
    """A date is a count of days, so nothing else would stop it from being compared with a year or with 20220301."""
    for part in walk(node):
        if isinstance(part, Chain | Call) and (is_conversion(part) or any(map(_is_date, _operands(part)))):
            names = column_names(part)
            if names and all(kinds.get(name) in ("number", "boolean") for name in names):
                raise FormulaError(f"In {part}, {names[0]} is used as a date, but it holds plain numbers.")


def is_conversion(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "as.Date"


def _operands(node: Node) -> list[Node]:
    """With the members of the list after %in%. The labels of cut() are just text."""
    lists = [child for child in children(node) if isinstance(node, Chain) and not column_names(child)]
    return [*children(node), *(member for listed in lists for member in children(listed))]


def _is_date(node: Node) -> bool:
    if isinstance(node, Constant):
        return days(node.value) is not None
    return is_conversion(node) and not column_names(node)
