"""Mixed models: the likelihood with the random effects integrated out, and the variances that maximise it."""
