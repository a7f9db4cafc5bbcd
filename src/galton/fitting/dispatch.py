"""The solver that a fit's options call for."""

from dataclasses import replace
from functools import partial

from galton import plan
from galton.data.training import Training
from galton.errors import OptionError
from galton.fitting.assembly import assemble
from galton.fitting.far_values import farthest, maximise_or_name_far_value, require_true_aliases
from galton.fitting.separation import drop_separated, explain
from galton.fitting.trained import Trained, fixed_order
from galton.formula.encoding import Encoding
from galton.linalg.blas import load_scipy
from galton.options import Options
from galton.solvers.estimate import Estimate
from galton.solvers.far_rows import FarRowsOverflow
from galton.solvers.separation import Separated
from galton.sources.budget import budget


def train(training: Training, options: Options) -> Trained:
    load_scipy()
    if options.device is not None:
        from galton.fitting.on_device import train_on_device

        return train_on_device(train, training, options)
    if plan.may_lack_room(training.likelihood.width):
        training = replace(training, likelihood=replace(training.likelihood, memory=budget(options.memory)))
    with fixed_order(training.likelihood):
        try:
            trained = _by_its_solver(training, options)
        except FarRowsOverflow:
            raise farthest(training)[1] from None
        require_true_aliases(training, trained.model.aliases)
    return trained


def _by_its_solver(training: Training, options: Options) -> Trained:
    if isinstance(training.predictors, Encoding) and training.predictors.smooths:
        from galton.fitting.smooth.train import train_smooths

        return train_smooths(training, options)
    if any(groups.grouping.random for groups in training.groups):
        from galton.fitting.mixed.train import train_mixed

        return train_mixed(training, options)
    if options.reml is not None or options.quadrature is not None:
        raise OptionError("reml and quadrature are for a model with random effects, such as y ~ x + (1 | group).")
    if training.groups and options.constrained:
        raise OptionError("A model with absorbed effects takes no monotone or bounds. Use C(group) instead.")
    if training.groups:
        from galton.fitting.absorbed.train import train_absorbed

        return train_absorbed(training, options)
    if options.penalised:
        from galton.fitting.penalised import train_penalised

        return train_penalised(training, options)
    if options.constrained:
        from galton.fitting.constrained.train import train_constrained

        return train_constrained(training, options)
    training, estimate, method = estimated(training, options)
    return Trained(assemble(training, estimate, options, method), training, estimate, options=options)


def estimated(training: Training, options: Options) -> tuple[Training, Estimate, str]:
    likelihood, information = training.likelihood, options.cov != "none"
    if options.constrained:
        from galton.fitting.constrained.train import constraints_of

        return training, constraints_of(training, options).estimate(), "maximum likelihood"
    if options.firth:
        from galton.solvers.firth import reduce_bias

        return training, reduce_bias(likelihood), "Firth's bias reduction"
    if options.solver is not None:
        from galton.solvers.gradient.descent import descend

        estimate = descend(likelihood, options.solver, information)
        return training, estimate, options.solver.describe(len(estimate.trace) - 1)
    if likelihood.family.n_submodels:
        from galton.fitting.two_part import fit_two_parts

        return training, fit_two_parts(training), "maximum likelihood"
    solve = partial(maximise_or_name_far_value, training, information)
    method = "least squares" if likelihood.family.least_squares else "maximum likelihood"
    if options.separation == "drop":
        return *drop_separated(training, solve), method
    try:
        return training, solve(likelihood), method
    except Separated as separated:
        raise explain(training, separated) from None
