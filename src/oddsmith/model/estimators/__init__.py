"""From a formula and data to a fitted model, by each method of estimation."""
