"""Linear, logistic and generalized linear regression: right, fast, and one step from a file.

fit = galton.fit("height ~ father + mother + sex", "heights.csv")
print(fit)
"""

import concurrent.futures.thread  # noqa: F401  late imports need it, and it can't load once the main thread has ended
from importlib import import_module
from typing import TYPE_CHECKING, Any

from galton.errors import (
    ConvergenceError,
    DataError,
    FormulaError,
    GaltonError,
    GaltonNote,
    OptionError,
    SeparationError,
)

if TYPE_CHECKING:
    from galton.api.by_group import fit_by
    from galton.api.comparing import compare
    from galton.api.fit import Fit, load, read, side_by_side
    from galton.api.fitting import fit, fit_arrays
    from galton.api.paths import path, path_arrays
    from galton.api.stepwise import stepwise
    from galton.families.links import Link
    from galton.solvers.gradient.recipes import SGD, GradientDescent

__version__ = "0.2.0"
__all__ = [
    "SGD",
    "ConvergenceError",
    "DataError",
    "Fit",
    "FormulaError",
    "GaltonError",
    "GaltonNote",
    "GradientDescent",
    "Link",
    "OptionError",
    "SeparationError",
    "compare",
    "fit",
    "fit_arrays",
    "fit_by",
    "load",
    "path",
    "path_arrays",
    "read",
    "side_by_side",
    "stepwise",
]

# Loaded on first use, so that `galton --help` doesn't wait for NumPy.
_HOMES = {
    "api.fit": ("Fit", "load", "read", "side_by_side"),
    "api.fitting": ("fit", "fit_arrays"),
    "api.by_group": ("fit_by",),
    "api.stepwise": ("stepwise",),
    "api.comparing": ("compare",),
    "api.paths": ("path", "path_arrays"),
    "families.links": ("Link",),
    "solvers.gradient.recipes": ("SGD", "GradientDescent"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"galton.{home}"), name))
    raise AttributeError(f"module 'galton' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
