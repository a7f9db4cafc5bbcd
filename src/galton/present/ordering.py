"""The order in which a factor's levels are shown. It never changes the reference, or the order of the coefficients."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from galton.formula.levels import in_order
from galton.tables import Level

NOTHING = "none", "never", "no"  # which come before any band
_NUMBER = r"(?<![\w.])[-−]?\.?\d+(?:\.\d+)?|\d+(?:\.\d+)?"
_BELOW = r"[<≤]=?|\b(?:under|below|less|fewer|younger|before|up to)\b|以下|未满"
_ABOVE = r"[>≥]=?|\b(?:over|above|more|greater|older|after|plus|at least)\b|以上"
_FILLERS = r"\b(?:than|and|or|to|from|inf)\b|[\W_]"


def shown_order(levels: Sequence[Level]) -> list[int]:
    """Bands such as 40-79 and 120+ go by their numbers, unless their order is someone's choice and not the alphabet's.

    The first level is the reference, and may have been moved there.
    """
    places = list(range(len(levels)))
    if list(levels[1:]) != in_order(levels[1:]):
        return places
    if not (bands := band_order(levels)):
        return places
    others = sorted(set(places) - set(bands))
    first = [at for at in others if at == 0 or str(levels[at]).casefold() in NOTHING]
    return first + bands + [at for at in others if at not in first]


def band_order(levels: Sequence[Level]) -> list[int]:
    """The places of those that are numbers or bands, from low to high, if most are."""
    bands = {at: band for at, level in enumerate(levels) if (band := _band(level))}
    if len(bands) <= max(len(levels) / 2, 1) or len({words for words, _ in bands.values()} - {""}) > 1:
        return []  # as for A2 and B1, or 6 months and 1 year
    return sorted(bands, key=lambda at: bands[at][1])


def _band(level: Level) -> tuple[str, tuple[float, ...]] | None:
    """Its unit or other words, and its place among bands that share them."""
    if not isinstance(level, str):
        return "", (level,)
    if (stem := level.rstrip("0123456789")) != level and (shared := _numbered(stem)):
        return shared[0], (float(level[len(stem) :]), shared[1][1])
    return _read_band(level)


@lru_cache(100)
def _numbered(stem: str) -> tuple[str, tuple[float, ...]] | None:
    """What site1 to site5000 share, read once."""
    return None if re.search(r"[\d.−-]", stem) else _read_band(f"{stem}0")


def _read_band(level: str) -> tuple[str, tuple[float, ...]] | None:
    text = level.casefold().strip()
    if not text.startswith(("(", "[")):
        text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    if not (numbers := [float(found.replace("−", "-")) for found in re.findall(_NUMBER, text)]):
        return None
    lead = re.split(r"\d", text, maxsplit=1)[0]
    below = re.search(_BELOW, lead if len(numbers) > 1 else text) or "-inf" in lead
    side = -1 if below else 1 if re.search(_ABOVE, text) else 0
    words = re.sub(rf"{_BELOW}|{_ABOVE}|{_FILLERS}|\d", " ", text).split()
    return " ".join(dict.fromkeys(word.removesuffix("s") for word in words)), (numbers[0], side, *numbers[1:])
