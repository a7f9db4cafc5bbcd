"""galton fit"""

from __future__ import annotations

import argparse
import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import galton
from galton.cli import flags
from galton.cli.analyses import Analysis, Results, add_tables, model_analyses, row_diagnostics, table_options
from galton.cli.effects import add_effects, check_effects, chosen_values, effect_analyses
from galton.cli.groups import add_groups, chosen_fit, run_groups
from galton.cli.output import tell
from galton.cli.overwriting import require_separate
from galton.cli.papers import add_paper, check_paper, labels
from galton.cli.plots import add_plot, check_drawing, draw
from galton.errors import OptionError

if TYPE_CHECKING:
    from galton import Fit

EXAMPLES = """
    galton fit o-rings.csv "damaged ~ temperature" --plot fit.png --save model.json
    galton fit policies.csv "claims ~ region + s(age)" --family poisson --offset "log(years)"
    galton fit cohort.sav "died ~ smoking + age" --ratios --crude --counts --table table.docx
    galton fit trial.xlsx "cured ~ arm * sex + (1 | site)" --contrasts arm --within sex
    galton fit points.txt --solver gd --step 0.001 --epochs 500 --start 1
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "fit", run, "fit a model to a file, and print its summary", EXAMPLES)
    parser.usage = "galton fit FILE [FORMULA] [options]"
    flags.add_data(parser)
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="MODEL.json", help="save the model, for predict, evaluate and show")
    add("--report", metavar="OUT.html", help="write one self-contained page")
    add("--residuals", metavar="OUT.csv", help="write residuals, leverage and Cook's distance for each input row")
    add_plot(parser, has_rows=True)
    add = add_tables(parser)
    add("--profile", action="store_true", help="profile-likelihood intervals")
    add("--anova", action="store_true", help="a test of each term")
    add("--anova-type", type=int, choices=(1, 2, 3), help="in order, after the other terms (2), or averaged over them")
    add("--anova-test", choices=("LR", "F", "wald"), help="for --anova and --against; by default chosen from the fit")
    add("--against", action="append", metavar="FORMULA", help="compare with a nested model. Repeatable")
    add("--check", action="store_true", help="check the model's assumptions, with verdicts and remedies")
    add("--proportional-odds", action="store_true", help="test that assumption of an ordinal model")
    add_effects(parser)
    add_paper(parser, has_rows=True)
    add_groups(parser)
    for add_flags in (flags.add_model, flags.add_inference, flags.add_penalty, flags.add_solver, flags.add_reading):
        add_flags(parser)


def run(parsed: argparse.Namespace) -> None:
    from galton.present.summary import summarise
    from galton.tables import write_table

    outputs, predict = [parsed.save, parsed.plot, parsed.report, parsed.residuals, parsed.table], parsed.predict or []
    require_separate([parsed.file, *predict[:1]], [*outputs, *predict[1:]])
    check_drawing(parsed)
    check_effects(parsed)
    check_paper(parsed)
    is_random = parsed.solver == "sgd" or parsed.bootstrap is not None or bool(parsed.residuals)
    flags.check_seed(parsed, is_random, "--alpha cv, --solver sgd, --bootstrap or --residuals")
    parsed.anova = parsed.anova or parsed.anova_type is not None
    if parsed.anova_test and not (parsed.anova or parsed.against):
        raise OptionError("--anova-test chooses the test for --anova or --against. Add one of them.")
    if parsed.against and _is_stream(parsed.file):
        raise OptionError("--against reads the data again for each formula, so it needs a file and not a pipe.")
    results, level = Results(parsed), table_options(parsed)["level"]
    options = flags.given(parsed, flags.MODEL, flags.INFERENCE, flags.PENALTY, flags.READING)
    options["solver"] = flags.chosen_solver(parsed)
    if parsed.by:
        run_groups(parsed, options)
        return

    def fit_formula(formula: str | None) -> Fit:
        return galton.fit(formula, parsed.file, **options)

    fit = chosen_fit(parsed, options)
    for guess in fit.model.provenance.reading_notes:
        tell("note", guess)
    if parsed.save:
        with results.attempt("--save"):
            fit.save(parsed.save)
    summary = str(summarise(fit.model, parsed.full, reading_notes=False))
    results.describe(fit, summary, _analyses(fit, fit_formula, level, parsed))
    if parsed.residuals:
        with results.attempt("--residuals"):
            write_table([row_diagnostics(fit, parsed.seed or 0)], parsed.residuals)
    if parsed.plot:
        with results.attempt("--plot"):
            draw(fit, level, chosen_values(parsed), parsed, results.frames)
    if parsed.report:
        with results.attempt("--report"):
            fit.report(parsed.report, profile=parsed.profile, level=level, labels=labels(parsed))
    results.finish()


def _is_stream(path: str) -> bool:
    return path == "-" or (os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)))


def _analyses(fit: Fit, fit_formula: Callable[[str], Fit], level: float, parsed: argparse.Namespace) -> list[Analysis]:
    from galton.results.anova.terms import default_test

    test, df_resid, number = parsed.anova_test, fit.model.test_df, parsed.anova_type or 2
    term_test = test or default_test(fit.model)
    statistic = "chi-squared" if term_test == "LR" or df_resid == math.inf else "F"
    kind = {"LR": "likelihood ratio, ", "wald": "Wald, ", "F": ""}[term_test]
    nested = "chi-squared" if test == "LR" or df_resid == math.inf else "F"
    analyses: list[Analysis] = [
        ("anova", f"Type {'I' * number} tests ({kind}{statistic})", lambda: fit.anova(test=test, type=number)),
        ("against", f"Nested models ({nested})", lambda: fit.anova(*map(fit_formula, parsed.against), test=test)),
        ("check", "Checks", fit.check),
        ("stepwise", "Stepwise search", lambda: fit.steps),  # type: ignore[attr-defined]
        ("proportional_odds", "Score tests of proportional odds", fit.proportional_odds),
    ]
    asked = [analysis for analysis in analyses if getattr(parsed, analysis[0])]
    return asked + effect_analyses(fit, level, parsed) + model_analyses(fit, parsed)
