"""Minimise an objective, and prove that the minimum exists."""
