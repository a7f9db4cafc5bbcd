"""Matching a column to levels as `Levels.code` does, whatever type and collation the database gave it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from galton.formula.levels import ANSWERS
from galton.model.sql.columns import ISO_MOMENT
from galton.model.sql.dialects import Dialect, joined, number
from galton.tables import Level

Match = tuple[str, list[str]]  # an expression, and the value that it has at each level

_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9]|\.0)?", re.ASCII)


@dataclass(frozen=True)
class LevelColumn:
    dialect: Dialect
    column: str  # quoted
    lowered: bool = False

    def text(self, words: Sequence[str] = ()) -> str:
        text = self.dialect.text(self.column)
        return self.dialect.lower(text, words) if self.lowered else text

    def answer(self) -> str:
        """1 or 0, whether the database holds a boolean, a number or text."""
        cases = " ".join(f"WHEN '{word}' THEN {number(value)}" for word, value in ANSWERS.items())
        return f"CASE {self._folded} {cases} ELSE CASE {self._number} WHEN 1 THEN 1e0 WHEN 0 THEN 0e0 END END"

    def match(self, levels: Sequence[Level]) -> Match:
        """The expression is short however many levels there are, since DuckDB copies it for each."""
        words = list(map(str, levels))
        answers = [ANSWERS.get(word.lower()) for word in words]
        if len(answers) == 2 and set(answers) == {False, True}:
            return self.answer(), [number(bool(answer)) for answer in answers]
        if all(map(_is_exact_float, levels)):
            return self._number, [number(float(level)) for level in levels]
        moments = [moment for moment in map(_microseconds, words) if moment]
        if len(set(moments)) == len(words):
            return self._moment, moments
        return self.spelled(words), list(map(self.dialect.string, words))

    def spelled(self, words: Sequence[str]) -> str:
        """The text, but with 6.0 as 6, and yes, no, true and false in the case that they have among the words."""
        answers = [word for word in words if word.lower() in ANSWERS]
        counts, text = Counter(map(str.lower, answers)), self.text(words)
        if any(word.removeprefix("-").isdecimal() for word in words):
            text = self.dialect.without_point(self.column, text)
        if cases := [f"WHEN '{word.lower()}' THEN '{word}'" for word in answers if counts[word.lower()] == 1]:
            text = f"CASE {self._folded} {' '.join(cases)} ELSE {text} END"
        return self.dialect.exact(text)

    def among(self, members: Sequence[Level]) -> str:
        """1 or 0. A factor may give NULL for a spelling that it misses, but here that would be a wrong 0."""
        words = list(map(str, members))
        numerals = [word for word in words if _PLAIN_NUMBER.fullmatch(word)]
        wholes = [word.removesuffix(".0") for word in numerals if float(word).is_integer()]
        texts = dict.fromkeys([*words, *wholes, *(f"{whole}.0" for whole in wholes)])
        answers = {ANSWERS[word.lower()] for word in words if word.lower() in ANSWERS}
        matches: list[Match] = [
            (self.spelled(words), list(map(self.dialect.string, texts))),
            (self._number, [number(float(member)) for member in members if _is_exact_float(member)]),
            (self._typed, list(map(number, [*map(float, numerals), *sorted(answers)]))),
            (self._moment, list(filter(None, map(_microseconds, words)))),
        ]
        tests = [f"{subject} IN ({', '.join(literals)})" for subject, literals in matches if literals]
        return f"CASE WHEN {joined('OR', tests or ['FALSE'])} THEN 1e0 WHEN {self.column} IS NOT NULL THEN 0e0 END"

    @property
    def _folded(self) -> str:
        return self.dialect.exact(self.dialect.lower(self.dialect.text(self.column), list(ANSWERS)))

    @property
    def _number(self) -> str:
        return self.dialect.level(self.column).or_null

    @property
    def _typed(self) -> str:
        """The number, if the column's type is one. Text such as 06 is a spelling."""
        return f"CASE WHEN {self.dialect.is_numeric(self.column)} THEN {self._number} END"

    @property
    def _moment(self) -> str:
        return self.dialect.microseconds(self.column).or_null


def _is_exact_float(level: Level) -> bool:
    """Larger integers are matched as text, since a float would merge neighbours."""
    return isinstance(level, float) or (isinstance(level, int) and abs(level) < 2**53)


def _microseconds(word: str) -> str | None:
    if not re.fullmatch(ISO_MOMENT, word) or word.startswith("0000"):
        return None
    moment = datetime.fromisoformat(word)
    since = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
    return number(since // timedelta(microseconds=1))
