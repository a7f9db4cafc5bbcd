"""Effects that are projected out, and never stored as columns."""
