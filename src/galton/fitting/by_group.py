"""One fit for each group of rows: the plain ones together, and any other by the ordinary solver."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from galton import plan
from galton.data.blocks import BlockMaker
from galton.data.grouping import Groups
from galton.data.loading import Loaded, load, opened
from galton.data.subsetting import picked
from galton.data.training import ask_for_family, choose_family, formula_for
from galton.data.weighing import sampled_rows
from galton.errors import DataError, GaltonError, OptionError, note
from galton.fitting.dispatch import train
from galton.fitting.trained import Trained
from galton.formula.encoding import Encoding
from galton.formula.functions import roles
from galton.formula.learning.discovery import discover, training_roles
from galton.formula.learning.transforms import learn_transforms
from galton.formula.levels import Levels
from galton.formula.names import expression
from galton.formula.syntax import Node, label
from galton.formula.terms import Formula
from galton.formula.transforms import Transform
from galton.inference.diagnostics import OVERDISPERSED
from galton.linalg.blas import single_threaded_blas
from galton.linalg.block import Block
from galton.model.model import Model
from galton.options import Options
from galton.present.progress import progress
from galton.present.text import counted
from galton.solvers.many import Stack, fit_many
from galton.sources.local import in_memory
from galton.tables import Chunk, Role

# What a batched fit understands. Anything else, such as an option that is added later, takes the ordinary solver.
PLAIN_OPTIONS = ("family", "link", "power", "event", "weights", "frequency", "offset", "subset", "separation", "seed",
                 "threads", "memory", "reading")  # fmt: skip
PLAIN_FORMULA = ("response", "terms", "intercept", "offsets", "weights", "swept", "frequency", "clusters", "of_rates")


@dataclass(frozen=True, eq=False)
class Grouped:
    """A table in groups, any of which can be fitted."""

    loaded: Loaded
    whole: Chunk
    by: tuple[Node, ...]
    transforms: Mapping[str, Transform]  # of `by`
    options: Options

    @staticmethod
    def read(text: str | None, data: object, by: Any, options: Options) -> Grouped:
        named = list(by) if isinstance(by, list | tuple) else [by]
        if not named or not all(isinstance(name, str) for name in named):
            raise OptionError('by names a column or a list of them, such as by="site".')
        with ExitStack() as resources, opened(text, data, options) as table:
            nodes = tuple(dict.fromkeys(expression(name, table.names) for name in named))
            formula = formula_for(text, table.names, options, named)
            loaded = load(table, formula, options, resources, key_roles(nodes))
            if loaded.whole is None:
                raise DataError(
                    "Fits by group need their columns in this machine's memory. Raise memory= (--memory), give a "
                    "frame that is not Dask's, or fit one group at a time with subset= (--subset)."
                )
        loaded = replace(loaded, sample=loaded.sample or sampled_rows(options, formula, loaded.chunks))
        assert loaded.whole is not None
        return Grouped(loaded, loaded.whole, nodes, learn_transforms(list(nodes), loaded.chunks), options)

    @cached_property
    def groups(self) -> Groups:
        return Groups.of(self.by, self.whole, self.transforms)

    @cached_property
    def _columns(self) -> list[str]:
        return list(training_roles(self.loaded.formula))

    def rows(self, places: np.ndarray | slice) -> Chunk:
        if isinstance(places, slice):
            columns = {name: self.whole.columns[name][places] for name in self._columns}
            return Chunk(columns, places.stop - places.start, places.start, self.whole.origin)
        return picked(self.whole, self._columns, places)

    def name(self, group: int) -> str:
        return ", ".join(map(str, self.groups.keys[group]))

    @cached_property
    def maker(self) -> BlockMaker | None:
        """As all the rows would have it; None if some are at fault, which their own groups will report."""
        formula, options = self.loaded.formula, self.options
        if not _is_plain(formula, PLAIN_FORMULA):
            return None
        ask_for_family(formula, options)
        chunks = self.loaded.chunks.map(
            lambda chunk: replace(chunk, columns={n: chunk.columns[n] for n in self._columns})
        )
        try:
            encoding, seen = discover(formula, chunks, options.names_classes)
            response, family = choose_family(formula.response_name, seen.response_kind, seen.response, options)
        except DataError:
            return None
        return BlockMaker(encoding, response, family, expand=True)

    @np.errstate(all="ignore")
    def train(self, group: int) -> Trained:
        """In the family of all the rows, so that counts that happen to be 0 or 1 in one group stay counts."""
        chunk, about, options = self.rows(self.groups.rows(group)), self.loaded.provenance, self.options
        if options.family is None and self.maker:
            options = replace(options, family=self.maker.family.name)
        tests = (f"{node} == {_literal(value)}" for node, value in zip(self.by, self.groups.keys[group], strict=True))
        subset = " & ".join([*[f"({about.subset})"] * bool(about.subset), *tests])
        about = replace(about, subset=subset, n_outside=about.n_outside + self.whole.n_rows - chunk.n_rows)
        chunks = in_memory(list(chunk.split(plan.part_rows(chunk.n_rows, len(chunk.columns)))), options.n_threads)
        return train(replace(self.loaded, chunks=chunks, whole=chunk, provenance=about).training(options), options)


def key_roles(by: tuple[Node, ...]) -> list[tuple[str, Role]]:
    return [use for node in by for use in roles(node, "label")]


def _literal(value: Any) -> str:
    return str(value) if isinstance(value, int | float) else repr(str(value))


def _is_plain(value: Formula | Options, known: tuple[str, ...]) -> bool:
    return all(getattr(value, each.name) == each.default for each in fields(value) if each.name not in known)


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    grouped: Grouped
    batched: np.ndarray  # the groups that were fitted together, in order
    coef: np.ndarray  # for each of those, a row
    se: np.ndarray
    n_obs: np.ndarray
    excess: np.ndarray  # how surely each is overdispersed, as a z-score; or 0
    alone: dict[int, Model] = field(default_factory=dict)
    failures: dict[int, str] = field(default_factory=dict)

    @cached_property
    def fitted(self) -> list[int]:
        return sorted([*self.batched.tolist(), *self.alone])

    @cached_property
    def example(self) -> Model:
        """One of the models. Those that were batched have all the levels, and differ from it only in their numbers."""
        if len(self.batched):
            return self.grouped.train(int(self.batched[self.excess.argmax()])).model  # for its cautions
        return max(self.alone.values(), key=lambda model: len(model.coef))

    def predictor(self, group: int) -> Model:
        """A model with the group's coefficients, whose other figures may be another's."""
        return self.alone.get(group) or replace(self.example, coef=self.coef[self.batched.searchsorted(group)])

    def refitted(self, group: int) -> Trained:
        """With its rows. Large inputs aren't copied, so they must still give the estimates that they gave."""
        trained, coef = self.grouped.train(group), self.predictor(group).coef
        model = trained.model
        if (
            model.coef.shape != coef.shape
            or (np.abs(model.coef - coef) > 1e-5 * (np.abs(coef) + np.nan_to_num(model.se))).any()
        ):
            raise DataError("The data has changed since these groups were fitted. Fit them again, or fit on a copy.")
        return trained

    @cached_property
    def remarks(self) -> list[str]:
        """Chiefly where one name means different things in different groups."""
        models, remarks = [self.example, *self.alone.values()], []
        encodings = [model.predictors.encoding for model in models]
        for variable, shape in encodings[0].shapes.items():
            shapes = [encoding.shapes[variable] for encoding in encodings]
            if isinstance(shape, Levels) and len({each.values[0] for each in shapes if isinstance(each, Levels)}) > 1:
                remarks.append(f"Some groups lack the first level of {label(variable)}, so their reference is another.")
        if len({model.response.classes for model in models}) > 1:
            remarks.append(f"Some groups lack a class of {self.example.response.name}, and are fitted on the rest.")
        cautions = next(filter(None, (model.provenance.cautions for model in models)), ())
        remarks += [f"In at least one group: {caution}" for caution in cautions]
        if n_short := sum(not model.statistics.converged for model in models[1:]):
            remarks.append(f"{counted(n_short, 'fit')} stopped short of the optimum.")
        remarks += [
            f"Each group has its own {call}, from its own rows, so those coefficients can't be compared."
            for call in encodings[0].transforms
            if any(encoding.transforms[call] != encodings[0].transforms[call] for encoding in encodings)
        ]
        return remarks


