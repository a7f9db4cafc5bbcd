"""Separation in the user's terms: which levels and terms cause it, and the ways forward."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from galton import plan
from galton.data.training import Training
from galton.errors import Remedy, SeparationError
from galton.families.family import Family
from galton.fitting.small_groups import dummy_remarks
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding
from galton.linalg.block import Block
from galton.objectives.likelihood import Likelihood
from galton.present.text import counted, listed
from galton.solvers.conditioning import conditioned
from galton.solvers.estimate import Estimate
from galton.solvers.separation import Separated, Separation, find_separation, one_sided_columns
from galton.tables import Chunk

Celled = tuple[list[np.ndarray], Block]  # beside each row's cell in each term of factors


@dataclass(frozen=True, eq=False)
class Findings:
    n_rows: int
    levels: list[str]  # cells in which one outcome never occurs
    terms: list[str]  # that separate rows besides those

    def causes(self) -> str:
        return "; ".join(
            [*([listed(self.levels)] if self.levels else []), *([listed(self.terms)] if self.terms else [])]
        )


def examine(training: Training, separations: list[Separation]) -> Findings:
    def separated(block: Block) -> np.ndarray:
        return reduce(np.logical_or, [separation.separated(block) for separation in separations])

    encoding = training.predictors
    terms = (
        [term for term in encoding.terms if term.factors and not term.numbers] if isinstance(encoding, Encoding) else []
    )
    if not terms or not isinstance(encoding, Encoding) or training.matching:
        n_rows = training.likelihood.source.reduce(lambda block: int(separated(block).any(axis=1).sum()))
        return Findings(n_rows, [], _separating_terms(training, separations))

    def encoded(pair: tuple[Chunk, Block]) -> Celled:
        rows = encoding.rows(pair[0], pair[1].kept)
        return [term.cells([rows.kept(rows.values[v]) for v, _ in term.factors]) for term in terms], pair[1]

    def stored(block: Block) -> Celled:
        return [term.cells(encoding.codes_in(block.design, term)) for term in terms], block

    is_coded = training.likelihood.basis.layout is encoding.layout and encoding.layout.n_sparse
    celled = training.likelihood.source.map(stored) if is_coded else training.pairs.map(encoded)

    def tally(pair: Celled) -> tuple[int, tuple[np.ndarray, ...]]:
        """For each cell: its rows; and of the separated ones, their summed response and number for each rival."""
        found = separated(pair[1])
        rows = np.flatnonzero(found.any(axis=1))
        columns = [pair[1].y[rows], *found[rows].T]

        def by_cell(codes: np.ndarray, size: int) -> np.ndarray:
            return np.array(
                [np.bincount(codes, None, size), *(np.bincount(codes[rows], c, size) for c in columns)], float
            )

        return len(rows), tuple(map(by_cell, pair[0], (term.n_cells for term in terms)))

    n_rows, tallies = celled.reduce(tally)
    binary = not training.likelihood.family.per_class
    pure = [(t[0] > 0) & (t[2:] == t[0]) & (not binary or (t[1] == 0) | (t[1] == t[0])) for t in tallies]

    def unexplained(pair: Celled) -> int:
        explained = np.logical_or.reduce([marks.any(axis=0)[codes] for marks, codes in zip(pure, pair[0], strict=True)])
        return int((separated(pair[1]).any(axis=1) & ~explained).sum())

    levels = [text for found in zip(terms, tallies, pure, strict=True) for text in _describe_cells(training, *found)]
    by_one_term = any(t[0] @ marks.any(axis=0) == n_rows for t, marks in zip(tallies, pure, strict=True))
    explained = by_one_term or not celled.reduce(unexplained)
    return Findings(n_rows, levels, [] if explained else _separating_terms(training, separations))


def _describe_cells(training: Training, term: CodedTerm, tally: np.ndarray, pure: np.ndarray) -> Iterator[str]:
    response = training.response
    for cell in np.flatnonzero(pure.any(axis=0)).tolist():
        if training.likelihood.family.per_class:
            outcome = "never " + " or ".join(str(response.classes[rival]) for rival in np.flatnonzero(pure[:, cell]))
        else:
            outcome = f"always {response.classes[int(tally[1, cell] > 0)] if response.classes else 0}"
        yield f"{term.cell_name(cell)} ({counted(int(tally[0, cell]), 'row')}, {response.name} {outcome})"


def _separating_terms(training: Training, separations: list[Separation]) -> list[str]:
    """One term that separates alone if there is one, or else a set of which none can be spared."""
    likelihood, spans = training.likelihood, training.predictors.spans
    used = np.logical_or.reduce([separation.moved_columns for separation in separations])
    names = [name for name, span in spans.items() if used[span.start : span.stop].any()]
    if len(names) < 2 or not plan.finds_fewest_terms(likelihood.totals.n_rows, likelihood.width, len(names)):
        return names

    def separate(terms: list[str]) -> bool:
        columns = np.array(
            [*[0] * likelihood.intercept, *(column for name in terms for column in spans[name])], np.intp
        )
        return bool(terms) and find_separation(conditioned(likelihood.only(columns))) is not None

    if alone := [name for name in names if separate([name])]:
        return alone
    for name in reversed(names[:]):
        if separate([other for other in names if other != name]):
            names.remove(name)
    return [" with ".join(names)] if len(names) <= 8 else names


MERGE = Remedy("  - Merging rare levels, or leaving out a term that gives the answer away, removes the cause.")
WHY = (
    "A boundary can be drawn with none of these rows on its wrong side. As the coefficients grow it gets\n"
    "sharper and the likelihood rises, so no best fit exists: a finite answer would only show where a\n"
    "solver stopped."
)


def explain(training: Training, separated: Separated) -> SeparationError:
    likelihood, n_rows = separated.likelihood, separated.likelihood.totals.n_rows
    thorough = plan.searches_separation_again(n_rows, likelihood.width)
    found = (thorough and find_separation(likelihood)) or separated.separation
    is_clear = not any(direction.slack for direction in found.directions)  # else a far value may be taken for a cause
    findings = examine(training, [found if is_clear or separated.separation.doubtful else separated.separation])
    family, complete = likelihood.family, findings.n_rows == n_rows
    extent = "every row (complete" if complete else f"{findings.n_rows:,} of {n_rows:,} rows (quasi-complete"
    what = "rules out a class of" if family.per_class else "perfectly predicts"
    lines = [f"The model {what} {training.response.name} in {extent} separation)."]
    lines += [f"Levels responsible: {listed(findings.levels)}."] * bool(findings.levels)
    lines += [f"Terms responsible: {listed(findings.terms)}."] * bool(findings.terms)
    lines += [WHY, *dummy_remarks(training), "Ways forward:"]
    return SeparationError("\n".join(lines), *([MERGE] if training.groups else _ways_forward(family, complete)))


def _ways_forward(family: Family, complete: bool) -> Iterator[Remedy]:
    if family.takes_firth:
        text = "  - firth=True{flags} gives finite, bias-reduced estimates with standard errors."
        yield Remedy(text, ("firth",), "--firth")
    if family.has_mean:
        text = "  - A penalty, such as alpha=0.01, l1_ratio=0{flags}, suits prediction."
        yield Remedy(text, ("alpha", "l1_ratio"), "--alpha 0.01 --l1-ratio 0")
    yield MERGE
    if complete and family.classifies and family.exponential:
        text = "  - solver=galton.GradientDescent(){flags} finds one separating boundary to look at."
        yield Remedy(text, ("solver",), "--solver gd")
    if complete:
        text = 'separation="drop", which leaves out perfectly predicted rows, would leave none here.'
    elif family.per_class:
        text = 'separation="drop" doesn\'t apply, since these rows still tell the other classes apart.'
    else:
        text = '  - separation="drop"{flags} leaves those rows out, and fits the rest exactly.'
    yield Remedy(text, ("separation",), "--separation drop")


def drop_separated(training: Training, solve: Callable[[Likelihood], Estimate]) -> tuple[Training, Estimate]:
    """The limit that the likelihood approaches: separated rows fitted perfectly, and the rest by maximum likelihood."""
    remaining, separations = training, list[Separation]()
    found = one_sided_columns(training.likelihood)
    while True:
        if found is not None:
            separations.append(found)
            remaining = remaining.keeping(lambda block, found=found: ~found.rows(block))  # type: ignore[misc]
            if not remaining.likelihood.totals.n_rows or training.likelihood.family.per_class:
                raise explain(training, Separated(conditioned(training.likelihood), separations[0]))
        try:
            estimate = solve(remaining.likelihood)
            break
        except Separated as separated:
            found = separated.separation
    if separations:
        findings = examine(training, separations)
        estimate.remarks += (
            f"{counted(findings.n_rows, 'perfectly predicted row')} left out, because of {findings.causes()}. "
            "The fit says nothing about such rows, and predicts NaN for them.",
        )
    return remaining, estimate
