"""Tables of a fit's groups."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any

import numpy as np

from galton.errors import DataError
from galton.inference.tails import critical_value
from galton.model.model import Model
from galton.results.figures import Columns


def variances(model: Model, level: float) -> Columns:
    """A row for each effect, then for each correlation. Limits are Wald's, on the scale of log sd or of atanh."""
    if not model.is_mixed:
        raise DataError("variances() is for a model with random effects, such as y ~ x + (1 | group).")
    reach, rows = critical_value(level, math.inf) * np.array([-1.0, 1.0]), list[tuple[Any, ...]]()
    for each, share in zip(model.groups, model.intraclass_correlations, strict=True):
        spread = each.spread
        assert spread is not None
        names, sds, correlations = each.groups.names, spread.sds, spread.correlations
        with np.errstate(all="ignore"):
            for at, name in enumerate(names):
                rows.append(
                    (each.name, name, sds[at], math.nan, *sds[at] * np.exp(reach * spread.errors[at, at]), share)
                )
            for a, b in combinations(range(len(names)), 2):
                if each.groups.correlated[b, a]:
                    limits = np.tanh(np.arctanh(correlations[a, b]) + reach * spread.errors[a, b])
                    rows.append((each.name, f"{names[a]}, {names[b]}", math.nan, correlations[a, b], *limits, math.nan))
    if model.family.normal:
        sd = math.sqrt(model.statistics.dispersion)
        rows.append(("Residual", "", sd, math.nan, *sd * np.exp(reach * model.statistics.log_sd_se), math.nan))
    headings = "group", "term", "sd", "correlation", "lower", "upper", "icc"
    return {
        name: [value if isinstance(value, str) else float(value) for value in column]
        for name, *column in zip(headings, *rows, strict=True)
    }


def group_effects(model: Model) -> Columns:
    if not model.groups:
        raise DataError("group_effects() is for a model with absorbed or random effects, such as y ~ x + (1 | group).")
    columns: dict[str, Any] = {"group": [], "level": [], "term": []}
    for each in model.groups:
        levels, names = list(map(str, each.groups.levels)), each.groups.names
        columns["group"] += [each.name] * each.effects.size
        columns["level"] += levels * len(names)
        columns["term"] += [name for name in names for _ in levels]
    columns["estimate"] = np.concatenate([each.effects.ravel("F") for each in model.groups])
    if model.is_mixed:
        columns["se"] = np.concatenate([each.spread.se.ravel("F") for each in model.groups if each.spread])
    return columns
