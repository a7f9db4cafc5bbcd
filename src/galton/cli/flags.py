"""Flags that several commands share. Each has the name of the option that it sets."""

import argparse
from collections.abc import Callable
from typing import Any

from galton.cli.help import Help
from galton.errors import OptionError

READING = (
    "encoding",
    "separator",
    "decimal",
    "header",
    "skip",
    "date_order",
    "dash",
    "sheet",
    "missing",
    "percent",
    "first_year",
    "summary_rows",
)
MODEL = (
    "family",
    "link",
    "power",
    "zero",
    "hurdle",
    "event",
    "weights",
    "frequency",
    "offset",
    "subset",
    "threads",
    "memory",
    "scheduler",
    "device",
    "monotone",
    "bounds",
)
INFERENCE = ("cov", "cluster", "survey_weights", "survey_strata", "firth", "separation", "reml", "quadrature")
PENALTY = ("alpha", "l1_ratio", "standardize", "penalty_factor", "folds", "fold_group", "seed")


def add_command(
    commands: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, examples: str
) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary[0].upper() + summary[1:] + ".",
        epilog="examples:\n" + "\n".join(f"  {line.strip()}" for line in examples.strip().splitlines()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
        add_help=False,
    )
    parser.add_argument("-h", "--help", action=Help, nargs="?", metavar="TOPIC", help="this page, one topic, or all")
    parser.set_defaults(run=run)
    return parser


def given(parsed: argparse.Namespace, *groups: tuple[str, ...]) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for group in groups for name in group if (value := getattr(parsed, name)) is not None}


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="text, Excel, Parquet, Stata, SPSS, SAS or JSON; a quoted glob; - for stdin"
    )
    parser.add_argument(
        "formula",
        metavar="FORMULA",
        nargs="?",
        help='such as "y ~ x + s(age) + (1 | site)"; by default the last column on the rest',
    )


def add_reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file (each is guessed unless given)").add_argument
    add("--encoding", metavar="NAME", help="such as utf-8, gbk or cp1252")
    add("--separator", metavar="CHAR", help="a character, or comma, semicolon, tab, bar, space or spaces")
    add("--decimal", metavar="CHAR", help="the decimal mark, . or ,")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row holds names")
    add("--skip", type=int, metavar="N", help="lines above the table")
    add("--date-order", choices=("dmy", "mdy"), help="how to read 05/01/2024")
    add("--dash", choices=("zero", "missing"), help="what a lone - means among numbers")
    add("--missing", metavar="MARKER", action="append", help="such as -99, or age=-99 for one column. Repeatable")
    add("--percent", choices=("all", "marked"), help="whether 12 beside 12%% is a percentage too")
    add("--first-year", type=int, metavar="YEAR", help="the earliest year that two digits may mean")
    add("--summary-rows", choices=("drop", "keep"), help="what to do with rows that may be totals or means")
    add("--sheet", metavar="NAME", help="a workbook's sheet, by name or by number from 1")


def add_model(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--family",
        metavar="NAME",
        help="gaussian, binomial, poisson, gamma, inverse_gaussian, tweedie, negative_binomial, quasibinomial, "
        "quasipoisson, multinomial, ordinal, beta or conditional_logistic; by default inferred from the response",
    )
    add(
        "--link",
        metavar="NAME",
        help="identity, log, logit, probit, cloglog, cauchit, inverse, inverse_squared or sqrt",
    )
    add("--power", type=_number_or_word, metavar="P", help="the tweedie variance power, or estimate (1.5)")
    add("--zero", metavar="TERMS", help='zero inflation for poisson or negative_binomial counts, such as "~ x"')
    add("--hurdle", metavar="TERMS", help="a hurdle at zero for such counts, likewise")
    add("--event", metavar="VALUE", help="the response value that is modelled as 1")
    add("--weights", metavar="COLUMN", help="precisions, or a binomial's trials: a column or expression")
    add("--frequency", metavar="COLUMN", help="how many rows each row stands for")
    add("--offset", metavar="COLUMN", help='a column or expression, such as "log(years)"')
    add("--subset", metavar="CONDITION", help="fit only these rows, such as \"age > 40 & sex == 'f'\"")
    add("--monotone", action=_Directions, metavar="NAME=WAY", help="such as age=increasing or decreasing. Repeatable")
    add(
        "--bounds", action=_Bounds, metavar="NAME=LOW,HIGH", help="of a coefficient, as dose=0,1 or dose=0,. Repeatable"
    )
    add = parser.add_argument_group("resources").add_argument
    add("--threads", type=int, metavar="N", help="by default every core that the process may use")
    add("--memory", metavar="SIZE", help="a budget such as 1GB; larger data is streamed from disk")
    add("--scheduler", metavar="ADDRESS", help="fit on this Dask cluster, whose workers must be able to read the files")
    add("--device", metavar="NAME", help="cuda fits on a GPU (cpu)")


