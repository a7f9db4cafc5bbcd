"""A model's coefficients as a reader meets them: by term, with reference levels, and in the reader's own words."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from itertools import product
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from galton.errors import OptionError, note
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import Call, Name, Node, column_names, compact, label
from galton.formula.vocabulary import function_name, unwrapped
from galton.model.model import Model, Provenance
from galton.present.ordering import shown_order
from galton.present.text import listed

BASES = {"ns": "spline", "bs": "spline", "poly": "polynomial"}
_NAME, _LEVEL, _NAME_AND_LEVEL = attrgetter("name"), attrgetter("level"), attrgetter("name", "level")


class Part(NamedTuple):
    """One variable of a term, with its level or its column of a basis."""

    node: Node
    name: str
    level: str | None = None

    @property
    def spellings(self) -> list[str]:
        return [self.name, label(self.node)]

    @property
    def level_spellings(self) -> list[str]:
        names = [*self.spellings, *column_names(self.node)]
        forms = ("{}[{}]", "{}[T.{}]", "{}{}") if self.level is not None else ()
        return [form.format(name, self.level) for name in names for form in forms]


class Entry(NamedTuple):
    outcome: str  # the heading of its section, where a model has several runs of coefficients
    parts: tuple[Part, ...]
    at: int | None  # its coefficient; None for a reference level

    @property
    def term(self) -> frozenset[str]:
        """A set, so that a:b in one model shares its rows with b:a in another."""
        return frozenset(map(_NAME, self.parts))

    @property
    def cell(self) -> frozenset[tuple[str, str | None]]:
        return frozenset(map(_NAME_AND_LEVEL, self.parts))

    @property
    def has_levels(self) -> bool:
        return {None} != set(map(_LEVEL, self.parts))

    @property
    def term_spellings(self) -> list[str]:
        written = zip(*(part.spellings for part in self.parts), strict=True)
        return [sign.join(order) for names in written for order in (names, names[::-1]) for sign in ":×"]


INTERCEPT = (Part(Name("Intercept"), "Intercept"),)


def smooth_columns(model: Model) -> np.ndarray:
    """Marks the coefficients of smooths, which mean nothing one by one."""
    marks = np.zeros(len(model.coef), bool)
    for curve in model.curves:
        marks[model.spans[curve.term]] = True
    return marks


def entries(model: Model, columns: Collection[int] | None = None) -> list[Entry]:
    """All of them, or those for some of the design's columns, with their reference levels. Smooths have none."""
    predictors, classes, n_predictors = model.predictors, model.response.classes, model.family.n_predictors
    wanted = range(len(predictors.names)) if columns is None else set(columns)
    titles = model.family.part_titles(model.response_label)
    rows: list[tuple[str, tuple[Part, ...], int | None]] = []
    rows += [(titles[0], INTERCEPT, 0)] * (predictors.intercept and 0 in wanted)
    if isinstance(predictors, Encoding):
        names = variable_names(predictors)
        for term in predictors.terms:
            if not term.smooth and any(at in wanted for at in predictors.spans[term.name]):
                own = _term_rows(term, predictors.spans[term.name], names)
                rows += [
                    (titles[term.predictor], parts or INTERCEPT, at) for parts, at in own if at is None or at in wanted
                ]
    else:
        named = ((predictors.names[at], at) for at in sorted(wanted) if at >= predictors.intercept)
        rows += [("", (Part(Name(name), name),), at) for name, at in named]
    if thresholds := model.family.threshold_names(classes):  # last, since they are of least interest
        rows = [(part, parts, at and at + model.family.lead) for part, parts, at in rows if at != 0]
        cuts = (Part(Name("Thresholds"), "Thresholds", name) for name in thresholds if 0 in wanted)
        rows += [("", (cut,), at) for at, cut in enumerate(cuts)]
    outcomes = [""]
    if model.family.predictor_names(classes):
        against = f" (against {classes[0]})" if n_predictors < len(classes) else ""
        outcomes = [f"{model.response_label} = {outcome}{against}" for outcome in classes[-n_predictors:]]
    return [
        Entry(outcome or title, parts, None if at is None else run * len(predictors.names) + at)
        for run, outcome in enumerate(outcomes)
        for title, parts, at in rows
    ]


def interaction_remark(model: Model, shown: Sequence[Entry]) -> str:
    """Beside an interaction, a variable's own estimate is no average over the other variable."""
    terms = model.predictors.terms if isinstance(model.predictors, Encoding) else ()
    crossed = {node for term in terms if len(term.variables) > 1 and not term.smooth for node in term.variables}
    inside = crossed and any(len(entry.parts) == 1 and entry.parts[0].node in crossed for entry in shown)
    return "Where variables interact, each one's estimate is with the others at their reference, or 0." * bool(inside)


