"""A fit whose rows visit a device. What follows the fit works on the host's own rows, and the device's are let go."""

from collections.abc import Callable
from dataclasses import replace

from galton.data.devices import brought_back, expanded, sent_to_device
from galton.data.training import Training
from galton.fitting.trained import Trained
from galton.options import Options


def train_on_device(train: Callable[[Training, Options], Trained], training: Training, options: Options) -> Trained:
    visiting, options = sent_to_device(training, options), replace(options, device=None)
    trained = train(visiting, options)
    if visiting is training:
        return trained
    likelihood, source = trained.training.likelihood, expanded(training).likelihood.source
    if trained.training.n_separated:
        source = brought_back(likelihood.source, source)
    estimate = replace(trained.estimate, likelihood=replace(trained.estimate.likelihood, source=source))
    return replace(
        trained, training=replace(trained.training, likelihood=replace(likelihood, source=source)), estimate=estimate
    )
