"""The training data as a source of blocks, with all that was learnt on the way."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from galton import plan
from galton.data.blocks import BlockMaker
from galton.data.matching import Matching, require_matchable, within_sets
from galton.data.subsetting import among_input
from galton.data.weighing import survey_design, weights_of
from galton.errors import DataError, OptionError
from galton.families.choice import CONDITIONAL, FAMILIES, make_family
from galton.families.family import Family
from galton.families.links import LOG, PROBABILITY_LINKS
from galton.formula.building import build_formula, with_submodel
from galton.formula.coding import precedence
from galton.formula.encoding import Encoding, Predictors
from galton.formula.exposure import LOGARITHM, counts_of, logarithms
from galton.formula.groups import Groups
from galton.formula.learning.discovery import Survey, discover
from galton.formula.syntax import Call, Chain, Constant, Name, Node, column_names, compact, label
from galton.formula.terms import Formula
from galton.inference.shares import Weighing
from galton.inference.survey import Sampled, SurveyDesign
from galton.linalg.block import Block
from galton.linalg.rank import FLOAT32_PRECISION, FLOAT64_PRECISION, LAST_BIT
from galton.model.model import Provenance
from galton.model.response import Response, describe_response, empty_classes, infer_family
from galton.model.weights import Weights
from galton.objectives.likelihood import Likelihood
from galton.options import Options
from galton.present.text import counted, listed
from galton.sources.local import Local, in_memory
from galton.sources.source import Source
from galton.tables import Chunk, Level, Numbers


@dataclass(frozen=True, eq=False)
class Training:
    predictors: Predictors
    response: Response
    likelihood: Likelihood
    pairs: Source[tuple[Chunk, Block]]  # each block beside the columns that made it, encoded anew on every pass
    n_dropped: int
    cluster_names: tuple[str, ...]  # and last, a survey's strata
    provenance: Provenance
    weights: tuple[Weights, ...] = ()
    survey: SurveyDesign | None = None
    n_separated: int = 0
    matching: Matching | None = None  # how the likelihood's blocks were made from those of `pairs`
    groups: tuple[Groups, ...] = ()
    chunks: Source[Chunk] | None = None  # a table's columns, which need no encoding
    n_read: int = 0  # their rows
    owns_chunks: bool = False  # so that the user can't have changed them

    @property
    def n_sets(self) -> int:
        """Each costs a degree of freedom."""
        return self.matching.count(self.likelihood.source) if self.matching else 0

    def encoded_again(self) -> Source[Block]:
        """The likelihood's blocks, from the table's columns as they are now."""
        return self.matching.regrouped(self.pairs)[0] if self.matching else self.pairs.map(lambda pair: pair[1])

    @property
    def weighing(self) -> Weighing:
        sampled = not all(each.has_likelihood for each in self.weights)
        single_trials = self.response.classes and not self.likelihood.totals.saturated
        return Weighing(self.response.counted or not (sampled or single_trials), sampled)

    @property
    def groups_by_size(self) -> list[Groups]:
        """Those with the most effects first, as solvers want them."""
        return sorted(self.groups, key=lambda each: -len(each) * len(each.names))

    def cluster_ways(self, block: Block) -> list[np.ndarray]:
        """Each row's cluster, for each way in which the errors are clustered."""
        if self.survey is not None:
            return [self.survey.units_of(block)] if self.survey.clustered else []
        return [] if block.clusters is None else list(block.clusters.T)

    def keeping(self, keep: Callable[[Block], np.ndarray]) -> Training:
        """Without some rows, which are predicted perfectly."""
        source, pairs, matching = self.likelihood.source, self.pairs, self.matching
        if matching:
            matching, source = matching.keeping(keep, source)
        else:
            source = source.map(lambda block: block.keep(keep(block)))
            pairs = pairs.map(lambda pair: (pair[0], pair[1].keep(keep(pair[1]))))
        likelihood = self.likelihood.over(source.cache())
        n_separated = self.n_separated + self.likelihood.totals.n_obs - likelihood.totals.n_obs
        return replace(self, likelihood=likelihood, pairs=pairs, n_separated=n_separated, matching=matching)


def choose_family(
    name: str, kind: str, values: tuple[Level, ...], options: Options, matched: bool = False
) -> tuple[Response, Family]:
    chosen = options.family or ("binomial" if options.event is not None else infer_family(name, kind, values))
    if chosen == CONDITIONAL and not matched:
        raise OptionError("Conditional logistic regression needs a formula that names the sets: y ~ x + strata(set).")
    response = describe_response(name, kind, values, FAMILIES[chosen], options.event)
    family = make_family(chosen, options.link, max(len(response.classes), 2), options.form, power=options.power)
    if options.family is None and not family.classifies and family.link in PROBABILITY_LINKS:
        raise OptionError(f'State the family for the {family.link.name} link: family="binomial" takes proportions.')
    if options.firth and not family.takes_firth:
        raise OptionError(f"firth is for the binomial and poisson families, not {chosen}.")
    if options.cov in ("HC2", "HC3", "CR2") and not family.exponential:
        raise OptionError(
            f"{options.cov} is defined for GLMs, not for the {family.label} model. Use HC0, HC1 or clusters."
        )
    return response, family


