"""LIBSVM (svmlight) files, through scikit-learn's loader. Feature k is called xk."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np

from galton.data.arrays import array_training
from galton.data.training import Training
from galton.errors import DataError, FormulaError, note
from galton.formula.encoding import Matrix
from galton.model.model import Model
from galton.options import Options

_SUFFIX = re.compile(r"\.(libsvm|svm|svmlight)(\.gz|\.bz2)?$", re.IGNORECASE)
_NUMBER = rb"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ROW = re.compile(rb"%b(?:\s+qid:\d+)?(?:\s+\d+:%b)*" % (_NUMBER, _NUMBER))
_CLOCK = re.compile(rb"\d\d?:[0-5]\d")


def is_libsvm(path: object) -> bool:
    """By its suffix, or else by its first lines. A column of times such as 12:30 doesn't count."""
    if not isinstance(path, str | os.PathLike) or not os.path.isfile(path):
        return False
    if _SUFFIX.search(os.fspath(path)):
        return True
    try:
        with open(path, "rb") as stream:
            head = stream.read(16_384)
    except OSError:
        return False
    whole = head if len(head) < 16_384 else head[: max(head.rfind(b" "), head.rfind(b"\n"), 0)]
    rows = [row for line in whole.splitlines()[:20] if (row := line.partition(b"#")[0].strip())]
    return all(map(_ROW.fullmatch, rows)) and any(
        not _CLOCK.fullmatch(pair) for row in rows for pair in row.split()[1:]
    )


def read_libsvm(path: Any, n_features: int | None = None, first: int | None = None) -> tuple[Any, np.ndarray]:
    """X as CSR, and y. `first` is the number of X's first feature: by default 1, unless the file has a feature 0."""
    X, y = _load(path)
    first = _first_feature(X) if first is None else first
    end = max(X.shape[1], first + 1) if n_features is None else first + n_features
    if unknown := np.count_nonzero((X.indices < first) | (X.indices >= end)):
        note(f"{unknown:,} values were ignored, since their features aren't among the model's {first} to {end - 1}.")
    X.resize(X.shape[0], end)
    return X[:, first:] if first else X, y


def _load(path: Any) -> tuple[Any, np.ndarray]:
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError:
        raise DataError(
            f"{path} is a LIBSVM file, which needs scikit-learn: pip install '.[sklearn]' in a clone."
        ) from None
    try:
        return load_svmlight_file(os.fspath(path), zero_based=True)
    except (ValueError, OverflowError, OSError, EOFError) as error:
        raise DataError(f"Can't read {path} as LIBSVM (label index:value ...): {str(error)[:200]}") from None


def _first_feature(X: Any) -> int:
    return int(X.indices.min(initial=1) > 0)


def libsvm_training(formula: str | None, path: Any, options: Options) -> Training:
    if formula is not None and formula.replace(" ", "") != "y~.":
        raise FormulaError("A LIBSVM file takes no formula: its label is the response, and every feature a predictor.")
    X, y = _load(path)
    first = _first_feature(X)
    names = None if first else [f"x{index}" for index in range(X.shape[1])]
    training = array_training(X[:, 1:] if first else X, y, True, names, options)
    return replace(training, provenance=replace(training.provenance, data=os.path.basename(path)))


def libsvm_rows(model: Model, path: Any) -> tuple[Any, np.ndarray]:
    """X and y, numbered as in the file that the model was fitted on."""
    predictors = model.predictors
    if not isinstance(predictors, Matrix):
        raise DataError(f"{path} is a LIBSVM file, but this model finds its columns by name.")
    return read_libsvm(path, predictors.n_columns, int(predictors.columns[:1] != ["x0"]))
