"""A mixture: with probability p a row is zero whatever its mean, and otherwise it is a count, which may be zero too."""

import numpy as np

from galton.families.family import Derivatives, Information
from galton.families.links import Sql
from galton.families.two_part import FAR, ByTheta, TwoPart, odds_of
from galton.linalg.rows import Pair


class ZeroInflated(TwoPart):
    form, kind, zero_event = "zero", "zero-inflated", "an excess zero"
    convex = False

    def _rows(
        self, y: np.ndarray, eta: np.ndarray, information: Information, theta: bool
    ) -> tuple[Derivatives, ByTheta]:
        """Those with each row's state known, averaged over the states, less the information that the states hold."""
        loss, score, hessian = self.counts.derivatives(y, eta[:, 0], information and "observed")
        p, excess, counted, loss = _mixed(y, eta[:, 1], loss)
        scores = np.empty((2, len(y)))
        np.multiply(counted, score, out=scores[0])
        np.subtract(excess, p, out=scores[1])
        if information in ("larger", "positive"):
            excess = 0 * excess  # as in EM, the states count as known
        if information:
            across = excess * scores[0]
            hessian = Pair(counted * hessian - across * score, across, p * (1 - p) - excess * counted)
        if not theta:
            return (loss, scores.T, hessian), ()
        own_score, across, own = self.counts.theta_derivatives(y, eta[:, 0])
        unknown = excess * counted * own_score
        across = np.array([counted * across - unknown * score, unknown]).T
        return (loss, scores.T, hessian), (counted * own_score, across, counted * own - unknown * own_score)

    def _count_moments(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return (np.exp(eta),) * 3

    def _count_sql(self, eta: str, sql: Sql) -> str:
        return self.link.inverse_in(sql, eta)


def _mixed(y: np.ndarray, logit: np.ndarray, loss: np.ndarray) -> tuple[np.ndarray, ...]:
    """From the counts' loss: p; given y, the probabilities of an excess zero and of a count; and the mixture's loss."""
    zero, odds = (y == 0).astype(float), odds_of(logit)
    of_zeros = loss * zero
    excess, counted = odds * zero, np.exp(-np.minimum(of_zeros, 2 * FAR))
    total, either = odds + 1, excess + counted
    odds /= total
    excess /= either
    counted /= either
    total /= either
    return odds, excess, counted, np.log(total, out=total) + (loss - of_zeros)
