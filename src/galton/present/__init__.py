"""A model for people to read: the summary, tables, plots and the report."""
