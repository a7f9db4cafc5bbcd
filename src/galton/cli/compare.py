"""galton compare"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import check_plot, print_json, tell
from galton.cli.overwriting import require_separate

EXAMPLES = """
    galton compare points.txt --plot solvers.png
    galton compare heights.csv "height ~ father"
"""


def register(commands: Any) -> None:
    summary = "fit with the exact solver, batch descent, plain SGD and improved SGD"
    parser = flags.add_command(commands, "compare", run, summary, EXAMPLES)
    parser.usage = "galton compare FILE [FORMULA] [--plot OUT.png] [options]"
    flags.add_data(parser)
    add = parser.add_argument
    add("--plot", metavar="OUT.png", help="draw how each solver converged and where it ended, as PNG, SVG or PDF")
    add("--seed", type=int, metavar="N", help="for SGD's shuffling (0)")
    add("--json", action="store_true", help="print one JSON object in place of the tables")
    flags.add_model(parser)
    flags.add_reading(parser)


def run(parsed: argparse.Namespace) -> None:
    require_separate([parsed.file], [parsed.plot])
    check_plot(parsed.plot)
    comparison = galton.compare(
        parsed.formula, parsed.file, **flags.given(parsed, flags.MODEL, flags.READING, ("seed",))
    )
    for guess in next(iter(comparison.fits.values())).model.provenance.reading_notes:
        tell("note", guess)
    if parsed.json:
        print_json({"runs": comparison.runs})
    else:
        print(comparison)
    if parsed.plot:
        comparison.plot(parsed.plot)
