"""A model as versioned JSON: numbers and text only. Formulas are parsed again on loading, and never run."""

from __future__ import annotations

import hashlib
import json
import math
import os
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from galton.errors import DataError, GaltonError
from galton.families.choice import make_family, power_of
from galton.families.links import Link
from galton.families.multinomial import Multinomial
from galton.formula.encoding import Encoding, Matrix, Predictors
from galton.formula.levels import Levels
from galton.formula.parser import parse_expression
from galton.formula.splines import Spline
from galton.formula.terms import Formula
from galton.formula.transforms import MAX_DEGREE, MAX_KNOTS, Affine, Bins, Polynomial
from galton.linalg.basis import Alias
from galton.linalg.covariance import Covariance
from galton.model.model import Model, Provenance, Statistics
from galton.model.prediction import means, predict_chunk
from galton.model.response import Response
from galton.tables import Chunk, Labels, Numbers, write_whole

FORMAT, VERSION = "galton-model", 1
MAX_BYTES = 500_000_000
MAX_COVARIANCE_CELLS = 2_000_000  # beyond this only the variances are saved
TRANSFORMS = {kind.__name__.lower(): kind for kind in (Affine, Polynomial, Spline, Bins)}
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    body = _strict(_model_data(model))
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(body), **body}
    lines = (f" {json.dumps(key)}: {json.dumps(value, ensure_ascii=False)}" for key, value in document.items())
    text = ("{\n" + ",\n".join(lines) + "\n}\n").encode(errors="backslashreplace")
    if len(text) > MAX_BYTES:
        raise DataError(f"The model would take {len(text):,} bytes; the limit for a saved model is {MAX_BYTES:,}.")
    with write_whole(path) as file:
        file.write(text)


