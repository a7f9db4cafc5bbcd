"""galton open"""

import argparse
from typing import Any

from galton.cli import flags
from galton.errors import GaltonError

EXAMPLES = """
    galton open
"""
INSTEAD = "Name the file instead: galton fit FILE --plot fit.png"


def register(commands: Any) -> None:
    parser = flags.add_command(
        commands, "open", run, "choose a file in a dialog, and see its summary and plot", EXAMPLES
    )
    parser.add_argument("file", metavar="FILE", nargs="?", help="skip the dialog")


def run(parsed: argparse.Namespace) -> None:
    try:
        import tkinter
    except ImportError:
        raise GaltonError(f"galton open needs Tk, which this Python lacks (python3-tk on Debian). {INSTEAD}") from None
    try:
        root = tkinter.Tk(className="galton")
    except tkinter.TclError as error:
        reason = str(error).partition("\n")[0]
        raise GaltonError(f"galton open needs a display, and Tk could not open one ({reason}). {INSTEAD}") from None
    from galton.cli.window import show

    show(root, parsed.file)
