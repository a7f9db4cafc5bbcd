"""What a statistician asks of a fit: covariances, intervals, tests, margins and diagnostics, each by passes."""
