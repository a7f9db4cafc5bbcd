"""galton.stepwise"""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.api.fit import Fit
from galton.data.loading import load, opened
from galton.data.training import formula_for
from galton.fitting.stepwise import Search, Step
from galton.fitting.trained import Trained
from galton.options import Options, one_of

if TYPE_CHECKING:
    from galton.present.frames import Table


class Selected(Fit):
    """The fit that a search chose."""

    def __init__(self, trained: Trained, steps: list[Step], criterion: str) -> None:
        super().__init__(trained.model, trained)
        self._steps, self._criterion = steps, criterion

    @property
    def steps(self) -> Table:
        """The search: each `step` (start, drop or add), its `term`, and the `aic` or `bic` after it."""
        from galton.present.frames import Table

        return Table(self._steps, ["step", "term", self._criterion], orient="row")


def stepwise(
    formula: str | None,
    data: object,
    criterion: str = "aic",
    direction: str = "both",
    keep: str | Sequence[str] = (),
    **options: Any,
) -> Selected:
    """The fit of those of the formula's terms that a search by "aic" or "bic" chooses, with its `steps`.

    `direction` is "both" or "backward", which start from all the terms, or "forward", which starts from those to
    `keep`. A term stays while another contains it. The options are those of `fit`.
    """
    criterion = one_of("criterion", criterion, ("aic", "bic"))
    direction, parsed = one_of("direction", direction, ("both", "backward", "forward")), Options.parse(options)
    with ExitStack() as resources, np.errstate(all="ignore"), opened(formula, data, parsed) as table:
        search = Search(load(table, formula_for(formula, table.names, parsed), parsed, resources), parsed, criterion)
        trained, steps = search.run(direction, [keep] if isinstance(keep, str) else list(keep or ()))
        weakref.finalize(trained, resources.pop_all().close)
        return Selected(trained, steps, criterion)
