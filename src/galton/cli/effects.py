"""The flags for adjusted means, contrasts, marginal effects and the bootstrap."""

from __future__ import annotations

import argparse
from functools import cache
from typing import TYPE_CHECKING, Any

from galton.cli.analyses import Analysis, hypothesis_tests
from galton.errors import OptionError

if TYPE_CHECKING:
    from galton import Fit

# Each flag that shapes an analysis, the option that it sets, and the analyses that take it.
SHAPING = {
    "within": ("by", ("means", "contrasts", "margins")),
    "at": ("at", ("means", "contrasts", "margins")),
    "over": ("over", ("means", "contrasts")),
    "scale": ("scale", ("contrasts",)),
    "versus": ("against", ("contrasts",)),
    "adjust": ("adjust", ("contrasts",)),
}


def add_effects(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("effects").add_argument
    add("--means", action="append", metavar="COLUMN", help="adjusted means or risks. Repeat it to cross columns")
    add("--contrasts", action="append", metavar="COLUMN", help="compare those means")
    add("--margins", action="store_true", help="average marginal effects")
    add("--within", action="append", metavar="COLUMN", help="give these within each of its levels (by= in Python)")
    add("--at", action="append", metavar="X=1,2", help="and at these values")
    add("--over", choices=("rows", "grid"), help="grid weighs the levels of other factors equally (rows)")
    add("--scale", metavar="KIND", help="difference, ratio or odds_ratio")
    add("--versus", metavar="LEVEL", help="a level, or all for every pair (the reference; against= in Python)")
    add("--adjust", metavar="KIND", help="tukey, holm or none")
    add("--bootstrap", type=int, metavar="N", help="take intervals from N resamples of rows or clusters; see --seed")


def check_effects(parsed: argparse.Namespace) -> None:
    for flag, (_, takers) in SHAPING.items():
        drawn = flag == "at" and str(parsed.plot_kind).startswith("interaction")
        if getattr(parsed, flag) and not drawn and not any(getattr(parsed, taker) for taker in takers):
            raise OptionError(f"--{flag} goes with {' or '.join(f'--{taker}' for taker in takers)}.")
    chosen_values(parsed)


def chosen_values(parsed: argparse.Namespace) -> dict[str, list[str]]:
    import csv

    settings: dict[str, list[str]] = {}
    for name, sign, values in (text.partition("=") for text in parsed.at or ()):
        if not sign:
            raise OptionError(f"--at takes a column and its values, such as age=40,60; got {name!r}.")
        settings.setdefault(name.strip(), []).extend(next(csv.reader([values], skipinitialspace=True), []))
    return settings


def effect_analyses(fit: Fit, level: float, parsed: argparse.Namespace) -> list[Analysis]:
    resampled, given = parsed.bootstrap is not None, vars(parsed) | {"at": chosen_values(parsed)}
    source: Any = cache(lambda: fit.bootstrap(parsed.bootstrap, parsed.seed or 0) if resampled else fit)

    def options(analysis: str) -> dict[str, Any]:
        chosen = {name: given[flag] for flag, (name, takers) in SHAPING.items() if analysis in takers and given[flag]}
        return chosen | {"level": level}

    limits = f"({100 * level:g}% {'bootstrap ' * resampled}intervals)"
    compared = {"ratio": "Ratios", "odds_ratio": "Odds ratios"}.get(parsed.scale, "Differences")
    analyses: list[Analysis] = [
        (
            "bootstrap",
            f"{'Ratios' if parsed.ratios else 'Coefficients'} {limits}",
            lambda: source().table(parsed.ratios, level),
        ),
        ("means", f"Adjusted means {limits}", lambda: source().means(parsed.means, **options("means"))),
        ("contrasts", f"{compared} {limits}", lambda: source().contrasts(parsed.contrasts, **options("contrasts"))),
        ("margins", f"Average marginal effects {limits}", lambda: source().margins(**options("margins"))),
    ]
    if resampled and parsed.test:
        analyses.append(("bootstrap_test", f"Tests {limits}", lambda: hypothesis_tests(source(), parsed)))
    asked = {"bootstrap": resampled, "bootstrap_test": True}
    return [analysis for analysis in analyses if (given | asked)[analysis[0]]]
