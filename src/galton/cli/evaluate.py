"""galton evaluate"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import check_plot, print_json
from galton.cli.overwriting import require_separate
from galton.cli.papers import labels
from galton.errors import OptionError

EXAMPLES = """
    galton evaluate model.json test.csv
    galton evaluate model.json test.csv --threshold 0.3 --plot roc.png
    galton evaluate model.json test.csv --by region --table regions.xlsx --plot regions.png
    galton evaluate model.json test.csv --against premium --plot lift.png
"""
DATA_FILES = (".csv", ".parquet")


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "evaluate", run, "score a model on a file that holds the response", EXAMPLES)
    parser.usage = "galton evaluate MODEL FILE [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by galton fit --save")
    add("file", metavar="FILE", help="the rows to score; - for standard input")
    add(
        "--by", action="append", metavar="COLUMN", help="actual against expected by its levels. Repeat it to cross them"
    )
    add("--one-way", action="store_true", help="give each --by alone, and not their combinations")
    add("--bands", type=int, metavar="N", help="for numbers with more values (20), and for the double lift (10)")
    add(
        "--against",
        action="append",
        metavar="RIVAL",
        help="a column such as the current premium, or a MODEL.json. Several models' rates multiply",
    )
    add("--weights", metavar="COLUMN", help="a column or expression; by default the model's own weights")
    add("--threshold", type=float, metavar="P", help="the class is the event above this probability (0.5)")
    add("--level", type=float, metavar="P", help="of the intervals (0.95)")
    add(
        "--unseen",
        choices=("error", "nan", "base"),
        help="for a level that training never saw; nan leaves the row out (error)",
    )
    add("--clamp", action="store_true", default=None, help="hold each number within its training range")
    add("--clamp-only", dest="clamp", action="append", metavar="COLUMN", help="or just this one. Repeatable")
    add("--plot", metavar="OUT.png", help="draw what --by and --against ask for, or else the calibration")
    add("--plot-kind", metavar="KIND", help="one_way, lorenz, double_lift, calibration, lift or roc")
    add("--size", type=float, nargs=2, metavar=("WIDTH", "HEIGHT"), help="of each panel, in inches")
    add("--label", action="append", metavar="NAME=TEXT", help="words for a column or level in the plot. Repeatable")
    add(
        "--table",
        metavar="OUT.xlsx",
        help="write the table of --by, or else --against, as .csv, .xlsx, .docx and so on",
    )
    add("--memory", metavar="SIZE", help="a budget such as 1GB, beyond which the file is streamed")
    add("--json", action="store_true", help="print one JSON object")
    flags.add_reading(parser)


def run(parsed: argparse.Namespace) -> None:
    rivals = [name for name in parsed.against or () if name.lower().endswith(".json")]
    require_separate([parsed.model, parsed.file, *rivals], [parsed.plot, parsed.table])
    _check(parsed, rivals)
    names = ("by", "bands", "weights", "threshold", "level", "unseen", "clamp", "memory")
    options = flags.given(parsed, names, flags.READING)
    if parsed.against:
        options["against"] = list(map(galton.load, rivals)) or parsed.against[0]
    scores = galton.load(parsed.model).evaluate(parsed.file, **options)
    found = {"one_way": scores.one_way} if parsed.one_way else {"by": scores.by}
    tables = {name: table for name, table in (found | {"double_lift": scores.double_lift}).items() if table is not None}
    if parsed.json:
        print_json(dict(scores) | {name: table.to_dicts() for name, table in tables.items()})
    else:
        print(scores.summary(), *tables.values(), sep="\n\n")
    if parsed.table:
        _write(next(iter(tables.values())), parsed.table)
    if parsed.plot:
        scores.plot(parsed.plot_kind, parsed.plot, size=parsed.size, labels=labels(parsed))


def _check(parsed: argparse.Namespace, rivals: list[str]) -> None:
    """Before a long file is read."""
    check_plot(parsed.plot, parsed.plot_kind)
    if len(parsed.against or ()) > max(len(rivals), 1):
        raise OptionError("--against takes one column, or saved models whose names end in .json.")
    needs = {"one_way": ["by"], "table": ["by", "against"], "size": ["plot"], "label": ["plot"]}
    for flag, others in needs.items():
        if getattr(parsed, flag) and not any(getattr(parsed, other) for other in others):
            raise OptionError(f"--{flag.replace('_', '-')} goes with --{' or --'.join(others)}.")
    if parsed.table and not parsed.table.lower().endswith(DATA_FILES):
        from galton.present.formats.rendering import table_suffix

        table_suffix(parsed.table)


def _write(table: Any, path: str) -> None:
    from galton.tables import write_table

    if path.lower().endswith(DATA_FILES):
        write_table([table], path)
    else:
        table.publish(path=path)
