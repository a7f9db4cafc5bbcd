"""How well a model predicts rows that hold the response."""
