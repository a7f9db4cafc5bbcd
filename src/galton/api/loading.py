"""From whatever holds a table to its training data."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from galton.api.arrays import array_training
from galton.api.options import Options
from galton.api.training import Training, part_rows, table_training
from galton.errors import FormulaError, GaltonError, OptionError
from galton.formula.discovery import training_roles
from galton.formula.terms import Formula, build_formula
from galton.model.model import Provenance
from galton.sources.local import in_memory
from galton.tables import open_table


def load_training(text: str | None, data: object, options: Options, resources: ExitStack) -> Training:
    """`resources` is closed if the fit fails, and otherwise when the fit is no longer used."""
    table = open_table(data, options.reading)
    try:
        formula = formula_for(text, table.names, options)
        whole = table.read(training_roles(formula))
        chunks = in_memory(list(whole.split(part_rows(whole.n_rows, len(whole.columns)))), options.n_threads)
        provenance = Provenance(table.name, table.names, table.has_header, reading_notes=tuple(table.notes))
        return table_training(formula, chunks, whole, provenance, options)
    except GaltonError as error:
        for guess in table.notes:  # a wrong guess may be the cause
            error.add_note(guess)
        raise


def load_arrays(
    X: Any,
    y: Any,
    intercept: bool,
    names: Sequence[str] | None,
    options: Options,
    resources: ExitStack,
    check: bool = True,
) -> Training:
    return array_training(X, y, intercept, names, options, check)


def formula_for(text: str | None, columns: Sequence[str], options: Options) -> Formula:
    if not isinstance(text, str | None):
        raise FormulaError(f"The formula comes first, as text: fit('y ~ x', data). Got a {type(text).__name__}.")
    clusters = (
        []
        if options.cluster is None
        else list(options.cluster)
        if isinstance(options.cluster, list | tuple)
        else [options.cluster]
    )
    for name, value in (
        ("weights", options.weights),
        ("offset", options.offset),
        *(("cluster", item) for item in clusters),
    ):
        if not isinstance(value, str | None):
            raise OptionError(
                f"With a formula, {name} names a column or an expression. Add the values to the data as a column."
            )
    if options.cluster is not None and not 1 <= len(clusters) <= 2:
        raise OptionError("cluster takes one column, or two for two-way clustering.")
    return build_formula(text, columns, options.weights, options.offset, clusters)