def load_model(path: str | os.PathLike[str], link: Link | None = None) -> Model:
    document, name = _read_document(path), os.fspath(path)
    version, digest = document.pop("version", None), document.pop("sha256", None)
    if type(version) is int and version > VERSION:
        raise DataError(
            f"{name} was saved by a newer galton (format version {version}; this reads {VERSION}). Upgrade galton."
        )
    try:
        if version != VERSION or digest != _digest(document):
            raise ValueError("its contents don't match its checksum")
        with np.errstate(all="ignore"):
            return _checked(_model(document, link))
    except _NeedsLink:
        raise
    except (GaltonError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise DataError(
            f"{name} is damaged, or was edited: {str(error)[:200].removesuffix('.')}. Fit and save it again."
        ) from None


class _NeedsLink(DataError):
    pass


def _read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        if os.path.getsize(path) > MAX_BYTES:
            raise DataError(f"{path} is larger than a saved model can be ({MAX_BYTES:,} bytes).")
        with open(path, "rb") as file:
            document = json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise DataError(f"Can't read the model {path}: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeError, RecursionError):
        raise DataError(f"{path} is not a galton model, or is damaged: it isn't complete JSON.") from None
    except ValueError as error:
        raise error if isinstance(error, DataError) else DataError(f"{path} is not a galton model: {error}.") from None
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise DataError(f"{path} is not a galton model. One is written by fit.save() or galton fit --save.")
    return document


def _digest(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _strict(value: Any) -> Any:
    """Strict JSON has no NaN or infinity, so they are written as {"float": "NaN"} and so on."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _strict(value.tolist())
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is str else _strict(item) for item in value]
    return {"float": json.dumps(value)} if isinstance(value, float) and not math.isfinite(value) else value


def _value(data: Any) -> Any:
    if isinstance(data, list):
        return tuple(map(_value, data))
    return _NOT_FINITE[data["float"]] if isinstance(data, dict) else data


def _array(data: list[Any]) -> np.ndarray:
    return np.array(_value(data) if dict in set(map(type, data)) else data, float)


def _record(kind: Any, data: dict[str, Any]) -> Any:
    """A dataclass of plain fields, each checked against its annotation."""
    plain = {"int": int, "float": (int, float), "bool": bool, "str": str, "Level": (int, float, str)}
    values = {key: _value(item) for key, item in data.items()}
    for field in fields(kind):
        wanted = str(field.type)
        items = values[field.name] if wanted.startswith("tuple") else (values[field.name],)
        element = plain[wanted.removeprefix("tuple[").removesuffix(", ...]")]
        if not isinstance(items, tuple) or not all(isinstance(item, element) for item in items):  # type: ignore[arg-type]
            raise TypeError(f"{field.name} has the wrong type")
    return kind(**values)


def _model_data(model: Model) -> dict[str, Any]:
    family = model.family
    return {
        "family": {
            "name": family.name,
            "link": family.link.name,
            "own_link": not family.link.built_in,
            "power": power_of(family),
            "theta": getattr(family, "theta", None),
        },
        "response": asdict(model.response),
        "predictors": _predictor_data(model.predictors),
        "names": model.names,
        "coef": model.coef,
        "aliases": [asdict(alias) for alias in model.aliases],
        "statistics": asdict(model.statistics),
        "provenance": asdict(model.provenance),
        "covariance": model.covariance and _covariance_data(model.covariance),
    }


def _model(data: dict[str, Any], link: Link | None) -> Model:
    saved, response = data["family"], _record(Response, data["response"])
    if saved["own_link"] and (link is None or link.name != saved["link"]):
        raise _NeedsLink(
            f"The model uses a link of its own, {saved['link']!r}, and a saved model holds no code. "
            "Open it with galton.load(path, link=that_link)."
        )
    theta = math.inf if saved["theta"] is None else float(_value(saved["theta"]))
    family = make_family(
        saved["name"], link if saved["own_link"] else saved["link"], saved["power"], theta, len(response.classes)
    )
    predictors, coef = _predictors(data["predictors"], len(data["coef"])), _array(data["coef"])
    if isinstance(family, Multinomial):
        family = Multinomial(
            family.name, family.link, family.n_classes, len(coef) == family.n_classes * len(predictors.names)
        )
    aliases = tuple(
        Alias(
            int(a["column"]),
            np.array(a["columns"], np.intp),
            _array(a["weights"]),
            float(a["precision"]),
            float(a["slack"]),
        )
        for a in data["aliases"]
    )
    covariance = None if data["covariance"] is None else _covariance(data["covariance"])
    statistics, provenance = _record(Statistics, data["statistics"]), _record(Provenance, data["provenance"])
    model = Model(predictors, response, family, coef, covariance, aliases, statistics, provenance)
    if model.names != data["names"] or coef.shape != (len(model.names),) or model.se.shape != coef.shape:
        raise ValueError("its coefficients don't match its terms")
    return model


def _checked(model: Model) -> Model:
    """Predict no rows, so that whatever is inconsistent fails now."""
    if model.statistics.n_obs < 1 or (model.family.mean_range[1] == 1) != (len(model.response.classes) >= 2):
        raise ValueError("its response doesn't match its family")
    if isinstance(model.predictors, Encoding):
        empty = {
            name: Labels(np.empty(0, int), ()) if kind in ("text", "label") else Numbers(np.empty(0))
            for name, kind in model.predictors.inputs.items()
        }
        predict_chunk(model, means(model, "response"), "nan", Chunk(empty, 0))
    model.determined(np.zeros((1, len(model.coef))))
    return model


def _predictor_data(predictors: Predictors) -> dict[str, Any]:
    if isinstance(predictors, Matrix):
        return {
            "kind": "matrix",
            "columns": predictors.columns,
            "intercept": predictors.intercept,
            "offset": predictors.has_offset,
        }
    formula = predictors.formula
    return {
        "kind": "formula",
        "response": str(formula.response),
        "intercept": formula.intercept,
        "terms": [list(map(str, term)) for term in formula.terms],
        "offsets": list(map(str, formula.offsets)),
        "weights": formula.weights and str(formula.weights),
        "inputs": predictors.inputs,
        "variables": {
            str(v): shape.values if isinstance(shape, Levels) else shape for v, shape in predictors.shapes.items()
        },
        "transforms": {
            call: {"kind": type(made).__name__.lower(), **asdict(made)} for call, made in predictors.transforms.items()
        },
    }


def _predictors(data: dict[str, Any], n_coefficients: int) -> Predictors:
    if data["kind"] == "matrix":
        return Matrix(
            len(data["columns"]), bool(data["intercept"]), list(map(str, data["columns"])), bool(data["offset"])
        )
    nodes = {text: parse_expression(text) for text in data["variables"]}
    formula = Formula(
        parse_expression(data["response"]),
        tuple(tuple(nodes[text] for text in term) for term in data["terms"]),
        bool(data["intercept"]),
        tuple(map(parse_expression, data["offsets"])),
        None if data["weights"] is None else parse_expression(data["weights"]),
    )
    shapes = {nodes[text]: _shape(shape) for text, shape in data["variables"].items()}
    transforms = {call: _transform(made) for call, made in data["transforms"].items()}
    if not set(data["inputs"].values()) <= {"number", "boolean", "date", "text", "label"}:
        raise ValueError("a column has an unknown kind")
    encoding = Encoding(formula, data["inputs"], transforms, shapes)
    if sum(term.width for term in encoding.terms) > n_coefficients:
        raise ValueError("its coefficients don't match its terms")
    return encoding


def _shape(data: Any) -> Levels | int:
    if not isinstance(data, list):
        return max(int(data), 0)
    levels = _value(data)
    if not levels or len(set(levels)) < len(levels) or not set(map(type, levels)) <= {str, int, float, bool}:
        raise ValueError("a factor's levels are not distinct labels")
    return Levels(levels)


def _transform(data: dict[str, Any]) -> Any:
    made = _record(TRANSFORMS[data.pop("kind")], data)
    if isinstance(made, Spline) and not (1 <= made.degree <= MAX_DEGREE and len(made.knots) <= MAX_KNOTS + 2):
        raise ValueError("a spline is larger than a formula can make")
    return made


def _covariance_data(covariance: Covariance) -> dict[str, Any]:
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


def _covariance(data: dict[str, Any]) -> Covariance:
    height, width = data["size"]
    if height * width > MAX_COVARIANCE_CELLS or len(data["root"] if width else data["extra"] or ()) != height * bool(
        width or data["extra"]
    ):
        raise ValueError("its covariance has the wrong size")
    root = np.zeros((height, width))
    for row, saved in zip(root, data["root"], strict=False):
        row[width - len(saved) :] = _array(saved)
    extra, signs, inexact = (None if data[key] is None else _array(data[key]) for key in ("extra", "signs", "inexact"))
    return Covariance(root, extra, signs, None if inexact is None else inexact.reshape(height) > 0)
