"""Actual against expected: by a column, by the predicted rate, and against a rival."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from galton.errors import DataError
from galton.formula.syntax import Name
from galton.inference.experience import Breakdown, Totals
from galton.present.entries import Part, Wording
from galton.present.plots.findings import Findings
from galton.present.plots.marks import GUIDE, SLANTED, heading
from galton.present.plots.ranking import draw_lift, thinned
from galton.present.style import BLUE, INK, MUTED, ORANGE, legend, plain
from galton.present.text import display_width

BARS = "#d5dae0"
MOST_LEVELS = 40


def calibration(found: Findings, axes: Axes) -> None:
    assert found.by_rate is not None
    tenths = Totals(*found.by_rate.in_groups(10))
    predicted = tenths.expected / tenths.exposure
    axes.plot(predicted, tenths.actual / tenths.exposure, "o", color=BLUE, ms=7, mec="white")
    axes.vlines(predicted, *(limits := found.limits(tenths) / tenths.exposure), color=BLUE, lw=1.3, alpha=0.5)
    axes.axline((predicted[0], predicted[0]), slope=1, **GUIDE)
    axes.set(xlabel=f"Predicted {_rate_name(found, Wording())}", ylabel="Observed")
    intervals = f", with {100 * found.level:g}% intervals" * bool(np.isfinite(limits).any())
    heading(axes, "Calibration", f"Rows grouped by prediction{intervals}.")


def lift(found: Findings, axes: Axes) -> None:
    if (ordering := found.ordering) is None:
        raise DataError('The lift plot is for a response of counts or amounts, not below zero. Try "calibration".')
    draw_lift(axes, *(1 - part[::-1] for part in ordering.curve))
    axes.set_xlabel(f"Share of {found.exposure_name}, highest prediction first")
    heading(axes, "Lift", "The observed mean in that share, over the mean in all.")


def lorenz(found: Findings, wording: Wording, axes: Axes) -> None:
    if (ordering := found.ordering) is None:
        raise DataError('The Lorenz curve is for one event, or counts or amounts not below zero. Try "calibration".')
    rivals = [(found.contest.name, found.contest.ordering)] if found.contest and found.contest.ordering else []
    lines, labels = [], []
    for (name, own), color in zip([("Model", ordering), *rivals], (BLUE, ORANGE), strict=False):
        lines += axes.plot(*thinned(*own.curve), color=color)
        labels.append(f"{plain(wording.find(name) or name, 16)} {own.gini(bool(found.ranked)):.3f}")
    lines += axes.plot(*thinned(*ordering.perfect), color=MUTED, lw=1.1, ls=":")
    axes.fill_between(*(drawn := thinned(*ordering.curve)), drawn[0], color=BLUE, alpha=0.08, lw=0)
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=f"Share of {found.exposure_name}, lowest prediction first")
    axes.set_ylabel("Share of events" if found.ranked else f"Share of {_total_name(found, wording)}")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    _titled(
        axes, "Lorenz curve and Gini", lines, [*labels, f"Perfect {1 if found.ranked else ordering.perfect.gini:.3f}"]
    )


def double_lift(found: Findings, wording: Wording, axes: Axes) -> None:
    """Each series is over its own mean, so that a premium's loading doesn't count against it."""
    if (contest := found.contest) is None:
        raise DataError("The double lift plot needs a rival fit or column: against=, or galton evaluate --against.")
    exposure, *sums = contest.bands
    if not sums[0].sum() > 0:
        raise DataError("The double lift plot needs a response whose total is above zero.")
    actual, expected, rival = (part / exposure * exposure.sum() / part.sum() for part in sums)
    places, name = np.arange(len(exposure)), plain(wording.find(contest.name) or contest.name, 20)
    lines = axes.plot(places, actual, "o-", color=INK, ms=6, lw=1.0, mec="white", zorder=4)
    lines += axes.plot(places, expected, ".-", color=BLUE) + axes.plot(places, rival, ".--", color=ORANGE)
    _exposure_bars(axes, exposure, found.exposure_name)
    _level_ticks(axes, [f"{ratio:.2f}" for ratio in expected / rival], ordered=True)
    axes.set(xlabel=f"Ratio of the model to {name}", ylabel="Rate, over its own mean")
    _titled(axes, "Double lift", lines, ["Observed", "Model", name])


def one_way(found: Findings, wording: Wording, breakdown: Breakdown, outcome: int, axes: Axes) -> None:
    """`outcome` is the class, where there are several."""
    model, column = found.model, breakdown.name
    names = [
        "missing" if level is None else wording.level(Part(Name(column), column, str(level)))
        for level in breakdown.levels
    ]
    totals = breakdown.totals[outcome]
    if not breakdown.ordered and len(names) > MOST_LEVELS:
        names, totals = _largest(names, totals, breakdown.levels[-1] is None)
    places, dots = np.arange(len(names)), 6 if len(names) <= 24 else 4.5
    observed, fitted = totals.actual / totals.exposure, totals.expected / totals.exposure
    lines = axes.plot(places, observed, "o", color=INK, ms=dots, mec="white", mew=0.6, zorder=4)
    if joined := breakdown.ordered * (len(names) - (breakdown.levels[-1] is None)):
        axes.plot(places[:joined], fitted[:joined], color=BLUE)
    steps = (places[joined:, None] + [-0.4, 0.4, np.nan]).ravel()  # a dash for each level that has no neighbours
    lines += axes.plot(steps, np.repeat(fitted[joined:], 3), color=BLUE, solid_capstyle="butt")
    _exposure_bars(axes, totals.exposure, found.exposure_name, limits := found.limits(totals) / totals.exposure)
    axes.vlines(places, *limits.clip(*axes.get_ylim()), color=INK, lw=1.1, alpha=0.3)
    _level_ticks(axes, names, breakdown.ordered)
    share = f"Share of {plain(model.response.classes[outcome], 24)}" if model.family.per_class else ""
    axes.set_ylabel(share or _rate_name(found, wording).replace(" per unit of ", " / "))
    intervals = f", {100 * found.level:g}% interval" * bool(np.isfinite(limits).any())
    _titled(axes, wording.column(model, column), lines, [f"Observed{intervals}", "Fitted"])


def _largest(names: list[str], totals: Totals, ends_missing: bool) -> tuple[list[str], Totals]:
    """The levels with most exposure, the missing values, and then all the others as one."""
    size, sums = np.r_[totals.exposure[:-1], np.inf if ends_missing else totals.exposure[-1]], np.array(totals)
    order = np.argsort(-size, kind="stable")
    kept, rest = np.sort(order[: MOST_LEVELS - 1]), order[MOST_LEVELS - 1 :]
    pooled = np.column_stack([sums[:, kept], sums[:, rest].sum(axis=1)])
    return [*(names[at] for at in kept), f"{len(rest):,} others"], Totals(*pooled)


def _exposure_bars(axes: Axes, exposure: np.ndarray, name: str, limits: np.ndarray | None = None) -> None:
    """On a scale of their own, below what is drawn. Thin levels' `limits` widen the range only so far."""
    low, high = axes.dataLim.intervaly
    reach = (high - low) or abs(high) / 5 or 1.0
    if limits is not None and (finite := limits[np.isfinite(limits)]).size:
        reach = max(reach, float(np.nanmedian(limits[1] - limits[0])))
        low, high = min(low, max(finite.min(), low - reach / 2)), max(high, min(finite.max(), high + reach / 2))
    span = (high - low) or reach
    ticks = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, low + span)
    axes.set_yticks(ticks[(ticks >= low - 0.08 * span) & (ticks <= low + 1.06 * span)])
    axes.set_ylim(low - 0.42 * span, low + 1.06 * span)
    if not 1e-5 < np.abs(ticks).max() < 1e9:
        axes.yaxis.set_major_formatter("{x:.6g}")
    bars = axes.twinx()
    bars.bar(np.arange(len(exposure)), exposure, 0.8, color=BARS, lw=0)
    top = float(f"{exposure.max():.2g}")
    bars.set_ylim(0, exposure.max() / 0.22)
    bars.set_yticks([0, top], ["0", f"{top:,.0f}" if 10 <= top < 1e9 else f"{top:g}"])
    bars.set_ylabel(name.capitalize(), loc="bottom", color=MUTED, fontsize=9)
    bars.grid(False)


