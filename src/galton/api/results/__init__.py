"""What a fit offers: predictions, scores, tests, tables and pictures."""
