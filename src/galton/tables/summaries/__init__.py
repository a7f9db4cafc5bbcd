"""Rows that sum up other rows: totals, subtotals, means and their companions."""
