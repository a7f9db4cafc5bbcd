"""A fitted model as plain data: all that prediction, saving and display need, and no training rows."""
