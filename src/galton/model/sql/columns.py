"""Reading a column of any type as a number or a moment. Its type is unknown, and each database's casts mislead.

A reading's `value` is right, and can't fail the query, wherever its `test` holds. Both compile for every type.
"""

from __future__ import annotations

from dataclasses import dataclass

_NUMERAL = "^ *[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)? *$"
_COMMON_DAY = "(0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_LEAP_YEAR = "[0-9][0-9](0[48]|[2468][048]|[13579][26])|([02468][048]|[13579][26])00"
_DAY = f"(?:(?:[1-9][0-9]|0[1-9])[0-9][0-9]-({_COMMON_DAY})|({_LEAP_YEAR})-02-29)"
_MINUTES = ":[0-5][0-9](:[0-5][0-9]([.][0-9]+)?)?"
_TIME = f"[T ]([01][0-9]|2[0-3]){_MINUTES}"
_UP_TO_99999 = "[0-9]" + 4 * "[0-9]?"
_DURATION = f"^-?{_UP_TO_99999}({_MINUTES}| days?( [-+]?[0-9][0-9]?{_MINUTES})?)$"
_STARTS_A_NUMBER = "^([-+ .]*[0-9]|true$|false$)"  # as no missing value, NaN or infinity does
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
class Clock:
    """A duration or a time of day. A model knows it only as a number of days."""

    sign: str  # a quick test that it is no plain number
    microseconds: Reading

    def or_else(self, number: Reading) -> Reading:
        value = f"CASE WHEN {self.sign} THEN {self.microseconds.value} / 86400e6 ELSE {number.value} END"
        return Reading(value, f"CASE WHEN {self.sign} THEN {self.microseconds.test} ELSE {number.test or 'TRUE'} END")


@dataclass(frozen=True)
class Readings:
    is_numeric: str  # whether the column's type is a number or a boolean
    is_present: str  # a short test of a number whose value isn't needed
    number: Reading
    microseconds: Reading  # since 1970 in UTC, whatever the session's time zone
    level: Reading | None = None  # where a number is read otherwise as a level: a four-byte 0.1 is the level 0.1


_DUCKDB_CLOCK = Clock(
    "TYPEOF({x}) IN ('TIME', 'INTERVAL', 'VARCHAR') AND REGEXP_MATCHES(CAST({x} AS TEXT), '[d:]')",
    Reading("EPOCH_US(TRY_CAST(CAST({x} AS TEXT) AS INTERVAL))", f"REGEXP_MATCHES(CAST({{x}} AS TEXT), '{_DURATION}')"),
)
_DUCKDB = Readings(
    "REGEXP_MATCHES(TYPEOF({x}), '^(BOOLEAN|BIT|FLOAT|DOUBLE|DECIMAL.*|[A-Z]*INT(EGER)?)$')",
    f"REGEXP_MATCHES(CAST({{x}} AS TEXT), '{_STARTS_A_NUMBER}')",
    _DUCKDB_CLOCK.or_else(Reading("TRY_CAST({x} AS DOUBLE)", "TYPEOF({x}) <> 'BIT'")),  # or its bits make a float
    Reading(
        "EPOCH_US(CASE WHEN TYPEOF({x}) IN ('DATE', 'TIMESTAMP') OR NOT REGEXP_MATCHES(CAST({x} AS TEXT), ':.*[-+Z]')"
        " THEN TRY_CAST({x} AS TIMESTAMP) ELSE MAKE_TIMESTAMP(EPOCH_US(TRY_CAST({x} AS TIMESTAMPTZ))) END)",
        "(TYPEOF({x}) <> 'VARCHAR' OR REGEXP_MATCHES(CAST({x} AS TEXT), '^[0-9][0-9][0-9][0-9]-'))",
    ),
    _DUCKDB_CLOCK.or_else(Reading("COALESCE(TRY_CAST(CAST({x} AS TEXT) AS DOUBLE), TRY_CAST({x} AS DOUBLE))")),
)

# Only text can be cast from every type. JSON spells a moment the ISO way under any DateStyle.
_PG_NUMERIC = "PG_TYPEOF({x}) IN ('float8', 'int4', 'int8', 'numeric', 'float4', 'int2', 'bool', 'bit')"
_PG_ISO = "(TO_JSON({x}) #>> CAST(ARRAY[] AS TEXT[]))"
_PG_TEXT = 'CAST({x} AS TEXT) COLLATE "C"'
_PG_CLOCK = Clock(
    f"PG_TYPEOF({{x}}) IN ('time', 'interval', 'text', 'varchar') AND {_PG_TEXT} ~ '[d:]'",
    Reading(
        f"CAST(1000000 * EXTRACT(EPOCH FROM CAST({_PG_TEXT} AS INTERVAL)) AS DOUBLE PRECISION)",
        f"{_PG_TEXT} ~ '{_DURATION}'",
    ),
)
_PG_NUMBER = Reading(
    f"CAST(REPLACE(REPLACE({_PG_TEXT}, 'true', '1'), 'false', '0') AS DOUBLE PRECISION)",
    f"({_PG_NUMERIC} OR {_PG_TEXT} ~ '{_NUMERAL}')",
)
_POSTGRES = Readings(
    _PG_NUMERIC,
    f"{_PG_TEXT} ~ '{_STARTS_A_NUMBER}'",
    _PG_CLOCK.or_else(_PG_NUMBER),
    Reading(
        f"1000000 * EXTRACT(EPOCH FROM CAST({_PG_ISO} ||"
        f" CASE WHEN {_PG_ISO} ~ ':.*[-+Z]' THEN '' ELSE ' UTC' END AS TIMESTAMPTZ))",
        f"{_PG_ISO} ~ '{ISO_MOMENT}'",
    ),
)

