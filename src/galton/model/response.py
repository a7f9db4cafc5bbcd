"""What the response means: which family it suggests, which value is the event, and how it becomes numbers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from galton.errors import DataError, OptionError, Remedy
from galton.families.family import Family
from galton.formula.levels import Levels, as_labels
from galton.formula.syntax import Name
from galton.model.events import plain_event
from galton.tables.columns import Labels, Level, plain_level

CATEGORICAL, CHOSEN = ("categorical", "ordered", "unordered"), ("listed", "referenced")
LABELLED = ("labels", *CATEGORICAL, *CHOSEN)
Locate = Callable[[int], str]  # says where a row is


@dataclass(frozen=True, eq=False)
class Response:
    name: str
    classes: tuple[Level, ...] = ()  # a classifier's labels in the order of their codes; the event is the second of two
    recoded: bool = False  # whether values are looked up in `classes`, or are the numbers to fit as they stand
    zero_one: bool = False  # a number that is only ever 0 or 1, whose mean is a risk
    event_guessed: bool = False  # by the labels' order alone
    counted: bool = False  # given as successes and failures

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self.classes)

    def coded(self, values: np.ndarray | Labels) -> np.ndarray:
        """As the family takes them. A label that is not one of the classes becomes infinity, and a missing one NaN."""
        if not self.recoded:
            if isinstance(values, Labels):
                raise DataError(f"{self.name} holds text here, but the model knows it as a number.")
            return values
        codes = self._levels.codes(as_labels(values))
        return np.array([*range(len(self.classes)), np.inf, np.nan]).take(codes)


def infer_family(name: str, kind: str, values: Sequence[Level]) -> str:
    """`kind` and `values` are as in `Survey`."""
    if kind in LABELLED:
        return "binomial" if len(values) <= 2 else "ordinal" if kind == "ordered" else "multinomial"
    if kind in ("counts", "boolean") or set(values) <= {0, 1} or set(values) == {-1, 1}:
        return "binomial"
    if len(values) == 2 and all(float(value).is_integer() for value in values):
        raise DataError(
            f"{name} takes only the values {_listed(values)}, which could be two classes or a quantity. State the "
            f'family: family="binomial" (--family binomial) models {plain_level(values[1])} as the event.'
        )
    return "gaussian"


def describe_response(name: str, kind: str, values: Sequence[Level], family: Family, event: Level | None) -> Response:
    binary = family.classifies and not family.per_class
    if event is not None and (not binary or kind == "counts"):
        raise OptionError(f"event picks one of two classes, so it has no meaning for {name} ({family.name}).")
    if kind == "counts":
        if not binary:
            raise DataError(f"cbind(successes, failures) is a binomial response, and doesn't suit {family.name}.")
        return Response(name, (0, 1), counted=True)
    if not family.classifies:
        if kind in LABELLED:
            advice = f" For the rate of one of them, write I({name} == {values[1]!r})." if len(values) == 2 else ""
            raise DataError(f"{name} holds labels ({_listed(values)}), but {family.name} needs numbers.{advice}")
        return Response(name, zero_one=set(values) <= {0, 1})
    if kind not in LABELLED and binary and _are_proportions(values):
        if event is not None and Levels((1,)).code(event) < 0:
            raise OptionError(f"{name} holds proportions, so event has no meaning. Model I(1 - {name}) instead.")
        return Response(name, (0, 1))
    classes = tuple(bool(value) if kind == "boolean" else plain_level(value) for value in values)
    if len(classes) == 1:
        raise DataError(
            f"{name} is {_listed(classes)} in every complete row, so there is nothing to tell apart. "
            "A classifier needs rows of each class."
        )
    if binary:
        return _binary(name, kind, classes, event)
    return Response(name, _ranked(name, kind, classes) if family.n_thresholds else classes, recoded=True)


def _ranked(name: str, kind: str, classes: tuple[Level, ...]) -> tuple[Level, ...]:
    if kind in ("listed", "ordered", "categorical"):
        return classes
    if kind != "referenced" and not any(isinstance(label, str) for label in classes):
        return tuple(sorted(classes))
    column = name if re.fullmatch(r"[\w.]+\(.*\)", name) else Name(name)  # which quotes one with spaces
    levels = ", ".join(map(repr, classes[:12])) + ", …" * (len(classes) > 12)
    raise DataError(
        f"In what order do the classes of {name} come? Nothing in the data says. Put them in order, lowest first, "
        f"in C({column}, levels=c({levels})), or make the column an ordered categorical."
    )


def empty_classes(response: Response, family: Family, declared: Sequence[Level]) -> tuple[str, ...]:
    """A note, if a step of an ordinal scale has no rows."""
    if not (family.n_thresholds and (empty := [level for level in declared if response._levels.code(level) < 0])):
        return ()
    return (
        f"No row that counts has {response.name} = {_listed(empty)}. The best estimate of an empty class's probability "
        "is zero, so it has no threshold, and no column among the predictions.",
    )


def _are_proportions(values: Sequence[Level]) -> bool:
    return all(0 <= float(value) <= 1 for value in values) and not set(values) <= {0, 1}


def _binary(name: str, kind: str, classes: tuple[Level, ...], event: Level | None) -> Response:
    if len(classes) > 2:
        raise DataError(
            f"{name} holds values such as {_listed(classes)}, but a binomial response has two classes, or is a "
            "proportion from 0 to 1. Correct the odd values.",
            Remedy('Or use cbind(successes, failures), or family="multinomial".', ("formula", "family")),
        )
    evident = _evident_event(classes, kind) if event is None else Levels(classes).code(event)
    chosen = _later(classes, kind) if evident is None else evident
    if chosen < 0:
        raise DataError(f"The event {event!r} is not a value of {name}, which holds {_listed(classes)}.")
    ordered = (classes[1 - chosen], classes[chosen])
    return Response(name, ordered, recoded=kind in LABELLED or ordered != (0, 1), event_guessed=evident is None)


def _evident_event(classes: tuple[Level, ...], kind: str) -> int | None:
    if kind in CHOSEN:
        return 1
    if not any(isinstance(label, str) for label in classes):
        return int(float(classes[1]) > float(classes[0]))
    first, second = map(str, classes)
    if (found := plain_event(first, second)) is not None:
        return found
    return 1 if kind in CATEGORICAL and second < first else None  # sorted levels may be nobody's choice


def _later(classes: tuple[Level, ...], kind: str) -> int:
    return int(kind in CATEGORICAL or str(classes[1]).casefold() >= str(classes[0]).casefold())


def _listed(values: Sequence[Level]) -> str:
    return ", ".join(repr(plain_level(value)) for value in values[:6]) + (", …" if len(values) > 6 else "")


def checked_codes(
    response: Response, family: Family, values: np.ndarray | Labels, used: np.ndarray | None, locate: Locate
) -> np.ndarray:
    """`Response.coded`, refusing a `used` row that is not in the family's range."""
    bad = family.outside_range(y := response.coded(values))
    for row in np.flatnonzero(bad if used is None else bad & used)[:1].tolist():
        value = plain_level(values.levels[values.codes[row]] if isinstance(values, Labels) else float(values[row]))
        found = f"{response.name} is {value!r} in {locate(row)}"
        if response.recoded:
            raise DataError(f"{found}; the model's classes are {_listed(response.classes)}.")
        raise DataError(f"{found}, but a {family.name} response must {family.requirement(value)}")
    return y


def require_amounts(values: np.ndarray, name: str, what: str, used: np.ndarray | None, locate: Locate) -> None:
    """For weights and counts. NaN is missing."""
    bad = (values < 0) | (values == np.inf)
    for row in np.flatnonzero(bad if used is None else bad & used)[:1].tolist():
        raise DataError(f"{name} is {values[row]:g} in {locate(row)}. {what} can't be negative or infinite.")


def proportions(
    counts: Sequence[tuple[str, np.ndarray]], used: np.ndarray | None, locate: Locate
) -> tuple[np.ndarray, np.ndarray]:
    """From successes and failures, by their names; and the trials."""
    for name, values in counts:
        require_amounts(values, name, "A count", used, locate)
    successes, trials = counts[0][1], counts[0][1] + counts[1][1]
    return successes / np.where(trials == 0, 1.0, trials), trials
