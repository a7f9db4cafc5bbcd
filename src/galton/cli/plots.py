"""The flags that draw a fit."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from galton.cli.output import check_plot
from galton.cli.papers import labels
from galton.errors import OptionError

if TYPE_CHECKING:
    from galton import Fit

OPTIONS = ("terms", "reference", "bands", "size")
TABLES = ("means", "contrasts", "margins")  # which draw themselves


def add_plot(parser: argparse.ArgumentParser, has_rows: bool) -> None:
    add = parser.add_argument_group("plots").add_argument
    add("--plot", metavar="OUT.png", help="draw the fit, as PNG, SVG or PDF")
    kinds = "effects, interaction, ratio, contrasts, diagnostics, roc or calibration" if has_rows else "or smooths"
    add("--plot-kind", metavar="KIND", help=f"a plot by name, such as forest, {kinds}")
    add("--terms", action="append", metavar="COLUMN", help="what the plot shows. Repeatable")
    if has_rows:
        add("--reference", metavar="VALUE", help="that the ratio plot compares with (the median)")
        add("--bands", type=int, metavar="N", help="of a number, in the one_way plot")
    add("--size", type=float, nargs=2, metavar=("WIDTH", "HEIGHT"), help="of each panel, in inches")


def _options(parsed: argparse.Namespace) -> dict[str, Any]:
    given = {name: value for name in OPTIONS if (value := getattr(parsed, name, None)) is not None}
    return given | ({"size": tuple(parsed.size)} if parsed.size else {})


def check_drawing(parsed: argparse.Namespace) -> None:
    """Before a long fit."""
    check_plot(parsed.plot, kind := parsed.plot_kind)
    for flag in _options(parsed):
        if not parsed.plot:
            raise OptionError(f"--{flag} goes with --plot.")
        if kind in TABLES and flag != "size":
            raise OptionError(f"The {kind} plot draws the table of --{kind}, and has no use for --{flag}.")
    if kind in TABLES and not getattr(parsed, kind, None):
        raise OptionError(f"The {kind} plot draws the table of galton fit --{kind}. Ask for that too.")


def draw(
    fit: Fit, level: float, at: dict[str, list[str]], parsed: argparse.Namespace, tables: Mapping[str, Any]
) -> None:
    """Flags that also serve a table apply to the plot only if it has a use for them."""
    from galton.reports.pictures import plot

    if parsed.plot_kind not in TABLES:
        shared = {"level": level, "labels": labels(parsed), "at": at} | (
            {"exponentiate": True} if parsed.ratios else {}
        )
        plot(fit._result, parsed.plot_kind, shared, path=parsed.plot, **_options(parsed))
    elif parsed.plot_kind in tables:  # else its failure is reported already
        tables[parsed.plot_kind].plot(path=parsed.plot, labels=labels(parsed), **_options(parsed))
