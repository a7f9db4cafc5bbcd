"""Smooths as random effects: their coefficients are integrated out, and REML chooses how freely each may bend."""
