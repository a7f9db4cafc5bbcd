"""Tables of a model with smooths."""

from __future__ import annotations

from galton.errors import DataError
from galton.model.model import Model
from galton.results.figures import Columns


def smooth_table(model: Model) -> Columns:
    if not model.curves:
        raise DataError("This model has no smooths. Write one as y ~ s(x).")
    by_level = any(curve.level is not None for curve in model.curves)
    names = ["term", *["level"] * by_level, "edf", "test_df", "statistic", "p_value"]
    return {name: [getattr(curve, name) for curve in model.curves] for name in names}
