"""galton show"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import fit_fields, print_json

EXAMPLES = """
    galton show model.json
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "show", run, "print a saved model", EXAMPLES)
    parser.add_argument("model", metavar="MODEL", help="a file written by galton fit --save")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the summary")
    parser.add_argument("--full", action="store_true", help="list every coefficient, however many")


def run(parsed: argparse.Namespace) -> None:
    fit = galton.load(parsed.model)
    if parsed.json:
        print_json(fit_fields(fit))
    else:
        print(fit.summary(parsed.full))
