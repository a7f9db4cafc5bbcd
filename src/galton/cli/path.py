"""galton path"""

import argparse
from typing import Any

import galton
from galton.cli import flags
from galton.cli.output import check_plot, print_json, tell
from galton.cli.overwriting import require_separate

GRID = ("alphas", "n_alphas", "alpha_min_ratio")
EXAMPLES = """
    galton path heights.csv "height ~ father + mother + sex" --plot path.png
    galton path policies.csv "claims ~ ." --family poisson --l1-ratio 0.5 --folds 5 -o path.csv
    galton path reviews.libsvm --alphas 0.1,0.01,0.001 --json
"""


def register(commands: Any) -> None:
    parser = flags.add_command(commands, "path", run, "fit a lasso, ridge or elastic net at many strengths", EXAMPLES)
    parser.usage = "galton path FILE [FORMULA] [options]"
    flags.add_data(parser)
    add = parser.add_argument_group(
        "the strengths (--alpha cv, --folds or --fold-group cross-validates them)"
    ).add_argument
    add("--alphas", type=numbers, metavar="A,B,C", help="by default from the largest that matters, downwards")
    add("--n-alphas", type=int, metavar="N", help="how many (100)")
    add("--alpha-min-ratio", type=float, metavar="R", help="the smallest, as a share of the largest")
    add = parser.add_argument_group("output").add_argument
    add("-o", "--output", metavar="OUT.csv", help="write every alpha's coefficients, as CSV or Parquet")
    add("--plot", metavar="OUT.png", help="draw the path, as PNG, SVG or PDF")
    add("--plot-kind", choices=("path", "cv"), help="just one of the two panels")
    add("--json", action="store_true", help="print one JSON object in place of the table")
    add("--full", action="store_true", help="list every alpha")
    for add_flags in (flags.add_model, flags.add_penalty, flags.add_reading):
        add_flags(parser)


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.replace(",", " ").split()]


def run(parsed: argparse.Namespace) -> None:
    from galton.tables import write_table

    require_separate([parsed.file], [parsed.output, parsed.plot])
    check_plot(parsed.plot, parsed.plot_kind)
    flags.check_seed(parsed, False, "--alpha cv, --folds or --fold-group")
    path = galton.path(
        parsed.formula, parsed.file, **flags.given(parsed, GRID, flags.MODEL, flags.PENALTY, flags.READING)
    )
    for remark in path.notes:
        tell("note", remark)
    if parsed.json:
        figures = {"alphas" if name == "alpha" else name: values for name, values in path.figures().items()}
        chosen = {"alpha_min": path.alpha_min, "alpha_1se": path.alpha_1se} if path.folds else {}
        print_json(
            {"family": path.family, **figures, **chosen, "coef": dict(zip(path.names, path.coef.T, strict=True))}
        )
    else:
        print(path.summary(parsed.full))
    if parsed.output:
        write_table([path.table()], parsed.output)
    if parsed.plot:
        path.plot(parsed.plot_kind, parsed.plot)
