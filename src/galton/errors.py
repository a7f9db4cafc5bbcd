"""What galton raises, and how it remarks on something that is not an error."""

import sys
import warnings
from collections.abc import Collection
from itertools import takewhile
from types import FrameType
from typing import NamedTuple

from galton.terminal import printable_lines


class Remedy(NamedTuple):
    """A way out of an error, and the options that it takes. In `text`, {flags} marks the place of their flags."""

    text: str
    options: tuple[str, ...] = ()
    flags: str = ""

    def __str__(self) -> str:
        return self.text.replace("{flags}", f" ({self.flags})" if self.flags else "")


class GaltonError(Exception):
    """Base of every error that galton raises. The message says what is wrong, where, and what to do."""

    guesses: tuple[str, ...] = ()  # that were made in reading the data
    _separator = " "

    @property
    def message(self) -> str:
        return self._separator.join(map(str, self.args))

    def __str__(self) -> str:
        return "\nNote: ".join([self.message, *self.guesses])

    def _render_traceback_(self) -> list[str]:
        """For IPython, in place of the traceback: the message, and the user's own line that led to it."""
        import traceback

        frames = traceback.walk_tb(self.__traceback__)
        own = list(takewhile(lambda pair: not _is_ours(pair[0]), frames))
        places = [f"In line {place.lineno}: {place.line}" for place in traceback.StackSummary.extract(iter(own[-1:]))]
        return [printable_lines(line) for line in (f"{type(self).__name__}: {self}", *places)]

    @property
    def cause(self) -> str:
        return str(self.args[0])

    @property
    def remedies(self) -> list[Remedy]:
        """Those of its arguments that follow the cause."""
        return [part for part in self.args if isinstance(part, Remedy)]

    def offer_only(self, options: Collection[str]) -> None:
        """Reword the message for a caller that takes only these options, and has no command line."""
        offered = [Remedy(way.text, way.options) for way in self.remedies if {*way.options} <= {*options}]
        self.args = (*(part for part in self.args if not isinstance(part, Remedy)), *offered)


class DataError(GaltonError, ValueError):
    """The data or a saved model can't be used as it stands."""


class OptionError(DataError, TypeError):
    """An option is unknown, or its value is not one that it takes."""


class FormulaError(GaltonError, ValueError):
    """The formula can't be parsed, or doesn't match the data."""


class UnknownName(GaltonError, KeyError):
    """No coefficient has this name."""


class SeparationError(GaltonError):
    """Some outcomes are predicted perfectly, so the likelihood has no maximum."""

    _separator = "\n"


class ConvergenceError(GaltonError):
    """The solver did not reach the optimum."""


class GaltonNote(UserWarning):
    """A guess or an omission that the user should know of. The command line prints these to standard error."""


def note(message: str) -> None:
    """It points at the user's own line."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and _is_ours(frame):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, GaltonNote, stacklevel=depth)


def _is_ours(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith("galton.")
