"""With one scalar random term, each level's integral by adaptive Gauss-Hermite quadrature, with its exact gradient."""

from __future__ import annotations

import numpy as np

from galton.linalg.grouped import Grouped
from galton.mixed.laplace import LaplaceMarginal, Mode
from galton.mixed.problem import Problem
from galton.mixed.response import NUDGE, Conditional


class QuadratureMarginal(LaplaceMarginal):
    """Effects are `sd` times standard normals u. Each level's nodes lie about its mode, spaced by its curvature."""

    def __init__(self, problem: Problem, pilot: np.ndarray, response: Conditional, n_nodes: int) -> None:
        super().__init__(problem, pilot, response)
        self.nodes, weights = np.polynomial.hermite_e.hermegauss(n_nodes)
        self.log_weights = np.log(weights / weights.sum()) + self.nodes**2 / 2

    def _integrated(self, mode: Mode) -> tuple[float, np.ndarray, np.ndarray]:
        response, sd, own = mode.response, mode.shrinkage.roots[0].item(), mode.shrinkage.gram.own[0, 0]
        curvature = 1 + sd * sd * own
        away = self.nodes[:, None] / np.sqrt(curvature)
        points = sd * mode.pull + away  # nodes x levels

        def at_nodes(rows: Grouped) -> np.ndarray:
            fixed, levels, values = rows.block.predictor(mode.coef), rows.columns[0], sd * rows.values[0]
            losses = (response.derivatives(rows.block, fixed + values * u[levels], None)[0] for u in points)
            return np.array([np.bincount(levels, loss, rows.width) for loss in losses])

        logs = self.log_weights[:, None] - self.problem.rows.reduce(at_nodes) - points**2 / 2
        logs[np.isnan(logs)] = -np.inf  # beyond the link's domain
        shares = np.exp(logs - (top := logs.max(axis=0)))
        shares /= (totals := shares.sum(axis=0))

        def expected(rows: Grouped) -> tuple[np.ndarray, np.ndarray]:
            block, levels, nudged = rows.block, rows.columns[0], response.nudged()
            fixed, mean_score, slopes, scores = (
                block.predictor(mode.coef),
                np.zeros(len(block)),
                np.zeros(len(nudged)),
                [],
            )
            for u, share in zip(points, shares, strict=True):
                eta, share = fixed + sd * rows.values[0] * u[levels], share[levels]
                score = np.where(share > 0, share * response.derivatives(block, eta, None)[1], 0.0)
                mean_score += score
                scores.append(np.bincount(levels, score * rows.values[0], rows.width))
                for at, pair in enumerate(nudged):
                    above, below = (each.derivatives(block, eta, None)[0] for each in pair)
                    slopes[at] += share @ np.where(share > 0, above - below, 0.0) / (2 * NUDGE)
            return np.append(slopes, -block.design.transposed_times(mean_score)), np.array(scores)

        held, scores = self.problem.rows.reduce(expected)
        # The nodes move too. These are the slopes of the loss in each level's mode and in its curvature.
        by_node = shares * points - sd * scores
        in_mode, in_curvature = by_node.sum(axis=0), (1 - (by_node * away).sum(axis=0)) / (2 * curvature)
        variances, scaled = 2 * sd * sd * in_curvature, in_mode / sd if sd else 0.0
        direct, left, information = self._through_mode(
            mode, lambda rows: variances[rows.columns[0]] * np.square(rows.values[0]), scaled, with_loss=False
        )
        in_sd = 2 * sd * in_curvature @ own + (2 * sd * left - in_mode) @ mode.pull - np.vdot(scores, points)
        loss = float((np.log(curvature) / 2 - top - np.log(totals)).sum())
        return loss, np.append(in_sd, held + direct), information
