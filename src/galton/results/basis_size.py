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
from galton.formula.smooths import Smooth
from galton.inference.tails import joint_test
from galton.linalg.block import Block
from galton.results.checks import ALPHA, Finding, judged, matters
from galton.results.examining import Examined
from galton.tables import Chunk

MOST_COLUMNS = 1_500


def basis_size(term: CodedTerm, smooth: Smooth, fit: Examined) -> Finding:
    model, estimate = fit.model, fit.trained.estimate
    finer = _finer(model.predictors.encoding, term, smooth)
    gram, score = fit.trained.training.pairs.reduce(partial(_sums, finer, fit.family, estimate.coef))
    (held, n_held), (total, n_total) = (_explained(gram, score, end) for end in (len(estimate.coef), len(score)))
    curves = [curve for curve in model.curves if curve.term == term.name]
    fullest = max(curves, key=lambda curve: curve.edf)
    uses = f"{fullest.name} uses {fullest.edf:.1f} of its {fullest.most_edf} degrees of freedom"
    if (df := n_total - n_held) <= 0:
        return judged(0.0, np.nan, False, f"{uses}, and the data allows no more.", "")
    chi_squared = max(total - held, 0.0) / fit.scale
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


def _sums(
    finer: Encoding, family: Family, coef: np.ndarray, pair: tuple[Chunk, Block]
) -> tuple[np.ndarray, np.ndarray]:
    chunk, block = pair
    columns = np.hstack([block.design.to_array(), finer.rows(chunk, block.kept).design().to_array()])
    _, score, weights = family.derivatives(block.y, block.predictor(coef), "expected")
    return (columns.T * block.weighted(weights)) @ columns, block.weighted(score) @ columns


def _explained(gram: np.ndarray, score: np.ndarray, end: int) -> tuple[float, int]:
    """The score statistic of the leading columns, and their rank."""
    lengths = np.sqrt(gram.diagonal()[:end]) + 1e-150
    values, vectors = scipy.linalg.eigh(gram[:end, :end] / lengths / lengths[:, None])
    real = values > 1e-11 * values[-1]
    return float(np.square(score[:end] / lengths @ vectors[:, real]) @ (1 / values[real])), int(real.sum())
