"""A model as versioned JSON: numbers and text only. docs/saved-models.md describes each field."""

from __future__ import annotations

import hashlib
import json
import os
from dataclasses import asdict, replace
from itertools import starmap
from typing import Any

import numpy as np

from galton.errors import DataError, GaltonError, OptionError
from galton.families.choice import make_family
from galton.families.family import Family
from galton.families.links import Link
from galton.formula.encoding import Encoding
from galton.inference.blind_spots import BlindSpots
from galton.linalg.basis import Alias
from galton.linalg.covariance import Covariance
from galton.model.model import Model, Provenance, Statistics, Testing
from galton.model.ranges import Ranges
from galton.model.response import Response
from galton.model.saved.groups import effects_data, read_effects
from galton.model.saved.migrations import migrated
from galton.model.saved.predictors import predictor_data, read_predictors
from galton.model.saved.values import numbers, record, to_plain, typed
from galton.model.smooths import Curve
from galton.model.weights import Weights
from galton.tables import write_whole

FORMAT, VERSION = "galton-model", 2
MAX_BYTES = 500_000_000
MAX_COVARIANCE_CELLS = 2_000_000  # beyond this only the variances are saved
_FIGURES = ("low", "high", "mean", "sd")
_DAMAGE = (GaltonError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


class _NeedsLink(DataError):
    pass


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    body = to_plain(_model_data(model))
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(body), **body}
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")
    if len(text) > MAX_BYTES:
        raise DataError(f"The model would take {len(text):,} bytes; the limit for a saved model is {MAX_BYTES:,}.")
    with write_whole(_file_name(path)) as file:
        file.write(text)


def load_model(path: str | os.PathLike[str], link: Link | None = None) -> Model:
    name = _file_name(path)
    document = _read_document(name)
    version, digest = document.pop("version", None), document.pop("sha256", None)
    if type(version) is int and version > VERSION:
        raise DataError(
            f"{name} was saved by a newer galton (format version {version}; this reads {VERSION}). Upgrade galton."
        )
    try:
        if version not in range(1, VERSION + 1) or digest != _digest(document):
            raise ValueError("its contents don't match its checksum")
        with np.errstate(all="ignore"):
            return _model(migrated(document, version), link)
    except _NeedsLink as error:
        raise DataError(*error.args) from None
    except _DAMAGE as error:
        cause = f"the field {error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{name} is damaged, or was edited: {cause[:200].rstrip('.')}. Save it again.") from None


def _file_name(path: object) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in (name := os.fsdecode(path)):
        raise OptionError(f'A model is kept in a file: give its path, such as "model.json". Got {path!r:.60}.')
    return os.path.expanduser(name)


