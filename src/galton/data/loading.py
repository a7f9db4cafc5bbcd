"""From whatever holds a table to its training data."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import Any

from galton import plan
from galton.data.arrays import array_training
from galton.data.dask_arrays import dask_training
from galton.data.frames import frame_training, needs_encoding
from galton.data.libsvm import is_libsvm, libsvm_training
from galton.data.placing import fits, on_cluster, on_disk, threaded
from galton.data.subsetting import Condition
from galton.data.training import Training, formula_for, table_training
from galton.data.vectors import row_for_row
from galton.data.weighing import sampled_rows
from galton.errors import FormulaError, OptionError, note
from galton.formula.learning.discovery import training_roles
from galton.formula.syntax import column_names
from galton.formula.terms import Formula
from galton.inference.survey import Sampled
from galton.linalg.blas import load_scipy
from galton.model.model import Provenance
from galton.model.remembering import remembered
from galton.objectives.fused import load_compiled_pass
from galton.options import Options
from galton.sources.budget import budget
from galton.sources.cluster import connect, current_client, is_dask
from galton.sources.source import Source
from galton.tables import Chunk, ReadOptions, Role, Table, open_table
from galton.tables.frames.partitioned import Partitioned
from galton.tables.threads import Pool

WORTH_A_NOTE = 100_000_000  # bytes


@dataclass(frozen=True, eq=False)
class Loaded:
    """The rows that a formula is to be fitted on."""

    formula: Formula
    chunks: Source[Chunk]
    whole: Chunk | None  # if they are in memory
    provenance: Provenance
    reading: ReadOptions
    sample: Sampled | None = None  # the survey that they are a domain of

    def training(self, options: Options) -> Training:
        training = table_training(self.formula, self.chunks, self.whole, self.provenance, options, self.sample)
        provenance = remembered(training.provenance, training.predictors.encoding, self.chunks, self.reading)
        return replace(training, provenance=provenance)


def load_training(text: str | None, data: object, options: Options, resources: ExitStack) -> Training:
    """`resources` is closed if the fit fails, and otherwise when the fit is no longer used."""
    if isinstance(text, str | None) and is_libsvm(data):
        options.reading.refuse_markers()
        _refuse_scheduler(options)
        _refuse_subset(options)
        _refuse_form(options)
        _remark_on_size("A LIBSVM file is read whole, and needs", os.path.getsize(str(data)), budget(options.memory))
        return libsvm_training(text, data, options)
    with opened(text, data, options) as table:
        return load(table, formula_for(text, table.names, options), options, resources).training(options)


@contextmanager
def opened(text: str | None, data: object, options: Options) -> Iterator[Table]:
    if not isinstance(text, str | None):
        raise FormulaError(f"The formula comes first, as text: fit('y ~ x', data). Got a {type(text).__name__}.")
    table = open_table(data, options.reading)
    with table.notes.explaining():
        table.options.require_columns(table.names)
        yield table
        table.check_unchanged()


def load(
    table: Table, formula: Formula, options: Options, resources: ExitStack, beside: Sequence[tuple[str, Role]] = ()
) -> Loaded:
    """The chunks hold the formula's columns, and those `beside` it."""
    condition = None if options.subset is None else Condition.parse(options.subset, table.names)
    roles = training_roles(formula, [*beside, *(condition.roles if condition else ())])
    chunks, whole = _place(table, formula, roles, options, resources)
    provenance = Provenance(
        table.name, table.names, table.has_header, reading_notes=tuple(table.notes), labels=_labels(table, formula)
    )
    if condition is None:
        return Loaded(formula, chunks, whole, provenance, table.options)
    condition = condition.learnt(chunks)
    provenance, sample = condition.described(provenance, chunks), sampled_rows(options, formula, chunks)
    chosen = partial(condition.rows_of, training_roles(formula, beside))
    whole = whole and chosen(whole)
    chunks = threaded(whole, options.n_threads) if whole else chunks.map(chosen)
    return Loaded(formula, chunks, whole, provenance, table.options, sample)


