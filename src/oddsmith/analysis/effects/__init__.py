"""Marginal effects, dose-response curves and interactions, with delta-method intervals."""
