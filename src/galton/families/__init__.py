"""Links and response distributions: a few lines of mathematics each."""
