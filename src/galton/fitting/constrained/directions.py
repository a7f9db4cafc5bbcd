"""Which way is up: along a column for an expression of it, and along a factor's levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from galton.data.training import Training
from galton.errors import OptionError
from galton.formula.crossing import Crossing
from galton.formula.functions import evaluate, evaluate_numbers, factor_settings, function_name
from galton.formula.levels import ANSWERS, MISSING_LEVEL, Levels, as_labels
from galton.formula.recoding import Recoding
from galton.formula.syntax import Call, Chain, Constant, Name, Node, column_names, label
from galton.formula.transforms import Bins, Transform
from galton.formula.vocabulary import FACTORS, unwrapped
from galton.linalg.block import Block
from galton.present.ordering import NOTHING, band_order
from galton.present.text import listed
from galton.tables import Chunk, Level, Numbers


@dataclass(frozen=True, eq=False)
class Variable:
    """A number, on the training rows."""

    training: Training
    node: Node

    def _values(self, chunk: Chunk) -> np.ndarray:
        return evaluate_numbers(self.node, chunk, self.training.predictors.encoding.transforms)

    @cached_property
    def extent(self) -> tuple[float, float]:
        def ends(pair: tuple[Chunk, Block]) -> np.ndarray:
            values = self._values(pair[0])[slice(None) if pair[1].kept is None else pair[1].kept]
            return np.array([-values.min(initial=np.inf), values.max(initial=-np.inf)], float)

        low, high = np.max(self.training.pairs.gather(ends), axis=0)
        return -float(low), float(high)

    def direction(self, name: str) -> int:
        """1 if it rises with the column of that name, and -1 if it falls. Any other name is the term's own."""
        if isinstance(self.node, Name) or name not in (columns := list(column_names(self.node))):
            return 1
        if set(columns) == {name} and self.training.predictors.encoding.inputs[name] in ("number", "date", "boolean"):
            low, high = Variable(self.training, Name(name)).extent
            grid = np.linspace(low, high, 10_001)
            values = self._values(Chunk({name: Numbers(grid)}, len(grid)))
            steps = np.sign(np.diff(values[np.isfinite(values)]))
            if len(ways := np.unique(steps[steps != 0])) == 1:
                return int(ways[0])
        raise OptionError(
            f"{label(self.node)} doesn't simply rise or fall with {name}. To hold its own slope, name it as written: "
            f'monotone={{"{label(self.node)}": ...}}.'
        )


def power_of(node: Node, name: str) -> int:
    """0 unless it is a whole power of that column."""
    match node:
        case Name():
            return 1
        case Call(function="I", arguments=(Chain(first=Name(), rest=(("**", Constant(value=int(power))),)),)):
            return power if 0 < power <= 30 else 0
    return 0


def level_order(training: Training, node: Node, levels: Levels, name: str) -> list[int]:
    """Codes from low to high, whichever is the reference. Any that has no place, such as "unknown", is left out."""
    ordered = _ordered(training, node, [level for level in levels.values if level != MISSING_LEVEL], name)
    order = [code for code in map(levels.code, ordered) if code >= 0 and levels.values[code] != MISSING_LEVEL]
    if len(order := list(dict.fromkeys(order))) < 2:
        shown = [repr(level) for level in levels.values[:3]] + ["…"] * (len(levels) > 3)
        raise OptionError(
            f"monotone needs an order for the levels of {name} ({listed(list(map(str, levels.values)))}). List them "
            f"from low to high, as in C({unwrapped(node)}, levels=c({', '.join(shown)})), or make it an ordered "
            "categorical."
        )
    return order


def _ordered(training: Training, node: Node, present: Sequence[Level], name: str) -> Sequence[Level]:
    encoding = training.predictors.encoding
    if isinstance(node, Call):
        if function_name(node) in FACTORS:
            return factor_settings(node)[1] or _ordered(training, node.arguments[0], present, name)
        match transform := encoding.transforms.get(str(node)):
            case Bins():
                return transform.labels[:: Variable(training, node.arguments[0]).direction(name)]
            case Recoding():
                new = dict(zip(transform.old, transform.new, strict=True))
                inner = _ordered(training, node.arguments[0], transform.old, name)
                runs = [level for level, _ in groupby(new[level] for level in inner if level in new)]
                return runs if len(set(runs)) == len(runs) else ()  # only neighbours can merge and keep an order
            case Crossing():
                return ()
    if not isinstance(node, Name) and not any(isinstance(level, str) for level in present):
        return sorted(present)[:: Variable(training, node).direction(name)]
    found = training.pairs.gather(lambda pair: _declared(pair[0], node, encoding.transforms))
    return [level for some in sorted(found, key=len, reverse=True) for level in some] or _natural_order(present)


def _declared(chunk: Chunk, node: Node, transforms: Mapping[str, Transform]) -> Sequence[Level]:
    labels = as_labels(evaluate(node, next(chunk.split(1), chunk), transforms))
    return labels.levels if labels.declared and labels.ordered is not False else ()


def _natural_order(levels: Sequence[Level]) -> list[Level]:
    answers = [ANSWERS.get(str(level).lower()) for level in levels]
    if len(answers) == 2 and set(answers) == {False, True}:
        return [levels[answers.index(answer)] for answer in (False, True)]
    bands = [levels[at] for at in band_order(levels)]
    return bands and [level for level in levels if str(level).casefold() in NOTHING] + bands
