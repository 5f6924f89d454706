"""A risk score: a few conditions, each worth a small whole number of points."""
