"""A table of strings in each format. Every cell is escaped, so users' text stays text."""
