"""With probability p a row is zero, and otherwise it is a count that is known not to be."""

import numpy as np

from galton.families.family import Derivatives, Information
from galton.families.links import Sql
from galton.families.two_part import FAR, TwoPart, odds_of
from galton.linalg.rows import Pair


class Hurdle(TwoPart):
    form, kind, zero_event = "hurdle", "hurdle", "a zero"

    def _at_zero(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The counts' probability of being above zero; and minus the log of the rest, by its first two derivatives."""
        mean, theta = np.exp(np.clip(eta, -FAR, FAR)), self.counts.theta
        if theta == np.inf:
            return -np.expm1(-mean), mean, mean
        share = theta / (theta + mean)
        return -np.expm1(-theta * np.log1p(mean / theta)), mean * share, mean * share * share

    def _truncated(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        loss, score, hessian = self.counts.derivatives(y, eta, information and "observed")
        above, slope, second = self._at_zero(eta)
        odds = (1 - above) / above
        hessian = information and hessian + odds * (second - slope * slope / above)
        return loss + np.log(above), score - odds * slope, hessian

    def derivatives(self, y: np.ndarray, eta: np.ndarray, information: Information) -> Derivatives:
        loss, score, hessian = self._truncated(y, np.where(counted := y > 0, eta[:, 0], 0.0), information)
        sign = 2.0 * counted - 1
        against = odds_of(sign * eta[:, 1])  # of what happened
        missed = against / (1 + against)
        if information:
            hessian = np.abs(hessian) if information in ("larger", "positive") else hessian
            hessian = Pair(hessian * counted, None, missed / (1 + against))
        return loss * counted + np.log1p(against), np.array([score * counted, -sign * missed]).T, hessian

    def saturated_loss(self, y: np.ndarray) -> np.ndarray:
        """The best predictor for a count is the one that makes it the truncated mean, found here by bisection."""
        small = 8 * (largest := y.max(initial=0.0)) < len(y)
        counts, places = (np.arange(largest + 1), y.astype(np.intp)) if small else np.unique(y, return_inverse=True)
        eta = np.log(counts + 1)
        for step in 64 * 0.5 ** np.arange(40):
            eta = np.where(np.exp(eta - step) > counts * self._at_zero(eta - step)[0], eta - step, eta)
        return (self._truncated(counts, eta, None)[0] * (counts > 0))[places]

    def _theta_derivatives(self, y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        eta = np.where(counted := y > 0, eta[:, 0], 0.0)
        score, across, own = self.counts.theta_derivatives(y, eta)
        zero_score, zero_across, zero_own = self.counts.theta_derivatives(np.zeros(len(y)), eta)
        above, slope, _ = self._at_zero(eta)
        odds = (1 - above) / above
        across = (across + odds * (zero_across + slope * zero_score / above)) * counted
        own = (own + odds * (zero_own - zero_score * zero_score / above)) * counted
        return (score + odds * zero_score) * counted, np.array([across, np.zeros(len(y))]).T, own

    def _count_moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        above, slope, second = self._at_zero(eta)
        mean, odds = np.exp(np.maximum(eta, -FAR)) / above, (1 - above) / above
        growth = 1 - odds * slope  # of the log of the mean
        return mean, mean * growth, mean * (growth * growth - odds * (second - slope * slope / above))

    def _count_sql(self, eta: str, sql: Sql) -> str:
        """Series take over where 1 + x or 1 - exp(-x) would lose a small x."""
        mean, theta = f"EXP(NULLIF({sql.clamped(eta, -FAR, 700)}, 700))", self.counts.theta
        rate = mean
        if theta < np.inf:
            x = f"({mean} / {theta:.17e})"
            logged = f"CASE WHEN {x} < 1e-5 THEN {x} * (1 - {x} / 2) ELSE LN(1 + {x}) END"
            rate = f"({theta:.17e} * {logged})"
        rest = f"1 - EXP(-{sql.clamped(rate, 0, 50)})"
        return f"{mean} / CASE WHEN {rate} < 1e-5 THEN {rate} * (1 - {rate} / 2) ELSE {rest} END"
