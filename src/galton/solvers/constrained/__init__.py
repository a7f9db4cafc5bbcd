"""Minimise within a region, with or without a penalty."""
