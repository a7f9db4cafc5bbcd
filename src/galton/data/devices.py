"""Training data on a device: arrays that are there already, and blocks that are sent there once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from galton import plan
from galton.data.training import Training
from galton.devices import OnDevice, on_host
from galton.devices.device import Device, named_device
from galton.devices.moving import sent
from galton.errors import DataError, OptionError
from galton.linalg.basis import Basis
from galton.linalg.block import Block, stack
from galton.linalg.design import Design
from galton.objectives.on_device import DeviceKernel
from galton.options import Options
from galton.solvers.gradient.recipes import SGD
from galton.sources.cluster import Cluster
from galton.sources.local import Local
from galton.sources.source import Source


def require_portable(options: Options) -> None:
    for used, what in (
        (options.cov == "CR2", 'cov="CR2", which works cluster by cluster,'),
        (isinstance(options.solver, SGD), "SGD, which works row by row,"),
        (options.power == "estimate", "Estimating a tweedie's power"),
        (options.form, f"A model with {options.form}="),
    ):
        if used:
            raise OptionError(f"{what} runs only on the CPU. Give it NumPy arrays or a table, and leave device out.")


def require_device(device: Device, options: Options) -> None:
    """For arrays that are on `device` already."""
    require_portable(options)
    if options.device is not None and (options.device == "cpu" or named_device(options.device).number != device.number):
        raise OptionError(f'X is on {device}, and is fitted there. Leave device="{options.device}" out, or move X.')


@contextmanager
def visit_device(training: Training, options: Options) -> Iterator[Training]:
    """The rows to fit, while the GPU that `device` names is the current one."""
    with nullcontext() if options.device in (None, "cpu") else named_device(str(options.device)).made_current():
        yield _sent_to_device(training, options)


def _sent_to_device(training: Training, options: Options) -> Training:
    """As it is, unless `device` names one that its rows aren't on."""
    likelihood, layout = training.likelihood, training.likelihood.basis.layout
    if options.device in (None, "cpu"):
        return training
    if isinstance(likelihood.source, Cluster):
        raise OptionError("device is for data on this machine, not on Dask. Leave one of them out.")
    if isinstance(next(iter(likelihood.source)).y, OnDevice):
        return training
    require_portable(options)
    if training.groups or training.matching or getattr(training.predictors, "smooths", None):
        raise OptionError("Absorbed or random effects, smooths and strata() run only on the CPU. Leave device out.")
    if layout.n_sparse > plan.MOST_SPARSE_ON_DEVICE:
        raise OptionError(
            f"A device holds a dense design, and this one has {layout.n_sparse:,} sparse columns or levels; the limit "
            f"is {plan.MOST_SPARSE_ON_DEVICE:,}. Leave device out, since the CPU makes use of their zeros."
        )
    training, device = expanded(training), named_device(str(options.device))
    n_rows = plan.device_rows(layout.width, likelihood.family.n_rivals)
    try:
        blocks = list(_joined(training.likelihood.source, partial(_converted, partial(sent, device=device)), n_rows))
    except (MemoryError, RuntimeError) as error:
        if "memory" not in f"{type(error).__name__} {error}".lower():
            raise
        size = 8 * likelihood.totals.n_rows * layout.width / 1e6
        raise DataError(f"The design takes {size:,.0f} MB, for which {device} has no room. Leave device out.") from None
    return replace(training, likelihood=replace(training.likelihood, source=Local([blocks]), kernel_type=DeviceKernel))


def brought_back(source: Source[Block], host: Source[Block]) -> Source[Block]:
    """Blocks that were sent from the host, when the fit has left out some of their rows."""
    return Local([[block] for block in source.map(partial(_converted, on_host))], host.threads)


def expanded(training: Training) -> Training:
    """With factors as plain dummies."""
    if not training.likelihood.basis.layout.n_sparse:
        return training
    layout = training.likelihood.basis.layout.expanded

    def plain(block: Block) -> Block:
        return block.with_design(Design(layout, block.design.to_array()))

    likelihood = replace(training.likelihood, source=training.likelihood.source.map(plain), basis=Basis.plain(layout))
    return replace(training, likelihood=likelihood, pairs=training.pairs.map(lambda pair: (pair[0], plain(pair[1]))))


def _converted(convert: Callable[[Any], Any], block: Block) -> Block:
    parts = (None if part is None else convert(part) for part in (*block.per_row, block.kept))
    return Block(Design(block.design.layout, convert(block.design.dense)), convert(block.y), *parts)


def _joined(blocks: Iterable[Block], send: Callable[[Block], Block], n_rows: int) -> Iterator[Block]:
    """The host's blocks suit its cache. They are joined on the device, so that the host holds no second copy."""
    pile: list[Block] = []
    for block in blocks:
        if sum(map(len, pile)) + len(block) > n_rows and pile:
            yield _stacked(pile)
            pile = []
        pile.append(send(block))
    yield _stacked(pile)


def _stacked(pile: list[Block]) -> Block:
    whole = stack(pile)
    if any(block.kept is not None for block in pile):
        whole.kept = np.concatenate([block.aligned(np.ones(len(block), bool, like=block.y), False) for block in pile])
    return whole
