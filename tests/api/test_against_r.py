"""Every family and link against R. answers.R made the data and the answers."""

import json
from pathlib import Path

import numpy as np
import pytest

import galton

HERE = Path(__file__).parent
CASES = json.loads((HERE / "answers.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['formula']} {list(case['options'].values())}")
def test_fit_matches_r(case):
    fit = galton.fit(case["formula"], HERE / "sample.csv", **case["options"])
    for field, expected in case["expect"].items():
        if expected == "Inf":  # a null model with means of zero has no deviance to speak of
            expected = np.nan
        rtol = case.get("rtol", 1e-7) * (1000 if field == "p_value" else 1)
        np.testing.assert_allclose(np.asarray(getattr(fit, field)), expected, rtol=rtol, atol=1e-300, err_msg=field)


def test_own_link_matches_the_built_in_one():
    own = galton.Link(
        "mine",
        link=lambda mean: np.log(-np.log1p(-mean)),
        inverse=lambda eta: -np.expm1(-np.exp(eta)),
        derivative=lambda eta: np.exp(eta - np.exp(eta)),
    )
    expected = next(case["expect"] for case in CASES if case["options"].get("link") == "cloglog")
    fit = galton.fit("binary ~ x + z + g", HERE / "sample.csv", link=own)
    np.testing.assert_allclose([fit.coef, fit.se], [expected["coef"], expected["se"]], rtol=1e-7)


@pytest.mark.parametrize(
    ("functions", "message"), [((np.log, np.exp, np.reciprocal), "derivative"), ((np.log, np.exp2, np.exp2), "undo")]
)
def test_own_link_must_be_consistent(functions, message):
    with pytest.raises(galton.DataError, match=message):
        galton.fit("count ~ x", HERE / "sample.csv", family="poisson", link=galton.Link("wrong", *functions))
