"""A fitted model to tables."""
