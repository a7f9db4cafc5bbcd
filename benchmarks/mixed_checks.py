"""How often a linear mixed model's checks speak up, and its limits cover: python -m benchmarks.mixed_checks [RUNS]"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

import galton

SIZES = ((10, 20), (40, 6), (200, 3))  # groups, and the mean of their rows
PLAIN = "y ~ x + z + (1 | g)"


def outcomes(rng: np.random.Generator, n_groups: int, size: int) -> Iterator[tuple[str, float]]:
    g = np.append(np.arange(n_groups), rng.integers(0, n_groups, n_groups * (size - 1)))
    (x, noise), (z, u, v) = rng.normal(size=(2, len(g))), rng.normal(size=(3, n_groups))[:, g]
    rater, eta = rng.integers(0, 12, len(g)), 0.5 * x - 0.3 * z
    cases = {
        "intercepts": (None, PLAIN, u + noise),
        "small variance": (None, PLAIN, 0.3 * u + noise),
        "slopes": (None, "y ~ x + z + (x | g)", u + 0.5 * v * x + noise),
        "crossed": (None, PLAIN + " + (1 | rater)", u + rng.normal(size=12)[rater] + noise),
        "0.25 x² left out": ("curvature", PLAIN, u + 0.25 * x * x + noise),
        "SD of exp(0.3 x)": ("unequal variance", PLAIN, u + noise * np.exp(0.3 * x)),
        "one group 7 SDs out": ("outlying group", PLAIN, np.where(g == 0, 7, u) + noise),
        "lognormal effects": ("normal effects", PLAIN, np.exp(u) + noise),
    }
    for name, (fault, formula, rest) in cases.items():
        fit = galton.fit(formula, columns := {"y": eta + rest, "x": x, "z": z, "g": g, "rater": rater})
        problems = fit.check().filter(verdict="problem")["check"].to_list()
        yield name, fault in problems if fault else bool(problems)
        if not fault:
            _, lower, upper = fit.predict_interval(columns).to_numpy().T
            yield f"{name}: means covered", np.mean((lower < eta + rest - noise) & (eta + rest - noise < upper))


def main(runs: int) -> None:
    warnings.simplefilter("ignore", galton.GaltonNote)
    found: dict[str, dict[tuple[int, int], list[float]]] = defaultdict(lambda: defaultdict(list))
    for size in SIZES:
        for run in range(runs):
            for name, value in outcomes(np.random.default_rng([*size, run]), *size):
                found[name][size].append(value)
    for name, by_size in found.items():
        print(f"| {name} |", " | ".join(f"{np.mean(values):.1%}" for values in by_size.values()), "|")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