def checked(likelihood: Likelihood, response: Response, grouped: bool = False) -> Likelihood:
    """Weights of zero can leave nothing to fit, or one class alone."""
    family, totals = likelihood.family, likelihood.totals
    if not totals.n_rows:
        raise DataError("Every complete row has a weight of zero, so there is nothing to fit.")
    if not likelihood.basis.layout.width and not grouped and not totals.has_offset and family.has_mean:
        raise DataError("The model has no terms and no intercept, so there is nothing to fit.")
    if family.n_thresholds and not likelihood.intercept:
        raise DataError("An ordinal model's thresholds are its intercepts, so it can't be fitted without one.")
    if totals.has_offset and not family.takes_offset:
        raise OptionError(f"A {family.name} model takes no offset.")
    for end in family.attainable_ends:
        at = [index for index, total in enumerate(totals.response.tolist()) if total == end * totals.weight]
        if at and len(totals.response) > 1:
            raise DataError(
                f"{response.name} is {response.classes[at[0]]!r} only in rows of weight zero. Leave that class out."
            )
        if at:
            value = response.classes[int(end)] if response.classes else 0
            raise DataError(
                f"{response.name} is {value!r} in every row that counts, so no {family.name} model can be estimated."
            )
    if not family.link.built_in:
        family.link.check(likelihood.typical.mean)
    return likelihood


def formula_for(text: str | None, columns: Sequence[str], options: Options, by: Sequence[str] = ()) -> Formula:
    """A dot leaves out the columns that the rows are grouped `by`."""
    cluster = options.cluster
    clusters = list(cluster) if isinstance(cluster, list | tuple) else [] if cluster is None else [cluster]
    given = [(name, getattr(options, name)) for name in ("weights", "frequency", "survey_weights", "survey_strata")]
    given += [("offset", options.offset), *(("cluster", item) for item in clusters)]
    for name, value in given:
        if not isinstance(value, str | None):
            raise OptionError(
                f"With a formula, {name} names a column or an expression. Add the values to the data as a column."
            )
    if cluster is not None and not 1 <= len(clusters) <= 2:
        raise OptionError("cluster takes one column, or two for two-way clustering.")
    options.require_ways(len(clusters))
    clusters += [] if options.survey_strata is None else [options.survey_strata]
    formula = build_formula(text, columns, options.row_weights, options.offset, [*clusters, *by], options.frequency)
    formula = replace(formula, clusters=formula.clusters[: len(clusters)]) if by else formula
    if formula.offsets and options.event is None:
        formula = replace(formula, of_rates=make_family(options.family or "gaussian", options.link).gives_rates)
    return with_submodel(formula, "zero", getattr(options, options.form), columns) if options.form else formula


