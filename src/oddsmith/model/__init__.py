"""A design plus coefficients: estimate, predict, explain, save."""
