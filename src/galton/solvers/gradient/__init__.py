"""Gradient descent, in batches or a row at a time, for users who ask for it."""
