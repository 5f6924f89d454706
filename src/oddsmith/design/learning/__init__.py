"""What is learned from the data once: levels, means, quantiles, knots and reference values."""