def fit_groups(grouped: Grouped) -> GroupEstimates:
    groups, by = grouped.groups, ", ".join(map(label, grouped.by))
    if not groups.keys:
        raise DataError(f"No row has a value of {by}, so there are no groups.")
    if n_lost := int(groups.starts[0]):
        note(f"{counted(n_lost, 'row')} with no value of {by} belonged to no group.")
    batched, coef, se, n_obs, excess = _batched(grouped)
    found = GroupEstimates(grouped, batched, coef, se, n_obs, excess)
    rest = np.setdiff1d(np.arange(len(groups.keys)), found.batched).tolist()
    with progress("Fitting", len(rest), "groups") as advance:
        for group in rest:
            try:
                found.alone[group] = grouped.train(group).model
            except GaltonError as error:
                found.failures[group] = error.message
            advance()
    if not found.fitted:
        raise DataError(f"No group could be fitted. For {by} = {grouped.name(0)}: {found.failures[0]}")
    if len(families := {model.family.name for model in found.alone.values()}) > 1:
        raise OptionError(
            f"The groups' responses suggest different families ({', '.join(sorted(families))}). State one."
        )
    return found


def _batched(grouped: Grouped) -> tuple[np.ndarray, ...]:
    maker, options = grouped.maker, grouped.options
    plain = _is_plain(replace(options, cov=None) if options.cov == "classical" else options, PLAIN_OPTIONS)
    width = maker.encoding.layout.width if maker else 0
    parts: list[tuple[np.ndarray, ...]] = [(np.empty(0, int), *np.empty((2, 0, width)), *np.empty((2, 0), int))]
    if maker and plain and _is_shared(maker.encoding) and maker.family.is_plain:
        tiles = list(_tiles(grouped.groups.sizes, maker.encoding.layout.n_stored))
        with single_threaded_blas():
            found = in_memory(tiles, options.n_threads).gather(partial(_fit_tile, grouped, maker)) if tiles else []
        parts += filter(None, found)
    joined = [np.concatenate(part) for part in zip(*parts, strict=True)]
    return tuple(part[np.argsort(joined[0])] for part in joined)


