"""A dummy for each of many small groups biases a logistic fit however many groups there are."""

from galton.data.training import Training
from galton.formula.encoding import Encoding
from galton.formula.vocabulary import unwrapped

FEWEST_GROUPS = 8
LARGEST_GROUP = 15  # on average. In groups of m rows, log odds ratios are about m / (m - 1) times too large


def dummy_remarks(training: Training) -> tuple[str, ...]:
    encoding = training.predictors
    if (
        not training.likelihood.family.if_many_small_groups
        or not isinstance(encoding, Encoding)
        or len(encoding.terms) < 2
    ):
        return ()
    factors = [term for term in encoding.terms if len(term.variables) == 1 and term.factors]
    term = max(factors, key=lambda term: term.n_cells, default=None)
    return () if term is None else bias_remarks(training, term.name, term.n_cells, str(unwrapped(term.variables[0])))


def bias_remarks(training: Training, name: str, n_levels: int, group: str) -> tuple[str, ...]:
    likelihood, remedy = training.likelihood, training.likelihood.family.if_many_small_groups
    counts_trials = training.response.counted or any(weights.kind == "trials" for weights in training.weights)
    n_trials = (likelihood.totals.weight if counts_trials else likelihood.totals.n_obs) + training.n_separated
    if not remedy or n_levels < FEWEST_GROUPS or n_trials > LARGEST_GROUP * n_levels:
        return ()
    return (
        f"{name} has {n_levels:,} levels of about {n_trials / n_levels:.0f} rows. A coefficient for each "
        "exaggerates the other effects: in pairs, it squares an odds ratio. For matched sets or other small groups, "
        f"write {remedy.format(group=group)} in its place.",
    )
