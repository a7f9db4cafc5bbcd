"""galton predict"""

import argparse
import sys
from typing import Any

import galton
from galton.cli import flags
from galton.cli.overwriting import require_separate
from galton.errors import OptionError

EXAMPLES = """
    galton predict model.json new.csv
    galton predict model.json new.xlsx -o predictions.csv --interval confidence
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "predict", run, "add a model's predictions to the rows of a file", EXAMPLES)
    parser.usage = "galton predict MODEL FILE [-o OUT.csv] [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by galton fit --save")
    add("file", metavar="FILE", help="the rows to predict; - for standard input")
    add("-o", "--output", metavar="OUT.csv", help="CSV, or Parquet by its suffix; by default CSV on standard output")
    scales = ("response", "link", "terms", "count", "zero")
    add(
        "--scale",
        choices=scales,
        default="response",
        help="the mean, the linear predictor, each term's share of it, or one of two parts",
    )
    add("--interval", choices=("confidence", "prediction"), help="add lower and upper limits")
    add("--level", type=float, metavar="P", help="of the interval (0.95)")
    add("--threshold", type=float, metavar="P", help="the class is the event above this probability (0.5)")
    add_production(parser)
    add("--no-groups", dest="groups", action="store_false", help="leave out random effects")
    add("--memory", metavar="SIZE", help="a budget such as 1GB, which sets how many rows are read at a time")
    flags.add_reading(parser)


def add_production(parser: argparse.ArgumentParser) -> None:
    """What to do with rows unlike those of training."""
    parser.add_argument(
        "--unseen", choices=("error", "nan", "base"), help="for a level that training never saw (error)"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--clamp", action="store_true", default=None, help="hold each number within its training range")
    add("--clamp-only", dest="clamp", action="append", metavar="COLUMN", help="or just this one. Repeatable")


def run(parsed: argparse.Namespace) -> None:
    from galton.results.annotating import annotated
    from galton.tables import ReadOptions, write_table

    require_separate([parsed.model, parsed.file], [parsed.output])
    if parsed.level is not None and not parsed.interval:
        raise OptionError("--level goes with --interval.")
    model = galton.load(parsed.model).model
    if parsed.threshold is not None and not model.response.classes:
        raise OptionError("--threshold chooses a class, and this model's response has none.")
    settings = flags.given(parsed, ("scale", "interval", "level", "threshold", "unseen", "clamp", "memory", "groups"))
    settings["watched"] = bool(parsed.output) or not sys.stdout.isatty()
    reading = ReadOptions(**flags.given(parsed, flags.READING))
    frames, guessed = annotated(model, parsed.file, reading, **settings)
    write_table(frames, parsed.output, guessed if parsed.output or not sys.stdout.isatty() else None)
