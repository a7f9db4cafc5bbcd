"""galton show"""

import argparse
import os
import sys
from typing import Any

import galton
from galton.cli import flags
from galton.cli.analyses import Results, add_tables, model_analyses, table_options, wants_table
from galton.cli.output import print_json
from galton.cli.overwriting import require_separate
from galton.cli.papers import add_paper, check_paper
from galton.cli.plots import add_plot, check_drawing, draw
from galton.cli.predict import add_production
from galton.errors import OptionError
from galton.terminal import printable_lines

EXAMPLES = """
    galton show model.json
    galton show model.json --ratios --test "sex[T.male] = 0"
    galton show crude.json adjusted.json --ratios --format latex
    galton show model.json --sql postgres --unseen base --clamp
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "show", run, "print a saved model, or several side by side", EXAMPLES)
    parser.usage = "galton show MODEL [MODEL ...] [options]"
    add = parser.add_argument
    add("models", metavar="MODEL", nargs="+", help="a file written by galton fit --save")
    add(
        "--sql",
        metavar="DIALECT",
        nargs="?",
        const="duckdb",
        help="print the model as SQL, such as postgres or sqlite (duckdb)",
    )
    add("--scale", choices=("response", "link", "terms", "count", "zero"), help="what the SQL gives (response)")
    add_production(parser)
    add_plot(parser, has_rows=False)
    add_tables(parser)
    add_paper(parser, has_rows=False)


def run(parsed: argparse.Namespace) -> None:
    results = Results(parsed)
    require_separate(parsed.models, [parsed.table, parsed.plot])
    level = table_options(parsed)["level"]
    check_drawing(parsed)
    if parsed.plot and len(parsed.models) > 1:
        raise OptionError("--plot draws one model.")
    check_paper(parsed)
    first, *others = fits = [galton.load(path) for path in parsed.models]
    stems = [os.path.splitext(os.path.basename(path))[0] for path in parsed.models]
    names = stems if len(set(stems)) == len(stems) else parsed.models
    for_sql = flags.given(parsed, ("scale", "unseen", "clamp"))
    if for_sql and parsed.sql is None:
        raise OptionError(f"--{next(iter(for_sql))} goes with --sql.")
    if parsed.sql is not None:
        if others or parsed.json or parsed.table or parsed.plot or model_analyses(first, parsed) or wants_table(parsed):
            raise OptionError("--sql prints one model, and nothing else.")
        sql = first.to_sql(parsed.sql, **for_sql)
        print(printable_lines(sql) if sys.stdout.isatty() else sql)
    elif not others:
        results.describe(first, first.summary(parsed.full), model_analyses(first, parsed))
        if parsed.plot:
            with results.attempt("--plot"):
                draw(first, level, {}, parsed, results.frames)
    elif parsed.json:
        if parsed.table:
            results.estimates(fits, names)
        models = [results.fields(fit, model_analyses(fit, parsed)) for fit in fits]
        print_json({"models": [{"file": path} | fields for path, fields in zip(parsed.models, models, strict=True)]})
    else:
        if table := results.estimates(fits, names):
            print(table)
        for name, fit in zip(names, fits, strict=True):
            results.print_analyses(fit, model_analyses(fit, parsed), f" for {name}")
    results.finish()
