"""galton evaluate"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import check_plot, print_json
from galton.cli.paths import require_separate

EXAMPLES = """
    galton evaluate model.json test.csv
    galton evaluate model.json test.csv --threshold 0.3 --plot roc.png
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "evaluate", run, "score a model on a file that holds the response", EXAMPLES)
    parser.usage = "galton evaluate MODEL FILE [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a file written by galton fit --save")
    add("file", metavar="FILE", help="the rows to score; - for standard input")
    add("--weights", metavar="COLUMN", help="a column or expression; by default the model's own weights")
    add("--threshold", type=float, metavar="P", help="the class is the event above this probability (0.5)")
    add("--level", type=float, metavar="P", help="of the AUC's interval (0.95)")
    add("--unseen", choices=("error", "nan"), help="nan leaves out rows with a level that training never saw (error)")
    add("--plot", metavar="OUT.png", help="draw the calibration, and a classifier's ROC curve, as PNG, SVG or PDF")
    add("--memory", metavar="SIZE", help="a budget such as 1GB, beyond which the file is streamed")
    add("--json", action="store_true", help="print one JSON object")
    flags.add_reading(parser)


def run(parsed: argparse.Namespace) -> None:
    require_separate([parsed.model, parsed.file], [parsed.plot])
    check_plot(parsed.plot)
    options = flags.given(parsed, ("weights", "threshold", "level", "unseen", "memory"), flags.READING)
    scores = galton.load(parsed.model).evaluate(parsed.file, **options)
    if parsed.json:
        print_json(dict(scores))
    else:
        print(scores)
    if parsed.plot:
        scores.plot(path=parsed.plot)
