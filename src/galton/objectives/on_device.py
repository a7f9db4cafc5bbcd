"""The kernel for rows on a device. No block fits its cache, and each call costs the host as much as 100 MB of reading.

So a pass takes whole parts, and products share one reading of the rows where they can.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from galton.families.family import Information
from galton.linalg.block import Block, uncut
from galton.objectives.kernel import Kernel, Summary
from galton.sources.source import Source


@dataclass(slots=True, eq=False)
class DeviceKernel(Kernel):
    def pieces(self, blocks: Source[Block]) -> Source[Block]:
        return blocks.transform(uncut)

    def probing(
        self, coef: np.ndarray, information: Information, probe: np.ndarray, block: Block
    ) -> tuple[Summary, np.ndarray]:
        if coef.ndim > 1 or block.design.layout.feeds is not None:
            return Kernel.probing(self, coef, information, probe, block)
        both = block.design.times(np.column_stack([coef, probe]))
        eta = both[:, 0] if block.offset is None else both[:, 0] + block.offset
        return self.at_predictor(eta, information, block), both[:, 1]
