"""Find a design's rank and a well-conditioned basis, in formula order.

A Gram matrix squares the condition number, so a small pivot is only a suspicion. The suspect is replaced by its
residual, computed on the rows in extra precision, and judged again. It is aliased once that residual is no larger than
the rounding of the data that made it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from galton import plan
from galton.errors import ConvergenceError
from galton.linalg.basis import Alias, Basis
from galton.linalg.curvature import Curvature, Factorisation

GROWTH_LIMIT = 1e3  # solving with a Gram matrix loses its square: ten digits stay
FLOAT64_PRECISION = 1e-14  # spreadsheets write 15 digits
LAST_BIT = 1e-16
FLOAT32_PRECISION = 6e-8
GRAM_PRECISION = 1e-14
MAX_ROUNDS = 100


def soundly_factorised(gram: Curvature, limit: float = GROWTH_LIMIT) -> Factorisation | None:
    """None unless the matrix is well conditioned."""
    return if_sound(gram.factorise(), limit)


def if_sound(factor: Factorisation | None, limit: float = GROWTH_LIMIT) -> Factorisation | None:
    return factor if factor and factor.growth <= limit else None


def find_basis(
    gram_of: Callable[[Basis], Curvature],
    basis: Basis,
    gram: Curvature,
    lengths: np.ndarray,
    precision: np.ndarray | float,
    total_weight: float = 1.0,
    limit: float = GROWTH_LIMIT,
) -> Basis:
    """Improve `basis`, whose Gram matrix is `gram`. With a precision of 0 only empty columns are dropped."""
    noise = lengths * precision
    for _ in range(MAX_ROUNDS):
        filled = gram.diagonal() > 0
        empty = [
            _alias(basis, at, _own_column(basis, at), lengths, noise, total_weight)
            for at in np.flatnonzero(~filled).tolist()
        ]
        basis, gram = _without(basis, filled, empty), gram.select(filled)
        if not len(basis.mixed) and soundly_factorised(gram, limit):
            return basis
        sweep = _Sweep(basis, gram, noise, limit)
        aliases = [_alias(basis, at, _nonzero(mix), lengths, noise, total_weight) for at, mix in sweep.aliased.items()]
        keep = np.ones(len(basis.kept), bool)
        keep[list(sweep.aliased)] = False
        basis = _without(_with_mixed(basis, sweep.suspects), keep, aliases)
        if not sweep.suspects:
            return basis
        gram = gram_of(basis)
    raise ConvergenceError("The columns are too nearly dependent to settle their rank. Use poly() or scale().")


def without_empty(basis: Basis, filled: np.ndarray) -> Basis:
    """For a basis with no mixed columns."""
    return _without(basis, filled, [Alias(int(at), np.array([at]), np.ones(1)) for at in basis.kept[~filled]])


class _Sweep:
    """Gram-Schmidt in the Gram matrix's inner product, sorting columns into accepted, suspect and aliased."""

    def __init__(self, basis: Basis, gram: Curvature, noise: np.ndarray, limit: float) -> None:
        self.basis, self.gram, self.free, self.noise, self.limit = basis, gram, gram.free, noise, limit
        self.lengths = np.sqrt(gram.diagonal()[self.free])
        self.combinations = np.diag(1 / self.lengths).T  # both are worked on by column
        self.images = (gram.reduced() / self.lengths[:, None]).T
        self.accepted = np.zeros(len(self.lengths), bool)
        self.suspects: dict[int, np.ndarray] = {}
        self.aliased: dict[int, np.ndarray] = {}
        if len(self.free):
            self._sweep(0, len(self.free))

    def _sweep(self, first: int, end: int) -> None:
        if end - first == 1:
            return self._judge(first)
        middle = (first + end) // 2
        self._sweep(first, middle)
        done, rest = first + np.flatnonzero(self.accepted[first:middle]), slice(middle, end)
        if len(done):
            overlap = self.combinations[:middle, done].T @ self.images[:middle, rest]
            self.combinations[:middle, rest] -= (overlap.T @ self.combinations[:middle, done].T).T
            self.images[:, rest] -= (overlap.T @ self.images[:, done].T).T
        return self._sweep(middle, end)

    def _judge(self, at: int) -> None:
        combination, image = self.combinations[:, at], self.images[:, at]
        residual_squared = max(combination @ image, 0.0)
        size_squared = np.square(combination * self.lengths).sum()
        suspect = size_squared > self.limit**2 * residual_squared
        column = int(self.free[at])
        waits = suspect and column not in self.basis.mixed and len(self.suspects) >= plan.most_suspects(len(self.noise))
        if (suspect or len(self.basis.mixed)) and not waits:
            mix = self.basis.to_original(self.gram.completed(combination[:, None])[:, 0] * self.lengths[at])
            largest_residual = np.sqrt(residual_squared + GRAM_PRECISION * size_squared) * self.lengths[at]
            if largest_residual <= np.linalg.norm(mix * self.noise):
                self.aliased[column] = mix
            elif suspect:
                self.suspects[column] = mix
        if not suspect and column not in self.aliased:
            self.accepted[at] = True
            combination /= np.sqrt(residual_squared)
            image /= np.sqrt(residual_squared)


