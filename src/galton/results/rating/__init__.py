"""Rating tables and scorecards."""
