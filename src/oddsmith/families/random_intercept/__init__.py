"""A binary outcome with a normal random intercept for each group."""
