"""check(): whether a fit's assumptions hold, and whether its rows can bear it."""
