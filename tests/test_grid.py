"""Every kind of model with every option, source and method is right or refused, as docs/grid.md says."""

import re
from pathlib import Path

import dask
import pytest
from grid import DATA, KINDS, METHODS, OPTIONS, SOURCES, refusal

import galton
from galton.options import OPTION_NAMES

pytestmark = pytest.mark.filterwarnings("ignore::galton.GaltonNote")
CHECKS = OPTIONS | SOURCES | METHODS
PAGE = (Path(__file__).parent.parent / "docs" / "grid.md").read_text(encoding="utf-8")
ROWS = [[cell.strip() for cell in line.split("|")[1:-1]] for line in PAGE.splitlines() if line.startswith("| ")]


def promised():
    """For each row of the table, the kinds that it works with."""
    table = {}
    for features, words in ROWS[2:]:
        named = set(re.sub("^(All but |All$|Only )", "", words).split(", ")) - {""}
        assert named <= KINDS.keys()
        table |= dict.fromkeys(features.split("; "), KINDS.keys() - named if words.startswith("All") else named)
    return table


@pytest.mark.parametrize("kind", KINDS)
def test_each_cell_is_right_or_refused_as_the_manual_says(kind):
    with dask.config.set(scheduler="synchronous"):
        refusals = {name: refusal(check, KINDS[kind]) for name, check in CHECKS.items()}
    table = promised()
    assert not {name: why or "works" for name, why in refusals.items() if (why is None) != (kind in table[name])}


def test_the_grid_holds_every_option_and_method():
    assert promised().keys() == CHECKS.keys()
    named = set(re.findall(r"`(\w+)", " ".join(CHECKS)))
    methods = {name for name, value in vars(galton.Fit).items() if callable(value) and not name.startswith("_")}
    elsewhere = {"family", "scheduler"}  # the kinds themselves; and tests/scale has a cluster
    assert not (OPTION_NAMES | methods) - named - elsewhere


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KINDS["poisson"](l1_ratio=0), "l1_ratio shapes a penalty, so it needs alpha"),
        (lambda: KINDS["poisson"](standardize=False), "standardize shapes a penalty"),
        (lambda: KINDS["poisson"](penalty_factor={"x": 0}), "penalty_factor shapes a penalty"),
        (lambda: KINDS["penalised"](folds=3), "folds is for cross-validation"),
        (lambda: KINDS["logistic"](solver=galton.SGD(), seed=3), r"SGD\(seed=3\)"),
        (lambda: galton.path("y ~ x", DATA, reml=False), "which a path doesn't take"),
        (lambda: galton.compare("y ~ x", DATA, survey_strata="half"), "takes no survey_strata"),
        (lambda: KINDS["multinomial"].fit.classify(DATA, 0.9), "threshold is for the event"),
        (lambda: KINDS["poisson"].fit.evaluate(DATA, threshold=0.9), "threshold is for the event"),
        (lambda: galton.fit("grade ~ x | firm", DATA, family="ordinal"), "takes no absorbed effects"),
        (lambda: galton.compare("visits ~ x", DATA, family="poisson", zero="~ 1"), "not the zero-inflated poisson"),
        (lambda: KINDS["absorbed"].fit.proportional_odds(), "an assumption of an ordinal model"),
    ],
)
def test_what_would_have_no_effect_is_refused_for_the_true_reason(call, message):
    with pytest.raises(galton.DataError, match=message):
        call()


@pytest.mark.parametrize("constraint", [{"bounds": {"z": (-0.1, None)}}, {"monotone": {"z": "increasing"}}])
def test_what_a_constraint_pins_has_no_p_value(constraint):
    fit = KINDS["poisson"](**constraint)
    drawn = fit.bootstrap(9)
    for table in fit.margins(), drawn.margins(level=0.5), drawn.table(level=0.5):
        assert table["term"].filter(table["p_value"].is_nan()).to_list() == ["z"]
