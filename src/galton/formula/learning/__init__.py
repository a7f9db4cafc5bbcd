"""What an encoding learns from the training data."""
