"""Models built from thresholds, risk scores and scorecards."""
