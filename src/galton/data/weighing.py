"""Which kind of weights a fit has, and what a survey's rows show of its design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from galton.errors import OptionError
from galton.formula.functions import evaluate, evaluate_numbers
from galton.formula.learning.transforms import learn_transforms
from galton.formula.levels import Levels, as_labels
from galton.formula.terms import Formula
from galton.formula.transforms import Transform
from galton.inference.survey import Sampled, SurveyDesign
from galton.linalg.block import Block
from galton.model.response import Response
from galton.model.weights import Weights
from galton.objectives.likelihood import Likelihood
from galton.options import Options
from galton.sources.source import Source
from galton.tables import Chunk


def weights_of(options: Options, likelihood: Likelihood, response: Response) -> tuple[Weights, ...]:
    if options.row_weights is None and options.frequency is None:
        return ()
    given = [("survey", options.survey_weights), ("frequency", options.frequency)]
    if options.weights is not None:
        given.insert(0, (_plain_kind(options, likelihood, response), options.weights))
    return tuple(
        Weights(kind, value if isinstance(value, str) else "an array") for kind, value in given if value is not None
    )


def _plain_kind(options: Options, likelihood: Likelihood, response: Response) -> str:
    """What `weights` means. A row of one class can be many trials, but not a fraction of one."""
    family = likelihood.family
    if not (response.classes or (response.zero_one and family.attainable_ends)):  # as for Poisson's risk ratios
        return "prior"
    counts = "prior" if not response.classes else "trials" if family.has_mean else "sets"
    if likelihood.totals.saturated or not likelihood.source.reduce(_count_fractions):
        return counts
    if options.firth and options.cov is None:
        raise OptionError(
            "Fractional weights on a 0/1 response need sandwich errors, which don't hold with firth. "
            'Leave firth out, or pass cov="classical" to count the weights as trials.'
        )
    return counts if options.cov == "classical" else "sampling"


def _count_fractions(block: Block) -> int:
    weights = block.weighted_once(np.ones_like(block.y))
    return int(np.count_nonzero(np.abs(weights - weights.round()) > 1e-9 * weights))


def sampled_rows(options: Options, formula: Formula, chunks: Source[Chunk]) -> Sampled | None:
    if not options.is_survey:
        return None
    transforms = learn_transforms([*filter(None, [formula.weights]), *formula.clusters], chunks)
    return chunks.reduce(partial(_sampled_in, formula, transforms, options.survey_strata is not None))


def survey_design(
    options: Options, formula: Formula, chunks: Source[Chunk], levels: Sequence[Levels], sample: Sampled | None = None
) -> SurveyDesign | None:
    """If the chunks are a domain, `sample` is the whole survey, all of whose units count in the variance."""
    if (own := sampled_rows(options, formula, chunks)) is None:
        return None
    strata = None if options.survey_strata is None else levels[-1]
    design = own.design(strata)
    return design if sample is None else replace(design, sizes=sample.design(strata).sizes)


def _sampled_in(formula: Formula, transforms: Mapping[str, Transform], stratified: bool, chunk: Chunk) -> Sampled:
    weights = np.ones(chunk.n_rows) if formula.weights is None else evaluate_numbers(formula.weights, chunk, transforms)
    return Sampled.of(weights, [as_labels(evaluate(node, chunk, transforms)) for node in formula.clusters], stratified)