def outcomes_of(model: Model) -> list[str]:
    """Those that lead the names of its coefficients or marginal effects."""
    classes = model.response.classes if model.family.per_class else ()
    return (
        [*map(str, classes), *(part.name for part in model.predictors.encoding.formula.submodels)]
        if classes or model.family.n_submodels
        else []
    )


def variable_names(encoding: Encoding) -> dict[Node, str]:
    """C(race, ref='white') is just race, unless that would give two variables one name."""
    short = {node: label(unwrapped(node)) for node in encoding.shapes}
    return short if len(set(short.values())) == len(short) else {node: label(node) for node in short}


def level_order(node: Node, levels: Sequence[Any]) -> list[int]:
    chosen = isinstance(node, Call) and re.search(r"\b(levels|labels) ?=", str(node))
    return list(range(len(levels))) if chosen else shown_order(levels)


def _term_rows(term: CodedTerm, span: range, names: Mapping[Node, str]) -> list[tuple[tuple[Part, ...], Any]]:
    cells: list[tuple[tuple[Part, ...], int]] = [((), 0)]  # with each one's place in the span; negative for none
    stride = 1
    for node, shape, chosen in zip(term.variables, term.shapes, term.choices(), strict=True):
        if isinstance(shape, Levels):
            codes = (code for code in level_order(node, shape.values) if code in chosen or len(term.variables) == 1)
            levels = {code - chosen.start: str(shape.values[code]) for code in codes}
        else:
            levels = {column: f"[{column + 1}]" for column in chosen}
        name, leveled = names[node], bool(shape)
        own = [(Part(node, name, text if leveled else None), at * stride) for at, text in levels.items()]
        cells = [((*parts, part), place + share) for part, share in own for parts, place in cells]
        stride *= len(chosen)
    return [(parts, None if place < 0 else span[place]) for parts, place in cells]


def kept(models: Sequence[Sequence[Entry]], names: object, option: str) -> list[list[Entry]]:
    """Each model's entries that these columns, terms or levels name, in the order of the names."""
    wanted = [names] if isinstance(names, str) else names
    if not isinstance(wanted, list | tuple) or not wanted or not all(isinstance(name, str) for name in wanted):
        raise OptionError(f"{option} is a list of columns or terms, such as ['age', 'sex']; got {names!r}.")
    ranks, found = {compact(name): rank for rank, name in enumerate(wanted)}, set()

    def rank(entry: Entry) -> int | None:
        spellings = [*entry.term_spellings, *(name for part in entry.parts for name in _spellings(part))]
        if entry.has_levels and len(entry.parts) > 1:
            spellings += map(":".join, product(*(part.level_spellings or part.spellings for part in entry.parts[:3])))
        found.update(matches := ranks.keys() & map(compact, spellings))
        return max(map(ranks.__getitem__, matches), default=None)

    def choose(own: Sequence[Entry]) -> list[Entry]:
        ranked = [(entry, at) for entry in own if (at := rank(entry)) is not None]
        terms = {entry.term: at for entry, at in reversed(ranked)}
        outcomes = list(dict.fromkeys(entry.outcome for entry in own))
        chosen = {entry for entry, _ in ranked}
        shown = (entry for entry in own if entry in chosen or (entry.at is None and entry.term in terms))
        return sorted(shown, key=lambda entry: (outcomes.index(entry.outcome), len(entry.parts), terms[entry.term]))

    chosen = list(map(choose, models))
    if unknown := [name for name in wanted if compact(name) not in found]:
        known = list(dict.fromkeys(part.name for own in models for entry in own for part in entry.parts))
        raise OptionError(f"{option} names the model's columns or terms ({listed(known)}); got {unknown[0]!r}.")
    return chosen


def _spellings(part: Part) -> list[str]:
    return [*part.spellings, *column_names(part.node), *part.level_spellings]


def _typeset(name: str) -> str:
    """I(age ** 2) reads as age²."""
    bare = re.sub(r"^I\(((?:[^()]|\([^()]*\))*)\)$", r"\1", name)
    return re.sub(r" \*\* ([23])(?![\d.])", lambda found: "²³"[int(found[1]) - 2], bare) if bare != name else name


