"""The few pieces of SQL that differ between databases, and the only place where names and levels are quoted."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from galton.errors import GaltonError, OptionError
from galton.model.sql.columns import READINGS, Reading

DIALECTS = tuple(READINGS)
_EXACT = {  # a cast to text keeps the column's collation, which may be blind to case, accents or padding
    "duckdb": '({} COLLATE "C")',
    "postgres": '({} COLLATE "C")',
    "sqlite": "({} COLLATE BINARY)",
    "mysql": "CAST({} AS BINARY)",
    "bigquery": "SAFE_CONVERT_BYTES_TO_STRING(CAST({} AS BYTES))",
    "spark": "CAST(CAST({} AS BINARY) AS STRING)",
}
_FMOD = {"duckdb": "({} % {})", "sqlite": "MOD({}, {})", "mysql": "MOD({}, {})", "spark": "MOD({}, {})"}
GROUP = 32  # operands in a row: databases limit both the depth of an expression and the nesting of its brackets

# For 0 <= z <= 38, the normal tail is exp(-z²/2) times this rational function, to a relative error of 3e-15. It was
# fitted by least squares at 50 digits. Each (a, b) is a factor (z + a)² + b, so nothing cancels and z occurs seldom.
_TAIL_SCALE, _TAIL_POLE = 0.39894228041870244, 2.7002448605135703
_TAIL_ABOVE = (
    (3.9968871367879384, 0.892690469101378), (3.1904816882186755, 6.250840671199142),
    (1.911089708721078, 7.870682920064165), (2.3624316045899683, 13.887982453539317),
)  # fmt: skip
_TAIL_BELOW = (
    (2.6768758380094626, 0.6445196052303315), (2.607630687663375, 2.707014694220407),
    (2.4940061240902844, 6.654188428235826), (2.332255062690064, 13.779389257173177),
)  # fmt: skip


class Dialect:
    def __init__(self, name: str) -> None:
        self.name = {"postgresql": "postgres"}.get(str(name).lower(), str(name).lower())
        if self.name not in DIALECTS:
            raise OptionError(f"The SQL dialect must be one of {', '.join(DIALECTS)}; got {name!r}.")
        try:
            from sqlglot import exp
        except ImportError:
            raise GaltonError(
                "Writing SQL needs sqlglot. Install the sql extra: pip install '.[sql]' in a clone"
            ) from None
        self._exp, self._readings = exp, READINGS[self.name]
        self._double, self._text = (exp.DataType.build(kind).sql(self.name) for kind in ("double", "text"))

    def identifier(self, name: str) -> str:
        # SQLite takes a double-quoted name that matches no column for text, but never one in backticks.
        return self._exp.to_identifier(name, quoted=True).sql("mysql" if self.name == "sqlite" else self.name)

    def string(self, text: str) -> str:
        return self._exp.Literal.string(text).sql(self.name)

    def double(self, sql: str) -> str:
        return f"CAST({sql} AS {self._double})"

    def text(self, sql: str) -> str:
        return f"CAST({sql} AS {'CHAR' if self.name == 'mysql' else self._text})"

    def without_point(self, column: str, text: str) -> str:
        """A numeric column's 6.0 or 6.00 as 6."""
        if self.name == "sqlite":
            trimmed = f"CASE WHEN {text} LIKE '%.0' THEN REPLACE({text}, '.0', '') ELSE {text} END"
        else:
            trimmed = f"REGEXP_REPLACE({text}, '[.]0+$', '')"
        return f"CASE WHEN {self.is_numeric(column)} THEN {trimmed} ELSE {text} END"

    def exact(self, text: str) -> str:
        """Text that compares letter for letter."""
        return _EXACT[self.name].format(text)

    def lower(self, text: str, words: Sequence[str]) -> str:
        """Right wherever it gives one of the words. SQLite, and PostgreSQL in some locales, lower only A to Z."""
        lowered = [word for word in words if word == word.lower()]
        capitals = {char: char.upper() for word in lowered for char in word if _has_foreign_capital(char)}
        if self.name == "postgres" and words:
            text = self.exact(text)
            if capitals:
                text = f"TRANSLATE({text}, {self.string(''.join(capitals.values()))}, {self.string(''.join(capitals))})"
        if self.name != "sqlite" or not capitals:
            return f"LOWER({text})"
        globs = str.maketrans({char: f"[{char}{capitals.get(char, '')}]" for char in (*capitals, *"*?[")})
        cases = (
            f"WHEN LOWER({text}) GLOB {self.string(word.translate(globs))} THEN {self.string(word)}"
            for word in lowered
            if not word.isascii()
        )
        return f"CASE {' '.join(cases)} ELSE LOWER({text}) END"

    def may_differ_by_case(self, left: str, right: str) -> str:
        """Whether two texts might be equal if this database's LOWER knew every alphabet."""
        size = {"sqlite": "LENGTH(CAST({} AS BLOB))", "postgres": "OCTET_LENGTH({})"}.get(self.name)
        if size is None:
            return "FALSE"
        foreign = (f"{size.format(text)} > LENGTH({text})" for text in (left, right))
        return joined("AND", [f"LENGTH({left}) = LENGTH({right})", *foreign])

    def is_numeric(self, column: str) -> str:
        return self._readings.is_numeric.format(x=column)

    def is_present(self, column: str) -> str:
        return self._readings.is_present.format(x=column)

    def number(self, column: str) -> Reading:
        return self._readings.number.of(column)

    def level(self, column: str) -> Reading:
        return (self._readings.level or self._readings.number).of(column)

    def microseconds(self, column: str) -> Reading:
        reading = self._readings.microseconds.of(column)
        return Reading(self.double(reading.value), reading.test)

    def remainder(self, x: str, y: str, whole: bool) -> str:
        """x less a multiple of y, smaller than y and of either sign. It is exact: 1 %% 0.1 is nearly 0.1, and not 0."""
        if self.name in _FMOD:
            return _FMOD[self.name].format(x, f"NULLIF({y}, 0)")
        times, in_range = f"FLOOR({x} / NULLIF({y}, 0))", f"ABS({x}) < {number(2**52)}"
        if whole:
            return f"CASE WHEN {in_range} THEN {x} - {times} * {y} END"
        # Veltkamp's split gives halves of 26 bits, whose products with a quotient of 26 bits are not rounded.
        y = self.double(y)  # PostgreSQL would work with a constant in decimals
        high = f"({number(2**27 + 1)} * {y} - ({number(2**27 + 1)} * {y} - {y}))"
        exact = f"ABS({times}) < {number(2**26)} OR ({y} = FLOOR({y}) AND {in_range})"
        return f"CASE WHEN {exact} THEN {x} - {times} * {high} - {times} * ({y} - {high}) END"

    def extreme(self, which: str, operands: Sequence[str]) -> str:
        """LEAST or GREATEST. Some databases skip a NULL operand, and others give NULL."""
        function = {"LEAST": "MIN", "GREATEST": "MAX"}[which] if self.name == "sqlite" else which
        return f"{function}({', '.join(operands)})"

    def clamped(self, x: str, low: float, high: float) -> str:
        raised = self.extreme("GREATEST", [x, number(low)])
        return raised if high == math.inf else self.extreme("LEAST", [raised, number(high)])

    def total(self, operands: Sequence[str]) -> str:
        return total(operands)

    def normal_cdf(self, x: str) -> str:
        z = self.extreme("LEAST", [f"ABS({x})", "37e0"])
        above, below = (
            [f"(POWER({z} + {number(a)}, 2) + {number(b)})" for a, b in t] for t in (_TAIL_ABOVE, _TAIL_BELOW)
        )
        ratio = f"{joined('*', above)} / {joined('*', [f'({z} + {number(_TAIL_POLE)})', *below])}"
        return f"ABS(CASE WHEN {x} > 0 THEN 1 ELSE 0 END - {number(_TAIL_SCALE)} * {ratio} * EXP(-POWER({z}, 2) / 2))"


def _has_foreign_capital(char: str) -> bool:
    return not char.isascii() and char.upper() != char and char.upper().lower() == char


def number(value: float) -> str:
    """With an exponent, so that it is read as a float and not as an integer or a short decimal."""
    if math.isnan(value):
        return "NULLIF(0e0, 0e0)"
    digits = repr(min(abs(float(value)), sys.float_info.max))
    digits = digits if "e" in digits else digits.removesuffix(".0") + "e0"
    return f"(-{digits})" if value < 0 else digits


def joined(operator: str, operands: Sequence[str]) -> str:
    """In brackets, and in groups if there are many."""
    while len(operands) > GROUP:
        operands = [joined(operator, operands[at : at + GROUP]) for at in range(0, len(operands), GROUP)]
    return operands[0] if len(operands) == 1 else "(" + f" {operator} ".join(operands) + ")"


def total(operands: Sequence[str]) -> str:
    return joined("+", operands or ["0e0"])


def finite(sql: str) -> str:
    """Not true of NULL, NaN or infinity."""
    return f"ABS({sql}) < 1e308"
