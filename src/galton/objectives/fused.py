"""The kernel for many rows: a compiled loop, wherever the family and the design suit it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from galton import plan
from galton.families.choice import make_family
from galton.families.family import Family, Information
from galton.linalg.block import Block, Cut, uncut
from galton.linalg.design import Design
from galton.objectives.kernel import Kernel, Summary
from galton.sources.local import in_memory
from galton.sources.source import Source, add, fold


@dataclass(slots=True, eq=False)
class FusedKernel(Kernel):
    loss: Family

    def summed(self, blocks: Source[Block], coef: np.ndarray, information: Information) -> Summary:
        return self._swept(blocks, coef, information, False).summary()

    def measuring(
        self, blocks: Source[Block], coef: np.ndarray, information: Information, rough: np.ndarray | None
    ) -> tuple[Summary, np.ndarray | None]:
        if self.loss.row_formula(information) is None:
            return Kernel.measuring(self, blocks, coef, information, rough)
        swept = self._swept(blocks, coef, information, True)
        return swept.summary(), swept.magnitudes()

    def _swept(self, blocks: Source[Block], coef: np.ndarray, information: Information, measured: bool) -> Any:
        return blocks.transform(partial(self._of_part, coef, information, measured)).reduce(lambda swept: swept)

    def _of_part(self, coef: np.ndarray, information: Information, measured: bool, part: Iterable[Block]) -> list[Any]:
        blocks = iter(uncut(part))
        design, formula = (first := next(blocks)).design, self.loss.row_formula(information)
        blocks, layout = chain([first], blocks), design.layout
        plain = type(design) is Design and type(design.dense) is np.ndarray and layout.feeds is None
        if plain and formula and (not information or (plan.packs(layout.n_dense) and layout.has_dense_border)):
            from galton.fused.passes import Swept

            return [Swept(layout, bool(information), measured).over(blocks, formula, coef)]
        in_cache = part if isinstance(part, Cut) else blocks
        return [_ByArrays(fold(in_cache, partial(self.evaluate, coef, information), add))]


@dataclass(slots=True, eq=False)
class _ByArrays:
    """In the place of a `Swept`."""

    sums: Summary

    def __iadd__(self, other: _ByArrays) -> _ByArrays:
        return _ByArrays(add(self.sums, other.sums))

    def summary(self) -> Summary:
        return self.sums

    def magnitudes(self) -> None:
        return None


def load_compiled_pass() -> None:
    """Spend Numba's start-up time now."""
    no_rows = Block(Design.of(np.empty((0, 1))), np.empty(0))
    FusedKernel(make_family("gaussian")).summed(in_memory([no_rows]), np.zeros(1), None)
