"""Stata, SPSS and SAS hold dates and times as plain numbers, and only a display format tells what they count."""

import re
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Clock:
    formats: str  # a pattern
    seconds: float  # in one unit
    epoch: str | None = None  # None for a duration or a time of day

    def read(self, counts: np.ndarray) -> np.ndarray:
        """In whole microseconds. Whole seconds are multiplied as integers, since a float would round them."""
        seconds, fraction = np.divmod(counts * self.seconds, 1)
        absent = ~(np.abs(seconds) < 1e12)
        whole, micro = (np.where(absent, 0, part).astype(np.int64) for part in (seconds, np.rint(1e6 * fraction)))
        spans = np.where(absent, np.timedelta64("NaT", "us"), (whole * 1_000_000 + micro).astype("m8[us]"))
        return spans if self.epoch is None else np.datetime64(self.epoch, "us") + spans


_DAY = 86400
_CLOCKS = {
    "Stata": (Clock(r"%-?t?d.*", _DAY, "1960-01-01"), Clock(r"%-?tc.*", 1e-3, "1960-01-01")),
    "SPSS": (
        Clock(r"([AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR)[\d.]*", 1, "1582-10-14"),
        Clock(r"[DM]?TIME[\d.]*", 1),
    ),
    "SAS": (
        Clock(
            r"(DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC)|NLDATM\w*|([BE]|IS)8601D[NTXZ])[\d.]*",
            1,
            "1960-01-01",
        ),
        Clock(
            r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|(WEEK|WORD)DAT[EX]|JULIAN|NLDATE\w*"
            r"|([BE]|IS)8601DA|YEAR|MONTH|MONNAME|DAY|DOWNAME|WEEKDAY|QTR|MINGUO|NENGO)[\d.]*",
            _DAY,
            "1960-01-01",
        ),
        Clock(r"(TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|([BE]|IS)8601TM)[\d.]*", 1),
    ),
}


def clock_of(package: str, format: str | None) -> Clock | None:
    return next((clock for clock in _CLOCKS[package] if re.fullmatch(clock.formats, format or "", re.IGNORECASE)), None)
