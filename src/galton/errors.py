"""What galton raises, and how it remarks on something that is not an error."""

import warnings


class GaltonError(Exception):
    """Base of every error that galton raises. The message says what is wrong, where, and what to do."""


class DataError(GaltonError, ValueError):
    """The data or a saved model can't be used as it stands."""


class OptionError(DataError, TypeError):
    """An option is unknown, or its value is not one that it takes."""


class FormulaError(GaltonError, ValueError):
    """The formula can't be parsed, or doesn't match the data."""


class SeparationError(GaltonError):
    """Some outcomes are predicted perfectly, so the likelihood has no maximum."""


class ConvergenceError(GaltonError):
    """The solver did not reach the optimum."""


class GaltonNote(UserWarning):
    """A guess or an omission that the user should know of. The command line prints these to standard error."""


def note(message: str) -> None:
    warnings.warn(message, GaltonNote, stacklevel=3)
