"""A model with random effects: its terms, its fit, and its groups' effects with their errors."""
