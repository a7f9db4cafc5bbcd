"""How often `fit.check()` reports a problem, on simulated right and wrong models: python -m benchmarks.checks [RUNS]"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.special import expit

import galton

SIZES = (50, 200, 1000)


def models(rng: np.random.Generator, n: int) -> Iterator[tuple[str, str | None, dict, dict]]:
    """Each one's name, the check that should fault it, its columns and its options."""
    x, z, g, site = rng.normal(size=n), rng.lognormal(0, 0.5, n), rng.choice(["a", "b", "c"], n), np.arange(n) % 25
    eta, noise, trials = 0.5 * x - 0.3 * z + 0.4 * (g == "b"), rng.normal(size=n), rng.integers(2, 20, n)
    mean, shared, weights = np.exp(1 + eta), rng.normal(size=25)[site], rng.lognormal(3, 0.6, n)
    poisson, binomial = {"family": "poisson"}, {"family": "binomial"}

    def classes(log_odds: np.ndarray) -> np.ndarray:
        return rng.binomial(1, expit(log_odds))

    cases = {
        "linear": (None, eta + noise, {}),
        "linear, skewed errors": (None, eta + rng.exponential(size=n), {}),
        "linear, weighted": (None, eta + noise / np.sqrt(trials), {"weights": "trials"}),
        "linear, clustered": (None, eta + shared + noise, {"cluster": "site"}),
        "logistic": (None, classes(eta), binomial),
        "logistic, survey weights": (None, classes(eta), binomial | {"survey_weights": "w"}),
        "binomial counts": (None, rng.binomial(trials, expit(eta)) / trials, binomial | {"weights": "trials"}),
        "Poisson": (None, rng.poisson(mean), poisson),
        "Poisson, rare": (None, rng.poisson(mean / 8), poisson),
        "negative binomial": (None, rng.poisson(rng.gamma(2, mean / 2)), {"family": "negative_binomial"}),
        "gamma": (None, rng.gamma(3, mean / 3), {"family": "gamma", "link": "log"}),
        "ordinal": (None, np.digitize(eta + rng.logistic(size=n), [-1, 0, 1]), {"family": "ordinal"}),
        "Poisson, variance doubled": ("dispersion", rng.poisson(rng.gamma(mean)), poisson),
        "Poisson, 20% extra zeros": ("excess zeros", rng.poisson(mean) * (rng.random(n) > 0.2), poisson),
        "linear, 0.25 x² left out": ("curvature", eta + 0.25 * x * x + noise, {}),
        "logistic, 0.5 x² left out": ("curvature", classes(eta + 0.5 * (x * x - 1)), binomial),
        "linear, SD of exp(0.3 x)": ("unequal variance", eta + noise * np.exp(0.3 * x), {}),
        "logistic, a floor of 15%": ("calibration", np.maximum(classes(5 * eta), rng.random(n) < 0.15), binomial),
    }
    columns = {"x": x, "z": z, "g": g, "site": site, "trials": trials, "w": weights}
    for name, (fault, y, options) in cases.items():
        yield name, fault, columns | {"y": y}, options
    yield "linear, one x mistyped as 20", "influence", columns | {"y": eta + noise, "x": np.r_[20, x[1:]]}, {}


def main(runs: int) -> None:
    rates: dict[str, dict[int, list[bool]]] = {}
    for n in SIZES:
        for run in range(runs):
            for name, fault, columns, options in models(np.random.default_rng([n, run]), n):
                try:
                    checks = galton.fit("y ~ x + z + g", columns, **options).check()
                except galton.SeparationError:
                    continue
                problems = checks.filter(verdict="problem")["check"].to_list()
                found = fault in problems if fault else bool(set(problems) - {"events"})
                rates.setdefault(f"{name} | {fault or 'any'}", {}).setdefault(n, []).append(found)
    for name, by_size in rates.items():
        print(f"| {name} | {' | '.join(f'{np.mean(found):.1%}' for found in by_size.values())} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
