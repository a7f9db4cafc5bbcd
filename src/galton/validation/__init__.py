"""Folds, and the deviance of each penalty on rows that its fit never saw."""