def _read_document(name: str) -> dict[str, Any]:
    try:
        with open(name, "rb") as file:
            too_large = os.fstat(file.fileno()).st_size > MAX_BYTES
            document = None if too_large else json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise DataError(f"Can't read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        raise DataError(f"{name} is not a galton model, or is damaged: it isn't complete JSON.") from None
    if too_large:
        raise DataError(f"{name} is larger than a saved model can be ({MAX_BYTES:,} bytes).")
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise DataError(f"{name} is not a galton model. One is written by fit.save() or galton fit --save.")
    return document


def _digest(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _model_data(model: Model) -> dict[str, Any]:
    family = model.family
    return {
        "family": {
            "name": family.name,
            "link": family.link.name,
            "own_link": not family.link.built_in,
            **({"form": family.form} if family.form else {}),
            **family.settings,
        },
        "response": asdict(model.response),
        "predictors": predictor_data(model.predictors),
        "names": model.names,
        "coef": model.coef,
        "aliases": [asdict(alias) for alias in model.aliases],
        "statistics": asdict(model.statistics),
        "provenance": asdict(model.provenance),
        "testing": asdict(model.testing) | {"df": float(model.test_df)},
        "weights": [asdict(weights) for weights in model.weights],
        "groups": list(map(effects_data, model.groups)),
        "freedom": model.freedom,
        "ranges": model.ranges and _ranges_data(model.ranges),
        "centres": model.centres,
        "curves": [asdict(curve) for curve in model.curves],
        "covariance": model.covariance and _covariance_data(model.covariance),
        "blind_spots": model.blind_spots and _blind_spots_data(model.blind_spots),
    }


def _model(data: dict[str, Any], link: Link | None) -> Model:
    response, coef = record(Response, data["response"]), numbers(data["coef"])
    predictors = read_predictors(data["predictors"], len(coef))
    width, family = len(predictors.names), _family(data["family"], response, link)
    family = family.under_penalty(len(coef) != family.n_predictors * width).holding(coef)
    if len(predictors.formula.submodels if isinstance(predictors, Encoding) else ()) != family.n_submodels:
        raise ValueError("its terms don't match its family")
    if len(coef) != family.n_predictors * width + family.lead or not np.isfinite(coef).all():
        raise ValueError("its coefficients don't match its terms")
    aliases = tuple(_alias(alias, width) for alias in data["aliases"])
    covariance = None if data["covariance"] is None else _covariance(data["covariance"], len(coef))
    statistics, provenance = record(Statistics, data["statistics"]), record(Provenance, data["provenance"])
    if any(len(pair) != 2 for pair in provenance.labels):
        raise ValueError("its labels are not pairs")
    if any(list(map(type, pair)) != [str, int] for pair in provenance.first_years):
        raise ValueError("its dates' first years are not years")
    if statistics.n_obs < 1 or statistics.dispersion < 0:
        raise ValueError("its statistics are impossible")
    testing, weights = record(Testing, data["testing"]), tuple(record(Weights, each) for each in data["weights"])
    if len(testing.own_df) not in (0, len(coef)) or not all(0 <= at < len(coef) for at in testing.untestable):
        raise ValueError("its tests don't match its terms")
    blind = None if data.get("blind_spots") is None else _blind_spots(data["blind_spots"], len(coef))
    model = Model(
        predictors, response, family, coef, covariance, aliases, statistics, provenance, testing, weights, blind
    )
    if groupings := predictors.formula.groupings if isinstance(predictors, Encoding) else ():
        model = replace(model, groups=tuple(starmap(read_effects, zip(groupings, data["groups"], strict=True))))
        if data["freedom"] is not None:
            model = replace(model, freedom=numbers(data["freedom"]).reshape(len(coef)))
    if data.get("ranges") is not None:
        model = replace(model, ranges=_ranges(data["ranges"], model))
    if data.get("centres") is not None:
        model = replace(model, centres=numbers(data["centres"]).reshape(width))
    model = replace(model, curves=tuple(record(Curve, each) for each in data.get("curves", ())))
    if model.names != data["names"]:
        raise ValueError("its names don't match its terms")
    return model


def _family(data: dict[str, Any], response: Response, link: Link | None) -> Family:
    link_name, own, classes = typed("str", data["link"]), typed("bool", data["own_link"]), response.classes
    if own and not (isinstance(link, Link) and link.name == link_name):
        raise _NeedsLink(
            f"The model uses a link of its own, {link_name!r}, and a saved model holds no code. "
            "Open it with galton.load(path, link=that_link)."
        )
    settings = {key: typed("float | None", data[key]) for key in data.keys() - {"name", "link", "own_link", "form"}}
    family = make_family(data["name"], link if own else link_name, len(classes), data.get("form", ""), **settings)
    expected = max(len(classes), 2) if family.per_class else 2 * family.classifies
    if not len(set(classes)) == len(classes) == expected:
        raise ValueError("its response doesn't match its family")
    return family


def _alias(data: dict[str, Any], width: int) -> Alias:
    column, columns = typed("int", data["column"]), typed("tuple[int, ...]", data["columns"])
    weights, precision, slack = numbers(data["weights"]), *(typed("float", data[key]) for key in ("precision", "slack"))
    if len(weights) != len(columns) or not all(0 <= index < width for index in (column, *columns)):
        raise ValueError("an alias doesn't match its terms")
    return Alias(column, np.array(columns, np.intp), weights, precision, slack)


def _ranges_data(ranges: Ranges) -> dict[str, Any]:
    figures = {key: getattr(ranges, key) for key in _FIGURES}
    return {"names": list(ranges.names), **figures, "whole": ranges.whole.astype(int), "n_rows": ranges.n_rows}


def _ranges(data: dict[str, Any], model: Model) -> Ranges:
    names, n_rows = list(typed("tuple[str, ...]", data["names"])), typed("int", data["n_rows"])
    low, high, mean, sd, whole = (numbers(data[key]).reshape(len(names)) for key in (*_FIGURES, "whole"))
    predictors = model.predictors
    known = set(names) <= set(model.inputs) if isinstance(predictors, Encoding) else names == predictors.columns
    if not known or n_rows < 1 or (low > high).any():
        raise ValueError("its ranges don't match its terms")
    return Ranges(names, low, high, mean, sd, whole > 0, n_rows)


def _blind_spots_data(blind: BlindSpots) -> dict[str, Any]:
    unseen = blind.unseen and _covariance_data(blind.unseen)
    return {"classical": _covariance_data(blind.classical), "unseen": unseen, "negligible": blind.negligible}


def _blind_spots(data: dict[str, Any], n_coefficients: int) -> BlindSpots:
    unseen = None if data["unseen"] is None else _covariance(data["unseen"], n_coefficients)
    return BlindSpots(_covariance(data["classical"], n_coefficients), unseen, typed("float", data["negligible"]))


def _covariance_data(covariance: Covariance) -> dict[str, Any]:
    if covariance.exact and (width := len(covariance.root)) ** 2 <= MAX_COVARIANCE_CELLS:
        covariance = covariance.of(np.eye(width))
    if covariance.root.size > MAX_COVARIANCE_CELLS:
        width = len(covariance.root)
        covariance = Covariance(np.empty((width, 0)), covariance.variances(), None, np.ones(width, bool))
    return {
        "size": covariance.root.shape,
        "root": [np.trim_zeros(row, "f") for row in covariance.root] if covariance.root.size else [],
        "extra": covariance.extra,
        "signs": covariance.signs,
        "inexact": None if covariance.inexact is None else covariance.inexact.astype(int),
    }


def _covariance(data: dict[str, Any], n_coefficients: int) -> Covariance:
    height, width = typed("tuple[int, ...]", data["size"])
    extra, signs, inexact = (None if data[key] is None else numbers(data[key]) for key in ("extra", "signs", "inexact"))
    lengths = ((extra, height), (inexact, height), (signs, width), (data["root"], height if width else 0))
    if height != n_coefficients or height * width > MAX_COVARIANCE_CELLS:
        raise ValueError("its covariance has the wrong size")
    if any(values is not None and len(values) != length for values, length in lengths):
        raise ValueError("its covariance has the wrong size")
    root = np.zeros((height, width))
    for row, saved in zip(root, data["root"], strict=False):
        row[width - len(saved) :] = numbers(saved)
    return Covariance(root, extra, signs, None if inexact is None else inexact > 0)
