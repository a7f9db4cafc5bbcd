"""A dummy for each of many small groups biases a logistic fit however many groups there are."""

from galton.data.training import Training
from galton.formula.encoding import Encoding
from galton.formula.vocabulary import unwrapped

FEWEST_GROUPS = 8
LARGEST_GROUP = 15  # on average. In groups of m rows, log odds ratios are about m / (m - 1) times too large


def dummy_remarks(training: Training) -> tuple[str, ...]:
    encoding, likelihood = training.predictors, training.likelihood
    remedy = likelihood.family.if_many_small_groups
    if not remedy or not isinstance(encoding, Encoding) or len(encoding.terms) < 2:
        return ()
    factors = [term for term in encoding.terms if len(term.variables) == 1 and term.factors]
    term = max(factors, key=lambda term: term.n_cells, default=None)
    counts_trials = training.response.counted or any(weights.kind == "trials" for weights in training.weights)
    n_trials = (likelihood.totals.weight if counts_trials else likelihood.totals.n_obs) + training.n_separated
    if term is None or term.n_cells < FEWEST_GROUPS or n_trials > LARGEST_GROUP * term.n_cells:
        return ()
    return (
        f"{term.name} has {term.n_cells:,} levels of about {n_trials / term.n_cells:.0f} rows. A coefficient for each "
        "exaggerates the other effects: in pairs, it squares an odds ratio. For matched sets or other small groups, "
        f"write {remedy.format(group=unwrapped(term.variables[0]))} in its place.",
    )
