"""A credit scorecard: bins, a regression on their weights of evidence, and whole points."""
