"""The command line. Each command has a module with `register` and `run`, and imports what it needs only in `run`."""

import argparse
import gc
import os
import shlex
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import galton
from galton.cli import compare, evaluate, fit, open, path, predict, rating, show
from galton.cli.output import show_warning, tell
from galton.cli.streams import standard_streams

COMMANDS = (fit, predict, show, evaluate, rating, compare, path, open)
EXAMPLES = """examples:
  galton fit data.csv                          the last column on all the others
  galton fit data.csv "y ~ age + sex" --save model.json --plot fit.png
  galton predict model.json new.csv -o predictions.csv

Each command has its own --help."""


def run() -> NoReturn:
    """The program. Collecting garbage while large libraries load, and again at exit, would take a fifth of a second."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with standard_streams(), warnings.catch_warnings():
            warnings.simplefilter("default", galton.GaltonNote)
            warnings.showwarning = show_warning
            parsed = _parse(arguments)
            parsed.run(parsed)
    except galton.GaltonError as error:
        for guess in error.guesses:
            tell("note", guess)
        tell("error", error.message)
        return 1
    except MemoryError:
        tell("error", "Out of memory. Give a budget, such as --memory 1GB, to stream the data from disk.")
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as with `| head`
        return 141
    except OSError as error:
        failed = f"Can't use {error.filename}" if error.filename else "Can't write the output"
        tell("error", f"{failed}: {error.strerror or error}.")
        return 1
    return 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="galton",
        description="Linear, logistic and generalized linear regression, from a file as you saved it.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"galton {galton.__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", dest="command")
    for command in COMMANDS:
        command.register(commands)
    arguments = sys.argv[1:] if arguments is None else arguments
    if not arguments or arguments[0] not in commands.choices:
        if arguments and os.path.isfile(arguments[0]):
            parser.error(f"a command comes before the file, as in: galton fit {shlex.join(arguments)}")
        parser.parse_args(arguments)
        return argparse.Namespace(run=lambda _: parser.print_help())
    # Intermixed, so that a formula may follow a flag.
    command_parser = commands.choices[arguments[0]]
    parsed, extra = command_parser.parse_known_intermixed_args(arguments[1:])
    if extra:
        loose = hasattr(parsed, "formula") and not extra[0].startswith("--")
        hint = '. Put a formula in quotes, as in "y ~ x + z", and likewise a pattern of files.' * loose
        command_parser.error(f"unrecognized arguments: {' '.join(extra)}{hint}")
    if os.path.isfile(getattr(parsed, "formula", None) or "") and "~" in parsed.file[1:]:  # as in Python and R
        command_parser.error("the file comes first, then the formula.")
    return parsed
