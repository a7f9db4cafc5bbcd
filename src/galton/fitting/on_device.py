"""A fit whose rows visit a device. What follows the fit works on the host's own rows, and the device's are let go."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from galton.data.devices import brought_back, expanded, visit_device
from galton.data.training import Training
from galton.fitting.trained import Trained
from galton.options import Options


def train_on_device(train: Callable[[Training, Options], Trained], training: Training, options: Options) -> Trained:
    with visit_device(training, options) as visiting:
        trained = train(visiting, replace(options, device=None))
        return trained if visiting is training else _on_rows_of(training, trained)


def _on_rows_of(training: Training, trained: Trained) -> Trained:
    likelihood, source = trained.training.likelihood, expanded(training).likelihood.source
    if trained.training.n_separated:
        source = brought_back(likelihood.source, source)
    at_home = partial(replace, source=source, kernel_type=training.likelihood.kernel_type)
    estimate = replace(trained.estimate, likelihood=at_home(trained.estimate.likelihood))
    return replace(trained, training=replace(trained.training, likelihood=at_home(likelihood)), estimate=estimate)
