"""The test of an ordinal model's assumption, for all its terms and for each."""

import math

from galton.errors import DataError, note
from galton.fitting.standard_errors import robust_covariance
from galton.fitting.trained import Trained, require_optimum, require_unconstrained
from galton.inference.parallel import differences, freed
from galton.inference.sandwich import bread
from galton.inference.tails import joint_test
from galton.inference.wald import wald
from galton.present.text import listed
from galton.results.analyses import NO_WALD
from galton.results.figures import Columns


def proportional_odds(trained: Trained) -> Columns:
    """Wald's statistic on one scoring step is the score statistic, and in that form it takes any covariance."""
    model, kind = trained.model, trained.model.provenance.cov
    if model.family.n_thresholds < 2:
        raise DataError("Proportional odds are an assumption of an ordinal model with three or more classes.")
    require_optimum(model, "The test of proportional odds")
    require_unconstrained(model, "The test of proportional odds")
    trained.informed("The test of proportional odds")
    with trained.unchanged() as estimate:
        estimate, step = freed(estimate)
        model.require_covariance("The test of proportional odds")
        robust = kind != "classical" and robust_covariance(trained.training, estimate, kind)
    working = robust.covariance if robust else bread(estimate)
    covariance, basis = estimate.covariance(working), estimate.likelihood.basis
    kept = set(basis.kept.tolist())
    terms = [(name, [at for at in span if at in kept]) for name, span in model.predictors.spans.items()]
    if not (terms := [(name, columns) for name, columns in terms if columns]):
        raise DataError("The model has no slopes, so there is nothing to test.")
    rows = []
    for name, columns in [("All terms", basis.kept[1:].tolist()), *terms]:
        combinations = differences(columns, basis.layout.width, model.family.n_thresholds)
        statistic = wald(step, covariance, combinations)
        rows.append((name, len(combinations), *joint_test(statistic, len(combinations), model.test_df)))
    if lost := [name for name, _, statistic, _ in rows if math.isnan(statistic)]:
        note(f"No test for {listed(lost)}: the covariance doesn't determine one, {NO_WALD}.")
    return {key: [row[at] for row in rows] for at, key in enumerate(("term", "df", "statistic", "p_value"))}
