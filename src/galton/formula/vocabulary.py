"""Which functions a formula has, under which names, and what to write in place of those that it lacks."""

from collections.abc import Container
from difflib import get_close_matches

from galton.errors import FormulaError
from galton.formula.mathematics import MATHEMATICS
from galton.formula.smooths.terms import SMOOTHS
from galton.formula.syntax import Call, Name, Node, walk
from galton.formula.transforms import LEARNERS

LISTS, FACTORS = ("[", "c"), ("C", "factor", "as.factor", "relevel")
OF_LEVELS = ("interaction", "lump", "merge")  # which learn from a factor's levels
KEEP_MISSING = (*FACTORS, "cut", "qcut", "lump", "merge")
OTHER_SPELLINGS = {
    "ceiling": "ceil", "asin": "arcsin", "acos": "arccos", "atan": "arctan", "asinh": "arcsinh", "qlogis": "logit",
    "pmin": "minimum", "pmax": "maximum", "where": "ifelse", "if_else": "ifelse", "tolower": "lower",
    "as.double": "as.numeric", "as.integer": "trunc",
    "as_factor": "factor", "as.character": "factor", "droplevels": "factor", "fct_collapse": "merge",
}  # fmt: skip
FUNCTIONS = (
    *MATHEMATICS, *OTHER_SPELLINGS, *LEARNERS, *SMOOTHS, *FACTORS, *LISTS, *OF_LEVELS,
    "seq", "I", "lower", "as.Date", "cbind", "offset", "strata",
)  # fmt: skip
INSTEAD = {  # for functions of R and patsy that are written otherwise here
    "Treatment": "Choose a reference level with C(g, ref='a').",
    "i": "For a factor, write C(g, ref=-1); for an event study, C(time_since_treatment, ref=-1).",
    **dict.fromkeys(("lag", "lead", "diff", "L", "l"), "Rows are in no order here, so compute that column first."),
    "Q": "Put an awkward name in backticks: `unit price`.",
    **dict.fromkeys(("ti", "t2", "lo"), "For a smooth curve, write s(x); for a surface, te(x, z)."),
    **dict.fromkeys(("is.na", "addNA"), "Incomplete rows are left out. To keep them, write C(g, missing='level')."),
    **dict.fromkeys(("quantile", "ntile", "cut_number"), "To cut at quantiles, write qcut(x, 4)."),
    **dict.fromkeys(("fct_lump", "fct_lump_min", "fct_lump_n"), "Write lump(g, rows=50) or lump(g, keep=10)."),
    **dict.fromkeys(("mean", "sd"), "center(x) subtracts the mean, and scale(x) also divides by the SD."),
    **dict.fromkeys(("min", "max"), "To compare row by row, use pmin(x, y) or pmax(x, y)."),
    **dict.fromkeys(("ordered", "as.ordered"), "Give the order of the levels with C(g, levels=c('a', 'b'))."),
}


def function_name(call: Call) -> str:
    return OTHER_SPELLINGS.get(call.plain_name, call.plain_name)


def unwrapped(node: Node) -> Node:
    """What is inside C(), factor() and relevel(), or else the variable itself."""
    while isinstance(node, Call) and function_name(node) in FACTORS and node.arguments:
        node = node.arguments[0]
    return node


def require_known_functions(node: Node, also: Container[str] = ()) -> None:
    """Before any cell is read, since an unknown function would have its arguments read as numbers."""
    for part in walk(node):
        if isinstance(part, Call) and function_name(part) not in FUNCTIONS and part.function not in also:
            raise misused(part)


def misused(call: Call) -> FormulaError:
    name = function_name(call)
    if name == "cbind":
        return FormulaError("cbind(successes, failures) takes two columns, and can only be the whole response.")
    if name == "offset":
        return FormulaError("offset() can only be added to the other terms: y ~ x + offset(log(years)).")
    if name == "strata":
        return FormulaError(
            "strata() can only be added to the other terms: case ~ x + strata(set). For an effect that differs "
            "among sets, cross it with what they were matched on: x + x:age."
        )
    if name in SMOOTHS:
        return FormulaError(f"A smooth can only be added to a model's other terms: y ~ z + {call}.")
    if name in FUNCTIONS:
        return FormulaError(f"{call} doesn't have the arguments that {call.function}() takes.")
    close = get_close_matches(name[:50], FUNCTIONS, 1)
    hint = f"Did you mean {close[0]}()?" if close else "A formula doesn't run Python: compute the column first."
    if len(call.arguments) == 1 and isinstance(call.arguments[0], Name) and len(str(call)) < 80:
        hint += f" If it is a column's name, put it in backticks: {Name(str(call))}."
    return FormulaError(f"There is no function {call.function[:50]}() in formulas. {INSTEAD.get(name, hint)}")
