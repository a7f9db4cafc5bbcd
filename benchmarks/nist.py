"""Correct digits on NIST's linear regression problems: python -m benchmarks.nist CASES.json

The problems are not shipped. CASES.json lists them with `group` "nist", a CSV in `data`, a `formula`, and the certified
values under `expect`.
"""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LinearRegression

import galton


def digits(values: np.ndarray, certified: dict[str, float]) -> float:
    """Of the worst entry; absolute where the certified value is zero."""
    expected = np.array(list(certified.values()))
    error = np.abs(np.asarray(values, float) - expected) / np.where(expected == 0, 1, np.abs(expected))
    return float(np.clip(-np.log10(np.nan_to_num(error, nan=1.0).max() + 1e-300), 0, 15)) + 0.0


def with_r(formula: str, path: Path) -> list[float]:
    code = f'cat(sprintf("%.17g", coef(lm({formula}, read.csv(commandArgs(TRUE)[1])))))'
    output = subprocess.run(["Rscript", "-e", code, str(path)], capture_output=True, text=True, check=True).stdout
    return [float(word.replace("NA", "nan")) for word in output.split()]


def row(case: dict, folder: Path) -> list[float]:
    path, certified = folder / case["data"], case["expect"]
    y, X = map(
        np.asarray,
        formulaic.model_matrix(case["formula"], pd.read_csv(path, float_precision="round_trip").astype(float)),
    )
    intercept, fit = "Intercept" in certified["coef"], galton.fit(case["formula"], path, family="gaussian")
    answers = [with_r(case["formula"], path) if shutil.which("Rscript") else np.nan, sm.OLS(y, X).fit().params]
    for estimator in (
        LinearRegression(fit_intercept=intercept),
        GeneralizedLinearRegressor(alpha=0, fit_intercept=intercept),
    ):
        try:
            estimator.fit(X[:, intercept:], y.ravel())
            answers.append([*[estimator.intercept_] * intercept, *estimator.coef_])
        except (np.linalg.LinAlgError, ValueError):
            answers.append(np.nan)
    ours = [digits(fit.coef, certified["coef"]), digits(fit.se, certified["se"])]
    return ours + [digits(answer, certified["coef"]) for answer in answers]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    listing = Path(sys.argv[1])
    print("| Problem | galton | galton's standard errors | R | statsmodels | scikit-learn | glum |\n|" + " --- |" * 7)
    for case in json.loads(listing.read_text()):
        if case.get("group") == "nist":
            print(
                f"| {Path(case['data']).stem} | "
                + " | ".join(f"{value:.1f}" for value in row(case, listing.parent))
                + " |"
            )
