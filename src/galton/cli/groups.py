"""galton fit --by and --stepwise"""

from __future__ import annotations

import argparse
from functools import partial
from typing import Any

import galton
from galton.cli.analyses import Results, table_options
from galton.cli.output import print_json
from galton.cli.papers import labels
from galton.errors import OptionError

# What --by can give, besides the options of the fit. It refuses any other flag, so that none is ignored.
WITH_GROUPS = ("file", "formula", "run", "by", "json", "full", "format", "ratios", "level", "table", "label", "title",
               "terms", "plot", "predict", "step", "epochs", "start", "schedule", "shuffle")  # fmt: skip


def add_groups(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("groups and selection").add_argument
    add("--by", metavar="COLUMN", action="append", help="one fit for each value, in one table. Repeatable")
    add("--predict", nargs=2, metavar=("NEW", "OUT.csv"), help="with --by, write each new row's prediction")
    add("--stepwise", choices=("aic", "bic"), help="choose among the formula's terms")
    add("--direction", choices=("both", "backward", "forward"), help="of --stepwise (both)")
    add(
        "--force",
        metavar="TERM",
        action="append",
        help="a term that --stepwise must keep (keep= in Python). Repeatable",
    )


def chosen_fit(parsed: argparse.Namespace, options: dict[str, Any]) -> galton.Fit:
    if parsed.predict:
        raise OptionError("--predict is for --by. For one model, use --save and then galton predict.")
    if parsed.stepwise:
        search = parsed.stepwise, parsed.direction or "both", parsed.force or ()
        return galton.stepwise(parsed.formula, parsed.file, *search, **options)
    if parsed.direction or parsed.force:
        raise OptionError("--direction and --force are for --stepwise. Add --stepwise aic or --stepwise bic.")
    return galton.fit(parsed.formula, parsed.file, **options)


def run_groups(parsed: argparse.Namespace, options: dict[str, Any]) -> None:
    import polars as pl

    from galton.tables import write_table

    for name, value in vars(parsed).items():
        given = value is not None and (value is not False or name == "p_values")
        if given and name not in (*WITH_GROUPS, *options):
            within = "compare its levels in one model with --within, or " * (name in ("means", "contrasts", "margins"))
            raise OptionError(
                f"--{name.replace('_', '-')} is for one fit. In place of --by, {within}choose a group with --subset."
            )
    shown, results = table_options(parsed), Results(parsed)
    fits = galton.fit_by(parsed.formula, parsed.file, parsed.by, **options)
    table = fits.table(parsed.ratios, shown["level"])
    publish = partial(table.publish, parsed.format or "text", labels=labels(parsed), title=parsed.title)
    if parsed.json:
        failures = [{"group": key, "reason": reason} for key, reason in fits.failures.items()]
        print_json({"by": fits.by, "table": table.to_dicts(), "failures": failures, "notes": fits.notes})
    else:
        print(publish() if parsed.format or parsed.full or parsed.label or parsed.title else table)
    if parsed.table:
        with results.attempt("--table"):
            publish(path=parsed.table)
    if parsed.plot:
        with results.attempt("--plot"):
            fits.plot(parsed.terms, parsed.ratios, shown["level"], parsed.plot, labels(parsed))
    if parsed.predict:
        with results.attempt("--predict"):
            values = fits.predict(parsed.predict[0])
            names = (
                ["prediction"] if values.ndim == 1 else [f"prediction:{c}" for c in next(iter(fits.values())).classes]
            )
            write_table([pl.DataFrame(values, names, orient="row").with_row_index("row", 1)], parsed.predict[1])
    results.finish()
