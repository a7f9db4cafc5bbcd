"""What a fit offers: predictions, tests, intervals and effects."""
