"""Plots. Each is a panel: a function that draws on the axes it is given."""