def _nonzero(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    columns = np.flatnonzero(vector)
    return columns, vector[columns]


def _own_column(basis: Basis, at: int) -> tuple[np.ndarray, np.ndarray]:
    if at in basis.mixed:
        return _nonzero(basis.mix[:, list(basis.mixed).index(at)])
    return basis.kept[at : at + 1], np.ones(1)


def _alias(
    basis: Basis,
    at: int,
    combination: tuple[np.ndarray, np.ndarray],
    lengths: np.ndarray,
    noise: np.ndarray,
    total_weight: float,
) -> Alias:
    columns, weights = combination
    if len(columns) == 1:
        return Alias(int(basis.kept[at]), columns, weights)
    rounding, sizes = float(np.linalg.norm(weights * noise[columns])), np.abs(weights) * lengths[columns]
    real = (sizes > 10 * rounding) | (columns == basis.kept[at])
    precision = 100 * rounding / float(np.linalg.norm(sizes))
    return Alias(int(basis.kept[at]), columns[real], weights[real], precision, 100 * rounding / total_weight**0.5)


def _with_mixed(basis: Basis, replacements: dict[int, np.ndarray]) -> Basis:
    mixes = dict(zip(basis.mixed.tolist(), basis.mix.T, strict=True)) | replacements
    mixed = np.array(sorted(mixes), int)
    mix = np.array([mixes[at] for at in mixed]).T if mixes else basis.mix
    return Basis(basis.layout, basis.kept, mixed, mix, basis.aliases)


def _without(basis: Basis, keep: np.ndarray, aliases: list[Alias]) -> Basis:
    if keep.all():
        return basis
    stays = keep[basis.mixed]
    mixed = (np.cumsum(keep) - 1)[basis.mixed[stays]]
    in_order = tuple(sorted((*basis.aliases, *aliases), key=lambda alias: alias.column))
    return Basis(basis.layout, basis.kept[keep], mixed, basis.mix[:, stays], in_order)


def by_precedence(basis: Basis, precedence: np.ndarray, lengths: np.ndarray) -> Basis:
    """Of each set of dependent columns, drop the one that is last in `precedence`. Nothing is mixed in the result."""
    tangled = [alias for alias in basis.aliases if len(alias.columns) > 1]
    if all(precedence[alias.columns].max() == precedence[alias.column] for alias in tangled):
        return basis
    columns = np.unique(np.concatenate([alias.columns for alias in tangled]))
    null, aliases = np.zeros((len(tangled), len(columns))), [a for a in basis.aliases if len(a.columns) == 1]
    for row, alias in zip(null, tangled, strict=True):
        row[np.searchsorted(columns, alias.columns)] = alias.weights * lengths[alias.columns]
    for at, (row, alias) in enumerate(zip(null, tangled, strict=True)):  # Gaussian elimination
        real = np.flatnonzero((np.abs(row) > 1e-7 * np.abs(row).max()) | ((columns == alias.column) & (row != 0)))
        pivot = real[precedence[columns[real]].argmax()]
        later = at + 1 + np.flatnonzero(null[at + 1 :, pivot])
        null[later] -= np.outer(null[later, pivot] / row[pivot], row)
        null[later, pivot] = 0.0
        aliases.append(replace(alias, column=int(columns[pivot])))
    filled = np.ones(basis.layout.width, bool)
    filled[[alias.column for alias in aliases]] = False
    return _without(Basis.plain(basis.layout), filled, aliases)
