"""A model with absorbed effects: its fit, and the errors of what rests on the effects."""
