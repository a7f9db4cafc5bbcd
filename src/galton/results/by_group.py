"""The table and the predictions of fits by group."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from galton.data.frames import as_frame
from galton.data.grouping import Groups, Key
from galton.data.subsetting import picked
from galton.errors import DataError, OptionError, Remedy, note
from galton.fitting.by_group import GroupEstimates, key_roles
from galton.formula.levels import Levels
from galton.formula.syntax import label
from galton.inference.tails import critical_value, two_sided
from galton.model.prediction import Gaps, means, open_for, predict_chunk, require_unseen
from galton.options import read_options
from galton.present.publication import ratio_name
from galton.present.text import counted
from galton.results.analyses import coefficient_table
from galton.tables import Labels, Role


class GroupTable(NamedTuple):
    owners: np.ndarray  # each row's group
    places: np.ndarray  # and its coefficient, among the `names`
    names: list[str]
    numbers: dict[str, np.ndarray]


@np.errstate(all="ignore")
def group_table(found: GroupEstimates, exponentiate: bool, level: float) -> GroupTable:
    example, groups, coef, se = found.example, found.batched, found.coef, found.se
    df = np.inf if example.family.fixed_dispersion else (found.n_obs - coef.shape[1])[:, None]
    distinct, which = np.unique(df, return_inverse=True)
    margin = se * (critical_value(level, distinct)[which].reshape(-1, 1) if np.ndim(df) else critical_value(level))
    ends = np.array([coef, coef - margin, coef + margin])
    if exponentiate:
        ratio_name(example)  # refuses a link that gives no ratio
        ends = np.exp(ends)
    numbers = {"estimate": ends[0], "se": se, "statistic": coef / se, "p_value": two_sided(coef / se, df)}
    numbers |= {"lower": ends[1], "upper": ends[2]}
    tables = [coefficient_table(model, exponentiate, level) for model in found.alone.values()]
    names = {name: at for at, name in enumerate(example.names)}
    places = [[names.setdefault(name, len(names)) for name in table["term"]] for table in tables]
    owners = np.repeat([*groups.tolist(), *found.alone], [coef.shape[1]] * len(groups) + list(map(len, places)))
    every = np.concatenate([np.tile(np.arange(coef.shape[1]), len(groups)), *places])
    order = np.argsort(owners, kind="stable")
    joined = {key: np.concatenate([a.ravel(), *(table[key] for table in tables)])[order] for key, a in numbers.items()}
    return GroupTable(owners[order], every[order], list(names), joined)


class Keys:
    """Finds a group by its values, even if they have changed type on their way through a file."""

    def __init__(self, keys: list[Key]) -> None:
        self._ways = [Levels(tuple(dict.fromkeys(map(_level, values)))) for values in zip(*keys, strict=True)]
        self._groups = {self._codes(key): group for group, key in enumerate(keys)}

    def _codes(self, key: Key) -> tuple[int, ...]:
        return tuple(levels.code(_level(value)) for levels, value in zip(self._ways, key, strict=True))

    def find(self, key: Key) -> int | None:
        return self._groups.get(self._codes(key)) if len(key) == len(self._ways) else None


def _level(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)


@np.errstate(all="ignore")
def predict_by_group(
    found: GroupEstimates, keys: Keys, data: Any, scale: str, unseen: str, reading: dict[str, Any]
) -> np.ndarray:
    require_unseen(unseen)
    if scale == "terms" or reading.pop("clamp", False):
        raise OptionError('scale="terms" and clamp rest on one fit\'s training rows. Use fits[key].predict.')
    grouped, example = found.grouped, found.example
    outcome, classes = means(example, scale), example.response.classes
    if example.family.per_class and any(model.response.classes != classes for model in found.alone.values()):
        raise DataError("The groups have different classes, so their predictions share no columns. Use fits[key].")
    extra: dict[str, Role] = {
        name: "text" if _holds_text(grouped.whole.columns[name]) else role for name, role in key_roles(grouped.by)
    }
    table, roles = open_for(example, as_frame(data), read_options(reading), extra)
    with table.notes.explaining():
        whole = table.read(roles)
    for guess in table.notes:
        note(guess)
    inputs, groups = example.inputs, Groups.of(grouped.by, whole, grouped.transforms)
    nothing, gaps = predict_chunk(example, outcome, unseen, picked(whole, inputs, np.empty(0, int)))
    values, n_failed = np.full((whole.n_rows, *nothing.shape[1:]), np.nan), 0
    for at, key in enumerate(groups.keys):
        rows, group = groups.rows(at), keys.find(key)
        if group is None and unseen == "error":
            raise DataError(
                f"{', '.join(map(label, grouped.by))} is {', '.join(map(str, key))} in {whole.locate(rows[0])}, "
                "a group that the training data lacks.",
                Remedy('To get NaN for such rows, pass unseen="nan".', ("unseen",)),
            )
        if group is None:
            gaps += Gaps(unseen=len(rows))
        elif group in found.failures:
            n_failed += len(rows)
        else:
            model = found.predictor(group)
            values[rows], more = predict_chunk(model, means(model, scale), unseen, picked(whole, inputs, rows))
            gaps += more
    gaps.report()
    if n_failed:
        note(f"{counted(n_failed, 'row')} got NaN for being in a group that could not be fitted.")
    return values


def _holds_text(column: object) -> bool:
    return isinstance(column, Labels) and any(isinstance(level, str) for level in column.levels[:1])
