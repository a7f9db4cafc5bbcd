"""The exact solver and the three gradient recipes on one table."""

from __future__ import annotations

import math
import os
import textwrap
import time
import weakref
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from galton.api.fit import Fit
from galton.data.loading import load_training
from galton.data.training import Training
from galton.errors import ConvergenceError, OptionError, SeparationError
from galton.fitting.dispatch import train
from galton.options import Options
from galton.present.summary import formula_text
from galton.present.text import aligned, number, printable
from galton.scoring.evaluating import evaluate_blocks
from galton.solvers.gradient.descent import require_descendable
from galton.solvers.gradient.recipes import SGD, GradientDescent

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

MOST_SHOWN = 30
UNUSED = {"solver", "alpha", "firth", "separation", "cov", "cluster", "survey_strata", "monotone", "bounds"}
SETTINGS = (
    "Textbook runs start from ones, on the raw columns: batch takes 500 steps of 0.001; plain SGD makes one pass in "
    "order at 0.01; improved SGD makes two shuffled passes at 4 / (1 + epoch + i) + 0.0001. Automatic runs scale the "
    "columns and choose their steps. The loss is half the deviance."
)


def recipes(seed: int) -> dict[tuple[str, str], GradientDescent | None]:
    return {
        ("exact", ""): None,
        ("batch", "textbook"): GradientDescent(0.001, 500, 1),
        ("plain SGD", "textbook"): SGD(0.01, 1, 1, "constant", shuffle=False),
        ("improved SGD", "textbook"): SGD(None, 2, 1, "textbook", seed=seed),
        ("batch", "automatic"): GradientDescent(),
        ("plain SGD", "automatic"): SGD(schedule="constant", seed=seed),
        ("improved SGD", "automatic"): SGD(seed=seed),
    }


@dataclass(frozen=True, eq=False)
class Attempt:
    solver: str
    settings: str
    fit: Fit | None
    seconds: float
    failure: str = ""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.solver, self.settings)))

    @property
    def losses(self) -> np.ndarray:
        assert self.fit is not None
        return self.fit._result.trace()[0]


def compare(formula: str | None, data: object, **options: Any) -> Comparison:
    """Fit with the exact solver, batch descent, plain SGD and improved SGD, at textbook and at automatic settings.

    The options are those of `fit` that describe the model and the file, and `seed`. Print the result, or `plot()` it.
    """
    for name in sorted(options.keys() & UNUSED):
        raise OptionError(f"compare runs each solver on the plain likelihood, so it takes no {name}.")
    parsed = Options.parse(options | {"cov": "none"})
    with ExitStack() as resources, np.errstate(all="ignore"):
        training = load_training(formula, data, parsed, resources)
        if training.groups:
            raise OptionError("The gradient solvers take no absorbed or random effects. Write them as C(group).")
        require_descendable(training.likelihood)
        for warm_up in (SGD(1e-9, 1), SGD(epochs=1)):  # so that no run's time includes compiling
            with suppress(ConvergenceError):
                train(training, replace(parsed, solver=warm_up))
        attempts = [
            _attempt(*name, training, replace(parsed, solver=how)) for name, how in recipes(parsed.seed).items()
        ]
        comparison = Comparison(attempts)
        weakref.finalize(training, resources.pop_all().close)
        return comparison


def _attempt(solver: str, settings: str, training: Training, options: Options) -> Attempt:
    started = time.perf_counter()
    try:
        trained = train(training, options)
        return Attempt(solver, settings, Fit(trained.model, trained), time.perf_counter() - started)
    except SeparationError:
        failure = "the data is separable, so no optimum exists."
    except ConvergenceError as error:
        failure = error.cause
    return Attempt(solver, settings, None, math.nan, failure[0].lower() + failure[1:])


