"""What galton raises, and how it remarks on something that is not an error."""

import warnings
from collections.abc import Collection
from typing import NamedTuple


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


class SeparationError(GaltonError):
    """Some outcomes are predicted perfectly, so the likelihood has no maximum."""

    _separator = "\n"


class ConvergenceError(GaltonError):
    """The solver did not reach the optimum."""


class GaltonNote(UserWarning):
    """A guess or an omission that the user should know of. The command line prints these to standard error."""


def note(message: str) -> None:
    warnings.warn(message, GaltonNote, stacklevel=3)
