"""A credit scorecard: bins for each column, a regression on their evidence, and whole points."""