class Comparison:
    """`fits` holds each run that finished, by name, and `failures` says why any other did not."""

    def __init__(self, attempts: list[Attempt]) -> None:
        self._attempts = attempts
        self.fits = {attempt.name: attempt.fit for attempt in attempts if attempt.fit}
        self.failures = {attempt.name: attempt.failure for attempt in attempts if attempt.failure}
        if not self.fits:
            raise ConvergenceError(f"No solver could fit this model: {attempts[0].failure}")
        self._first = next(iter(self.fits.values()))
        self._score = "accuracy" if self._first.classes else "rmse"

    @cached_property
    def runs(self) -> list[dict[str, Any]]:
        """For each run: `solver`, `settings`, `loss`, `accuracy` or `rmse`, `passes`, `seconds`, and so on."""
        return [self._describe(attempt) for attempt in self._attempts]

    def _describe(self, attempt: Attempt) -> dict[str, Any]:
        run = {"solver": attempt.solver, "settings": attempt.settings}
        if (fit := attempt.fit) is None:
            nothing = dict.fromkeys(("loss", self._score, "passes", "seconds"))
            return run | nothing | {"converged": False, "coef": {}, "failure": attempt.failure}
        with fit._result.trained("A comparison").unchanged() as estimate:
            score = evaluate_blocks(fit.model, estimate.likelihood.source)[self._score]
        figures = {"loss": fit.deviance / 2, self._score: score, "passes": max(len(attempt.losses) - 1, 1)}
        return run | figures | {"seconds": attempt.seconds, "converged": fit.converged, "coef": dict(fit.coef)}

    def table(self) -> pl.DataFrame:
        """A row for each run, with a column `coef:name` for each coefficient."""
        from galton.present.frames import Table

        return Table(
            {key: value for key, value in run.items() if key not in ("coef", "failure")}
            | {f"coef:{name}": run["coef"].get(name) for name in self._first.coef}
            for run in self.runs
        )

    def __repr__(self) -> str:
        runs, names = self.runs, list(self._first.coef)
        figures = [["", "loss", self._score.replace("rmse", "RMSE"), "passes", "time (ms)", "converged"]]
        figures += [[attempt.name, *self._cells(run)] for attempt, run in zip(self._attempts, runs, strict=True)]
        coefs = [["", *(run[part] for run in runs)] for part in ("solver", "settings")]
        coefs += [[name, *(_coefficient(run["coef"].get(name)) for run in runs)] for name in names[:MOST_SHOWN]]
        solvers, rule, settings, *rows = aligned(coefs)
        rows += [f"… {len(names) - MOST_SHOWN:,} more"] * (len(names) > MOST_SHOWN)
        paragraphs = [
            [printable(f"{formula_text(self._first.model)} ({self._first.family}, {self._first.n_obs:,} rows)")],
            aligned(figures),
            [solvers, settings, rule, *rows],
            [printable(f"{name}: {why}") for name, why in self.failures.items()],
            textwrap.wrap(SETTINGS, 100),
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def _cells(self, run: dict[str, Any]) -> list[str]:
        if run["loss"] is None:
            return ["", "", "", "", "failed"]
        effort = [f"{run['passes']:,}", f"{1000 * run['seconds']:,.1f}", "yes" if run["converged"] else "no"]
        return [number(run["loss"], 7), number(run[self._score], 4), *effort]

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """The convergence curves, beside each solver's boundary, line or coefficients."""
        from galton.present import style
        from galton.present.plots import convergence
        from galton.present.plots.composing import compose
        from galton.reports.gallery import Gallery

        colours = dict(zip(("exact", "batch", "plain SGD", "improved SGD"), (style.INK, *style.PALETTE), strict=False))
        runs = [
            convergence.Run(one.name, one.fit.model, one.losses, colours[one.solver], one.settings == "textbook")
            for one in self._attempts
            if one.fit
        ]
        gallery, second = Gallery(self._first._result), partial(convergence.estimates, runs)
        if gallery.natural == "boundary":
            second = partial(convergence.boundaries, runs, gallery.sample)
        elif gallery.natural == "curve" and len(gallery.sample.predictors) == 1:
            second = partial(convergence.lines, runs, gallery.sample)
        optimum = self.fits["exact"].deviance / 2 if "exact" in self.fits else None
        figure = compose([partial(convergence.race, runs, optimum), second], (5.0, 4.6))
        with style.styled():
            ordered = sorted(runs, key=lambda run: (run.colour == style.INK, run.name))
            handles, names = [run.handle for run in ordered], [run.name for run in ordered]
            style.legend(figure, handles, names, loc="outside lower center", ncols=4)
        if path is not None:
            style.save_figure(figure, path)
        return figure


def _coefficient(value: float | None) -> str:
    return "" if value is None else number(value) or "aliased"
