"""The saved format: a model as versioned JSON."""
