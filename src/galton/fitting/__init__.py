"""From training data to a fitted model: the solver for each option, the covariance, and the figures."""