def _labels(table: Table, formula: Formula) -> tuple[tuple[str, str], ...]:
    described = table.source.variable_labels
    used = training_roles(formula) if described else ()
    return tuple((name, " ".join(described[name].split())) for name in used if described.get(name, "").strip())


def _place(
    table: Table, formula: Formula, roles: dict[str, Role], options: Options, resources: ExitStack
) -> tuple[Source[Chunk], Chunk | None]:
    """The chunks, and the whole table if it is in memory."""
    if isinstance(table.source, Partitioned) or (table.files and options.scheduler is not None):
        budget(options.memory)  # a mistake in it is refused
        return on_cluster(table, roles, _client(options, resources)), None
    _refuse_scheduler(options)
    if options.memory is None and fits(table, roles, plan.WORKING_BYTES, formula):
        memory = plan.WORKING_BYTES  # which spares a small fit the wait to learn the machine's
    else:
        memory = budget(options.memory)
    piped = sum(len(file.data) for file in table.files)
    _remark_on_size("Input from a pipe can be read only once, so it is held in", piped, memory)
    if not fits(table, roles, memory, formula):
        return on_disk(table, roles, memory, options.n_threads, resources), None
    with _loading_libraries(table, formula):
        whole = table.read(roles)
    return threaded(whole, options.n_threads), whole


@contextmanager
def _loading_libraries(table: Table, formula: Formula) -> Iterator[None]:
    """Polars reads a large file outside Python, which can meanwhile import what the fit will need."""
    if "numba" in sys.modules or not table.files or not plan.imports_while_reading(table.estimated_rows()):
        yield
        return
    import polars  # noqa: F401  first, so that it doesn't wait its turn

    with Pool(1) as pool:
        pool.submit(load_scipy)
        pool.submit(import_module, "scipy.special")
        if table.source.holds_words([name for variable in formula.variables for name in column_names(variable)]):
            pool.submit(import_module, "scipy.sparse")
            pool.submit(load_compiled_pass)
        yield


def _client(options: Options, resources: ExitStack) -> Any:
    if options.scheduler is None:
        return current_client()
    client = connect(options.scheduler)
    resources.callback(client.close)
    return client


def _refuse_scheduler(options: Options) -> None:
    if options.scheduler is not None:
        raise OptionError("scheduler is for tables in files and Dask collections. Leave it out for other data.")


def _refuse_subset(options: Options) -> None:
    if options.subset is not None:
        raise OptionError("subset is for a formula on a table. Choose the rows of arrays by indexing them.")


def _refuse_form(options: Options) -> None:
    if options.form:
        raise OptionError(f"{options.form} is a formula, so it needs a table with named columns, and galton.fit.")


def _remark_on_size(subject: str, needed: int, memory: int) -> None:
    if needed > max(memory, WORTH_A_NOTE):
        note(f"{subject} about {needed / 1e6:,.0f} MB of memory, which is over the budget of {memory / 1e6:,.0f} MB.")


def load_arrays(
    X: Any,
    y: Any,
    intercept: bool,
    names: Sequence[str] | None,
    options: Options,
    resources: ExitStack,
    check: bool = True,
) -> Training:
    if options.memory is not None:
        budget(options.memory)  # a mistake in it is refused, though arrays are used where they lie
    options.reading.refuse_markers()
    _refuse_subset(options)
    _refuse_form(options)
    client = _client(options, resources) if is_dask(X) else None
    if not is_dask(X):
        _refuse_scheduler(options)
    X, y, options = row_for_row(X, y, options, client)
    if needs_encoding(X):
        return frame_training(X, y, bool(intercept), names, options, client)
    if is_dask(X):
        return dask_training(X, y, bool(intercept), names, options, client)
    return array_training(X, y, intercept, names, options, check)
