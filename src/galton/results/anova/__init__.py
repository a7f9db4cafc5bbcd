"""anova(): tests of a fit's terms, and between nested fits."""
