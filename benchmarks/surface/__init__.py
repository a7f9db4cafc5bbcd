"""Every feature through every interface, at three sizes, and awkward shapes. These have no targets: they find gaps."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from benchmarks import inference, truth
from benchmarks.harness import Contest
from benchmarks.surface import fits, shapes, studies, sweeps, uses

SIZES = {"200": 200, "20k": 20_000, "2M": 2_000_000}
TABLES = ("pandas", "polars", "pyarrow", "csv", "parquet")
FEATURES: dict[str, Callable[[int], Contest]] = {
    **{f"{family}, arrays": partial(fits.family_case, family) for family in truth.FAMILIES},
    "negative binomial, arrays": partial(inference.negative_binomial, columns=10),
    "multinomial, arrays": partial(inference.multinomial, columns=10, classes=3),
    **{f"poisson, {table}": partial(fits.table_case, table) for table in TABLES},
    "poisson, command line": fits.command_case,
    "poisson, scikit-learn": fits.regressor_case,
    "ridge logistic, scikit-learn": fits.classifier_case,
    "lasso, arrays": fits.lasso_case,
    "lasso path, arrays": fits.path_case,
    "HC3, arrays": partial(inference.robust, False, columns=10),
    "clustered, arrays": partial(inference.robust, True, columns=10),
    "margins": partial(inference.margins, columns=10),
    "read a CSV": uses.reading_case,
    "predict, arrays": uses.predict_arrays,
    "predict, pandas": uses.predict_frame,
    "plot": uses.plot_case,
    "save and load": uses.saving_case,
}


def without_target(case: Callable[..., Contest], *given: int) -> Contest:
    return replace(case(*given), target=None)


CASES = {
    **{
        f"{name} @ {size}": partial(without_target, case, rows)
        for features, sizes in ((FEATURES, SIZES), (studies.FEATURES, studies.SIZES))
        for name, case in features.items()
        for size, rows in sizes.items()
    },
    **{f"shape: {shape}": partial(shapes.shape_case, shape) for shape in shapes.SHAPES},
    "shape: interaction of factors": shapes.interaction_case,
    **{f"shape: {name}": partial(without_target, case) for name, case in sweeps.CASES.items()},
}
