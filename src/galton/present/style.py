"""The look of every figure, and saving one. Build a figure inside `with styled():`, where users' text stays text."""

from __future__ import annotations

import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from galton.errors import OptionError, note
from galton.present.text import printable
from galton.tables import write_whole

INK, MUTED, FAINT = "#1f2933", "#66727f", "#e6e9ed"
BLUE, ORANGE = "#1f6fb2", "#d9601a"
# After Okabe and Ito, whose colours stay apart for colour-blind readers.
PALETTE = (BLUE, ORANGE, "#0b9470", "#b5599a", "#d9a400", "#56b4e9", "#6b4fa3", "#8c5a3c", "#7a9a01", "#444444")
FORMATS = ("png", "svg", "pdf")
CJK_FONTS = (
    "Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "Microsoft YaHei", "PingFang SC", "Hiragino Sans GB",
    "Noto Sans CJK JP", "WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "SimHei", "Heiti TC", "Arial Unicode MS",
    "Droid Sans Fallback", "Malgun Gothic", "Yu Gothic",
)  # fmt: skip
_CJK = re.compile("[\u1100-\u11ff\u2e80-\ua4cf\uac00-\ud7af\uf900-\ufaff\uff00-\uffef\U00020000-\U0003ffff]")
_CJK_FILES = re.compile("cjk|sanssc|hansans|msyh|pingfang|wqy|simhei|fallback", re.IGNORECASE)
_SETTINGS: Any = {
    "text.parse_math": False, "text.usetex": False, "axes.formatter.use_mathtext": False,
    "svg.fonttype": "none", "svg.hashsalt": "galton", "svg.image_inline": True, "pdf.fonttype": 42,
    "font.family": "sans-serif", "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"], "font.size": 9.5,
    "text.color": INK, "axes.labelcolor": INK, "axes.labelpad": 6, "axes.edgecolor": "#aab2bb",
    "axes.titlesize": 10.5, "axes.titleweight": "bold", "axes.titlelocation": "left", "axes.titlepad": 9,
    "axes.spines.top": False, "axes.spines.right": False, "axes.axisbelow": True, "axes.facecolor": "white",
    "axes.grid": True, "grid.color": FAINT, "grid.linewidth": 0.7,
    "axes.formatter.useoffset": False, "axes.formatter.limits": (-6, 9),
    "axes.prop_cycle": cycler(color=PALETTE),
    "xtick.color": "#aab2bb", "ytick.color": "#aab2bb", "xtick.labelcolor": MUTED, "ytick.labelcolor": MUTED,
    "xtick.labelsize": 9, "ytick.labelsize": 9, "lines.linewidth": 1.9, "lines.solid_capstyle": "round",
    "legend.fontsize": 9, "legend.edgecolor": "none", "legend.framealpha": 0.85,
    "figure.facecolor": "white", "savefig.dpi": 160,
    "figure.constrained_layout.w_pad": 0.1, "figure.constrained_layout.h_pad": 0.1,
}  # fmt: skip


@contextmanager
def styled() -> Iterator[None]:
    """galton's settings, for the block only. Dollar signs are never read as mathematics, so see `log_scale`."""
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Picture(Figure):
    """A figure that keeps its look and fonts wherever it is drawn, and shows itself in a notebook."""

    def draw(self, renderer: Any) -> None:
        with styled():
            if texts := _cjk_texts(self):
                families = ["sans-serif", *filter(None, [cjk_font()])]
                for text in texts:
                    text.set_fontfamily(families)
            super().draw(renderer)

    def savefig(self, fname: Any, **options: Any) -> None:
        as_text = str(options.get("format") or fname).lower().endswith("svg")  # left to the viewer's fonts
        if not as_text and _cjk_texts(self) and cjk_font() is None:
            note(
                "No font for Chinese, Japanese or Korean labels is installed, so they appear as boxes. Install Noto "
                "Sans CJK (fonts-noto-cjk on Debian and Ubuntu), or save the plot as SVG."
            )
        with styled():
            super().savefig(fname, **options)

    def show(self, warn: bool = True) -> None:
        """In a notebook, from anywhere in a cell."""
        if (ipython := sys.modules.get("IPython")) is None or ipython.get_ipython() is None:
            raise OptionError('Outside a notebook, save the figure to see it, as in plot(path="fit.png").')
        ipython.display.display(self)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png", dpi=110)
        return image.getvalue()


def _cjk_texts(figure: Figure) -> list[Text]:
    return [text for text in figure.findobj(Text) if _CJK.search(text.get_text())]


def cjk_font() -> str | None:
    def known() -> str | None:
        installed = set(font_manager.fontManager.get_font_names())
        return next((name for name in CJK_FONTS if name in installed), None)

    if known() is None:  # matplotlib's cached list lacks any font that was installed since it first ran
        for path in filter(_CJK_FILES.search, font_manager.findSystemFonts()):
            with suppress(OSError, RuntimeError):
                font_manager.fontManager.addfont(path)
    return known()


def new_figure(panels: int = 1, columns: int = 2, size: tuple[float, float] | None = None) -> tuple[Figure, list[Axes]]:
    """`size` is each panel's, in inches. The figure is unknown to pyplot, so it needs no display and no closing."""
    columns = min(columns, panels)
    rows, (width, height) = -(-panels // columns), size or ((6.6, 4.3) if panels == 1 else (4.3, 3.3))
    figure = Picture(figsize=(width * columns, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, at + 1) for at in range(panels)]


def plain(text: object, most: int = 48) -> str:
    """Users' text as a label: control characters escaped, and the middle left out of a very long one."""
    shown = printable(str(text))
    return shown if len(shown) <= most else f"{shown[: most // 2]}…{shown[1 - most // 2 :]}"


def colour(index: int) -> str:
    """Beyond the palette, twenty more before any repeats."""
    index %= len(PALETTE) + 20
    return PALETTE[index] if index < len(PALETTE) else to_hex(matplotlib.colormaps["tab20b"]((7 * index + 1) % 20))


def legend(owner: Axes | Figure, handles: Sequence[Any], labels: Sequence[object], **options: Any) -> None:
    """Unlike matplotlib's own, this keeps a label that starts with an underscore, and stands beside the data."""
    if isinstance(owner, Axes):
        options = {"loc": "upper left", "bbox_to_anchor": (1, 1)} | options
    made = owner.legend(handles, ["?"] * len(labels), **options)
    for text, label in zip(made.get_texts(), labels, strict=True):
        text.set_text(plain(label))


def log_scale(axes: Axes, which: str = "x") -> None:
    """A logarithmic axis, labelled with plain numbers. Call it after drawing, since the ticks suit the range."""
    axis: Axis = getattr(axes, f"{which}axis")
    axes.set(**{f"{which}scale": "log"})
    decades = np.ptp(np.log10(getattr(axes, f"get_{which}lim")()))
    subs = (1,) if decades > 2.5 else (1, 2, 5) if decades > 0.8 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(LogLocator(subs=subs) if decades > 0.5 else MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


def image_format(path: str | os.PathLike[str]) -> str:
    suffix = os.path.splitext(path)[1].lower()[1:]
    if suffix not in FORMATS:
        raise OptionError(f"Can't write {os.fspath(path)}: a plot's name ends in .png, .svg or .pdf.")
    return suffix


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Whole or not at all, as PNG, SVG or PDF by the suffix."""
    kind = image_format(path)
    with write_whole(path) as stream:
        figure.savefig(stream, format=kind, metadata={"Date": None} if kind == "svg" else None)
