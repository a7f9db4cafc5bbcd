"""How a rating table or scorecard looks."""