def table_training(
    formula: Formula,
    chunks: Source[Chunk],
    whole: Chunk | None,
    provenance: Provenance,
    options: Options,
    sample: Sampled | None = None,
) -> Training:
    """`whole` is the table if it is in memory, where it can be cut again to suit the design.

    `sample` is the survey that these rows are a domain of.
    """
    options = require_matchable(formula, options) if formula.strata else options
    if formula.groupings and (options.penalised or options.firth or options.solver):
        raise OptionError("A model with absorbed or random effects is fitted without firth, alpha or solver.")
    ask_for_family(formula, options)
    encoding, survey = discover(formula, chunks, options.names_classes)
    name, matched = formula.response_name, bool(formula.strata)
    response, family = choose_family(name, survey.response_kind, survey.response, options, matched)
    if family.n_thresholds and formula.absorbs:
        raise OptionError("An ordinal model takes no absorbed effects. Write them as C(group).")
    if family.nominal and len(response.classes) >= max(0.8 * survey.n_complete, 4):
        raise DataError(
            f"The response, {response.name}, has {len(response.classes):,} different values, "
            "so it looks like a name or an ID."
        )
    encoding = replace(
        encoding, absorb=not matched and not formula.groupings and not family.per_class and not options.penalised
    )
    if options.penalised:
        encoding = under_penalty(encoding, options.penalty_factor)
    layout = encoding.layout
    rows = layout.block_rows
    if whole is not None and rows > plan.PART_ROWS and isinstance(chunks, Local):
        n_parts = 1 << (whole.n_rows // rows or 1).bit_length() - 1  # a power of two, which threads can share evenly
        rows = math.ceil(whole.n_rows / n_parts)
        chunks = in_memory(list(whole.split(rows)), chunks.threads)
    elif whole is not None and layout.n_sparse:
        rows = plan.coded_block_rows(layout.n_dense, rows)
    expand = not layout.n_absorbed and plan.expands(survey.n_rows, layout.n_stored, layout.width)
    design = survey_design(options, formula, chunks, survey.clusters, sample)
    keys = survey.clusters + survey.strata
    maker = BlockMaker(encoding, response, family, keys, expand, unit=design.mean_weight if design else 1.0)
    most = plan.threshold_rows(family.n_thresholds)
    pairs = chunks.transform(partial(_pairs, maker, min(survey.n_rows if expand else rows, most)))
    stored, precision = layout.expanded if expand else layout, _precision(encoding, survey)
    notes, matching = provenance.notes + _missing_notes(survey) + empty_classes(response, family, survey.declared), None
    if matched:
        matching = Matching(formula, survey.strata, layout.block_rows)
        source, tally = matching.regrouped(pairs)
        source, stored, precision = within_sets(source, tally, stored, precision)
        notes += (matching.note(tally),)
    else:
        source = pairs.map(among_input).cache()
    columns = precision, partial(precedence, encoding.terms, encoding.intercept)
    likelihood = Likelihood.of(source, family, stored, formula.intercept, *columns)
    provenance = replace(provenance, family_inferred=options.family is None, notes=notes)
    names, weights = (
        tuple(map(label, formula.clusters)),
        weights_of(options, checked(likelihood, response, bool(formula.groupings)), response),
    )
    groups = Groups.discover(formula, chunks) if formula.groupings else ()
    found = encoding, response, likelihood, pairs, survey.n_dropped, names, provenance, weights, design
    owned = bool(provenance.data)
    if not owned and whole is not None and plan.is_small(whole.n_rows, len(whole.columns)):
        chunks, owned = in_memory([_with_own_numbers(whole)]), True
    return Training(*found, matching=matching, groups=groups, chunks=chunks, n_read=survey.n_rows, owns_chunks=owned)


def _with_own_numbers(chunk: Chunk) -> Chunk:
    """A frame may be edited between its fit and the first prediction, which measures its ranges."""
    copies = {name: Numbers(own.values.copy(), own.kind) for name, own in chunk.columns.items() if type(own) is Numbers}
    return Chunk(chunk.columns | copies, chunk.n_rows)


def under_penalty(encoding: Encoding, penalty_factor: object) -> Encoding:
    given = penalty_factor if isinstance(penalty_factor, Mapping) else {}
    return encoding.penalised({compact(str(name)) for name, factor in given.items() if np.all(factor == 0)})


def _pairs(maker: BlockMaker, rows: int, chunks: Iterable[Chunk]) -> Iterator[tuple[Chunk, Block]]:
    return ((part, maker(part)) for chunk in chunks for part in (chunk.split(rows) if chunk.n_rows > rows else [chunk]))


def _precision(encoding: Encoding, survey: Survey) -> np.ndarray | float:
    """Powers of a column are computed here, so they agree with it, and with each other, to the last bit."""
    powers = [variable for variable in encoding.formula.variables if _is_power(variable)]
    if not survey.float32 and not powers:
        return FLOAT64_PRECISION
    precision = np.full(encoding.layout.width, FLOAT64_PRECISION)
    precision[: encoding.intercept] = LAST_BIT
    exact = [name for power in powers for name in (label(power), *column_names(power))]
    for names, value in ((survey.float32, FLOAT32_PRECISION), (exact, LAST_BIT)):
        precision[[at for name in names for at in encoding.spans.get(name, ())]] = value
    return precision


def _is_power(variable: Node) -> bool:
    match variable:
        case Call(function="I", arguments=(Chain(first=Name(), rest=(("**", Constant(value=int())),)),)):
            return True
    return False


def ask_for_family(formula: Formula, options: Options) -> None:
    """Counts with an exposure look like any other numbers, or like classes where no row has more than one."""
    logged = logarithms(formula)
    binomial = options.event is not None or counts_of(formula.response) or options.link not in (None, "log", LOG)
    if logged and options.family is None and not binomial and not LOGARITHM.search(str(formula.response)):
        raise OptionError(
            f"The offset {label(logged[0])} is a logarithm, as for counts with an exposure, so state the family. "
            'For a rate, pass family="poisson" (--family poisson); otherwise "gaussian", "binomial" or another.'
        )


def _missing_notes(survey: Survey) -> tuple[str, ...]:
    counts = sorted(((count, name) for name, count in survey.missing.items() if count), key=lambda pair: -pair[0])
    names = listed([f"{name} ({count:,})" for count, name in counts])
    idle = f"Left out {counted(survey.n_unexposed, 'row')} with no exposure and a response of 0."
    return (f"Rows were dropped for missing values in {names}.",) * bool(counts) + (idle,) * bool(survey.n_unexposed)
