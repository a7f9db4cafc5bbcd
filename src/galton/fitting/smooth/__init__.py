"""A model with smooths: its terms, its fit and its curves."""