# Any column may hold text, which casts to zero. The date functions round to milliseconds, so the fraction goes apart.
_SQLITE_CLOCK = Clock(
    "TYPEOF({x}) = 'text' AND INSTR({x}, ':')",
    Reading(
        "ROUND(1e6 * (3600 * CAST({x} AS INT) + 60 * SUBSTR({x}, INSTR({x}, ':') + 1, 2)"
        " + SUBSTR({x}, INSTR({x}, ':') + 4)))",
        "{x} GLOB '[0-9]*' AND {x} NOT GLOB '*[^0-9:.]*'"
        " AND LTRIM({x}, '0123456789') || ':' || '00' GLOB ':[0-5][0-9]:[0-5][0-9]*'",
    ),
)
_SQLITE = Readings(
    "TYPEOF({x}) IN ('integer', 'real')",
    "LTRIM({x}, '-+ .') GLOB '[0-9]*'",
    _SQLITE_CLOCK.or_else(Reading("CAST({x} AS REAL)", "{x} = CAST({x} AS NUMERIC)")),
    Reading(
        "1e6 * STRFTIME('%s', SUBSTR({x}, 1, 19) || LTRIM(SUBSTR({x}, 20), '.0123456789'))"
        " + ROUND(1e6 * CAST('0' || SUBSTR({x}, 20) AS REAL))",
        "DATE(SUBSTR({x}, 1, 10), '+0 days') = SUBSTR({x}, 1, 10)",
    ),
)

# Bad text casts to its leading digits, and an ENUM to its position. A BIT's text is its bytes, but its HEX a number's.
_MYSQL_NUMERIC = "IF(CHARSET({x}) = 'binary', HEX({x}) = HEX({x} + 0), FALSE)"
_MYSQL_CLOCK = Clock(
    f"IF({_MYSQL_NUMERIC}, FALSE, INSTR(CAST({{x}} AS CHAR), ':') > 0)",
    Reading(
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', ADDTIME('1970-01-01 00:00:00', CAST({x} AS CHAR)))",
        f"CAST({{x}} AS CHAR) REGEXP '^-?([0-7]?[0-9]?[0-9]|8[0-2][0-9]|83[0-8]){_MINUTES}$'",
    ),
)
_MYSQL_NUMBER = Reading(
    "IF(CHARSET({x}) = 'binary', CAST({x} AS DOUBLE), CAST(CAST({x} AS CHAR) AS DOUBLE))",
    f"({_MYSQL_NUMERIC} OR CAST({{x}} AS CHAR) REGEXP '{_NUMERAL}')",
)
_MYSQL = Readings(
    _MYSQL_NUMERIC,
    f"IF(CHARSET({{x}}) = 'binary', {{x}} IS NOT NULL, CAST({{x}} AS CHAR) REGEXP '{_STARTS_A_NUMBER}')",
    _MYSQL_CLOCK.or_else(_MYSQL_NUMBER),
    Reading(
        "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', REPLACE(CAST({x} AS CHAR), 'Z', ''))",
        f"CAST({{x}} AS CHAR) REGEXP '^{_DAY}({_TIME}Z?)?$'",
    ),
)

_BIGQUERY = Readings(
    "TYPEOF({x}) IN ('BOOL', 'INT64', 'FLOAT64', 'NUMERIC', 'BIGNUMERIC')",
    f"REGEXP_CONTAINS(CAST({{x}} AS STRING), '{_STARTS_A_NUMBER}')",
    Reading("SAFE_CAST(REPLACE(REPLACE(CAST({x} AS STRING), 'true', '1'), 'false', '0') AS FLOAT64)"),
    Reading("UNIX_MICROS(SAFE_CAST(CAST({x} AS STRING) AS TIMESTAMP))"),
)

_SPARK = Readings(
    "TYPEOF({x}) RLIKE '^(boolean|float|double|decimal.*|[a-z]*int)$'",
    f"CAST({{x}} AS STRING) RLIKE '{_STARTS_A_NUMBER}'",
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
