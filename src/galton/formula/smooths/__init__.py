"""Smooths: how they are written, and their columns."""
