"""What the rest of galton asks of a model for the response. Row results are for a weight of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from galton.devices import on_host
from galton.errors import DataError
from galton.families.links import PROBABILITY_LINKS, Link
from galton.families.predicting import Predicting
from galton.linalg.block import Block, thin
from galton.linalg.design import Design

# Which second derivative is wanted. The last two are the observed one, kept above the expected or a hundredth of it.
Information = Literal["observed", "expected", "larger", "positive"] | None
# The loss, the score (minus its slope) and, if wanted, its Hessian: an array for one predictor, or a `RowHessian`.
Derivatives = tuple[np.ndarray, np.ndarray, Any]
# The same, from y, eta, one setting, and whether the Hessian is wanted. It keeps to what `fused/` can compile.
RowFormula = Callable[[np.ndarray, np.ndarray, float, bool], Derivatives]
Tails = tuple[np.ndarray, np.ndarray] | None
RATIOS = {"logit": "Odds ratio", "cloglog": "Hazard ratio", "log": "Ratio of means"}


class JointDerivatives(NamedTuple):
    """As `Derivatives`, with the ancillary values' own, which are summed over the rows."""

    loss: np.ndarray
    score: np.ndarray
    own_score: np.ndarray
    hessian: Any = None
    across: Any = None  # shaped like the score, with a last axis of values
    own_hessian: Any = None


