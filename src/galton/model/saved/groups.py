"""The group effects' part of a saved model."""

from __future__ import annotations

import math
from dataclasses import astuple
from typing import Any

import numpy as np

from galton.formula.coding import MAX_COEFFICIENTS
from galton.formula.encoding import Encoding
from galton.formula.groups import MOST_EFFECTS, Groups
from galton.formula.terms import Grouping
from galton.model.groups import GroupEffects, Spread
from galton.model.saved.predictors import predictor_data, read_predictors
from galton.model.saved.values import numbers, typed


def effects_data(fitted: GroupEffects) -> dict[str, Any]:
    groups, spread = fitted.groups, fitted.spread
    return {
        "keys": predictor_data(groups.keys),
        "parts": list(map(predictor_data, groups.parts)),
        "cells": None if groups.cells is None else groups.cells.tolist(),
        "effects": fitted.effects.ravel(),
        "freedom": fitted.freedom,
        "spread": spread and [values.ravel() for values in astuple(spread)],
    }


def read_effects(grouping: Grouping, data: dict[str, Any]) -> GroupEffects:
    def encoding(own: dict[str, Any], most: int) -> Encoding:
        return read_predictors(own, most).encoding

    cells = None if data["cells"] is None else np.array(typed("tuple[int, ...]", data["cells"]), np.int64)
    parts = tuple(encoding(part, MOST_EFFECTS) for part in data["parts"])
    groups = Groups(grouping, encoding(data["keys"], MAX_COEFFICIENTS), parts, cells)
    sizes, shape = list(map(len, groups.factors)), (len(groups), len(groups.names))
    ordered = cells is None or bool((np.diff([-1, *cells, math.prod(sizes)]) > 0).all())
    if not ordered or len(sizes) != len(grouping.by) or (cells is None) != (len(sizes) == 1):
        raise ValueError("its groups don't match its terms")
    effects = numbers(data["effects"]).reshape(shape)
    if not grouping.random:
        freedom = None if data["freedom"] is None else numbers(data["freedom"]).reshape(len(groups))
        return GroupEffects(groups, effects, freedom=freedom)
    covariance, errors, se = map(numbers, data["spread"])
    square = shape[1], shape[1]
    return GroupEffects(groups, effects, Spread(covariance.reshape(square), errors.reshape(square), se.reshape(shape)))
