"""Adjusted means, contrasts between them, and marginal effects: each as figures to estimate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from galton.errors import DataError, OptionError
from galton.families.links import INVERSE, LOGIT
from galton.fitting.trained import Trained
from galton.formula.levels import Levels
from galton.formula.syntax import Call, Node
from galton.formula.vocabulary import function_name
from galton.inference.axes import Axes, names_in
from galton.inference.margins import Margins
from galton.inference.mean_function import MeanFunction
from galton.inference.means import Grid, on_link_scale, over_rows
from galton.inference.populations import Axis, Pairs, Scenarios, n_settings
from galton.model.model import Model
from galton.present.captions import Note, caption
from galton.results.figures import ALIASED, Figures, Labels
from galton.tables import Level

Names = str | Sequence[str] | None
MOST_CONTRASTS = 20_000
AVERAGED = {"rows": "averaged over the rows", "grid": "with the other factors' levels weighted equally"}
# The scale on which means are subtracted, its slope, and which means it suits.
SCALES: dict[str, tuple[Callable, Callable, str]] = {
    "difference": (np.asarray, np.ones_like, ""),
    "ratio": (np.log, np.reciprocal, ", or a mean is not above zero"),
    "odds_ratio": (LOGIT.link, lambda mean: 1 / (mean * (1 - mean)), ", or a mean is not between 0 and 1"),
}


@dataclass(frozen=True, eq=False)
class _Means:
    """For each scenario and outcome in turn, a mean at each level of the variable."""

    scenarios: Scenarios  # whose last axes are the variable's
    varied: tuple[Axis, ...]
    average: Callable[[MeanFunction, Pairs], np.ndarray]
    linked: bool  # whether it is the linear predictor that is averaged
    classes: Sequence[Level]
    over: str

    @staticmethod
    def of(trained: Trained, variable: Names, by: Names, at: Any, over: str) -> _Means:
        _require_choice("over", over, ("rows", "grid"))
        model = trained.model
        axes = Axes(model.predictors.encoding, trained.training.pairs)
        chosen, classes = axes.chosen(at), model.response.classes if model.family.per_class else ()
        varied = tuple(dict.fromkeys(axes.axis(name, chosen) for name in names_in(variable, "variable")))
        scenarios = axes.scenarios(by, at, varied)
        scenarios = replace(scenarios, at=(*scenarios.at, *varied))
        if over == "rows":
            return _Means(scenarios, varied, partial(over_rows, scenarios), False, classes, over)
        for name in names_in(by, "by"):
            axes.axis(name, chosen)  # a grid has no rows to group, so each must be one that can be set
        grid = Grid.around(scenarios, axes, sampled=not all(each.has_likelihood for each in model.weights))
        linked = on_link_scale(model.mean_function) is not None
        return _Means(grid.scenarios, varied, grid.means, linked, classes, over)

    def working(self, function: MeanFunction, pairs: Pairs) -> np.ndarray:
        """Runs x levels x (the average, then its gradient)."""
        found = self.average((self.linked and on_link_scale(function)) or function, pairs)
        count = n_settings(self.varied)
        return found.reshape(-1, count, *found.shape[1:]).swapaxes(1, 2).reshape(-1, count, found.shape[-1])

    def means(self, function: MeanFunction, pairs: Pairs) -> np.ndarray:
        found, link = self.working(function, pairs), function.family.link
        return _through(found, link.inverse, link.derivative) if self.linked else found

    def labels(self, leading: Labels) -> Labels:
        """`leading` describes the figures of one run."""
        count, n_outcomes = n_settings(self.varied), len(self.classes) or 1
        size, others = len(leading[0][1]) if leading else 1, self.scenarios.labels
        n_scenarios = len(self.scenarios) // count
        labels = [(name, values * n_scenarios * n_outcomes) for name, values in leading]
        for name, values in others[: len(others) - len(self.varied)]:
            labels.append((name, _each(values[::count], size * n_outcomes)))
        return labels + [("outcome", _each(self.classes, size) * n_scenarios)] * bool(self.classes)

    def notes(self, model: Model, subject: str) -> list[Note]:
        effects = ", and the absorbed effects at their mean over the rows" * (model.absorbs and self.over == "grid")
        return [caption(model, f"{subject}, {AVERAGED[self.over]}{effects}.", [axis.name for axis in self.varied])]

    @property
    def levels(self) -> Labels:
        return Scenarios(self.scenarios.encoding, (), self.varied).labels


def _each(values: Sequence[Level], times: int) -> list[Level]:
    return [value for value in values for _ in range(times)]


def _through(found: np.ndarray, function: Callable, slope: Callable) -> np.ndarray:
    """The chain rule, on values and their gradients."""
    values = np.ascontiguousarray(found[..., :1])
    return np.concatenate([function(values), slope(values) * found[..., 1:]], axis=-1)


def _require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise OptionError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}.")


def means(trained: Trained, variable: Names = None, by: Names = None, at: Any = None, over: str = "rows") -> Figures:
    found, family = _Means.of(trained, variable, by, at, over), trained.model.family

    def compute(function: MeanFunction, pairs: Pairs) -> np.ndarray:
        return np.concatenate((found.means if folds else found.working)(function, pairs))

    family.require_mean()
    folds = family.link.positive or family.link is INVERSE  # limits on such a link's scale could cross its pole
    notes = found.notes(trained.model, _noun(trained.model).capitalize() + " of {response}")
    figures = Figures("mean", found.labels(found.levels), compute, tested=False, notes=notes)
    if not found.linked or folds:
        return figures
    return replace(figures, shown=family.link.inverse, slope=family.link.derivative)


def contrasts(
    trained: Trained,
    variable: Names,
    by: Names = None,
    at: Any = None,
    over: str = "rows",
    scale: str = "difference",
    against: Level = "reference",
    adjust: str | None = None,
) -> Figures:
    _require_choice("scale", scale, tuple(SCALES))
    adjust = ("tukey" if against == "all" else "none") if adjust is None else adjust
    _require_choice("adjust", adjust, ("tukey", "holm", "none"))
    if scale == "odds_ratio":
        _require_probabilities(trained.model)
    else:
        trained.model.family.require_mean()
    found = _Means.of(trained, variable, by, at, over)
    cells = list(zip(*(values for _, values in found.levels), strict=True))
    levels = [cell[0] if len(cell) == 1 else ":".join(map(str, cell)) for cell in cells]
    compared = _compared(levels, against, ":".join(axis.name for axis in found.varied))
    later, earlier = map(list, zip(*compared, strict=True))
    within_sets = not trained.model.family.has_mean  # so log odds are what is averaged
    transform, slope, unsuited = SCALES["difference" if within_sets else scale]
    subject = f"Levels of {{variables}} are compared by the {_noun(trained.model)} of {{response}}"
    if scale == "ratio" and (base := _base_of_log(trained.model.predictors.encoding.formula.response)):
        # A ratio of mean logarithms would change with the response's units.
        transform, slope, unsuited = (
            partial(np.multiply, np.log(base)),
            partial(np.full_like, fill_value=np.log(base)),
            "",
        )
        subject = "Levels of {variables} are compared by the geometric mean, from the mean of {response}"

    def compute(function: MeanFunction, pairs: Pairs) -> np.ndarray:
        function = (within_sets and on_link_scale(function)) or function
        scaled = _through(found.means(function, pairs), transform, slope)
        return np.concatenate(scaled[:, later] - scaled[:, earlier])

    labels = found.labels([("level", [levels[at] for at in later]), ("against", [levels[at] for at in earlier])])
    if len(labels[0][1]) > MOST_CONTRASTS:
        raise _too_many(len(labels[0][1]))
    shown: Callable = np.asarray if scale == "difference" else np.exp
    adjust = adjust if len(compared) > 1 else "none"
    notes = [] if within_sets else found.notes(trained.model, subject)
    return Figures("contrast", labels, compute, ALIASED + unsuited, shown, adjust=adjust, pairs=compared, notes=notes)


def _base_of_log(response: Node) -> float | None:
    if not isinstance(response, Call):
        return None
    if function_name(response) == "I":
        return _base_of_log(response.arguments[0])
    stated = [*response.arguments[1:], *(value for _, value in response.keywords)]
    if function_name(response) == "log" and stated:
        return getattr(stated[0], "value", None)
    return {"log": np.e, "log1p": np.e, "log2": 2, "log10": 10}.get(function_name(response))


def _noun(model: Model) -> str:
    return "probability" if model.family.classifies else "mean"


def _require_probabilities(model: Model) -> None:
    if tuple(model.family.mean_range) != (0, 1) and not model.family.per_class and not model.response.zero_one:
        raise OptionError(f'The mean of {model.response.name} is not a probability, so it has no odds. Use "ratio".')


def _compared(levels: list[Level], against: Level, name: str) -> list[tuple[int, int]]:
    if len(levels) < 2:
        raise DataError(f"A contrast needs a variable with two values or more, and {name or 'none'} is given one.")
    if against == "all":
        if (count := len(levels) * (len(levels) - 1) // 2) > MOST_CONTRASTS:
            raise _too_many(count)
        return [(later, earlier) for earlier, later in combinations(range(len(levels)), 2)]
    base = Levels(tuple(levels)).code(against) if isinstance(against, Level) else -1
    if against != "reference" and base < 0:
        raise OptionError(f'against must be "reference", "all" or a level of {name}; got {against!r}.')
    base = 0 if against == "reference" else base
    return [(at, base) for at in range(len(levels)) if at != base]


def _too_many(count: int) -> DataError:
    return DataError(f"That makes {count:,} contrasts, over the limit of {MOST_CONTRASTS:,}. Choose levels with at.")


def margins(trained: Trained, by: Names = None, at: Any = None) -> Figures:
    model, pairs = trained.model, trained.training.pairs
    model.family.require_mean()
    scenarios = Axes(model.predictors.encoding, pairs).scenarios(by, at)
    planned, found = Margins.settled(scenarios, model.mean_function, pairs)
    names: list[Level] = list(planned.names)
    if model.family.per_class:
        names = [f"{label}:{name}" for label in model.response.classes for name in names]
    labels = [("term", names * len(scenarios)), *((name, _each(own, len(names))) for name, own in scenarios.labels)]
    why_not = f"{ALIASED}, or its slope is infinite, or it moves in steps (put those in C())"
    notes = [
        caption(
            model, f"Effects on the {_noun(model)} of {{response}}: a number's slope, or a level against its reference."
        )
    ]
    return Figures("marginal effect", labels, planned.effects, why_not, heading="effect", known=found, notes=notes)