@dataclass(frozen=True, eq=False)
class Family(Predicting, ABC):
    """The defaults are those of one linear predictor for a mean above zero. A family restates what differs."""

    name: str
    link: Link

    # The response
    classifies = False  # the response is labels
    per_class = False  # the mean is rows x classes
    nominal = False  # those classes have no order, and each has a predictor of its own
    continuous = False
    has_mean = True  # otherwise a predictor means something only beside another row's
    if_overdispersed = ""  # what to fit instead

    # The likelihood
    n_predictors = 1  # each has its own run of coefficients on the design
    n_submodels = 0  # further predictors with formulas of their own, whose coefficients are part of the one run
    fixed_dispersion = False
    has_likelihood = True
    misfit = "deviance"  # what tables compare fits by; "minus_2_loglik" if deviances are on scales of their own
    canonical = False  # observed and expected information are the same
    convex = True  # otherwise there may be several peaks
    least_squares = False
    exponential = False  # a generalized linear model in the strict sense
    normal = False  # the errors
    takes_offset = True
    takes_firth = False
    takes_probability_links = False

    @abstractmethod
    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        """The loss is half the deviance plus `saturated_loss`, and is not finite outside the model's domain."""

    @abstractmethod
    def variance(self, mean: Any) -> Any: ...

    def row_formula(self, information: Information) -> tuple[RowFormula, float] | None:
        """If `derivatives` is just such a formula, with its setting. Large fits then run it inside their passes."""
        return None

    def working_weights(self, y: np.ndarray, eta: np.ndarray) -> Any:
        """Each row's expected information."""
        return self.derivatives(y, eta, "expected")[2]

    def saturated_loss(self, y: np.ndarray) -> np.ndarray | None:
        return None

    def likelihood_constant(self, block: Block) -> float:
        """The log-likelihood plus the loss. With a dispersion, whatever `loglik` needs."""
        return 0.0

    def loglik(self, loss: float, constant: float, n_obs: int, total_weight: float) -> float:
        return constant - loss

    @property
    def is_plain(self) -> bool:
        """One peak, no edge that it could lie on, and nothing to estimate but coefficients."""
        return self.exponential and self.convex and not (self.edges or self.ancillary)

    @property
    def gives_rates(self) -> bool:
        """Whether the mean is a rate times exp(offset), which is then an exposure."""
        return self.link.name == "log" and self.link.built_in and not self.classifies

    @property
    def likeliest_dispersion(self) -> float | None:
        """If it was estimated along with the ancillary values. Pearson's serves otherwise."""
        return None

    def log_density_at_mean(self, y: np.ndarray, dispersion: np.ndarray) -> np.ndarray:
        """Of each response, were it its own mean. For a family with a dispersion."""
        raise DataError(f"Random effects need a likelihood, which a {self.label} model lacks.")

    def deviances(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        loss, saturated = self.derivatives(y, eta, None)[0], self.saturated_loss(y)
        return 2 * np.maximum(loss if saturated is None else loss - saturated, 0)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        mean = self.valid_mean(eta)
        return (y - mean) / np.sqrt(self.variance(mean))

    def tails(self, y: np.ndarray, eta: np.ndarray, precision: np.ndarray) -> Tails:
        """The distribution function, as P(Y < y) and P(Y > y). None if there is none, and NaN for a fractional count.

        `precision` is a row's prior weight or trials, over the dispersion.
        """
        return None

    def errors(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        return self.outcomes(y) - self.mean(eta)

    def sides(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Values with the signs of the deviance residuals."""
        return self.errors(y, eta)

    def own_predictor(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """The link of each training row's fitted value."""
        return eta

    # Where rows depend on each other, these keep them together

    def thinned(self, blocks: Iterable[Block], stride: int) -> Iterator[Block]:
        return thin(blocks, stride)

    def independent(self, block: Block, scores: np.ndarray) -> tuple[Block, np.ndarray]:
        """A row for each independent unit, with the scores that make its gradient."""
        return block, scores

    def unit_starts(self, y: np.ndarray) -> np.ndarray:
        """The first row of each of those units."""
        return np.arange(len(y))

    def against_rivals(self, y: np.ndarray, design: Design, direction: np.ndarray, settled: np.ndarray) -> Design:
        """The rows whose movement in this direction decides `gains`. Those `settled` are no one's rivals."""
        return design

    def summed_pulls(self, y: np.ndarray, rivals: np.ndarray) -> np.ndarray:
        """`pulls`, for a whole block."""
        return self.pulls(y, rivals)

    # Choosing and saving

    form = ""  # the option that made it of a plainer family, such as "hurdle"
    limit_name = ""  # the family that it becomes at the end of an ancillary value's range

    @property
    def settings(self) -> dict[str, float]:
        """What tells it from others of its name. These are saved, and `configured` takes them back."""
        return {}

    def configured(self, **settings: Any) -> Family:
        return replace(self, **settings)

    def with_link(self, link: Link) -> Family:
        if link in PROBABILITY_LINKS and not self.takes_probability_links:
            raise DataError(f"The {link.name} link is for probabilities, so it doesn't suit the {self.name} family.")
        return replace(self, link=link)

    def for_classes(self, n_classes: int) -> Family:
        return self

    def under_penalty(self, penalised: bool = True) -> Family:
        return self

    def centre(self, runs: np.ndarray, columns: np.ndarray) -> int:
        """Settle, in place, what nothing determines in these unpenalised columns. Gives how many that was."""
        return 0

    # Parameters beside the coefficients, such as theta: see `Ancillary`

    @property
    def ancillary(self) -> Ancillary | None:
        return None

    # Thresholds, which a model reports in place of the intercept that solvers fit: see `Ordinal`

    n_thresholds = 0

    @property
    def lead(self) -> int:
        """How many places later a column's coefficient comes, which is also how many thresholds are ancillary."""
        return max(self.n_thresholds - 1, 0)

    def threshold_names(self, classes: Sequence[Any]) -> list[str]:
        return []

    def reported(self, coef: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """A model's coefficients, or the rows of a matrix, from the design's own and the ancillary values."""
        return coef

    def unreported(self, combinations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of combinations of a model's coefficients, as those of the design's own and of the values."""
        return combinations, combinations[:, :0]

    def holding(self, coef: np.ndarray) -> Family:
        """As a model with these reported coefficients holds it."""
        return self

    # Starting

    def response_totals(self, block: Block) -> np.ndarray:
        return np.array([block.total(block.y)])

    def typical(self, means: np.ndarray, mean_absolute: float) -> tuple[float, float]:
        """A valid mean of the response's own size, and a change that would be large for it."""
        mean, (low, high) = float(means[0]), self.mean_range
        if not (low == 0 < mean < high and self.link.built_in):
            mean = next((x for x in (mean, mean_absolute, 0.5) if x and np.isfinite(self.link.at(x))), 1.0)
        return mean, min(max(abs(mean), mean_absolute), high - mean) or 1.0

    def intercepts(self, means: np.ndarray, typical: float) -> np.ndarray:
        return np.array([self.link.at(typical)])

    def null_fits_mean(self, has_offset: bool) -> bool:
        """Whether the model with only an intercept has the response's mean, and so needs no solver."""
        return False

    def null_loss(self, means: np.ndarray) -> float | None:
        """For each unit of weight, if the means are enough to tell it."""
        return None

    # In words

    @property
    def title(self) -> str:
        return "Generalized linear model"

    @property
    def label(self) -> str:
        return self.name

    @property
    def if_many_small_groups(self) -> str:
        """What to write in place of a dummy for each {group}, where those bias the fit."""
        return ""

    @property
    def ratio_name(self) -> str | None:
        """What exp(coefficient) is."""
        return RATIOS.get(self.link.name)

    @property
    def remarks(self) -> tuple[str, ...]:
        """On where its ancillary values ended."""
        return ()

    def part_titles(self, response: str) -> tuple[str, ...]:
        """Headings for the main predictor and each submodel."""
        return ("",)

    def predictor_names(self, classes: Sequence[Any]) -> Sequence[Any]:
        """What leads the names in each run of coefficients; nothing if there is only one."""
        return ()


class Ancillary(Family):
    """A family with parameters that are the same in every row: predictors with only an intercept.

    The family holds their present values, so that all but the solver can treat them as known.
    """

    orthogonal = False  # to the coefficients, in expectation. Inference then holds them at their estimates
    logged: ClassVar[tuple[str, ...]] = ()  # the settings whose logarithms are the `values`, if that is what they are
    observed_errors = False  # it gives the observed information for the expected, and its own positive one

    @property
    def ancillary(self) -> Ancillary:
        return self

    @property
    @abstractmethod
    def values(self) -> np.ndarray:
        """On a scale without bounds. Infinite before they are estimated, or at a limit of the family."""

    @property
    def at_limit(self) -> bool:
        return bool(np.isinf(self.values).any())

    @property
    def is_valid(self) -> bool:
        return True

    @abstractmethod
    def with_values(self, values: np.ndarray) -> Ancillary: ...

    @property
    @abstractmethod
    def pilot(self) -> Family | None:
        """A simpler one, whose fit is a fair start. None if the null model will do."""

    @abstractmethod
    def moments(self, block: Block, mean: np.ndarray) -> tuple[float, ...]:
        """Sums over rows, for `matching`."""

    @abstractmethod
    def matching(self, *moments: float) -> Ancillary: ...

    @abstractmethod
    def ancillary_derivatives(
        self, block: Block, eta: np.ndarray, information: Information
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows x values of scores, and of second derivatives across the predictor; and their own summed Hessian."""

    def joint_derivatives(self, block: Block, eta: np.ndarray, information: Information) -> JointDerivatives:
        """Restate it where the two share their costly parts."""
        loss, score, hessian = self.derivatives(block.y, eta, information)
        scores, across, own = self.ancillary_derivatives(block, eta, information)
        return JointDerivatives(loss, score, on_host(block.weighted(scores).sum(axis=0)), hessian, across, own)

    @property
    def reach(self) -> np.ndarray:
        """How much a unit of each value matters."""
        return np.ones(len(self.values))


def chosen(information: Information, observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    if information in ("larger", "positive"):
        return np.maximum(observed, expected if information == "larger" else 0.01 * expected)
    return observed if information == "observed" else expected
