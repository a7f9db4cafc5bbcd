"""Reading a column of any type as a number or a moment. SQL can't ask its type, and each database's casts mislead.

A reading's `value` is right, and can't fail the query, wherever its `test` holds. Both compile for every type.
"""

from __future__ import annotations

from dataclasses import dataclass

_NUMERAL = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)? *$"
_COMMON_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "[0-9][0-9](0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_DAY = f"(?:(?:[1-9][0-9]|0[1-9])[0-9][0-9]-({_COMMON_DAY})|({_LEAP_YEAR})-02-29)"
_TIME = "[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
ISO_MOMENT = f"^{_DAY}({_TIME}(Z|[-+](0[0-9]|1[0-4])(:[0-5][0-9])?)?)?$"


@dataclass(frozen=True)
class Reading:
    """Templates, in which {x} is the column."""

    value: str
    test: str = ""

    def of(self, column: str) -> Reading:
        return Reading(self.value.format(x=column), self.test.format(x=column))

    @property
    def or_null(self) -> str:
        return f"CASE WHEN {self.test} THEN {self.value} END" if self.test else self.value


@dataclass(frozen=True)
class Readings:
    is_numeric: str  # whether the column's type is a number or a boolean
    number: Reading
    microseconds: Reading  # since 1970 in UTC, whatever the session's time zone
    level: Reading | None = None  # where a number is read otherwise as a level: a four-byte 0.1 is the level 0.1


_DUCKDB = Readings(
    "REGEXP_MATCHES(TYPEOF({x}), '^(BOOLEAN|BIT|FLOAT|DOUBLE|DECIMAL.*|[A-Z]*INT(EGER)?)$')",
    Reading("TRY_CAST({x} AS DOUBLE)", "TYPEOF({x}) <> 'BIT'"),  # whose bits would be taken for a float's
    Reading(
        "EPOCH_US(CASE WHEN TYPEOF({x}) IN ('DATE', 'TIMESTAMP') OR NOT REGEXP_MATCHES(CAST({x} AS TEXT), ':.*[-+Z]')"
        " THEN TRY_CAST({x} AS TIMESTAMP) ELSE MAKE_TIMESTAMP(EPOCH_US(TRY_CAST({x} AS TIMESTAMPTZ))) END)",
        "(TYPEOF({x}) <> 'VARCHAR' OR REGEXP_MATCHES(CAST({x} AS TEXT), '^[0-9][0-9][0-9][0-9]-'))",
    ),
    Reading("COALESCE(TRY_CAST(CAST({x} AS TEXT) AS DOUBLE), TRY_CAST({x} AS DOUBLE))"),
)

# Only text can be cast from every type. JSON spells a moment the ISO way under any DateStyle.
_PG_NUMERIC = "PG_TYPEOF({x}) IN ('float8', 'int4', 'int8', 'numeric', 'float4', 'int2', 'bool', 'bit')"
_PG_ISO = "(TO_JSON({x}) #>> CAST(ARRAY[] AS TEXT[]))"
_POSTGRES = Readings(
    _PG_NUMERIC,
    Reading(
        "CAST(REPLACE(REPLACE(CAST({x} AS TEXT) COLLATE \"C\", 'true', '1'), 'false', '0') AS DOUBLE PRECISION)",
        f"({_PG_NUMERIC} OR CAST({{x}} AS TEXT) COLLATE \"C\" ~ '{_NUMERAL}')",
    ),
    Reading(
        f"1000000 * EXTRACT(EPOCH FROM CAST({_PG_ISO} ||"
        f" CASE WHEN {_PG_ISO} ~ ':.*[-+Z]' THEN '' ELSE ' UTC' END AS TIMESTAMPTZ))",
        f"{_PG_ISO} ~ '{ISO_MOMENT}'",
    ),
)

# Any column may hold text, which casts to zero. The date functions round to milliseconds, so the fraction goes apart.
_SQLITE = Readings(
    "TYPEOF({x}) IN ('integer', 'real')",
    Reading("CAST({x} AS REAL)", "{x} = CAST({x} AS NUMERIC)"),
    Reading(
        "1e6 * STRFTIME('%s', SUBSTR({x}, 1, 19) || LTRIM(SUBSTR({x}, 20), '.0123456789'))"
        " + ROUND(1e6 * CAST('0' || SUBSTR({x}, 20) AS REAL))",
        "DATE(SUBSTR({x}, 1, 10), '+0 days') = SUBSTR({x}, 1, 10)",
    ),
)

# Bad text casts to its leading digits, and an ENUM to its position. A BIT's text is its bytes, but its HEX a number's.
_MYSQL_NUMERIC = "CASE WHEN CHARSET({x}) = 'binary' THEN HEX({x}) = HEX({x} + 0) ELSE FALSE END"
_MYSQL = Readings(
    _MYSQL_NUMERIC,
    Reading(
        "IF(CHARSET({x}) = 'binary', CAST({x} AS DOUBLE), CAST(CAST({x} AS CHAR) AS DOUBLE))",
        f"({_MYSQL_NUMERIC} OR CAST({{x}} AS CHAR) REGEXP '{_NUMERAL}')",
    ),
    Reading(
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', REPLACE(CAST({x} AS CHAR), 'Z', ''))",
        f"CAST({{x}} AS CHAR) REGEXP '^{_DAY}({_TIME}Z?)?$'",
    ),
)

_BIGQUERY = Readings(
    "TYPEOF({x}) IN ('BOOL', 'INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC')",
    Reading("SAFE_CAST(REPLACE(REPLACE(CAST({x} AS STRING), 'true', '1'), 'false', '0') AS FLOAT64)"),
    Reading("UNIX_MICROS(SAFE_CAST(CAST({x} AS STRING) AS TIMESTAMP))"),
)

_SPARK = Readings(
    "TYPEOF({x}) RLIKE '^(boolean|float|double|decimal.*|[a-z]*int)$'",
    Reading("TRY_CAST({x} AS DOUBLE)", "NOT TYPEOF({x}) RLIKE '^(date|timestamp)'"),
    Reading("UNIX_MICROS(TRY_CAST({x} AS TIMESTAMP))", f"CAST({{x}} AS STRING) RLIKE '{ISO_MOMENT}'"),
)

READINGS = {
    "duckdb": _DUCKDB,
    "postgres": _POSTGRES,
    "sqlite": _SQLITE,
    "mysql": _MYSQL,
    "bigquery": _BIGQUERY,
    "spark": _SPARK,
}
