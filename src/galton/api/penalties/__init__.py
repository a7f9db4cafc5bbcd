"""Penalised fits, paths and cross-validation."""
