"""Results go to standard output; notes and errors to standard error."""

import glob
import json
import math
import os
import sys
from typing import Any

from galton.errors import DataError, OptionError
from galton.present.text import printable

FIELDS = (
    "family", "link", "event", "n_obs", "n_dropped", "df_resid", "converged", "deviance", "null_deviance",
    "dispersion", "loglik", "aic", "bic", "r_squared", "residual_sd", "theta", "alpha",
)  # fmt: skip


def tell(kind: str, message: str) -> None:
    print(f"{kind}: " + "\n".join(map(printable, message.split("\n"))), file=sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell("note", str(message))


def fit_fields(fit: Any) -> dict[str, Any]:
    by_name = {name: dict(getattr(fit, name)) for name in ("coef", "se", "statistic", "p_value")}
    return by_name | {name: getattr(fit, name) for name in FIELDS} | {"notes": fit.model.provenance.notes}


def print_json(value: Any) -> None:
    print(json.dumps(_strict(value), indent=1, allow_nan=False))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def require_separate(inputs: list[str], outputs: list[str | None]) -> None:
    """No output may land on an input or on another output, and each needs a folder. Checked before any work is done."""
    taken = {
        _identity(path): "an input" for pattern in inputs for path in (pattern, *glob.glob(pattern, recursive=True))
    }
    for path in filter(None, outputs):
        if _identity(path) in taken:
            raise DataError(f"{path} is {taken[_identity(path)]} too, and would be overwritten. Choose another name.")
        if not os.path.isdir(folder := os.path.dirname(path) or "."):
            raise DataError(f"Can't write {path}: there is no folder {folder}.")
        taken[_identity(path)] = "another output"


def check_plot(path: str | None, kind: str | None = None) -> None:
    """Refuse a wrong name before a long fit."""
    if path:
        from galton.present.style import image_format

        image_format(path)
    elif kind:
        raise OptionError(f"--plot-kind needs a file to draw in. Add --plot {kind}.png.")


def _identity(path: str) -> object:
    if not os.path.exists(path):
        return os.path.realpath(path)
    status = os.stat(path)
    return status.st_dev, status.st_ino
