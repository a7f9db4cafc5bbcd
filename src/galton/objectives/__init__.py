"""What a fit minimises. An objective turns coefficients into a loss, a gradient and a curvature, by a pass."""
