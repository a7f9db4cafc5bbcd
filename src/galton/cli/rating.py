"""galton rating-table"""

import argparse
import re
from typing import Any

import galton
from galton.cli import flags
from galton.cli.effects import chosen_values
from galton.cli.output import print_json
from galton.cli.overwriting import require_separate
from galton.errors import OptionError

EXAMPLES = """
    galton rating-table model.json
    galton rating-table model.json policies.csv --at age=18:90 --base age=40 -o tariff.xlsx
    galton rating-table default.json loans.csv --scorecard --points 600 --odds 50 --double 20
"""
SCORING = ("points", "odds", "double")
_RANGE = re.compile(r"(-?\d{1,15}):(-?\d{1,15})(?::([1-9]\d{0,14}))?")


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "rating-table", run, "a model as a tariff or a scorecard", EXAMPLES)
    parser.usage = "galton rating-table MODEL [FILE] [-o OUT.xlsx] [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by galton fit --save")
    add("file", metavar="FILE", nargs="?", help="policies, for the exposure at each level")
    add("-o", "--output", metavar="OUT.xlsx", help="write it as .xlsx, .csv or .parquet, in place of printing it")
    add("--json", action="store_true", help="print it as JSON")
    add("--at", action="append", metavar="X=1,2", help="the values to list; 18:90 and 0:100:5 are ranges. Repeatable")
    add("--base", action="append", metavar="X=1", help="a column's base level or value. Repeatable")
    add("--level", type=float, metavar="P", help="of the intervals (0.95)")
    add("--memory", metavar="SIZE", help="a budget such as 1GB, which sets how many rows are read at a time")
    add = parser.add_argument_group("scorecard").add_argument
    add("--scorecard", action="store_true", help="add points, for a logistic model")
    add("--points", type=float, metavar="N", help="the score at --odds (600)")
    add("--odds", type=float, metavar="N", help="to one, against the event (50)")
    add("--double", type=float, metavar="N", help="the points that double those odds (20)")
    flags.add_reading(parser)


def run(parsed: argparse.Namespace) -> None:
    from galton.present.formats.rendering import renderer

    require_separate(list(filter(None, [parsed.model, parsed.file])), [parsed.output])
    fit, scoring = galton.load(parsed.model), flags.given(parsed, SCORING)
    base = {}
    for name, sign, value in (text.partition("=") for text in parsed.base or ()):
        if not sign:
            raise OptionError(f"--base takes a column and its base, such as age=40; got {name!r}.")
        base[name.strip()] = value.strip()
    at = {
        name: [each for text in texts for each in (_expanded(text) if fit.model.inputs.get(name) != "text" else [text])]
        for name, texts in chosen_values(parsed).items()
    }
    options = flags.given(parsed, ("level", "memory"), flags.READING) | {"at": at, "base": base, "data": parsed.file}
    make: Any = fit.scorecard if parsed.scorecard or scoring else fit.rating_table
    table = make(path=parsed.output, **options, **scoring)
    if parsed.json:
        print_json(table.to_dicts())
    elif not parsed.output:
        print(renderer("text")(table.whole_sheet()))


def _expanded(text: str) -> Any:
    if not (found := _RANGE.fullmatch(text)):
        return [text]
    values = range(int(found[1]), int(found[2]) + 1, int(found[3] or 1))
    if len(values) > 1_000_000:
        raise OptionError(f"--at lists at most 1,000,000 values, and {text} has more.")
    return values
