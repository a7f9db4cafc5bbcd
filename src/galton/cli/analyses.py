"""The analyses that can follow a summary. One that fails is reported, and takes nothing else with it."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from galton.cli.output import fit_fields, print_json
from galton.cli.papers import labels, labels_a_table, shaping
from galton.errors import DataError, GaltonError, OptionError, note

if TYPE_CHECKING:
    import polars as pl

    from galton import Fit
    from galton.present.sheet import Sheet

Analysis = tuple[str, str, Callable[[], "pl.DataFrame"]]  # its flag and key in the JSON, its title, and how to get it


def add_tables(parser: argparse.ArgumentParser) -> Callable[..., Any]:
    """The flags that need no training rows. Returns a way to add more beside them."""
    add = parser.add_argument_group("tables and tests").add_argument
    add("--json", action="store_true", help="print everything as one JSON object")
    add("--full", action="store_true", help="list every coefficient in the summary, however many")
    add("--format", choices=("text", "markdown", "html", "latex"), help="a table for a paper, in place of the summary")
    add("--ratios", "--exponentiate", action="store_true", help="odds or rate ratios, with reference levels")
    add("--level", type=float, metavar="P", help="of the intervals (0.95)")
    add("--test", action="append", metavar="HYPOTHESIS", help='a Wald test, such as "a = b" or "a / b". Repeatable')
    add("--test-ratios", action="store_true", help="exponentiate their estimates")
    add("--vif", action="store_true", help="variance inflation factors")
    add("--vcov", action="store_true", help="the covariance of the coefficients")
    add("--variances", action="store_true", help="of random effects, with intervals")
    add("--smooths", action="store_true", help="each smooth's effective degrees of freedom and test")
    add("--group-effects", action="store_true", help="each group's absorbed or random effects")
    parser.set_defaults(profile=False)
    return add


def table_options(parsed: argparse.Namespace) -> dict[str, Any]:
    from galton.inference.tails import require_level

    if parsed.json and parsed.format:
        raise OptionError("Choose one of --json and --format.")
    if parsed.test_ratios and not parsed.test:
        raise OptionError("--test-ratios goes with --test.")
    require_level(level := 0.95 if parsed.level is None else parsed.level)
    return {"exponentiate": parsed.ratios, "level": level, "method": "profile" if parsed.profile else "wald"}


def wants_table(parsed: argparse.Namespace) -> bool:
    asked = parsed.ratios or parsed.profile or parsed.format or parsed.level or shaping(parsed)
    return bool(asked) or labels_a_table(parsed)


def hypothesis_tests(fit: Fit, parsed: argparse.Namespace) -> pl.DataFrame:
    import polars as pl

    from galton.present.frames import Table

    tests = [fit.test(text, parsed.test_ratios, parsed.level or 0.95) for text in parsed.test]
    return Table(pl.concat(tests)).described(notes=tests[0]._notes)


def model_analyses(fit: Fit, parsed: argparse.Namespace) -> list[Analysis]:
    analyses: list[Analysis] = [
        ("test", "Wald tests", lambda: hypothesis_tests(fit, parsed)),
        ("vif", "Variance inflation", fit.vif),
        ("vcov", "Covariance", lambda: fit.vcov(names=True)),
        ("variances", "Random effects", lambda: fit.variances(parsed.level or 0.95)),
        ("smooths", "Smooths", fit.smooths),
        ("group_effects", "Group effects", fit.group_effects),
    ]
    return [analysis for analysis in analyses if getattr(parsed, analysis[0])]


class Results:
    """Prints each result as it comes, or keeps them all for the JSON."""

    def __init__(self, parsed: argparse.Namespace) -> None:
        self.parsed, self.errors = parsed, list[str]()
        self.sheets: list[Sheet] = []  # for --table
        self.frames: dict[str, pl.DataFrame] = {}  # for --plot

    @contextmanager
    def attempt(self, flag: str) -> Iterator[None]:
        try:
            yield
        except GaltonError as error:
            self.errors.append(f"{flag}: {error}")

    def describe(self, fit: Fit, summary: str, analyses: Sequence[Analysis]) -> None:
        parsed = self.parsed
        if not (parsed.format or parsed.json):
            print(summary, flush=True)
        table = self.estimates([fit]) if parsed.table or (wants_table(parsed) and not parsed.json) else None
        if parsed.json:
            print_json(self.fields(fit, analyses))
            return
        if wants_table(parsed) and (table or parsed.format):
            print("\n" * (not parsed.format) + (table or summary))
        self.print_analyses(fit, analyses)

    def estimates(self, fits: Sequence[Fit], names: Sequence[str] | None = None) -> str | None:
        from galton.present.formats.rendering import renderer
        from galton.reports.publishing import sheet

        parsed = self.parsed
        with self.attempt("the table"):
            options = table_options(parsed) | shaping(parsed)
            self.sheets.append(sheet([fit._result for fit in fits], names=names, labels=labels(parsed), **options))
            return renderer(parsed.format or "text")(self.sheets[-1])
        return None

    def print_analyses(self, fit: Fit, analyses: Sequence[Analysis], suffix: str = "") -> None:
        from galton.present.formats.rendering import renderer

        for flag, title, compute in analyses:
            with self.attempt(f"--{flag.replace('_', '-')}{suffix}"):
                frame = self.frames[flag] = compute()
                sheet = self._sheet(fit, title + suffix, frame)
                in_sentences = flag == "check" and not self.parsed.format  # which a table can't wrap
                print(f"\n{title}\n\n{frame}" if in_sentences else "\n" + renderer(self.parsed.format or "text")(sheet))

    def _sheet(self, fit: Fit, title: str, frame: pl.DataFrame) -> Sheet:
        """To print. Its form for a paper is kept for --table."""
        from galton.present.entries import Wording, outcomes_of
        from galton.present.results import results_sheet

        parsed, notes = self.parsed, list(getattr(frame, "_notes", ()) or fit.model.footnotes)
        wording = Wording(labels(parsed), outcomes_of(fit.model), fit.model.provenance)
        for_paper = partial(results_sheet, title, frame, notes, parsed.level or 0.95, wording)
        if parsed.table:
            self.sheets.append(for_paper())
        return for_paper() if parsed.label else results_sheet(title, frame, notes)

    def fields(self, fit: Fit, analyses: Sequence[Analysis]) -> dict[str, Any]:
        fields, earlier = fit_fields(fit), len(self.errors)
        if wants_table(self.parsed):
            with self.attempt("the table"):
                fields["table"] = _coefficients(fit, **table_options(self.parsed)).to_dicts()
        for flag, title, compute in analyses:
            with self.attempt(f"--{flag.replace('_', '-')}"):
                frame = self.frames[flag] = compute()
                fields[flag] = frame.to_dicts()
                if self.parsed.table:
                    self._sheet(fit, title, frame)
        return fields | ({"errors": errors} if (errors := self.errors[earlier:]) else {})

    def finish(self) -> None:
        if self.sheets and self.parsed.table:
            from galton.present.formats.rendering import write_sheets

            with self.attempt("--table"):
                write_sheets(self.sheets, self.parsed.table, self.parsed.format or "text")
        if self.errors:
            raise DataError("\n".join(self.errors))


def _coefficients(fit: Fit, exponentiate: bool, level: float, method: str) -> pl.DataFrame:
    import polars as pl

    table = fit.table(exponentiate, level)
    if method == "wald":
        return table
    return table.with_columns(fit.conf_int(level, method).drop("term").select(pl.all().exp() if exponentiate else "*"))


def row_diagnostics(fit: Fit, seed: int) -> pl.DataFrame:
    """One row for each of the input's, counted from 1. A multinomial has residuals for each class."""
    import polars as pl

    columns: dict[str, Any] = {}
    for kind in ("response", "pearson", "deviance"):
        values = fit.residuals(kind)
        names = [kind] if values.ndim == 1 else [f"{kind}:{label}" for label in fit.classes]
        columns |= dict(zip(names, values.reshape(len(values), -1).T, strict=True))
    frame = pl.DataFrame(columns).with_row_index("row", 1)
    try:
        frame = frame.with_columns(standardized=fit.residuals("standardized")).hstack(fit.influence())
    except DataError as error:
        note(f"The residuals are written without leverage. {error}")
    with suppress(DataError):  # some families have no distribution
        frame = frame.with_columns(quantile=fit.residuals("quantile", seed))
    return frame
