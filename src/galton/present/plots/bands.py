"""How well a regression's predictions rank and match the response: calibration and lift."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from galton.errors import DataError
from galton.inference.bands import Bands
from galton.inference.tails import critical_value
from galton.model.model import Model
from galton.present.plots.marks import GUIDE, heading
from galton.present.plots.ranking import draw_lift
from galton.present.style import colour, plain


def calibration(model: Model, bands: Bands, axes: Axes) -> None:
    tenths = bands.merged(10)
    observed, margin = (part / tenths.exposure for part in (tenths.observed, np.sqrt(tenths.squares)))
    margin = critical_value(0.95) * margin
    axes.plot(tenths.rate, observed, "o", color=colour(0), ms=7, mec="white")
    axes.vlines(tenths.rate, observed - margin, observed + margin, color=colour(0), lw=1.3, alpha=0.5)
    axes.axline((tenths.rate[0], tenths.rate[0]), slope=1, **GUIDE)
    name = plain(model.response_label, 24) + " per unit of exposure" * bands.has_exposure
    axes.set(xlabel=f"Predicted {name}", ylabel="Observed")
    heading(axes, "Calibration", "Rows grouped by prediction, with 95% intervals.")


def lift(model: Model, bands: Bands, axes: Axes) -> None:
    if bands.observed.min() < 0 or not bands.observed.any():
        raise DataError('The lift plot is for a response of counts or amounts, not below zero. Try "calibration".')
    draw_lift(axes, *(np.r_[0.0, np.cumsum(part[::-1])] for part in (bands.exposure, bands.observed)))
    axes.set_xlabel(f"Share of {'exposure' if bands.has_exposure else 'rows'}, highest prediction first")
    heading(axes, "Lift", "The observed mean in that share, over the mean in all.")
