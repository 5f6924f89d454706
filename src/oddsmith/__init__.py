"""Logistic regression you can read and trust."""
