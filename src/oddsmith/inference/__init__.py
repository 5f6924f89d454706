"""From estimates to their uncertainty: covariances, intervals and tests."""
