"""From whatever holds the data to a source of blocks."""
