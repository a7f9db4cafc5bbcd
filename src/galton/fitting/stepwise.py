"""Choose terms one at a time by an information criterion, on the rows that the largest model can use."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np

from galton.data.loading import Loaded
from galton.data.training import Training
from galton.errors import GaltonError, OptionError
from galton.fitting.constrained.regions import only_present, region_of
from galton.fitting.dispatch import train
from galton.fitting.trained import Trained
from galton.formula.smooths.terms import written
from galton.formula.syntax import Call, Chain, Constant, Node, column_names, compact, label
from galton.formula.terms import Term
from galton.formula.vocabulary import unwrapped
from galton.linalg.block import Block
from galton.options import Options
from galton.present.text import counted, listed
from galton.tables import Chunk, Numbers

TIE = 1e-7  # of the criterion. The smaller model takes it
Chosen = frozenset[int]  # places among the largest model's terms
Step = tuple[str, str, float]  # what was done, to which term, and the criterion after it


@dataclass(eq=False)
class Search:
    loaded: Loaded
    options: Options
    criterion: str
    _scores: dict[Chosen, float] = field(default_factory=dict)
    _failures: list[GaltonError] = field(default_factory=list)

    @cached_property
    def _largest(self) -> Training:
        largest = self.loaded.training(self.options)
        likely = largest.likelihood.family.has_likelihood and all(each.has_likelihood for each in largest.weights)
        if not likely or largest.survey or self.options.penalised or self.options.firth:
            raise OptionError(
                f"This model has no {self.criterion.upper()}: that takes a likelihood, which quasi families, a given "
                'tweedie power, survey and sampling weights, firth and penalties lack. A lasso (alpha="cv") also '
                "selects."
            )
        if (
            largest.groups
            and self.options.reml is not False
            and largest.likelihood.family.least_squares
            and not self.loaded.formula.absorbs
        ):
            raise OptionError("REML's likelihood can't compare fixed terms, so stepwise needs reml=False (--no-reml).")
        if self.options.separation == "drop":
            raise OptionError('Models must be compared on the same rows, so stepwise takes no separation="drop".')
        if self.options.constrained:
            region_of(largest, self.options)  # refuses what no smaller model would notice
        return largest

    @cached_property
    def _rows(self) -> Loaded:
        return replace(self.loaded, chunks=self._largest.pairs.map(_marked).cache(), whole=None)

    @cached_property
    def _names(self) -> list[str]:
        return [":".join(map(label, written(term))) for term in self.loaded.formula.terms]

    @cached_property
    def _within(self) -> list[Chosen]:
        """The terms that each one needs beside it."""
        powers = list(map(_powers, self.loaded.formula.terms))
        return [frozenset(at for at, lower in enumerate(powers) if lower < higher) for higher in powers]

    def _training(self, chosen: Chosen) -> Training:
        formula, largest = self.loaded.formula, self._largest
        formula = replace(formula, terms=tuple(formula.terms[at] for at in sorted(chosen)))
        chunks = self._rows.chunks.map(partial(_without, self.loaded.formula.optional - formula.optional))
        training = replace(self._rows, formula=formula, chunks=chunks).training(self.options)
        provenance = replace(training.provenance, notes=largest.provenance.notes)
        return replace(training, n_dropped=largest.n_dropped, provenance=provenance)

    def _score(self, chosen: Chosen) -> float:
        """Infinite for a model that can't be fitted, or that fits every row exactly."""
        if chosen not in self._scores:
            try:
                score = getattr(_train(self._training(chosen), replace(self.options, cov="none")).model, self.criterion)
            except GaltonError as error:
                score = math.nan
                self._failures.append(error)
            self._scores[chosen] = score if math.isfinite(score) else math.inf
        return self._scores[chosen]

    def _moves(self, chosen: Chosen, kept: Chosen, direction: str) -> Iterator[int]:
        needed = kept.union(*(self._within[at] for at in chosen))
        if direction != "forward":
            yield from sorted(chosen - needed, reverse=True)
        if direction != "backward":
            yield from (at for at, lower in enumerate(self._within) if at not in chosen and lower <= chosen)

    def _kept(self, keep: Sequence[str]) -> Chosen:
        places = {frozenset(compact(name).split(":")): at for at, name in enumerate(self._names)}
        for at, term in enumerate(self.loaded.formula.terms):
            if len(term) == 1:  # age will do for ns(age, 3)
                places.setdefault(frozenset(map(compact, column_names(term[0]))), at)
        found = [places.get(frozenset(compact(str(name)).split(":")), -1) for name in keep]
        if -1 in found:
            raise OptionError(f"keep names the formula's terms ({listed(self._names)}); got {keep[found.index(-1)]!r}.")
        return frozenset(found).union(*(self._within[at] for at in found))

    def run(self, direction: str, keep: Sequence[str]) -> tuple[Trained, list[Step]]:
        kept, _ = self._kept(keep), self._largest
        chosen = kept if direction == "forward" else frozenset(range(len(self._names)))
        steps = [("start", "", self._score(chosen))]
        if self._failures and direction != "forward":
            raise self._failures[0]
        while moves := list(self._moves(chosen, kept, direction)):
            scores = np.array([self._score(chosen ^ {at}) + (-TIE if at in chosen else TIE) for at in moves])
            if not scores.min() < steps[-1][2]:
                break
            best = moves[int(np.argmax(scores <= scores.min() + TIE / 10))]
            chosen ^= {best}
            steps.append(("add" if best in chosen else "drop", self._names[best], self._score(chosen)))
        training = self._training(chosen)
        provenance = replace(training.provenance, selection=self._account(chosen))
        return _train(replace(training, provenance=provenance), self.options), steps

    def _account(self, chosen: Chosen) -> str:
        dropped = [name for at, name in enumerate(self._names) if at not in chosen]
        account = (
            f"The terms were chosen stepwise by {self.criterion.upper()}, from {len(self._names):,}, leaving out "
            f"{listed(dropped) or 'none'}. The same rows chose and tested them, so p-values are too small, intervals "
            "too narrow and effects too large. Confirm them on new data."
        )
        if self._failures:
            cause = self._failures[0].cause.partition("\n")[0]
            account += f" The search passed over {counted(len(self._failures), 'model')} with no fit: {cause}"
        robust = self.options.cov not in (None, "classical", "none")
        return account + " The criterion takes rows to be independent, with the model's own variance." * robust


def _without(names: frozenset[str], chunk: Chunk) -> Chunk:
    return replace(chunk, columns={name: column for name, column in chunk.columns.items() if name not in names})


def _train(training: Training, options: Options) -> Trained:
    return train(training, only_present(options, training.predictors))


def _marked(pair: tuple[Chunk, Block]) -> Chunk:
    """With one more column, which is missing in the rows that the largest model leaves out."""
    chunk, kept = pair[0], pair[1].kept
    marks = np.zeros(chunk.n_rows) if kept is None else np.where(kept, 0.0, np.nan)
    return replace(chunk, columns=chunk.columns | {"\0": Numbers(marks)})


def _powers(term: Term) -> Counter[Node]:
    """I(x^2) counts as x twice, so that it contains x as x:z does."""
    powers: Counter[Node] = Counter()
    for variable in term:
        match variable:
            case Call(function="I", arguments=(Chain(first=base, rest=(("**", Constant(value=int(power))),)),)):
                powers[base] += max(power, 1)
            case _:
                powers[unwrapped(variable)] += 1
    return powers
