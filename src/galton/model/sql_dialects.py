"""The few pieces of SQL that differ between databases, and the only place where names and levels are quoted."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence

from galton.errors import GaltonError, OptionError

_SINCE_1970 = {  # days, with the time of day as a fraction
    "duckdb": "EPOCH_US(CAST({} AS TIMESTAMP)) / 86400e6",
    "postgres": "EXTRACT(EPOCH FROM {}) / 86400e0",
    "sqlite": "JULIANDAY({}) - 2440587.5",
    "mysql": "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {}) / 86400e6",
    "bigquery": "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 86400e6",
    "spark": "UNIX_MICROS(CAST({} AS TIMESTAMP)) / 86400e6",
}
DIALECTS = tuple(_SINCE_1970)
GROUP = 32  # operands in a row: databases limit both the depth of an expression and the nesting of its brackets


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
        self._exp = exp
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

    def exact(self, text: str) -> str:
        """Text that compares letter for letter, which MySQL's default collations don't."""
        return f"CAST({text} AS BINARY)" if self.name == "mysql" else text

    def days(self, column: str) -> str:
        return self.double(_SINCE_1970[self.name].format(column))

    def holds_number(self, column: str) -> list[str]:
        """SQLite lets any column hold text, such as the empty cells of an imported file, and casts that to zero."""
        return [f"{column} = CAST({column} AS NUMERIC)"] if self.name == "sqlite" else []

    def extreme(self, which: str, operands: Sequence[str]) -> str:
        """LEAST or GREATEST. Some databases skip a NULL operand, and others give NULL."""
        function = {"LEAST": "MIN", "GREATEST": "MAX"}[which] if self.name == "sqlite" else which
        return f"{function}({', '.join(operands)})"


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
