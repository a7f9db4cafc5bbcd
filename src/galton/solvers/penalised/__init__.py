"""Ridge, lasso and elastic net, by proximal Newton along a path of penalties."""
