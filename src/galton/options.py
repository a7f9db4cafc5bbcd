"""The options of a fit, checked once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from galton.errors import OptionError
from galton.families.choice import FAMILIES
from galton.families.links import Link
from galton.solvers.gradient.recipes import SGD, GradientDescent
from galton.tables import Level, ReadOptions
from galton.tables.threads import available_threads

COVARIANCES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "CR2", "none")
READING = frozenset(option.name for option in fields(ReadOptions)) - {"learnt"}
_NO_READING = ReadOptions()


@dataclass(slots=True)
class Options:
    family: str | None = None
    link: str | Link | None = None
    power: float | str | None = None
    zero: str | None = None
    hurdle: str | None = None
    event: Level | None = None
    weights: Any = None
    frequency: Any = None
    survey_weights: Any = None
    survey_strata: Any = None
    offset: Any = None
    subset: str | None = None
    cov: str | None = None  # None leaves it to the kind of weights
    cluster: Any = None
    firth: bool = False
    reml: bool | None = None
    quadrature: int | None = None
    separation: str = "error"
    alpha: float | str = 0.0
    l1_ratio: float = 1.0
    standardize: bool = True
    penalty_factor: Mapping[str, float] | Sequence[float] | None = None
    monotone: Mapping[str, str] | None = None
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None
    folds: int = 10
    fold_group: Any = None
    seed: int = 0
    solver: GradientDescent | None = None
    threads: int | None = None
    memory: str | int | None = None
    scheduler: str | None = None
    device: str | None = None
    reading: ReadOptions = field(default=_NO_READING, repr=False)

    @staticmethod
    def parse(given: Mapping[str, Any]) -> Options:
        if not given:
            return Options()
        for name in given.keys() - OPTION_NAMES - READING:
            raise unknown_option(name, [*OPTION_NAMES, *READING])
        reading = {name: given[name] for name in given.keys() & READING}
        options = Options(**{name: value for name, value in given.items() if name not in READING and value is not None})
        options.reading = ReadOptions(**reading) if reading else _NO_READING
        options._check_values()
        options._check_constraints()
        options._check_combinations()
        options._check_used({name for name, value in given.items() if value is not None})
        return options

    @property
    def n_threads(self) -> int:
        return self.threads or available_threads()

    @property
    def penalised(self) -> bool:
        return self.alpha != 0

    @property
    def constrained(self) -> bool:
        return bool(self.monotone or self.bounds)

    @property
    def names_classes(self) -> bool:
        """Whether the family was stated, and takes even numbers for labels."""
        return self.family is not None and FAMILIES[self.family].per_class

    @property
    def form(self) -> str:
        """The option that gives the zeros a model of their own, if one does."""
        return "zero" if self.zero is not None else "hurdle" if self.hurdle is not None else ""

    @property
    def is_survey(self) -> bool:
        return self.survey_weights is not None or self.survey_strata is not None

    @property
    def row_weights(self) -> Any:
        return self.survey_weights if self.weights is None else self.weights

    def _check_values(self) -> None:
        if self.family is not None:
            self.family = one_of("family", self.family, list(FAMILIES))
        self.cov = one_of("cov", self.cov, COVARIANCES) if self.cov else None if self.cluster is None else "cluster"
        self.separation = one_of("separation", self.separation, ("error", "drop"))
        if isinstance(self.alpha, str):
            self.alpha = one_of("alpha, if not a number,", self.alpha, ("cv", "cv-1se"))
        else:
            _require(
                "alpha", self.alpha, isinstance(self.alpha, Real) and 0 <= self.alpha < 1e300, "a number, 0 or more"
            )
        _require("l1_ratio", self.l1_ratio, isinstance(self.l1_ratio, Real) and 0 <= self.l1_ratio <= 1, "from 0 to 1")
        _require(
            "power",
            self.power,
            isinstance(self.power, Real | None) or str(self.power) == "estimate",
            'a number or "estimate"',
        )
        for name, least in (("threads", 1), ("quadrature", 1), ("folds", 2), ("seed", 0)):
            value = getattr(self, name)
            _require(
                name,
                value,
                value is None or (isinstance(value, Integral) and int(value) >= least),
                f"a whole number, {least} or more",
            )
        for name in ("firth", "standardize", "reml"):
            _require(name, getattr(self, name), getattr(self, name) in (True, False, None), "True or False")
        _require(
            "solver",
            self.solver,
            isinstance(self.solver, GradientDescent | None),
            "galton.GradientDescent() or galton.SGD()",
        )
        _require("device", self.device, isinstance(self.device, str | None), 'a name, such as "cuda"')
        if self.device not in (None, "cpu"):  # before any data is read
            from galton.devices.device import named_device

            named_device(str(self.device))
        if not isinstance(self.subset, str | None):
            raise OptionError('subset is a condition in text, such as "age > 40". Add a mask to the data as a column.')
        self.event = self.event.item() if isinstance(self.event, np.generic) else self.event
        _require("event", self.event, isinstance(self.event, Level | None), "one of the response's values")

    def _check_constraints(self) -> None:
        for name, example in (("monotone", '{"age": "increasing"}'), ("bounds", '{"dose": (0, None)}')):
            given = getattr(self, name)
            _require(name, given, isinstance(given, Mapping | None), f"a dict, such as {example}")
        if self.monotone:
            ways = "increasing", "decreasing"
            self.monotone = {
                str(name): one_of(f"monotone for {name}", way, ways) for name, way in self.monotone.items()
            }
        if self.bounds:
            self.bounds = {str(name): _ends(f"bounds for {name}", ends) for name, ends in self.bounds.items()}
        if self.constrained and (self.firth or self.solver or self.separation == "drop"):
            raise OptionError('monotone and bounds take no firth, gradient solver or separation="drop".')

    def _check_combinations(self) -> None:
        if self.form:
            self._check_form()
        if self.is_survey:
            self._check_survey()
        elif (self.cov in ("cluster", "CR2")) != (self.cluster is not None):
            raise OptionError('cov="cluster" or "CR2" and cluster= go together: name the clusters, and no other cov.')
        if self.power == "estimate" and (self.is_survey or self.solver):
            raise OptionError('power="estimate" takes no survey design or gradient solver. Give power as a number.')
        if self.frequency is not None and isinstance(self.alpha, str):
            raise OptionError(
                "Cross-validation would have to split the copies of a row among the folds, so it takes no frequency. "
                "Repeat the rows, or give alpha as a number."
            )
        methods = {"firth": self.firth, "a penalty (alpha)": self.penalised, "a gradient solver": self.solver}
        chosen = [name for name, used in methods.items() if used] + ['separation="drop"'] * (self.separation == "drop")
        if len(chosen) > 1:
            raise OptionError(f"A fit can use {chosen[0]} or {chosen[1]}, but not both.")
        if (self.firth or self.penalised) and self.cov not in (None, "classical", "none"):
            raise OptionError(f"cov={self.cov!r} is for maximum likelihood, and doesn't hold with {chosen[0]}.")
        if self.fold_group is not None:
            if not isinstance(self.alpha, str):
                raise OptionError('fold_group is for cross-validation: alpha="cv" or "cv-1se".')
            self.cluster = self.fold_group  # blocks carry its codes as they would a cluster's

    def _check_used(self, given: set[str]) -> None:
        """alpha=0 may keep the settings of a penalty, as it does in a loop over strengths."""
        if "alpha" not in given and (idle := given & {"l1_ratio", "standardize", "penalty_factor"}):
            raise OptionError(f'{min(idle)} shapes a penalty, so it needs alpha: a number, or "cv".')
        if "folds" in given and not isinstance(self.alpha, str):
            raise OptionError('folds is for cross-validation: alpha="cv" or "cv-1se".')
        if "seed" in given and isinstance(self.solver, SGD) and self.solver.seed != self.seed:
            raise OptionError(f"SGD shuffles by its own seed. Give it as galton.SGD(seed={self.seed}).")

    def _check_form(self) -> None:
        form, text = self.form, getattr(self, self.form)
        _require(form, text, isinstance(text, str), 'a formula for the zeros, such as "~ x + z" or "~ 1"')
        if self.zero is not None and self.hurdle is not None:
            raise OptionError("A model is zero-inflated (zero=) or has a hurdle (hurdle=), but not both.")
        if self.family is None:
            raise OptionError(f'With {form}, state the family of the counts: "poisson" or "negative_binomial".')
        if self.firth or self.penalised or self.solver or self.separation == "drop":
            raise OptionError(f'A model with {form} is fitted without firth, alpha, solver or separation="drop".')

    def _check_survey(self) -> None:
        if self.weights is not None or self.frequency is not None:
            raise OptionError("A survey's rows are weighted by survey_weights alone. Leave out weights and frequency.")
        if self.firth or self.penalised:
            raise OptionError(
                "Design-based errors don't hold with firth or a penalty. For estimates alone, use weights."
            )
        if self.cov not in (None if self.cluster is None else "cluster", "none"):
            raise OptionError(f"A survey's standard errors come from its design, so leave out cov={self.cov!r}.")

    def require_ways(self, n_ways: int) -> None:
        """Of clustering."""
        if n_ways > 1 and (self.is_survey or self.cov == "CR2"):
            user = "A survey's sampling unit is" if self.is_survey else 'cov="CR2" takes'
            raise OptionError(f"{user} one column of clusters, not {n_ways}.")


OPTION_NAMES = frozenset(option.name for option in fields(Options)) - {"reading"}


def read_options(given: Mapping[str, Any]) -> ReadOptions:
    for name in given.keys() - READING:
        raise unknown_option(name, list(READING))
    return ReadOptions(**given) if given else _NO_READING


def unknown_option(name: str, known: Sequence[str]) -> OptionError:
    if name == "exposure" and "offset" in known:
        return OptionError("There is no option 'exposure'. Give its logarithm as the offset: offset=\"log(years)\".")
    close = get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(sorted(known))}."
    return OptionError(f"There is no option {name!r}. {hint}")


def _require(name: str, value: object, holds: bool, wanted: str) -> None:
    if not holds:
        raise OptionError(f"{name} must be {wanted}; got {value!r}.")


def _ends(name: str, given: Any) -> tuple[float, float]:
    pair = isinstance(given, tuple | list | np.ndarray) and np.shape(np.array(given, object)) == (2,)
    _require(
        name, given, pair and all(isinstance(end, Real | None) for end in given), "(low, high), with None for no end"
    )
    low, high = (default if end is None else float(end) for end, default in zip(given, (-np.inf, np.inf), strict=True))
    _require(name, given, low <= high and min(abs(low), abs(high)) < np.inf, "(low, high) in order, with a finite end")
    return low, high


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    """Forgives case, and R's spellings such as Gamma and inverse.gaussian."""
    if isinstance(value, str):
        if value in choices:
            return value
        plain = "".join(filter(str.isalnum, value.lower()))
        for choice in choices:
            if "".join(filter(str.isalnum, choice.lower())) == plain:
                return choice
    raise OptionError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
