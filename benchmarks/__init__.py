"""galton beside its peers. Run with `make bench`, or `make bench ONLY=pattern`."""
