"""plot(): the options that each kind takes, and its panels as one figure."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from galton.errors import DataError, OptionError
from galton.inference.tails import require_level
from galton.options import unknown_option
from galton.present.entries import Wording
from galton.present.plots.composing import (
    RANKING,
    WITH_LEVELS,
    compose,
    kind_named,
    require_size,
    saved,
)
from galton.present.plots.forest import Forest
from galton.present.style import image_format
from galton.present.text import listed
from galton.reports.gallery import RESIDUAL, Gallery
from galton.results.result import Result
from galton.scoring.breakdown import require_bands

# The options that each plot takes, besides `path` and `size`.
FOREST = ("level", "terms", "labels", "exponentiate")
KINDS: dict[str, tuple[str, ...]] = {
    "fit": (), "curve": ("level", "labels"), "boundary": ("labels",),
    "coefficients": FOREST, "forest": FOREST,
    "effects": ("level", "terms", "labels"), "interaction": ("level", "terms", "labels", "at"),
    "probabilities": ("terms", "labels"), "surface": ("terms", "labels"), "smooths": ("level", "labels"),
    "ratio": (*FOREST, "reference"), "caterpillar": ("level",),
    "one_way": ("level", "terms", "labels", "bands"), "lorenz": ("labels", "against"),
    "double_lift": ("labels", "against", "bands"),
    **dict.fromkeys(("diagnostics", *RESIDUAL, "binned", *RANKING, "trace", "cv", "path"), ()),
}  # fmt: skip
OPTIONS = ("path", "size", *FOREST, "at", "reference", "against", "bands")


def plot(result: Result, kind: str | None = None, shared: Mapping[str, Any] | None = None, /, **options: Any) -> Figure:
    """`shared` holds options that were given for a table too, and so apply only if the plot takes them."""
    for name in options.keys() - OPTIONS:
        raise unknown_option(name, OPTIONS)
    kind, path, size = kind_named(kind, tuple(KINDS)), options.pop("path", None), options.pop("size", None)
    options = {name: value for name, value in options.items() if value is not None}
    if path is not None:
        image_format(path)
    require_size(size)
    wording = Wording(options.get("labels", (shared or {}).get("labels")))
    gallery = Gallery(result, wording=wording)
    asked = {name for name, value in options.items() if value is not False}
    if kind == "fit":
        kind = gallery.natural
        kind = "coefficients" if not asked <= {*KINDS[kind]} and asked <= {*FOREST} else kind
    for name in sorted(asked.difference(KINDS[kind])):
        others = [other for other, own in KINDS.items() if name in own]
        raise OptionError(f"The {kind} plot has no use for {name}, which is for {listed(others)}. Leave it out.")
    options = {name: value for name, value in {**(shared or {}), **options}.items() if name in KINDS[kind]}
    if kind in ("cv", "path"):
        if result.path is None:
            raise DataError(f'The {kind} plot is for a fit with alpha="cv". For a path alone, see galton.path.')
        figure = result.path.plot(kind)
        if size:
            figure.set_size_inches(size)
        return saved(figure, path)
    if kind in ("forest", "ratio"):
        options.setdefault("exponentiate", result.model.family.ratio_name is not None)
    for name in options.keys() - {"labels"}:
        setattr(gallery, name, options[name])
    require_level(gallery.level)
    if gallery.bands is not None:
        require_bands(gallery.bands)
    panels = gallery.panels(kind)
    size = size or (WITH_LEVELS if kind == "one_way" and len(panels) > 1 else None)
    figure = compose(panels, size or (panels[0].size if isinstance(panels[0], Forest) else None))
    if "labels" in asked:
        wording.remark_on_unused()
    return saved(figure, path)