class Wording:
    """The user's labels for columns, terms and levels."""

    def __init__(
        self, labels: Mapping[Any, Any] | None = None, outcomes: Collection[str] = (), about: Provenance | None = None
    ) -> None:
        """`outcomes` may lead a coefficient's name, as a multinomial's classes do. `about` has the file's labels."""
        self._outcomes, self._about = outcomes, about
        if not isinstance(labels, Mapping | None):
            raise OptionError("labels must be a dict, such as {'bmi': 'Body mass index', 'sex[f]': 'Women'}.")
        self._given: dict[str, str] = {}
        for name, text in (labels or {}).items():
            levels = {f"{name}[{key}]": own for key, own in text.items()} if isinstance(text, Mapping) else {name: text}
            self._given |= {str(key): str(own) for key, own in levels.items()}
        self._keys = {compact(key): key for key in self._given} | {key: key for key in self._given}
        self._used: set[str] = set()
        self._unlabelled: dict[str, str] = {}

    @property
    def has_labels(self) -> bool:
        return bool(self._given)

    def find(self, *spellings: str) -> str | None:
        for spelling in spellings if self._given else ():
            if (key := self._keys.get(spelling) or self._keys.get(compact(spelling))) is not None:
                self._used.add(key)
                return self._given[key]
        if self._given and len(self._unlabelled) < 2000:
            self._unlabelled |= {spelling.casefold(): spelling for spelling in spellings}
        return None

    def column(self, model: Model, name: str) -> str:
        return self.find(name) or model.provenance.label(name)

    def response(self, model: Model) -> str:
        """With the event, unless that is a count or a label has said what it is."""
        name, event = model.response.name, model.event
        if event is None or model.response.counted or (event == 1 and self.find(name)):
            return self.column(model, name)
        return f"{self.column(model, name)} = {self.find(f'{name}[{event}]') or event}"

    def cell(self, column: str, text: str) -> str:
        """In a table of results, where it may be a level, or a term such as a:b."""
        if found := self.find(f"{column}[{text}]", text):
            return found
        if column in ("level", "against"):
            return self._bare_level(text) or ":".join(self._bare_level(part) or part for part in text.split(":"))
        if column != "term":
            return text
        if outcome := next((own for own in self._outcomes if text.startswith(f"{own}:")), None):
            return f"{self._bare_level(outcome) or outcome} — {self._term(text[len(outcome) + 1 :])}"
        return self._term(text)

    def _term(self, text: str) -> str:
        return " × ".join(map(self.written, re.split(r":(?![^(\[]*[)\]])", text)))

    def _bare_level(self, level: str) -> str | None:
        return self.find(level, *(key for key in self._given if key.endswith((f"[{level}]", f"[T.{level}]"))))

    def written(self, text: str) -> str:
        """C(sex)[T.f] reads as sex: f."""
        written, sign, level = text.removesuffix("]").partition("[T.")
        around = r"^(?:C|factor|relevel|q?cut|lump|merge)\((?:factor\()?([^,()]+)(?:\)?,.*)?\)$"
        name = re.sub(around, r"\1", written if sign else text)
        words = self.find(written, name) or _typeset(self._about.label(name) if self._about else name)
        if not sign:
            return words
        spellings = (f"{own}[{mark}{level}]" for own in (written, name) for mark in ("", "T."))
        return f"{words}: {self.find(*spellings, level) or level}"

    def variable(self, model: Model, part: Part) -> str:
        if given := self.find(*part.spellings):
            return given
        node = unwrapped(part.node)
        if not isinstance(node, Name) and len(columns := list(column_names(node))) == 1:
            words, function = self.column(model, columns[0]), function_name(node) if isinstance(node, Call) else ""
            if function in ("cut", "qcut", "lump", "merge") and node.arguments[:1] == (Name(columns[0]),):  # type: ignore[union-attr]
                return words
            if words != columns[0]:
                written = rf"(?<![\w.]){re.escape(str(Name(columns[0])))}(?![\w.(])"
                if function in BASES:
                    return f"{words} ({BASES[function]})"
                return _typeset(re.sub(written, lambda _: words, part.name))
        return model.provenance.label(part.name) if isinstance(node, Name) else _typeset(part.name)

    def term(self, model: Model, entry: Entry) -> str:
        whole = self._given and self.find(*entry.term_spellings)
        return whole or " × ".join(self.variable(model, part) for part in entry.parts)

    def level(self, part: Part) -> str:
        level = str(part.level)
        return (self._given and self.find(*part.level_spellings, *[level] * (level not in part.spellings))) or level

    def levels(self, model: Model, entry: Entry) -> str:
        whole = self.find(model.names[entry.at]) if entry.at is not None and len(entry.parts) > 1 else None
        return whole or " × ".join([self.level(part) for part in entry.parts if part.level is not None])

    def remark_on_unused(self) -> None:
        """One dict may serve many tables, so only a likely slip gets a note."""
        unused = [key for key in self._given if key not in self._used]
        for key in unused[:100]:
            if close := get_close_matches(key.casefold(), self._unlabelled, 1, 0.8):
                note(f"labels has {key!r}, which matches nothing here. Did you mean {self._unlabelled[close[0]]!r}?")
        if unused and not self._used:
            note(f"None of the labels ({listed(unused)}) names a column, term or level that is shown here.")
