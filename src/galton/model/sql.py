"""A model as one SQL expression: the checks that `predict` makes, around the mean that it computes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from galton.errors import DataError
from galton.families.links import Link
from galton.families.multinomial import Multinomial
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding
from galton.formula.levels import Levels
from galton.formula.syntax import Name, Node
from galton.linalg.basis import Alias
from galton.model.model import Model
from galton.model.prediction import require_scale
from galton.model.sql_dialects import Dialect, finite, joined, number, total
from galton.model.sql_expressions import Expressions, limited

# For 0 <= z <= 38, the normal tail is exp(-z²/2) times this rational function, to a relative error of 3e-15. It was
# fitted by least squares at 50 digits. Each (a, b) is a factor (z + a)² + b, so nothing cancels and z occurs seldom.
_TAIL_SCALE, _TAIL_POLE = 0.39894228041870244, 2.7002448605135703
_TAIL_ABOVE = (
    (3.9968871367879384, 0.892690469101378), (3.1904816882186755, 6.250840671199142),
    (1.911089708721078, 7.870682920064165), (2.3624316045899683, 13.887982453539317),
)  # fmt: skip
_TAIL_BELOW = (
    (2.6768758380094626, 0.6445196052303315), (2.607630687663375, 2.707014694220407),
    (2.4940061240902844, 6.654188428235826), (2.332255062690064, 13.779389257173177),
)  # fmt: skip


def to_sql(model: Model, dialect: str = "duckdb", scale: str = "response") -> str:
    """The mean, or the linear predictor. A multinomial gives `expression AS class` for each class, to follow SELECT."""
    require_scale(scale)
    with np.errstate(all="ignore"):
        writer = _Writer(model.predictors.encoding, Dialect(dialect))
        checked = writer.checks(model.aliases)
        if isinstance(model.family, Multinomial):
            names = (writer.dialect.identifier(str(label)) for label in model.response.classes)
            pairs = zip(_class_values(model, writer, scale), names, strict=True)
            return limited(",\n".join(f"{checked(value)} AS {name}" for value, name in pairs))
        offsets = [writer.expressions.number(offset) for offset in writer.encoding.formula.offsets]
        eta = writer.dialect.double(total([*writer.summands(model.coef), *offsets]))
        return limited(checked(eta if scale == "link" else _mean(model.family.link, eta, writer.dialect)))


def _class_values(model: Model, writer: _Writer, scale: str) -> list[str]:
    """A class's probability is one over the sum of each class's odds against it."""
    runs, dialect = model.shaped_coef.T, writer.dialect
    runs = np.pad(runs, ((len(model.response.classes) - len(runs), 0), (0, 0)))

    def eta(coef: np.ndarray) -> str:
        return dialect.double(total(writer.summands(coef)))

    if scale == "link":
        return list(map(eta, runs))
    values: list[str] = []
    for index, own in enumerate(runs):
        odds = [f"EXP({_clamped(eta(run - own), -690, 690, dialect)})" for run in np.delete(runs, index, axis=0)]
        values.append(f"1 / {total(['1', *odds])}")
        limited("".join(values))
    return values


def _clamped(x: str, low: float, high: float, dialect: Dialect) -> str:
    return dialect.extreme("LEAST", [dialect.extreme("GREATEST", [x, number(low)]), number(high)])


def _mean(link: Link, eta: str, dialect: Dialect) -> str:
    """The checks have made sure that eta is not NULL, which LEAST and GREATEST would hide."""
    match link.name if link.built_in else None:
        case "identity":
            return eta
        case "log":
            return f"EXP(NULLIF({_clamped(eta, -700, 709, dialect)}, 709))"
        case "logit":
            return f"1 / (1 + EXP(-{_clamped(eta, -700, 700, dialect)}))"
        case "probit":
            tail = _normal_tail(dialect.extreme("LEAST", [f"ABS({eta})", "37e0"]))
            return f"ABS(CASE WHEN {eta} > 0 THEN 1 ELSE 0 END - {tail})"
        case "cloglog":  # 1 - exp(-rate) would lose a small rate
            rate = f"EXP({_clamped(eta, -700, 4, dialect)})"
            return f"CASE WHEN {eta} < -11 THEN {rate} * (1 - {rate} / 2) ELSE 1 - EXP(-{rate}) END"
        case "cauchit":
            return f"ATAN2(1e0, -{eta}) / {number(math.pi)}"
        case "inverse":
            return f"1 / NULLIF({eta}, 0)"
        case "inverse_squared":
            return f"1 / SQRT(NULLIF({dialect.extreme('GREATEST', [eta, '0e0'])}, 0))"
        case "sqrt":
            return f"POWER({eta}, 2)"
    raise DataError(
        f'The link {link.name!r} is Python code, which SQL can\'t run. Ask for scale="link", and invert that in SQL.'
    )


def _normal_tail(z: str) -> str:
    above, below = ([f"(POWER({z} + {number(a)}, 2) + {number(b)})" for a, b in t] for t in (_TAIL_ABOVE, _TAIL_BELOW))
    ratio = f"{joined('*', above)} / {joined('*', [f'({z} + {number(_TAIL_POLE)})', *below])}"
    return f"{number(_TAIL_SCALE)} * {ratio} * EXP(-POWER({z}, 2) / 2)"


class _Writer:
    def __init__(self, encoding: Encoding, dialect: Dialect) -> None:
        self.encoding, self.dialect, self.expressions = encoding, dialect, Expressions(encoding, dialect)
        self.factors = {
            variable: self.expressions.levels(variable, shape.values)
            for variable, shape in encoding.shapes.items()
            if isinstance(shape, Levels)
        }

    def checks(self, aliases: Sequence[Alias]) -> Callable[[str], str]:
        """Makes a value NULL where `predict` gives none. Only CASE, not AND, promises an order of evaluation."""
        readable = list(filter(None, map(self.expressions.readable, self.encoding.inputs)))
        conditions = (readable, self._present(), self._known(), self._determined(aliases))
        stages = [joined("AND", stage) for stage in conditions if stage]
        return lambda value: "".join(f"CASE WHEN {stage}\nTHEN " for stage in stages) + value + " END" * len(stages)

    def _present(self) -> list[str]:
        conditions = []
        for name, kind in self.encoding.inputs.items():
            column = self.dialect.identifier(name)
            is_label = kind in ("text", "label")
            conditions.append(f"{column} IS NOT NULL" if is_label else finite(self.expressions.number(Name(name))))
        return conditions

    def _known(self) -> list[str]:
        conditions = [f"{subject} IN ({', '.join(literals)})" for subject, literals in self.factors.values()]
        numbers = [*(v for v in self.encoding.shapes if v not in self.factors), *self.encoding.formula.offsets]
        return conditions + [finite(self.expressions.number(node)) for node in numbers if not isinstance(node, Name)]

    def _determined(self, aliases: Sequence[Alias]) -> list[str]:
        """The test of `breaks_alias`."""
        conditions, empty = [], np.zeros(len(self.encoding.names))
        for alias in aliases:
            if len(alias.columns) == 1:
                empty[alias.column] = 1.0
                continue
            weights = np.zeros(len(empty))
            weights[alias.columns] = alias.weights
            size = f"{number(alias.precision)} * {total(self.summands(np.abs(weights), sizes=True))}"
            conditions.append(f"ABS({total(self.summands(weights))}) <= {size} + {number(alias.slack)}")
        return conditions + ([f"{total(self.summands(empty, sizes=True))} = 0"] if empty.any() else [])

    def summands(self, coef: np.ndarray, sizes: bool = False) -> list[str]:
        """The parts of X b, or with `sizes` those of |X| b."""
        parts = [number(coef[0])] if self.encoding.intercept and coef[0] else []
        for term, span in zip(self.encoding.terms, self.encoding.spans.values(), strict=True):
            if (own := coef[span.start : span.stop]).any():
                parts.append(self._term(term, own, sizes))
        return parts

    def _term(self, term: CodedTerm, coef: np.ndarray, sizes: bool) -> str:
        """Factors choose the weights of the bases, and plain numbers multiply the result."""
        choices = term.choices()
        ranks = [0 if isinstance(shape, Levels) else 1 if shape else 2 for shape in term.shapes]
        order = sorted(range(len(ranks)), key=ranks.__getitem__)
        axes = [(term.variables[at], choices[at]) for at in order if ranks[at] < 2]
        table = coef.reshape(list(map(len, choices)), order="F").transpose(order).reshape([len(c) for _, c in axes])
        plain = [self.expressions.number(term.variables[at]) for at in order[len(axes) :]]
        return " * ".join([self._table(axes, table, sizes), *(f"ABS({x})" if sizes else x for x in plain)])

    def _table(self, axes: list[tuple[Node, range]], table: np.ndarray, sizes: bool) -> str:
        if not axes:
            return number(float(table))
        (variable, chosen), *rest = axes
        if variable not in self.factors and not rest and not sizes:
            return self.expressions.combination(variable, table)
        used = np.flatnonzero(table.reshape(len(table), -1).any(axis=1)).tolist()
        inner = [self._table(rest, table[at], sizes) for at in used]
        if variable in self.factors:
            subject, literals = self.factors[variable]
            cases = (f"WHEN {literals[chosen[at]]} THEN {value}" for at, value in zip(used, inner, strict=True))
            return limited(f"CASE {subject} {' '.join(cases)} ELSE 0e0 END")
        columns = (self.expressions.combination(variable, np.eye(1, len(table), at)[0]) for at in used)
        products = (f"{f'ABS({x})' if sizes else x} * {value}" for x, value in zip(columns, inner, strict=True))
        return limited(f"({total(list(products))})")
