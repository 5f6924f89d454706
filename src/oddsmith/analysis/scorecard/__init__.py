"""The evidence for a scorecard: gains, cut-offs, results by group, and its regression."""
