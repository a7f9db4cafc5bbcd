"""Telling a file's format, and reading those of statistics packages and JSON."""
