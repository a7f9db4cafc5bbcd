"""Results go to standard output; notes and errors to standard error."""

import math
import sys
from typing import Any

from galton.cli.streams import abandon
from galton.errors import OptionError
from galton.terminal import printable_lines

FIELDS = (
    "family", "link", "event", "n_obs", "n_dropped", "df_resid", "converged", "deviance", "null_deviance",
    "dispersion", "loglik", "aic", "bic", "r_squared", "within_r_squared", "residual_sd", "theta", "theta_se", "alpha",
    "power", "power_se",
)  # fmt: skip


def tell(kind: str, message: str) -> None:
    if sys.stderr is None:  # closed, and print would turn to standard output
        return
    try:
        print(f"{kind}: {printable_lines(message)}", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell("note", str(message))


def fit_fields(fit: Any) -> dict[str, Any]:
    by_name = {name: dict(getattr(fit, name)) for name in ("coef", "se", "statistic", "p_value")}
    about = {"weights": {each.kind: each.name for each in fit.model.weights}, "notes": fit.model.provenance.notes}
    about |= {name: text for name in ("subset", "selection") if (text := getattr(fit.model.provenance, name))}
    return by_name | {name: getattr(fit, name) for name in FIELDS} | about


def print_json(value: Any) -> None:
    import json

    print(json.dumps(_strict(value), indent=1, allow_nan=False))


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if hasattr(value, "tolist"):
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_plot(path: str | None, kind: str | None = None) -> None:
    """Refuse a wrong name before a long fit."""
    if path:
        from galton.present.style import image_format

        image_format(path)
    elif kind:
        raise OptionError(f"--plot-kind needs a file to draw in. Add --plot {kind}.png.")
