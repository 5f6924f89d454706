"""Numerical methods for any likelihood: Newton's method, aliasing, profiles and penalties."""
