"""A model as one SQL expression, in six dialects."""