def _level_ticks(axes: Axes, names: list[str], ordered: bool) -> None:
    room = 12 * max(1.25 * axes.get_position().width * axes.figure.bbox.width / axes.figure.dpi - 1.2, 1)  # letters
    step = -(-len(names) // max(int(room / 3), 1)) if ordered else 1
    shown = range((len(names) - 1) % step, len(names), step)  # the last may be the missing values
    labels = [plain(names[at], 24 if names[at].isascii() else 14) for at in shown]
    crowded = len(labels) * (max(map(display_width, labels)) + 1) > room
    turned: dict = (
        {"rotation": 90, "fontsize": min(9.0, 5.2 * room / len(labels))} if 3 * len(labels) > room else SLANTED
    )
    axes.set_xticks(shown, labels, **turned if crowded else {})
    axes.set_xlim(-0.6, len(names) - 0.4)
    axes.xaxis.grid(False)


def _titled(axes: Axes, title: str, handles: list, labels: list[str]) -> None:
    """With the legend between the title and the data."""
    axes.set_title(plain(title, 40 if title.isascii() else 22), pad=22)
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2, "borderpad": 0.1}
    legend(axes, handles, labels, ncols=3, fontsize=8.5, handlelength=1.3, handletextpad=0.4, columnspacing=1, **place)


def _total_name(found: Findings, wording: Wording) -> str:
    name = wording.response(found.model)
    return plain(name, 24 if name.isascii() else 12)


def _rate_name(found: Findings, wording: Wording) -> str:
    return _total_name(found, wording) + " per unit of exposure" * found.has_offset