def _is_shared(encoding: Encoding) -> bool:
    """Whether any group that has every level has this very encoding."""
    return not encoding.transforms and encoding.layout.width > 0


def _tiles(sizes: np.ndarray, width: int) -> Iterator[np.ndarray]:
    """Groups of about one size, as many at a time as stay in cache."""
    order, first = np.argsort(sizes, kind="stable"), 0
    ordered = sizes[order]
    while first < len(order) and (count := plan.fits_at_once(int(ordered[first]), width)):
        last = min(first + count, int(ordered.searchsorted(1.25 * ordered[first], "right")))
        yield order[first:last]
        first = last


def _fit_tile(grouped: Grouped, maker: BlockMaker, groups: np.ndarray) -> tuple[np.ndarray, ...] | None:
    rows, own = grouped.groups.padded_rows(groups)
    try:
        block = maker(chunk := grouped.rows(rows))
    except GaltonError:
        return None
    if not len(block):
        return None
    block, family, shape = _padded(block, own), maker.family, (len(groups), chunk.n_rows // len(groups))
    y, weights, offset = (None if a is None else a.reshape(shape) for a in (block.y, block.weights, block.offset))
    assert y is not None
    stack = Stack(block.design.dense.T.reshape(-1, *shape).transpose(1, 0, 2), y, weights, offset)
    coef, variances, pearson = fit_many(family, stack, family.initial_mean(block))  # type: ignore[attr-defined]
    used = np.True_ if weights is None else weights > 0
    n_rows = np.full(shape[0], shape[1]) if weights is None else np.count_nonzero(used, axis=1)
    n_obs = n_rows if block.frequency is None else block.frequency.reshape(shape).sum(1, where=used).astype(int)
    df = n_obs - coef.shape[1]
    excess = np.where(pearson > OVERDISPERSED * df, (pearson - df) / np.sqrt(2 * df), 0.0)
    if not family.fixed_dispersion:
        variances = variances * (pearson / df)[:, None]
    sound = np.isfinite(coef + variances).all(axis=1) & (n_rows > 1.25 * (coef.shape[1] + 1))
    sound &= y.max(axis=1, where=used, initial=-np.inf) > y.min(axis=1, where=used, initial=np.inf)
    if family.attainable_ends and weights is not None:  # a fraction of a trial calls for a sandwich
        given = block.weighted_once(np.ones(len(block))).reshape(shape)
        counts = not family.classifies and (y * (1 - y) != 0).any(axis=1, where=used)
        sound &= (given == given.round()).all(axis=1) | counts
    return groups[sound], coef[sound], np.sqrt(variances[sound]), n_obs[sound], excess[sound]


def _padded(block: Block, own: np.ndarray | None) -> Block:
    """With a neighbour in the place of each incomplete row. Those have no weight, nor have rows that are not `own`."""
    if (kept := block.kept) is not None:
        block, own = block[np.maximum(np.cumsum(kept) - 1, 0)], kept if own is None else kept & own
    return block if own is None else replace(block, weights=block.weighted(own.astype(float)))
