"""Whether a smooth has knots enough: a score test of the curves that one more knot in every gap would add."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np
import scipy

from galton.errors import DataError
from galton.families.family import Family
from galton.formula.coding import CodedTerm
from galton.formula.encoding import Encoding
from galton.formula.smooths.basis import Smooth
from galton.inference.pinned import Keys
from galton.inference.sandwich import cluster_keys, sums_by_cluster
from galton.inference.tails import joint_test
from galton.linalg.block import Block
from galton.linalg.design import Design
from galton.results.checks.assumptions import ALPHA, Finding, judged, matters
from galton.results.checks.examining import Examined
from galton.tables import Chunk

MOST_COLUMNS = 1_500


def basis_size(term: CodedTerm, smooth: Smooth, fit: Examined) -> Finding:
    model, estimate = fit.model, fit.trained.estimate
    finer = _finer(model.predictors.encoding, term, smooth)
    gram, score = fit.trained.training.pairs.reduce(partial(_sums, finer, fit.family, estimate.coef))
    added = _added(gram, len(estimate.coef))
    curves = [curve for curve in model.curves if curve.term == term.name]
    fullest = max(curves, key=lambda curve: curve.edf)
    uses = f"{fullest.name} uses {fullest.edf:.1f} of its {fullest.most_edf} degrees of freedom"
    if not (df := added.shape[1]):
        return judged(0.0, np.nan, False, f"{uses}, and the data allows no more.", "")
    scale = fit.scale if model.provenance.cov in ("classical", "none") else max(fit.scale, _spread(finer, fit, added))
    chi_squared = float(np.square(score @ added).sum()) / scale
    p_value = min(joint_test(chi_squared, df, np.inf)[1] * len(model.predictors.encoding.smooths), 1.0)
    fault = p_value < ALPHA and matters(fit, chi_squared - df)
    ks = tuple(2 * len(knots) for knots in smooth.knots)
    remedy = f"The curve is too stiff to follow the data. Try k={f'c{ks}' if ks[1:] else ks[0]}."
    return judged(
        chi_squared, p_value, fault, f"{uses}; more knots would {'' if fault else 'not '}fit notably better.", remedy
    )


def _finer(encoding: Encoding, term: CodedTerm, smooth: Smooth) -> Encoding:
    knots = [np.union1d(own, np.convolve(own, [0.5, 0.5], "valid")) for own in smooth.knots]
    if term.n_cells * np.prod(list(map(len, knots))) > MOST_COLUMNS:
        raise DataError(f"{term.name} is too large for this check. Compare its edf under a larger k.")
    finer = Smooth.on([tuple(own.tolist()) for own in knots], smooth.cyclic)
    only = encoding.only([term])
    transforms, shapes = only.transforms | {str(term.smooth): finer}, only.shapes | {term.variables[0]: finer.width}
    return replace(only, transforms=transforms, shapes=shapes)


def _terms(finer: Encoding, family: Family, coef: np.ndarray, pair: tuple[Chunk, Block]) -> tuple[np.ndarray, ...]:
    """The model's columns and the finer ones, and each row's score and information."""
    chunk, block = pair
    columns = np.hstack([block.design.to_array(), finer.rows(chunk, block.kept).design().to_array()])
    _, score, weights = family.derivatives(block.y, block.predictor(coef), "expected")
    return columns, block.weighted(score), block.weighted(weights)


def _sums(finer: Encoding, family: Family, coef: np.ndarray, pair: tuple[Chunk, Block]) -> tuple[np.ndarray, ...]:
    columns, score, weights = _terms(finer, family, coef, pair)
    return (columns.T * weights) @ columns, score @ columns


def _added(gram: np.ndarray, n_own: int) -> np.ndarray:
    """Orthonormal combinations that span what the finer columns add to the model's own."""
    own, every = (_orthonormal(gram[:end, :end]) for end in (n_own, len(gram)))
    turn = scipy.linalg.svd(own.T @ gram[:n_own] @ every)[2]
    return every @ turn[own.shape[1] :].T


def _orthonormal(gram: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(gram.diagonal()) + 1e-150
    values, vectors = scipy.linalg.eigh(gram / lengths / lengths[:, None])
    real = values > 1e-11 * values[-1]
    return vectors[:, real] / np.sqrt(values[real]) / lengths[:, None]


def _spread(finer: Encoding, fit: Examined, added: np.ndarray) -> float:
    """The mean variance of these scores, as the rows or the coarsest clusters show it: Rao and Scott's correction."""
    training, terms = fit.trained.training, partial(_terms, finer, fit.family, fit.trained.estimate.coef)
    survey = training.survey
    ways: list[Keys] = [partial(cluster_keys, (way,)) for way in range(len(training.cluster_names))]
    ways = [survey.units_of] * survey.clustered if survey else ways

    def scores(pair: tuple[Chunk, Block]) -> Block:
        columns, score, _ = terms(pair)
        return pair[1].with_design(Design.of(columns @ added * score[:, None]))

    def squares(block: Block) -> float:
        own = np.square(block.design.dense).sum(axis=1)
        return float((own if block.frequency is None else own / block.frequency).sum())

    blocks = training.pairs.map(scores)
    totals = [np.square(sums_by_cluster(blocks, keys, lambda block: block.design.dense)).sum() for keys in ways]
    return float(max(totals or [blocks.reduce(squares)])) / added.shape[1]
