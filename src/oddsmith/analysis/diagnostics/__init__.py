"""Checks of a model on its own rows: goodness of fit, collinearity and influence."""
