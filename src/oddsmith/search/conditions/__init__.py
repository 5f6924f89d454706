"""Thresholds, level groups and missing-value conditions, with statistics that allow for them."""