def add_inference(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("standard errors and separation").add_argument
    add("--cov", metavar="KIND", help="classical, HC0, HC1, HC2, HC3, cluster, CR2 or none")
    add("--cluster", metavar="COLUMN", action="append", help="cluster by this column; give it twice for two ways")
    add("--survey-weights", metavar="COLUMN", help="for design-based errors; --cluster is then the sampling unit")
    add("--survey-strata", metavar="COLUMN", help="the survey's strata")
    add("--firth", action="store_true", default=None, help="Firth's bias reduction, finite even under separation")
    add("--reml", action=argparse.BooleanOptionalAction, help="for a linear mixed model: REML, or else ML (yes)")
    add("--quadrature", type=int, metavar="N", help="nodes for one scalar random term; 1 is Laplace (enough to settle)")
    add("--separation", choices=("error", "drop"), help="what to do with perfectly predicted rows (error)")


def add_penalty(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("penalties").add_argument
    add(
        "--alpha",
        type=_number_or_word,
        metavar="A",
        help="the strength, or cv or cv-1se to choose it by cross-validation",
    )
    add(
        "--l1-ratio",
        type=float,
        metavar="R",
        help="1 is the lasso (the default), 0 is ridge, between is the elastic net",
    )
    add("--standardize", action=argparse.BooleanOptionalAction, help="penalise on the standardised scale (yes)")
    add("--penalty-factor", action=_Factors, metavar="TERM=F", help="scale a term's penalty; 0 frees it. Repeatable")
    add("--folds", type=int, metavar="K", help="for cross-validation (10)")
    add("--fold-group", metavar="COLUMN", help="keep rows that share this value in one fold")
    add("--seed", type=int, metavar="N", help="for the folds, the bootstrap and SGD's shuffling (0)")


def check_seed(parsed: argparse.Namespace, is_random: bool, uses: str) -> None:
    """`is_random` tells whether the command draws anything besides folds."""
    has_folds = isinstance(parsed.alpha, str) or parsed.folds is not None or parsed.fold_group is not None
    if parsed.seed is not None and not (is_random or has_folds):
        raise OptionError(f"Nothing here is random. --seed goes with {uses}.")


def _number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


class _ByName(argparse.Action):
    """Gathers NAME=VALUE flags in a mapping."""

    form: str

    def convert(self, text: str) -> Any:
        return text

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, text: Any, flag: str | None = None
    ) -> None:
        name, _, written = text.rpartition("=")
        try:
            value = self.convert(written)
        except ValueError:
            name = ""
        if not name:
            parser.error(f"{flag} takes {self.form}; got {text!r}")
        setattr(namespace, self.dest, (getattr(namespace, self.dest) or {}) | {name: value})


class _Factors(_ByName):
    form = "TERM=NUMBER, such as age=0"

    def convert(self, text: str) -> float:
        return float(text)


class _Directions(_ByName):
    form = "NAME=increasing or NAME=decreasing"


class _Bounds(_ByName):
    form = "NAME=LOW,HIGH, such as dose=0,1 or, with no upper bound, dose=0,"

    def convert(self, text: str) -> tuple[float | None, float | None]:
        low, high = (float(end) if end.strip() else None for end in text.split(","))
        return low, high


def add_solver(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("gradient solvers (by default the fit is exact)").add_argument
    add("--solver", choices=("gd", "sgd"), help="batch or stochastic gradient descent")
    add("--step", type=float, metavar="S", help="the textbook's step, on raw columns; by default chosen automatically")
    add("--epochs", type=int, metavar="N", help="by default until it converges or stops improving")
    add("--start", type=float, metavar="W", help="where every coefficient begins (0)")
    add("--schedule", choices=("decay", "constant", "textbook"), help="how SGD's step shrinks (decay)")
    add("--no-shuffle", dest="shuffle", action="store_false", default=None, help="SGD visits rows in the file's order")


def chosen_solver(parsed: argparse.Namespace) -> Any:
    from galton.solvers.gradient.recipes import SGD, GradientDescent

    settings, stochastic = given(parsed, ("step", "epochs", "start")), given(parsed, ("schedule", "shuffle"))
    if parsed.solver == "sgd":
        return SGD(**settings, **stochastic, **given(parsed, ("seed",)))
    if stochastic:
        raise OptionError("--schedule and --no-shuffle are for --solver sgd.")
    if settings and parsed.solver is None:
        raise OptionError(f"--{next(iter(settings))} is for the gradient solvers. Add --solver gd or --solver sgd.")
    return GradientDescent(**settings) if parsed.solver else None
