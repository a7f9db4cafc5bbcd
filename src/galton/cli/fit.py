"""galton fit"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import fit_fields, print_json, require_separate, tell

EXAMPLES = """
    galton fit heights.csv "height ~ father + mother + sex"
    galton fit o-rings.csv "damaged ~ temperature" --plot fit.png --save model.json
    galton fit policies.csv "claims ~ region + ns(age, 4)" --family poisson --offset "log(years)"
    galton fit trial.xlsx "cured ~ dose * sex" --ratios --profile --anova --report report.html
    galton fit points.txt --solver gd --step 0.001 --epochs 500 --start 1
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "fit", run, "fit a model to a file, and print its summary", EXAMPLES)
    parser.usage = "galton fit FILE [FORMULA] [options]"
    flags.add_data(parser)
    add = parser.add_argument_group("output").add_argument
    add("--save", metavar="MODEL.json", help="save the model, for predict, evaluate and show")
    add("--plot", metavar="OUT.png", help="draw the fit, as PNG, SVG or PDF")
    add(
        "--plot-kind",
        metavar="KIND",
        help="a plot by name, such as effects, diagnostics, roc, calibration, lift or trace",
    )
    add("--report", metavar="OUT.html", help="write one self-contained page")
    add("--json", action="store_true", help="print one JSON object in place of the summary")
    add("--full", action="store_true", help="list every coefficient, however many")
    for add_flags in (flags.add_model, flags.add_inference, flags.add_penalty, flags.add_solver, flags.add_reading):
        add_flags(parser)


def run(parsed: argparse.Namespace) -> None:
    from galton.present.summary import summarise

    require_separate([parsed.file], [parsed.save, parsed.plot, parsed.report])
    options = flags.given(parsed, flags.MODEL, flags.INFERENCE, flags.PENALTY, flags.READING)
    fit = galton.fit(parsed.formula, parsed.file, solver=flags.chosen_solver(parsed), **options)
    for guess in fit.model.provenance.reading_notes:
        tell("note", guess)
    if parsed.save:
        fit.save(parsed.save)
    if parsed.json:
        print_json(fit_fields(fit))
    else:
        print(summarise(fit.model, parsed.full, reading_notes=False))
    if parsed.plot:
        fit.plot(parsed.plot_kind, path=parsed.plot)
    if parsed.report:
        fit.report(parsed.report)
