"""The flags that shape a table for a paper."""

from __future__ import annotations

import argparse
import re
from typing import Any

from galton.errors import OptionError

SHAPING = ("crude", "counts", "keep", "se", "stars", "digits", "p_values", "title")


def add_paper(parser: argparse.ArgumentParser, has_rows: bool) -> None:
    add = parser.add_argument_group("tables for a paper").add_argument
    add("--table", metavar="OUT.docx", help="write the tables, as .docx, .xlsx, .html, .md, .tex or .txt")
    if has_rows:
        add("--crude", action="store_true", default=None, help="unadjusted estimates beside the adjusted ones")
        add("--counts", action="store_true", default=None, help="cases and rows by level")
    add("--keep", action="append", metavar="TERM", help="show only this column or term. Repeatable")
    add("--label", action="append", metavar="NAME=TEXT", help='such as "bmi=Body mass" or "sex[f]=Women". Repeatable')
    add("--se", action="store_true", default=None, help="standard errors")
    add("--stars", action="store_true", default=None, help="stars for p below 0.05, 0.01 and 0.001")
    add("--p-values", action=argparse.BooleanOptionalAction, help="a column of them (for one model)")
    add("--digits", type=int, metavar="N", help="significant digits (3)")
    add("--title", metavar="TEXT", help="of the table of estimates")


def shaping(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name in SHAPING if (value := getattr(parsed, name, None)) is not None}


def labels(parsed: argparse.Namespace) -> dict[str, str] | None:
    """A name may hold an equals sign within its brackets."""
    given = {}
    for text in parsed.label or ():
        if not (found := re.match(r"((?:\[[^\]]*\]|\([^)]*\)|[^=])++)=(.*)", text, re.DOTALL)):
            raise OptionError(f'--label takes a name and its words, such as "bmi=Body mass index"; got {text!r}.')
        given[found[1].strip()] = found[2].strip()
    return given or None


def labels_a_table(parsed: argparse.Namespace) -> bool:
    """Whether there are labels that no picture or page takes."""
    return bool(parsed.label) and not (getattr(parsed, "plot", None) or getattr(parsed, "report", None))


def check_paper(parsed: argparse.Namespace) -> None:
    """Before a long fit."""
    if parsed.table:
        from galton.present.formats.rendering import table_suffix

        table_suffix(parsed.table)
    elif parsed.json and (shaping(parsed) or labels_a_table(parsed)):
        flag = next(iter(shaping(parsed)), "label").replace("_", "-")
        raise OptionError(f"--{flag} shapes a table, which --json doesn't print. Add --table OUT.docx.")
    labels(parsed)
