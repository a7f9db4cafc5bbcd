"""With probability p a row is zero, and otherwise it is a count that is known not to be."""

import math

import numpy as np

from galton.families.family import Derivatives, Information
from galton.families.links import Sql
from galton.families.two_part import FAR, ByTheta, TwoPart, odds_of
from galton.linalg.rows import Pair


class Hurdle(TwoPart):
    form, kind, zero_event = "hurdle", "hurdle", "a zero"

    def _at_zero(self, eta: np.ndarray) -> tuple[np.ndarray, ...]:
        """The counts' probability of being above zero; minus the log of the rest; and that log's two derivatives."""
        mean, theta = np.exp(np.clip(eta, -FAR, FAR)), self.counts.theta
        if theta == np.inf:
            return -np.expm1(-mean), mean, mean, mean
        share, rate = theta / (theta + mean), theta * np.log1p(mean / theta)
        return -np.expm1(-rate), rate, mean * share, mean * share * share

    def _truncated(self, y: np.ndarray, eta: np.ndarray, information: Information, theta: bool) -> list[np.ndarray]:
        """The counts' own loss and derivatives, and theta's, each with what leaving out zero adds."""
        beyond, eta = np.maximum(-FAR - eta, 0.0), np.maximum(eta, -FAR)  # down there the loss is a straight line
        loss, score, hessian = self.counts.derivatives(y, eta, information and "observed")
        above, rate, slope, second = self._at_zero(eta)
        odds = (1 - above) / above
        hessian = hessian + odds * (second - slope * slope / above) if information else score
        found = [loss + np.log(above) + np.where(y > 1, (y - 1) * beyond, 0.0), score - odds * slope, hessian]
        if not theta:
            return found
        score, across, own = self.counts.theta_derivatives(y, eta)
        zero_score, zero_across = slope - rate, slope - second
        own -= odds * (zero_across + zero_score * (1 + zero_score / above))
        return [*found, score + odds * zero_score, across + odds * (zero_across + slope * zero_score / above), own]

    def _rows(
        self, y: np.ndarray, eta: np.ndarray, information: Information, theta: bool
    ) -> tuple[Derivatives, ByTheta]:
        counted, sign = np.flatnonzero(y > 0), 2.0 * (y > 0) - 1
        loss, score, hessian, *by_theta = parts = np.zeros((6 if theta else 3, len(y)))
        for part, values in zip(
            parts, self._truncated(y[counted], eta[:, 0][counted], information, theta), strict=True
        ):
            part[counted] = values
        against = odds_of(sign * eta[:, 1])  # what happened
        missed, hessian = against / (1 + against), np.abs(hessian) if information in ("larger", "positive") else hessian
        pair = information and Pair(hessian, None, missed / (1 + against))
        if theta:
            by_theta[1] = np.array([by_theta[1], np.zeros(len(y))]).T
        return (loss + np.log1p(against), np.array([score, -sign * missed]).T, pair), tuple(by_theta)

    def saturated_loss(self, y: np.ndarray) -> np.ndarray:
        """The best predictor for a count is the one that makes it the truncated mean, found here by bisection."""
        small = 8 * (largest := y.max(initial=0.0)) < len(y)
        counts, places = (np.arange(largest + 1), y.astype(np.intp)) if small else np.unique(y, return_inverse=True)
        eta = np.log(counts + 1)
        for step in 64 * 0.5 ** np.arange(36):
            eta = np.where(np.exp(eta - step) > counts * self._at_zero(eta - step)[0], eta - step, eta)
        return (self._truncated(counts, eta, None, False)[0] * (counts > 0))[places]

    def _count_moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        above, _, slope, second = self._at_zero(eta)
        mean, odds = np.exp(np.maximum(eta, -FAR)) / above, (1 - above) / above
        growth = 1 - odds * slope  # of the log of the mean
        return mean, mean * growth, mean * (growth * growth - odds * (second - slope * slope / above))

    def _count_sql(self, eta: str, sql: Sql) -> str:
        """SQL has no log1p or expm1, so a series takes over for a small mean, and Padé's fraction for a large theta."""
        theta, excess = self.counts.theta, 1 / self.counts.theta
        small = math.log(1e-3 / (1 + excess))
        large = math.log(theta * math.expm1(min(50 * excess, 600)) if excess else 50)  # zero is all but impossible
        mean, tiny = f"EXP({sql.clamped(eta, small, large)})", f"EXP({sql.clamped(eta, -FAR, small)})"
        if theta < 1e4:
            at_zero = f"POWER(1 + {mean} * {excess:.17e}, -{theta:.17e})"
        else:
            at_zero = (
                f"EXP(-{mean}"
                + f" * (6 + {mean} * {excess:.17e}) / (6 + {mean} * {4 * excess:.17e})" * bool(excess)
                + ")"
            )
        series = f"1 + {tiny} * ({(1 + excess) / 2:.17e} + {tiny} * {(1 - excess**2) / 12:.17e})"
        return (
            f"CASE WHEN {eta} < {small:.17e} THEN {series} ELSE {self.link.inverse_in(sql, eta)} / (1 - {at_zero}) END"
        )
